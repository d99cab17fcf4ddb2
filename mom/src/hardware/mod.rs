//! What a node has.

mod cpus;
pub mod gpus;
pub mod system;

pub use cpus::{Cpu, choose_cpus, detect_cpus};

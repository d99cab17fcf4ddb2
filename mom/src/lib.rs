//! The node agent (MOM) and the job supervisor.
//!
//! The agent keeps one link to the leader and decides everything in its [`table`]. Each job is run by a
//! supervisor, a process of its own that outlives the agent. The two share the files named in `site`.

mod agent;
mod clock;
mod job_folder;
mod owner;
pub mod process_tree;
mod record;
mod site;
mod spool;
mod supervisor;
pub mod table;
mod usage;

pub use agent::run;
pub use supervisor::supervise;

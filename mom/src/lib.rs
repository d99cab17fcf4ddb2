//! The node agent (MOM) and the job supervisor.
//!
//! The agent keeps one link to the leader and decides everything in its [`table`]. Each job is run by a
//! supervisor, a process of its own that outlives the agent. The two share the files named in `site`.

mod agent;
mod cgroup;
mod clock;
mod disk;
mod equipment;
mod hardware;
mod job_folder;
mod occupants;
pub mod process_tree;
mod record;
mod scratch;
mod site;
mod site_script;
mod spool;
mod supervisor;
pub mod table;

pub use agent::{link::Link, run};
pub use disk::{Room, remove_tree};
pub use equipment::Equipment;
pub use occupants::{door_of, has_job_of};
pub use site::clear_away;
pub use supervisor::supervise;

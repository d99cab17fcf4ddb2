//! One run of a job, on all of its nodes.

use imbl::{OrdMap, Vector};
use qorum_proto::{End, Notice, Usage};

use crate::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Execution {
    pub started: i64,
    /// One for each chunk, in the order of the request. Never empty.
    pub seats: std::sync::Arc<[Seat]>,
    /// The nodes that have yet to report its end, each with the boot that it was placed on.
    pub holders: OrdMap<Name, Name>,
    /// How the run ends, once that is settled: by its script, or by the first thing that went wrong.
    pub verdict: Option<End>,
    /// The job will run again, or may have by the time this run ends, so its output must not be delivered.
    pub is_superseded: bool,
    /// On the nodes that have reported.
    pub used: Option<Usage>,
    /// What sisters have said that did not decide how it ends.
    pub remarks: String,
    /// Known only for a run with sisters, which are stopped then, and whose loss no longer matters.
    pub has_script_ended: bool,
    pub pace: Pace,
    /// Its charge for each second that it is not suspended, in thousandths.
    pub rate: u64,
    /// How long earlier suspensions lasted, and when the present one began.
    pub paused_seconds: i64,
    pub paused_since: i64,
    /// The latest signals and messages, kept for a node that has yet to hear of them.
    pub notices: Vector<Notice>,
}

impl Execution {
    /// How much of its walltime it has used.
    pub fn seconds_by(&self, now: i64) -> u64 {
        let until = if self.pace == Pace::Running { now } else { self.paused_since };
        (until - self.started - self.paused_seconds).max(0) as u64
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub node: Name,
    /// Tells apart the chunks on one node, in `exec_host`.
    pub slot: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    #[default]
    Running,
    /// Its CPUs are free for others. It keeps the rest.
    Suspended,
    /// The same, until its CPUs are free again.
    Resuming,
}

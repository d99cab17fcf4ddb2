//! Decides which jobs start, and says why and how long the others wait. It does no I/O and reads no clock.
//!
//! A [`pass`] takes the classes of ready jobs in the order that [`ranking`] gives, and fits each into a [`plan`].
//! Explanations run that same pass on a snapshot. Estimates and trace replay run it again and again, on a copy of
//! the state and a virtual clock.

mod advice;
mod explain;
mod findings;
mod floor;
mod forecast;
mod pass;
mod plan;
mod preempt;
mod ranking;
mod rehearsal;
pub mod replay;
mod reserve;
mod shares;

use imbl::OrdMap;
use qorum_common::job_id::JobId;
use qorum_state::{Class, Name, State, Window};

pub use explain::Explainer;
pub use findings::Roll;
pub use forecast::Forecast;
pub use pass::schedule;
use plan::Plan;
pub use rehearsal::Rehearsal;

/// The nodes that are connected to the leader, with their boot ids.
pub type UpNodes = OrdMap<Name, String>;

/// What the leader remembers from one pass to the next. A new leader starts without.
#[derive(Clone, Debug, Default)]
pub struct Promises {
    /// The jobs that hold planned starts.
    holders: Vec<JobId>,
    /// The state's count of upheavals when they were chosen, and the time.
    upheavals: u64,
    chosen_at: i64,
}

impl Promises {
    /// Whether choosing them afresh has been put off until the next second.
    pub fn are_stale(&self, state: &State) -> bool {
        self.upheavals != state.upheavals
    }
}

/// All that the scheduler goes by.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub state: &'a State,
    pub up: &'a UpNodes,
    pub promises: &'a Promises,
    pub now: i64,
}

impl Scene<'_> {
    /// For `qrun`: a node for each chunk of one job, or why there is none.
    pub fn place_now(self, class: &Class) -> Result<Vec<String>, String> {
        let plan = Plan::new(self);
        let seats = plan.place(class, Window::of(self.now, class.walltime));
        seats.map(|seats| plan.names(&seats)).map_err(|_| explain::obstacle(&plan, class))
    }
}

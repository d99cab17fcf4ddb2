//! How long jobs have waited, in all and in each queue.

use std::collections::{BTreeMap, HashMap};

use qorum_state::Name;
use qorum_viewer::{Visitor, model::Waits};

use super::sight::Moment;

/// Finding them reads every job, so with more than this, viewers share what was found in the same second.
const JOBS_READ_FOR_EACH_CALL: u32 = 5000;

type AllWaits = (Waits, BTreeMap<Name, Waits>);

#[derive(Default)]
pub struct RecentWaits {
    second: i64,
    /// By the one user whose jobs they are of, if any.
    found: HashMap<Option<String>, AllWaits>,
}

impl Moment {
    pub(super) fn recent_waits(&self, visitor: &Visitor) -> AllWaits {
        if self.view.state.jobs.counts().map(|(.., count)| count).sum::<u32>() <= JOBS_READ_FOR_EACH_CALL {
            return self.waits(visitor);
        }
        let recent = &mut *self.sources.waits.lock().expect("no holder panics");
        if recent.second != self.now {
            *recent = RecentWaits { second: self.now, found: HashMap::new() };
        }
        let whose = (!visitor.sees_all).then(|| visitor.user.clone());
        recent.found.entry(whose).or_insert_with(|| self.waits(visitor)).clone()
    }

    fn waits(&self, visitor: &Visitor) -> AllWaits {
        // Those that wait, and those that run.
        let mut waits: BTreeMap<&Name, [Vec<i64>; 2]> = BTreeMap::new();
        for job in self.view.state.jobs.iter().filter(|job| visitor.sees(&job.class.user)) {
            let started = job.execution.as_ref().map(|run| run.started);
            if let Some(eligible) = job.eligible.filter(|_| started.is_some() || job.is_ready()) {
                let wait = (started.unwrap_or(self.now) - eligible).max(0);
                waits.entry(&job.class.queue).or_default()[usize::from(started.is_some())].push(wait);
            }
        }
        let all = summed([0, 1].map(|side| waits.values().flat_map(|it| &it[side]).copied().collect()));
        (all, waits.into_iter().map(|(queue, waits)| (queue.clone(), summed(waits))).collect())
    }
}

fn summed([mut waiting, mut running]: [Vec<i64>; 2]) -> Waits {
    let median = |all: &mut [i64]| (!all.is_empty()).then(|| *all.select_nth_unstable(all.len() / 2).1);
    Waits {
        longest: waiting.iter().max().copied(),
        median: median(&mut waiting),
        median_of_running: median(&mut running),
    }
}

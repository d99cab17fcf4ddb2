//! When jobs would start if each took its whole walltime and succeeded, and nothing else changed.

use std::collections::HashMap;

use qorum_common::job_id::JobId;
use qorum_proto::Estimate;
use qorum_state::{Job, NEVER, Running, State};

use crate::{Rehearsal, Scene};

/// Some tenths of a second.
const MOST_WORK: u64 = 1_500_000;

pub type ByWalltimes = Rehearsal<fn(&Job) -> Option<u64>>;

pub fn by_walltimes(scene: Scene) -> ByWalltimes {
    Rehearsal::new(scene, |job| job.class.walltime.map(|seconds| seconds.max(1)))
}

/// Schedules no further ahead than it is asked about.
pub struct Forecast {
    rehearsal: ByWalltimes,
    /// For an array, that of its next subjob.
    starts: HashMap<JobId, i64>,
    /// For the jobs that were still ready when the work ran out.
    guesses: Option<HashMap<JobId, i64>>,
}

impl Forecast {
    pub fn new(scene: Scene) -> Self {
        Self::from(by_walltimes(scene))
    }

    pub fn estimate(&mut self, job: &Job) -> Estimate {
        while !job.held && !self.starts.contains_key(&job.id) && self.guesses.is_none() {
            match self.rehearsal.next_moment() {
                None => self.guesses = Some(HashMap::new()),
                Some(_) if self.rehearsal.work > MOST_WORK => {
                    self.guesses = Some(guesses(self.rehearsal.scene()))
                }
                Some(time) => {
                    self.rehearsal.advance_to(time);
                    self.settle();
                }
            }
        }
        let exact = self.starts.get(&job.id);
        let rough = self
            .guesses
            .as_ref()
            .and_then(|all| all.get(&job.id).or(all.get(&job.id.array()).filter(|_| job.run_count == 0)));
        Estimate { start: exact.or(rough).copied(), is_rough: exact.is_none() && rough.is_some() }
    }

    fn settle(&mut self) {
        self.rehearsal.settle();
        for (id, time) in self.rehearsal.starts.drain(..) {
            self.starts.entry(id).or_insert(time);
            self.starts.entry(id.array()).or_insert(time);
        }
    }
}

impl From<ByWalltimes> for Forecast {
    fn from(rehearsal: ByWalltimes) -> Self {
        let mut forecast = Self { rehearsal, starts: HashMap::new(), guesses: None };
        forecast.settle();
        forecast
    }
}

/// By the work of the jobs submitted before each, at the rate of the CPUs that are in use.
fn guesses(Scene { state, now, .. }: Scene) -> HashMap<JobId, i64> {
    let procs = |job: &Job| job.class.demand.total.ncpus().max(1) as f64;
    let rate = state.jobs.running().map(|job| procs(job)).sum::<f64>().max(1.0);
    let Some(&(first_end, _)) = state.jobs.ends().get_min() else { return HashMap::new() };
    let (mut ahead, mut guesses) = (0.0, HashMap::new());
    for job in possible(state) {
        guesses.insert(job.id, first_end.max(now + 1).saturating_add((ahead / rate) as i64));
        let Some(walltime) = job.class.walltime else { break };
        ahead += job.waiting_count() as f64 * procs(job) * walltime as f64;
    }
    guesses.retain(|_, start| *start < NEVER);
    guesses
}

/// In order of rank.
fn possible(state: &State) -> Vec<&Job> {
    let classes = state.jobs.ready().iter().filter(|(class, _)| {
        state.is_starting(&class.queue)
            && state.impossibility(class).is_none()
            && state.run_limit(&Running::default(), class).is_none()
            && Running::default().lack(state, class).is_none()
    });
    let mut jobs: Vec<_> = classes.flat_map(|(_, jobs)| jobs).collect();
    jobs.sort_unstable();
    jobs.into_iter().filter_map(|(_, id)| state.jobs.get(*id)).map(|job| &**job).collect()
}

//! Notices that the `qsub` of an interactive job has gone before the job has started.

use std::collections::BTreeMap;

use qorum_common::job_id::JobId;
use qorum_proto::{AbandonJob, command::Kind};
use qorum_state::State;

use super::driver::TICKS_PER_SECOND;

/// Several signs of life, and time for a relay to be restarted.
const PATIENCE_TICKS: u64 = 10 * TICKS_PER_SECOND;

/// Ticks since each was last asked after, or since this leader first saw it.
#[derive(Default)]
pub struct Attendance(BTreeMap<JobId, u64>);

impl Attendance {
    pub fn hear(&mut self, job: JobId) {
        self.0.remove(&job);
    }

    /// Call it once a second.
    pub fn take_roll(&mut self, state: &State) -> impl Iterator<Item = Kind> {
        let absence = |job: &JobId| (*job, self.0.get(job).map_or(0, |ticks| ticks + TICKS_PER_SECOND));
        self.0 = state.jobs.unstarted_interactive().iter().map(absence).collect();
        let gone = self.0.extract_if(.., |_, ticks| *ticks >= PATIENCE_TICKS);
        gone.map(|(job, _)| Kind::AbandonJob(AbandonJob { sequence: job.sequence }))
    }
}

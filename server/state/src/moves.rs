//! `qmove` and `qorder`.

use qorum_common::{attribute::job, error};
use qorum_proto::Refusal;

use crate::{Actor, Job, State, bulk::Target, request};

impl State {
    pub(crate) fn move_to(&mut self, target: Target, destination: &str) -> Result<(), Refusal> {
        let moved = self.moved(self.movable(&target)?, destination)?;
        self.put(moved);
        Ok(())
    }

    /// Jobs of two queues change queues too.
    pub(crate) fn swap(&mut self, actor: &Actor, target: Target, other: &str) -> Result<(), Refusal> {
        let other =
            self.target(other).map_err(|_| error::UNKNOWN_JOB.because("the second is not a live job"))?;
        actor.may_change(&other.job.class.user)?;
        let (first, second) = (self.movable(&target)?, self.movable(&other)?);
        let in_place_of = |job: &Job, other: &Job| {
            let stays = job.class.queue == other.class.queue;
            let job = if stays { job.clone() } else { self.moved(job, &other.class.queue)? };
            Ok::<_, Refusal>(Job { rank: other.rank, modified: self.now, ..job })
        };
        for job in [in_place_of(first, second)?, in_place_of(second, first)?] {
            self.put(job);
        }
        Ok(())
    }

    fn movable<'a>(&self, target: &'a Target) -> Result<&'a Job, Refusal> {
        let job = &target.job;
        if target.subjobs.is_some() {
            return Err(error::INVALID_REQUEST.because("subjobs stay with their array: name the whole of it"));
        }
        if job.execution.is_some() || self.jobs.live_subjobs(job.id.sequence).next().is_some() {
            return Err(error::BAD_STATE.because("only a job that waits can change its place"));
        }
        Ok(job)
    }

    /// With the defaults of its new queue in place of those of the old.
    fn moved(&self, old: &Job, destination: &str) -> Result<Job, Refusal> {
        let (queue, rules) = self.destination(destination)?;
        let mut attributes = rules.complete(&request::as_asked(&old.attributes))?;
        attributes.set(job::QTIME, self.now.to_string());
        let class = self.class_of(old.class.user.clone(), queue, &attributes)?;
        Ok(Job { class, attributes, modified: self.now, ..old.clone() })
    }
}

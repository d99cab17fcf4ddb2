//! `qdel`.

use std::sync::Arc;

use qorum_common::{attribute::queue, error, exit_status};
use qorum_proto::{Kill, Refusal};

use crate::{Ending, Event, Job, Name, State, bulk::Target};

const DEFAULT_KILL_DELAY_SECONDS: u32 = 10;

impl State {
    /// Seconds from SIGTERM to SIGKILL.
    pub fn kill_delay(&self, job: &Job) -> u32 {
        let set = self.queues.get(&job.class.queue).and_then(|queue| queue.integer(queue::KILL_DELAY));
        set.map_or(DEFAULT_KILL_DELAY_SECONDS, |seconds| seconds as u32)
    }

    pub(crate) fn delete(
        &mut self,
        target: Target,
        force: bool,
        by: &Name,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let Some(mut array) = target.job.array.clone() else {
            let job =
                if target.subjobs.is_none() { target.job } else { target.live_subjobs(self)?.remove(0) };
            self.delete_one(job, force, by, events);
            return Ok(());
        };
        let any_waited = match target.subjobs {
            None => std::mem::take(&mut array.waiting).count() > 0,
            Some(_) => array.remove(target.indices()),
        };
        let live =
            target.live_subjobs(self).or_else(|none| if any_waited { Ok(Vec::new()) } else { Err(none) })?;
        if target.subjobs.is_none() {
            self.mail_deletion(&target.job, by);
        }
        self.change(&target.job, |job| {
            job.array = Some(array);
            if target.subjobs.is_none() {
                job.deleted_by = Some(by.clone());
            }
        });
        self.tell_of_dropped_subjobs(target.job.id.sequence);
        self.settle_array(target.job.id.sequence, true, false, events);
        live.into_iter().for_each(|subjob| self.delete_one(subjob, force, by, events));
        Ok(())
    }

    /// `qdel -x`, for a job that is live.
    pub(crate) fn mark_forgotten(&mut self, target: Target) -> Result<Target, Refusal> {
        if target.subjobs.is_some() {
            return Err(error::INVALID_REQUEST
                .because("subjobs leave history with their array: name the whole of it"));
        }
        Ok(Target { job: self.change(&target.job, |job| job.forgotten = true), subjobs: None })
    }

    fn delete_one(&mut self, job: Arc<Job>, force: bool, by: &Name, events: &mut Vec<Event>) {
        let mut ending = Ending::default();
        self.mail_deletion(&job, by);
        if job.execution.is_some() {
            let job = self.change(&job, |job| job.deleted_by = Some(by.clone()));
            let kill = self
                .kill_order(&job)
                .map(|kill| if force { Kill { delay_seconds: 0, ..kill } } else { kill });
            self.order_kill(&job, kill, events);
            if !force {
                return;
            }
            ending.exit_status = Some(exit_status::KILLED);
            if let Some(node) = job.first_node().filter(|_| !job.interactive) {
                ending.note =
                    format!("any output that does not arrive is kept in the folder undelivered on {node}");
            }
        }
        let id = job.id;
        // With no other holder, finishing it copies nothing.
        drop(job);
        self.finish(id, Some(by), ending, events);
    }
}

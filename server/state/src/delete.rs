//! `qdel`.

use std::sync::Arc;

use bstr::ByteSlice;
use qorum_common::{
    attribute::{job, queue},
    error, exit_status,
};
use qorum_proto::{Kill, Refusal};

use crate::{Ending, Event, Job, Name, Record, State, bulk::Target};

/// Who deletes a job that can never run.
pub const BY_SERVER: &str = "Server";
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
        self.tell_of_dropped_subjobs(&target);
        if target.subjobs.is_none() {
            self.tell_of_deletion(&target.job, by, events);
        }
        self.change(&target.job, |job| {
            job.array = Some(array);
            if target.subjobs.is_none() {
                job.deleted_by = Some(by.clone());
            }
        });
        self.settle_array(target.job.id.sequence, true, false, events);
        live.into_iter().for_each(|subjob| self.delete_one(subjob, force, by, events));
        Ok(())
    }

    /// For a job that can never run.
    pub(crate) fn discard(&mut self, job: &Job, comment: String, events: &mut Vec<Event>) {
        let job = self.change(job, |job| job.attributes.set(job::COMMENT, comment));
        self.delete(Target { job, subjobs: None }, false, &BY_SERVER.into(), events)
            .expect("the job is live");
    }

    fn tell_of_deletion(&mut self, job: &Job, by: &str, events: &mut Vec<Event>) {
        self.mail_deletion(job, by);
        let record = match by {
            BY_SERVER => Record::note(
                'A',
                job,
                job.attributes.get(job::COMMENT).unwrap_or_default().to_str_lossy().into(),
            ),
            _ => Record::note('D', job, ["requestor=", by].concat()),
        };
        self.record(record, events);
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
        self.tell_of_deletion(&job, by, events);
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

//! Starts runs.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::{
    attribute::{job, queue, server},
    job_id::JobId,
};
use qorum_proto::start_runs::Start;

use crate::{Event, Execution, Job, Name, Seat, State, fit};

impl State {
    /// Whether any of a queue's jobs may start.
    pub fn is_starting(&self, queue: &str) -> bool {
        self.is_on(server::SCHEDULING)
            && self.queues.get(queue).is_some_and(|queue| queue.is_true(queue::STARTED))
    }

    /// How many more subjobs of an array may run at once. For a plain job, any number.
    pub fn subjob_allowance(&self, sequence: u64) -> u32 {
        let most = self
            .jobs
            .get(JobId::whole(sequence))
            .and_then(|job| job.attributes.integer(job::MAX_RUN_SUBJOBS));
        most.map_or(u32::MAX, |most| (most as u32).saturating_sub(self.jobs.running_subjobs(sequence)))
    }

    pub(crate) fn start(&mut self, start: Start, events: &mut Vec<Event>) {
        let id = JobId { sequence: start.sequence, index: start.index };
        let parent = self.jobs.get(JobId::whole(id.sequence)).zip(id.index);
        let fresh =
            parent.filter(|(job, index)| job.array.as_ref().is_some_and(|array| array.is_waiting(*index)));
        let fresh = fresh.map(|(job, index)| (Arc::clone(job), index));
        let job = match &fresh {
            Some((array, index)) => Some(array.subjob(*index)),
            None => self.jobs.get(id).filter(|job| job.array.is_none()).map(|job| Job::clone(job)),
        };
        let Some(mut job) = job.filter(|job| {
            job.is_ready()
                && self.is_starting(&job.class.queue)
                && self.subjob_allowance(id.sequence) > 0
                && self.pools.lack(self, &job.class).is_none()
                && fit::holds(self, &job.class.demand, &start.nodes)
        }) else {
            return;
        };
        let now = self.now;
        if let Some((array, index)) = fresh {
            if !array.has_started() {
                self.mail_start(&array);
                self.tell_of_start(array.id);
            }
            self.change(&array, |job| {
                let array = job.array.as_mut().expect("a subjob was waiting in it");
                array.remove([index].into_iter());
                array.began.get_or_insert(now);
            });
        }
        if job.attributes.get(job::COMMENT).is_some() {
            job.attributes.retain(|entry| entry.key != job::COMMENT);
        }
        let seats = self.seats(&start.nodes);
        let boots: BTreeMap<&str, Name> =
            start.boots.iter().map(|boot| (&*boot.node, (*boot.id).into())).collect();
        let holder = |seat: &Seat| (seat.node.clone(), boots.get(&*seat.node).cloned().unwrap_or_default());
        let holders = seats.iter().map(holder).collect();
        job.execution = Some(Arc::new(Execution { started: now, seats, holders, ..Execution::default() }));
        job.run_count += 1;
        job.modified = now;
        let job = self.put(job);
        self.mail_start(&job);
        self.tell_of_start(id);
        events.push(Event::Started(job));
    }

    /// The lowest free slots of these nodes.
    fn seats(&self, nodes: &[String]) -> Arc<[Seat]> {
        let mut free = BTreeMap::new();
        let seats = nodes.iter().map(|name| {
            let node = &self.nodes[name.as_str()];
            let slot = free.entry(name).or_insert_with(|| node.free_slots.iter().flatten()).next();
            Seat { node: node.name.clone(), slot: slot.expect("slots outnumber chunks") }
        });
        seats.collect()
    }
}

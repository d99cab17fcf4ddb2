//! Starts runs.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::{
    attribute::{Privilege, job, queue, server},
    duration::Seconds,
    error,
    job_id::JobId,
};
use qorum_proto::{Boot, Refusal, job_action, start_runs::Start};

use crate::{Actor, Event, Execution, Job, Name, Record, Seat, State, Window, bulk::Target, fit};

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

    /// A job or subjob that has yet to start, and for a subjob with no record its array.
    pub fn candidate(&self, id: JobId) -> Option<(Job, Option<&Arc<Job>>)> {
        match (self.jobs.get(id), self.jobs.get(id.array()), id.index) {
            (Some(job), ..) => {
                (job.array.is_none() && job.execution.is_none()).then(|| (Job::clone(job), None))
            }
            (None, Some(array), Some(index)) if self.is_live(id) => Some((array.subjob(index), Some(array))),
            _ => None,
        }
    }

    /// A decision of the scheduler's.
    pub(crate) fn start(&mut self, start: Start, events: &mut Vec<Event>) {
        let id = JobId { sequence: start.sequence, index: start.index };
        let Some((mut job, array)) = self.candidate(id) else { return };
        if let Some(seconds) = start.walltime {
            // It may have been altered since.
            if job.class.least_walltime.is_none_or(|least| seconds < least)
                || Some(seconds) > job.class.walltime
            {
                return;
            }
            job.set_walltime(Seconds(seconds));
        }
        if job.is_ready()
            && self.is_starting(&job.class.queue)
            && self.subjob_allowance(id.sequence) > 0
            && self.run_limit(&self.running, &job.class).is_none()
            && self.has_room(&job, &start.nodes)
        {
            let array = array.cloned();
            self.backfills += u64::from(start.is_backfill);
            self.begin(job, array, start, events);
        }
    }

    /// `qrun`, which passes all but holds and a lack of room.
    pub(crate) fn run_now(
        &mut self,
        actor: &Actor,
        target: Target,
        run: &job_action::Run,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        self.require(actor.caller, Privilege::Operator)?;
        let id = JobId { index: target.subjobs.as_ref().map(|named| named.at(0)), ..target.job.id };
        if target.job.array.is_some() && target.subjobs.is_none_or(|named| named.count() > 1) {
            return Err(error::INVALID_REQUEST.because("name one subjob"));
        }
        let candidate = self.candidate(id).map(|(job, array)| (Job { early: false, ..job }, array.cloned()));
        let (mut job, array) = candidate
            .filter(|(job, _)| job.is_ready())
            .ok_or_else(|| error::BAD_STATE.because("it is running, held, or in a routing queue"))?;
        if !self.has_room(&job, &run.nodes) {
            let lack = self.running.lack(self, &job.class).map(|lack| error::NO_ROOM.because(lack));
            return Err(run
                .obstacle
                .clone()
                .or(lack)
                .unwrap_or(error::NO_ROOM.because("it does not fit there now")));
        }
        if let Some((met, _)) = self.pool_reserved(&job.class, Window::of(self.now, job.class.walltime)) {
            return Err(
                error::NO_ROOM.because(format!("it would take licences from reservation {}", met.id(self)))
            );
        }
        job.add_to_story(self.now, &format!("Job Run at request of {}", actor.name()));
        let boots =
            run.nodes.iter().zip(&run.boots).map(|(node, id)| Boot { node: node.clone(), id: id.clone() });
        let start = Start {
            sequence: id.sequence,
            index: id.index,
            nodes: run.nodes.clone(),
            boots: boots.collect(),
            ..Start::default()
        };
        self.begin(job, array, start, events);
        Ok(())
    }

    fn has_room(&self, job: &Job, nodes: &[String]) -> bool {
        self.running.lack(self, &job.class).is_none()
            && fit::holds(self, &job.class, nodes, Window::of(self.now, job.class.walltime))
    }

    fn begin(&mut self, mut job: Job, array: Option<Arc<Job>>, start: Start, events: &mut Vec<Event>) {
        let now = self.now;
        if let Some(old) = array {
            let array = self.change(&old, |array| {
                let array = array.array.as_mut().expect("a subjob was waiting in it");
                array.remove(job.id.index.into_iter());
                array.began.get_or_insert(now);
            });
            if !old.has_started() {
                self.mail_start(&array);
                self.tell_of_start(array.id);
                self.record(Record::Started(array), events);
            }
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
        let rate = self.rate_of(&job);
        job.execution.iter_mut().for_each(|run| Arc::make_mut(run).rate = rate);
        job.run_count += 1;
        job.modified = now;
        job.note_eligibility(now);
        let job = self.put(job);
        self.fairshare.note_start(&job.class, now);
        self.mail_start(&job);
        self.tell_of_start(job.id);
        self.record(Record::Started(Arc::clone(&job)), events);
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

//! Starts and ends runs.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::{
    attribute::{Kind, job, queue, server},
    job_id::{JobId, Run},
};
use qorum_proto::{End, end::Outcome, start_runs::Start};

use crate::{Ending, Event, Execution, Job, Name, Seat, State, fit};

/// Launches in a row that may fail before the job is held.
const LAUNCH_ATTEMPTS: u32 = 5;
/// A job that takes down every node it runs on is held after so many runs.
const RUN_ATTEMPTS: u32 = 20;
/// PBS's status for a job that its node gave up.
const LOST: i32 = -4;
const NOTE_BYTES: usize = 16 << 10;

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
                && fit::holds(self, &job.class.demand, &start.nodes)
        }) else {
            return;
        };
        let now = self.now;
        if let Some((array, index)) = fresh {
            self.change(&array, |job| {
                let array = job.array.as_mut().expect("a subjob was waiting in it");
                array.remove([index].into_iter());
                array.began.get_or_insert(now);
            });
        }
        if job.attributes.get(job::COMMENT).is_some() {
            job.attributes.retain(|entry| entry.key != job::COMMENT);
        }
        job.execution = Some(Arc::new(Execution {
            started: now,
            boot_id: start.boot_id,
            seats: self.seats(&start.nodes),
            failed_node: None,
        }));
        job.run_count += 1;
        job.modified = now;
        events.push(Event::Started(self.put(job)));
    }

    /// The lowest free slots of these nodes.
    fn seats(&self, nodes: &[String]) -> Vec<Seat> {
        let mut free = BTreeMap::new();
        let seats = nodes.iter().map(|name| {
            let node = &self.nodes[name.as_str()];
            let slot = free.entry(name).or_insert_with(|| node.free_slots.iter().flatten()).next();
            Seat { node: node.name.clone(), slot: slot.expect("slots outnumber chunks") }
        });
        seats.collect()
    }

    /// A node repeats an end until it is acknowledged, so duplicates and earlier runs are normal.
    pub(crate) fn end(&mut self, node: &str, mut end: End, events: &mut Vec<Event>) {
        let run = Run::from(end.run.unwrap_or_default());
        events.push(Event::RunOver { node: Name::from(node), run });
        let is_current =
            |job: &&Arc<Job>| job.run() == run && job.first_node().is_some_and(|first| **first == *node);
        let Some(job) = self.jobs.get(run.job).filter(is_current).cloned() else { return };
        for seat in job.execution.iter().flat_map(|execution| &execution.seats) {
            self.nodes[&seat.node].last_used = Some(self.now);
        }
        if let Some(failed) = job.failed_node() {
            let (outcome, note) = (Outcome::Lost.into(), format!("node {failed} stopped answering"));
            end = End { outcome, note, ..End::default() };
        }
        end.note.truncate(end.note.floor_char_boundary(NOTE_BYTES));
        let wanted = job.deleted_by.is_none();
        let exit_status = match end.outcome() {
            Outcome::Exited => Some(end.exit_status),
            Outcome::NotLaunched if wanted => {
                let failures = job.failed_launches + 1;
                let why = format!("it could not be launched on {node}: {}", end.note);
                return self.requeue(&job, failures, failures >= LAUNCH_ATTEMPTS, why);
            }
            Outcome::NotLaunched => None,
            Outcome::Lost if wanted && job.attributes.get(job::RERUNNABLE) != Some(b"False") => {
                let why = format!("its run on {node} was lost: {}", end.note);
                return self.requeue(&job, 0, job.run_count >= RUN_ATTEMPTS, why);
            }
            Outcome::Lost => Some(LOST),
        };
        drop(job);
        self.finish(
            run.job,
            None,
            Ending { at: self.now, exit_status, usage: end.usage, note: end.note },
            events,
        );
    }

    /// A run that began on another node is not over until that node says so, or fails too: while its lease
    /// lasts, it could deliver output over that of a rerun.
    pub(crate) fn fail_node(&mut self, name: &str, events: &mut Vec<Event>) {
        let jobs = self.nodes.get(name).map(|node| node.jobs.clone()).unwrap_or_default();
        for job in jobs.keys() {
            let Some(job) = self.jobs.get(*job).cloned() else { continue };
            let (Some(node), run) = (job.first_node().cloned(), job.run()) else { continue };
            events.push(Event::Superseded { node: node.clone(), run });
            self.change(&job, |job| {
                let execution = job.execution.as_mut().expect("it has a first node");
                Arc::make_mut(execution).failed_node.get_or_insert(name.into());
            });
            if *node == *name {
                self.end(name, End { run: Some(run.into()), ..End::default() }, events);
            }
        }
        events.push(Event::NodeFailed(name.into()));
    }

    /// Seconds of silence after which a node's runs are lost. None is never.
    pub fn node_fail_seconds(&self) -> Option<u64> {
        let seconds = self.setting(server::NODE_FAIL_REQUEUE).and_then(|value| Kind::Count.number(value));
        seconds.filter(|seconds| *seconds != 0).map(|seconds| seconds.max(1).unsigned_abs())
    }

    fn requeue(&mut self, job: &Job, failed_launches: u32, give_up: bool, why: String) {
        let array =
            self.jobs.get(JobId::whole(job.id.sequence)).filter(|array| job.id.index.is_some() && array.held);
        let mut holds =
            array.map_or(job, |array| array).attributes.text(job::HOLDS).unwrap_or_default().replace('n', "");
        // A user hold, since it is most often the owner who can mend the cause.
        if give_up && !holds.contains('u') {
            holds.push('u');
        }
        let mut attributes = job.attributes.clone();
        attributes.set(job::HOLDS, if holds.is_empty() { "n" } else { &holds });
        let what = if give_up { "held after too many attempts" } else { "requeued" };
        attributes.set(job::COMMENT, format!("Job {what}: {why}").replace('\0', ""));
        let now = self.now;
        self.change(job, |job| {
            (job.execution, job.failed_launches) = (None, failed_launches);
            job.set_attributes(attributes, now);
        });
    }
}

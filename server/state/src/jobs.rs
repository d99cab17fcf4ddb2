//! The table of live jobs, and the indexes that follow from it.
//!
//! Every change to a job goes through [`State::put`] or [`State::finish`], which keep the indexes and the
//! nodes' loads in step. Loading a snapshot rebuilds them the same way.

use std::sync::Arc;

use imbl::{
    OrdMap, OrdSet,
    ordmap::{DiffItem, Entry},
};
use qorum_common::{attribute::job, job_id::JobId};

use crate::{
    Class, Digest, Ending, Event, Execution, Job, JobState, Line, Name, Pace, Record, Shelf, State,
    bulk::STEP_WORK, usage::Waiting,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jobs {
    all: OrdMap<JobId, Arc<Job>>,
    classes: OrdMap<Arc<Class>, u32>,
    ready: OrdMap<Arc<Class>, OrdSet<(u64, JobId)>>,
    /// Those in routing queues.
    lines: OrdMap<Line, OrdSet<(u64, JobId)>>,
    waiting: Waiting,
    /// By `Execution_Time`.
    early: OrdSet<(i64, JobId)>,
    /// Jobs and arrays, by sequence number.
    by_user: OrdMap<Name, OrdSet<u64>>,
    by_queue: OrdMap<(Name, JobState), u32>,
    running_subjobs: OrdMap<u64, u32>,
    /// Those that run, by [`Job::latest_end`].
    ends: OrdSet<(i64, JobId)>,
    /// For each user, classes in `ready`, and interactive jobs that run.
    ready_classes: OrdMap<Name, u32>,
    interactive_runs: OrdMap<Name, u32>,
    resuming: OrdSet<JobId>,
    unstarted_interactive: OrdSet<JobId>,
    programs: OrdMap<Digest, u32>,
    environments: OrdMap<Digest, u32>,
}

impl Jobs {
    pub fn get(&self, id: JobId) -> Option<&Arc<Job>> {
        self.all.get(&id)
    }

    /// The whole id of a live job, array or subjob.
    pub fn name_of(&self, id: JobId, server: &str) -> String {
        id.text(self.get(id).is_some_and(|job| job.array.is_some()), server)
    }

    /// In order of submission, each array followed by its live subjobs.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.all.values()
    }

    /// One user's jobs and arrays, in order of submission.
    pub fn of_user(&self, user: &str) -> impl Iterator<Item = &Arc<Job>> {
        self.by_user.get(user).into_iter().flatten().filter_map(|sequence| self.get(JobId::whole(*sequence)))
    }

    /// The jobs that differ from an earlier table's, at a cost that grows only with their number.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = JobId> {
        earlier.all.diff(&self.all).map(|item| match item {
            DiffItem::Add(id, _) | DiffItem::Remove(id, _) | DiffItem::Update { new: (id, _), .. } => *id,
        })
    }

    /// Those that are running, or were and wait again.
    pub fn live_subjobs(&self, sequence: u64) -> impl Iterator<Item = &Arc<Job>> {
        self.all.range(JobId::subjob(sequence, 0)..=JobId::subjob(sequence, u32::MAX)).map(|(_, job)| job)
    }

    pub fn running_subjobs(&self, sequence: u64) -> u32 {
        self.running_subjobs.get(&sequence).copied().unwrap_or(0)
    }

    /// The jobs that wait only for room, by class and rank.
    pub fn ready(&self) -> &OrdMap<Arc<Class>, OrdSet<(u64, JobId)>> {
        &self.ready
    }

    /// How many users have such jobs.
    pub(crate) fn users_ready(&self) -> usize {
        self.ready_classes.len()
    }

    pub(crate) fn has_interactive_run(&self, user: &str) -> bool {
        self.interactive_runs.contains_key(user)
    }

    /// Those that run, each with its latest end, the soonest first.
    pub fn ends(&self) -> &OrdSet<(i64, JobId)> {
        &self.ends
    }

    pub fn running(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.ends.iter().filter_map(|(_, id)| self.get(*id))
    }

    /// Only for a copy that is never applied to.
    pub(crate) fn forget_ends_in(&mut self, reservation: u64) {
        let inside = self.running().filter(|job| job.class.reservation == Some(reservation));
        for entry in inside.map(|job| (job.latest_end(), job.id)).collect::<Vec<_>>() {
            self.ends.remove(&entry);
        }
    }

    /// The earliest `Execution_Time` that is waited for.
    pub(crate) fn next_due(&self) -> Option<i64> {
        self.early.get_min().map(|(time, _)| *time)
    }

    /// The states that a queue has jobs in.
    pub(crate) fn states_in(&self, queue: &Name) -> impl Iterator<Item = JobState> {
        let all = (queue.clone(), JobState::Queued)..=(queue.clone(), JobState::Finished);
        self.by_queue.range(all).map(|((_, state), _)| *state)
    }

    pub fn lines(&self) -> &OrdMap<Line, OrdSet<(u64, JobId)>> {
        &self.lines
    }

    pub(crate) fn waiting(&self) -> &Waiting {
        &self.waiting
    }

    /// A job whose time has come.
    pub(crate) fn due(&self, now: i64) -> Option<&Arc<Job>> {
        self.early.get_min().filter(|(time, _)| *time <= now).and_then(|(_, id)| self.get(*id))
    }

    /// Suspended jobs that wait for their CPUs.
    pub fn resuming(&self) -> &OrdSet<JobId> {
        &self.resuming
    }

    pub fn unstarted_interactive(&self) -> &OrdSet<JobId> {
        &self.unstarted_interactive
    }

    /// How many jobs each queue has in each state.
    pub fn counts(&self) -> impl Iterator<Item = (&str, JobState, u32)> {
        self.by_queue.iter().map(|((queue, state), count)| (&**queue, *state, *count))
    }

    /// How many live jobs use each blob.
    pub fn blobs(&self, shelf: Shelf) -> &OrdMap<Digest, u32> {
        match shelf {
            Shelf::Programs => &self.programs,
            Shelf::Environments => &self.environments,
        }
    }

    /// The copy that live jobs share, if there is one.
    pub(crate) fn shared(&self, class: Class) -> Arc<Class> {
        self.classes.get_key_value(&class).map_or_else(|| Arc::new(class), |(known, _)| Arc::clone(known))
    }

    fn index(&mut self, job: &Job, by: i32) {
        tally(&mut self.classes, Arc::clone(&job.class), by);
        tally(&mut self.by_queue, (Arc::clone(&job.class.queue), job.state()), by);
        if job.id.index.is_none() {
            line_up(&mut self.by_user, Arc::clone(&job.class.user), job.id.sequence, by);
            tally(&mut self.programs, job.program, by);
            tally(&mut self.environments, job.environment, by);
        } else if job.execution.is_some() {
            tally(&mut self.running_subjobs, job.id.sequence, by);
        }
        let listed_in = match &job.execution {
            Some(execution) => (execution.pace == Pace::Resuming).then_some(&mut self.resuming),
            None => job.interactive.then_some(&mut self.unstarted_interactive),
        };
        listed_in.map(|list| if by > 0 { list.insert(job.id) } else { list.remove(&job.id) });
        if job.execution.is_some() {
            let entry = (job.latest_end(), job.id);
            if by > 0 {
                self.ends.insert(entry)
            } else {
                self.ends.remove(&entry)
            };
            if job.interactive {
                tally(&mut self.interactive_runs, job.class.user.clone(), by);
            }
        }
        if job.early {
            let entry = (job.attributes.integer(job::EXECUTION_TIME).unwrap_or(0), job.id);
            if by > 0 {
                self.early.insert(entry)
            } else {
                self.early.remove(&entry)
            };
        }
        self.waiting.count_job(job, if by > 0 { u64::wrapping_add } else { u64::wrapping_sub });
        if job.is_ready() {
            let classes = self.ready.len();
            line_up(&mut self.ready, Arc::clone(&job.class), (job.rank, job.id), by);
            if self.ready.len() != classes {
                tally(&mut self.ready_classes, job.class.user.clone(), by);
            }
        } else if job.class.is_routing && job.departure.is_none() {
            line_up(&mut self.lines, Line::of(job), (job.rank, job.id), by);
        }
    }
}

/// Puts a job in its line or takes it out, and keeps no empty one.
fn line_up<K: Ord + Clone, J: Ord + Clone>(lines: &mut OrdMap<K, OrdSet<J>>, key: K, job: J, by: i32) {
    let line = lines.entry(key.clone()).or_default();
    if by > 0 {
        line.insert(job);
    } else if line.remove(&job).is_some() && line.is_empty() {
        lines.remove(&key);
    }
}

/// Counts up or down, and keeps no zeros.
fn tally<K: Ord + Clone>(counts: &mut OrdMap<K, u32>, key: K, by: i32) {
    match counts.entry(key) {
        Entry::Vacant(entry) => {
            entry.insert(u32::try_from(by).expect("only what was counted is discounted"));
        }
        Entry::Occupied(entry) if entry.get().wrapping_add_signed(by) == 0 => drop(entry.remove()),
        Entry::Occupied(mut entry) => *entry.get_mut() = entry.get().wrapping_add_signed(by),
    }
}

impl State {
    /// Adds a job, or replaces the one with its id.
    pub(crate) fn put(&mut self, job: Job) -> Arc<Job> {
        let mut job = Arc::new(job);
        if let Some(old) = self.jobs.all.insert(job.id, Arc::clone(&job)) {
            if job.is_ready() && !old.is_ready() {
                self.upheavals += 1;
            }
            if old.eligible.is_none() && job.eligible.is_some() {
                Arc::make_mut(&mut job).backfills_before = self.backfills;
                self.jobs.all.insert(job.id, Arc::clone(&job));
            }
            self.jobs.index(&old, -1);
            self.vacate(&old);
        }
        self.jobs.index(&job, 1);
        self.occupy(&job);
        job
    }

    /// Changes a live job.
    pub(crate) fn change(&mut self, job: &Job, change: impl FnOnce(&mut Job)) -> Arc<Job> {
        let mut job = Job { modified: self.now, ..job.clone() };
        change(&mut job);
        job.note_eligibility(self.now);
        self.put(job)
    }

    pub(crate) fn wake_those_due(&mut self) {
        for _ in 0..STEP_WORK {
            let Some(job) = self.jobs.due(self.now).cloned() else { return };
            self.change(&job, |job| job.early = false);
        }
    }

    /// Changes the current run of a job, in ways that leave what it holds as it is. That takes no look at its
    /// seats, so the ends of a wide run cost no more than its width.
    pub(crate) fn change_run(&mut self, old: &Job, change: impl FnOnce(&mut Execution)) -> Arc<Job> {
        let mut job = Job { modified: self.now, ..old.clone() };
        change(Arc::make_mut(job.execution.as_mut().expect("the job is running")));
        let job = Arc::new(job);
        self.jobs.all.insert(job.id, Arc::clone(&job));
        self.jobs.index(old, -1);
        self.jobs.index(&job, 1);
        job
    }

    /// Moves a job to history, and its array too if this was the last of it.
    pub(crate) fn finish(
        &mut self,
        id: JobId,
        deleted_by: Option<&Name>,
        ending: Ending,
        events: &mut Vec<Event>,
    ) {
        let Some(mut job) = self.jobs.all.remove(&id) else { return };
        self.jobs.index(&job, -1);
        self.vacate(&job);
        self.remember_run(&job);
        job.departure.into_iter().for_each(|number| self.peers.forget(number));
        let finished = Arc::make_mut(&mut job);
        finished.deleted_by = finished.deleted_by.take().or_else(|| deleted_by.cloned());
        finished.modified = self.now;
        let (deleted, failed) = (finished.deleted_by.is_some(), ending.exit_status != Some(0));
        finished.ending = Some(Box::new(Ending { at: self.now, ..ending }));
        self.tell_of_end(&job);
        self.mail_end(&job);
        let (program, is_forgotten) = (job.program, job.forgotten && id.index.is_none());
        if job.has_started() {
            self.record(Record::Ended(Arc::clone(&job)), events);
        }
        events.push(Event::Finished(job));
        events.extend(is_forgotten.then_some(Event::Forgotten(id.sequence)));
        if id.index.is_some() {
            self.settle_array(id.sequence, deleted, failed, events);
        } else if !self.jobs.programs.contains_key(&program) {
            events.push(Event::ProgramDropped(program));
        }
    }

    /// Notes how some subjobs ended, and finishes the array if none is left.
    pub(crate) fn settle_array(
        &mut self,
        sequence: u64,
        deleted: bool,
        failed: bool,
        events: &mut Vec<Event>,
    ) {
        let Some(job) = self.jobs.get(JobId::whole(sequence)).cloned() else { return };
        let Some(array) = &job.array else { return };
        let (any_deleted, any_failed) = (array.any_deleted || deleted, array.any_failed || failed);
        if array.waiting_count() == 0 && self.jobs.live_subjobs(sequence).next().is_none() {
            let exit_status = Some(if any_deleted { 2 } else { i32::from(any_failed) });
            self.finish(job.id, None, Ending { exit_status, ..Ending::default() }, events);
        } else if (any_deleted, any_failed) != (array.any_deleted, array.any_failed) {
            let array = crate::Array { any_deleted, any_failed, ..(**array).clone() };
            self.change(&job, |job| job.array = Some(Box::new(array)));
        }
    }
}

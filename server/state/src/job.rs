//! One job, array or subjob.

use std::sync::Arc;

use qorum_common::{
    attribute::{Attributes, job},
    duration::Seconds,
    job_id::{JobId, Run},
    resource,
};
use qorum_proto::{Unasked, Usage, precursor::Fate};

use crate::{Amounts, Array, Class, Digest, Execution, NEVER, Name, Pace, Seat, Window};

const STORY_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobState {
    Queued,
    Held,
    /// For its `Execution_Time`.
    Waiting,
    Running,
    Suspended,
    Exiting,
    /// An array that has started a subjob.
    Begun,
    /// On its way to a peer.
    Transit,
    Finished,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub class: Arc<Class>,
    /// What was set, without defaults from the table. A subjob shares its array's.
    pub attributes: Attributes,
    pub program: Digest,
    pub environment: Digest,
    pub submitted: i64,
    pub modified: i64,
    pub eligible: Option<i64>,
    pub run_count: u32,
    /// Since it last started well or was released.
    pub failed_launches: u32,
    /// Whether `Hold_Types` has any.
    pub held: bool,
    /// It waits for other jobs.
    pub blocked: bool,
    /// Its `Execution_Time` has yet to come.
    pub early: bool,
    pub interactive: bool,
    /// It is to leave no history.
    pub forgotten: bool,
    /// Its place in the queue: its sequence number, until `qorder` gives it another's.
    pub rank: u64,
    /// The job that `qorder` put before it.
    pub follows: Option<u64>,
    /// Its priority at submission.
    pub first_priority: i64,
    /// The state's count of backfills when it became eligible.
    pub backfills_before: u64,
    /// Against its owner's `max_user_bytes`: its attributes, and its script and environment if they were new.
    pub charged_bytes: u32,
    /// The number of its move, while it is on its way to a peer.
    pub departure: Option<u64>,
    /// `user@host`.
    pub deleted_by: Option<Name>,
    /// The current run, or for a finished job its last.
    pub execution: Option<Arc<Execution>>,
    pub array: Option<Box<Array>>,
    pub ending: Option<Box<Ending>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    pub at: i64,
    /// None if it never ran.
    pub exit_status: Option<i32>,
    pub usage: Option<Usage>,
    pub note: String,
}

impl Job {
    pub fn state(&self) -> JobState {
        match self {
            Self { ending: Some(_), .. } => JobState::Finished,
            Self { departure: Some(_), .. } => JobState::Transit,
            Self { execution: Some(_), deleted_by: Some(_), .. } => JobState::Exiting,
            Self { execution: Some(run), .. } if run.verdict.is_some() || run.has_script_ended => {
                JobState::Exiting
            }
            Self { execution: Some(run), .. } if run.pace != Pace::Running => JobState::Suspended,
            Self { execution: Some(_), .. } => JobState::Running,
            Self { deleted_by: None, .. } if self.held || self.blocked => JobState::Held,
            Self { early: true, deleted_by: None, .. } => JobState::Waiting,
            Self { array: Some(array), .. } if array.began.is_some() => JobState::Begun,
            _ => JobState::Queued,
        }
    }

    /// Whether it, or for an array one of its subjobs, would start if there were room.
    pub fn is_ready(&self) -> bool {
        !self.is_kept_back()
            && !self.class.is_routing
            && self.departure.is_none()
            && self.execution.is_none()
            && self.array.as_ref().is_none_or(|array| array.waiting_count() > 0)
    }

    fn is_kept_back(&self) -> bool {
        self.held || self.blocked || self.early
    }

    /// The jobs or subjobs that this record stands for, and that are not running.
    pub fn waiting_count(&self) -> u64 {
        self.array.as_ref().map_or(self.execution.is_none().into(), |array| array.waiting_count().into())
    }

    /// A line for `tracejob`. The earliest give way.
    pub(crate) fn add_to_story(&mut self, now: i64, text: &str) {
        let text: String =
            text.chars().take(STORY_BYTES / 8).map(|it| if it.is_control() { ' ' } else { it }).collect();
        let story = format!("{}{now} {text}\n", self.attributes.text(job::STORY).unwrap_or_default());
        let mut kept = story.as_str();
        while let Some((_, rest)) = kept.split_once('\n').filter(|_| kept.len() > STORY_BYTES) {
            kept = rest;
        }
        self.attributes.set(job::STORY, kept);
    }

    /// When its run ends, if it takes all of its walltime.
    pub fn latest_end(&self) -> i64 {
        let run = self.execution.as_ref().filter(|run| run.pace == Pace::Running);
        run.map_or(NEVER, |run| Window::of(run.started + run.paused_seconds, self.class.walltime).end)
    }

    pub fn seconds_run(&self, now: i64) -> u64 {
        self.execution.as_ref().map_or(0, |run| run.seconds_by(now))
    }

    pub fn has_started(&self) -> bool {
        self.run_count > 0 || self.array.as_ref().is_some_and(|array| array.began.is_some())
    }

    pub fn fate(&self) -> Fate {
        match &self.ending {
            None => Fate::Live,
            Some(_) if self.attributes.get(job::MOVED_TO).is_some() => Fate::Moved,
            Some(ending) if ending.exit_status == Some(0) && self.deleted_by.is_none() => Fate::Succeeded,
            Some(_) if self.has_started() => Fate::Failed,
            Some(_) => Fate::NeverRan,
        }
    }

    pub fn has_default_walltime(&self) -> bool {
        [resource::WALLTIME, resource::MIN_WALLTIME]
            .iter()
            .all(|name| self.attributes.resource(job::ASKED, name).is_none())
    }

    pub fn unasked(&self) -> Unasked {
        use resource::{MEM, MPIPROCS, NCPUS, NODES, PMEM, SELECT, VMEM};
        let mut unasked = Unasked { cpus: true, mem: true, walltime: self.has_default_walltime() };
        for entry in self.attributes.iter().filter(|entry| entry.key == job::ASKED) {
            let chunks =
                str::from_utf8(entry.value).ok().filter(|_| entry.resource == SELECT).unwrap_or_default();
            for name in chunks.split([':', '+', '=']).chain([entry.resource]) {
                unasked.cpus &= ![NCPUS, MPIPROCS, NODES].contains(&name);
                unasked.mem &= ![MEM, PMEM, VMEM].contains(&name);
            }
        }
        unasked
    }

    /// The current run, if there is one.
    pub fn run(&self) -> Run {
        Run { job: self.id, number: self.run_count }
    }

    /// The node that runs its script.
    pub fn first_node(&self) -> Option<&Name> {
        self.execution.as_ref().map(|execution| &execution.seats[0].node)
    }

    /// Whether this node has the current run, and has yet to report its end.
    pub fn is_held_by(&self, node: &str) -> bool {
        self.execution.as_ref().is_some_and(|execution| execution.holders.contains_key(node))
    }

    pub fn is_rerunnable(&self) -> bool {
        !self.interactive && self.attributes.get(job::RERUNNABLE) != Some(b"False")
    }

    /// Each chunk's seat, and what the job holds there now.
    pub fn holdings(&self) -> impl Iterator<Item = (&Seat, Amounts)> {
        self.execution.iter().flat_map(|execution| {
            let chunks = execution.seats.iter().zip(self.class.demand.each_chunk());
            chunks.map(|(seat, chunk)| (seat, self.held_of(&chunk.amounts)))
        })
    }

    /// A suspended job holds no CPUs.
    pub(crate) fn held_of(&self, given: &Amounts) -> Amounts {
        match self.execution.as_ref().is_some_and(|run| run.pace != Pace::Running) {
            true => given.clone().with(resource::NCPUS, 0),
            false => given.clone(),
        }
    }

    /// A subjob of this array, as it is before it starts.
    pub fn subjob(&self, index: u32) -> Self {
        Self {
            id: JobId::subjob(self.id.sequence, index),
            class: Arc::clone(&self.class),
            attributes: self.attributes.clone(),
            charged_bytes: 0,
            deleted_by: None,
            execution: None,
            array: None,
            ending: None,
            ..*self
        }
    }

    pub(crate) fn set_walltime(&mut self, walltime: Seconds) {
        self.class = Arc::new(Class { walltime: Some(walltime.0), ..Class::clone(&self.class) });
        self.attributes.set_resource(job::RESOURCES, resource::WALLTIME, walltime.to_string());
    }

    /// Its wait begins again, so that no job can be aged as a placeholder for another.
    pub(crate) fn forfeit_age(&mut self, now: i64, backfills: u64) {
        (self.eligible, self.backfills_before) = (self.eligible.map(|_| now), backfills);
    }

    pub(crate) fn set_attributes(&mut self, attributes: Attributes, now: i64) {
        (self.held, self.interactive) = (is_held(&attributes), attributes.is_true(job::INTERACTIVE));
        self.early = self.execution.is_none()
            && attributes.integer(job::EXECUTION_TIME).is_some_and(|time| time > now);
        self.attributes = attributes;
        self.note_eligibility(now);
    }

    pub(crate) fn note_eligibility(&mut self, now: i64) {
        self.eligible =
            if self.is_kept_back() && self.execution.is_none() { None } else { self.eligible.or(Some(now)) };
    }
}

pub(crate) fn is_held(attributes: &Attributes) -> bool {
    attributes.get(job::HOLDS).is_some_and(|holds| holds != b"n")
}

//! One job, array or subjob.

use std::sync::Arc;

use qorum_common::{
    attribute::{Attributes, job},
    job_id::{JobId, Run},
};
use qorum_proto::Usage;

use crate::{Array, Class, Digest, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobState {
    Queued,
    Held,
    Running,
    Exiting,
    /// An array that has started a subjob.
    Begun,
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
    /// Its `select` was made from job-wide resources, and so follows them.
    pub implicit_select: bool,
    pub default_walltime: bool,
    /// `user@host`.
    pub deleted_by: Option<Name>,
    /// The current run, or for a finished job its last.
    pub execution: Option<Arc<Execution>>,
    pub array: Option<Box<Array>>,
    pub ending: Option<Box<Ending>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Execution {
    pub started: i64,
    /// Of the first node, when the job was placed.
    pub boot_id: String,
    /// One for each chunk, in the order of the request. Never empty.
    pub seats: Vec<Seat>,
    /// One of its nodes stopped answering. The run is superseded, and counts as lost however it ends.
    pub failed_node: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub node: Name,
    /// Tells apart the chunks on one node, in `exec_host`.
    pub slot: u32,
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
            Self { execution: Some(_), deleted_by: Some(_), .. } => JobState::Exiting,
            Self { execution: Some(_), .. } => JobState::Running,
            Self { held: true, deleted_by: None, .. } => JobState::Held,
            Self { array: Some(array), .. } if array.began.is_some() => JobState::Begun,
            _ => JobState::Queued,
        }
    }

    /// Whether it, or for an array one of its subjobs, would start if there were room.
    pub fn is_ready(&self) -> bool {
        !self.held
            && self.execution.is_none()
            && self.array.as_ref().is_none_or(|array| array.waiting_count() > 0)
    }

    /// The current run, if there is one.
    pub fn run(&self) -> Run {
        Run { job: self.id, number: self.run_count }
    }

    /// The node whose MOM runs it.
    pub fn first_node(&self) -> Option<&Name> {
        self.execution.as_ref().map(|execution| &execution.seats[0].node)
    }

    /// The node whose silence has superseded the current run.
    pub fn failed_node(&self) -> Option<&Name> {
        self.execution.as_ref()?.failed_node.as_ref()
    }

    /// A subjob of this array, as it is before it starts.
    pub fn subjob(&self, index: u32) -> Self {
        Self {
            id: JobId::subjob(self.id.sequence, index),
            class: Arc::clone(&self.class),
            attributes: self.attributes.clone(),
            deleted_by: None,
            execution: None,
            array: None,
            ending: None,
            ..*self
        }
    }

    pub(crate) fn set_attributes(&mut self, attributes: Attributes, now: i64) {
        self.held = is_held(&attributes);
        self.attributes = attributes;
        self.eligible =
            if self.held && self.execution.is_none() { None } else { self.eligible.or(Some(now)) };
    }
}

pub(crate) fn is_held(attributes: &Attributes) -> bool {
    attributes.get(job::HOLDS).is_some_and(|holds| holds != b"n")
}

//! A job wherever it is kept, and sequences of them.

use std::sync::Arc;

use anyhow::Result;
use qorum_common::job_id::JobId;
use qorum_proto::{FinishedJob, Unasked};
use qorum_state::Job;

/// A job or subjob in memory, live or just finished, or in the tables.
#[derive(Clone)]
pub enum Found {
    Record(Arc<Job>),
    Archived(JobId, FinishedJob),
}

impl Found {
    pub fn id(&self) -> JobId {
        match self {
            Self::Record(job) => job.id,
            Self::Archived(id, _) => *id,
        }
    }

    pub fn user(&self) -> &str {
        match self {
            Self::Record(job) => &job.class.user,
            Self::Archived(_, job) => &job.user,
        }
    }

    pub fn queue(&self) -> &str {
        match self {
            Self::Record(job) => &job.class.queue,
            Self::Archived(_, job) => &job.queue,
        }
    }

    pub fn attributes(&self) -> &[u8] {
        match self {
            Self::Record(job) => job.attributes.packed(),
            Self::Archived(_, job) => &job.attributes,
        }
    }

    pub fn is_array(&self) -> bool {
        match self {
            Self::Record(job) => job.array.is_some(),
            Self::Archived(_, job) => job.is_array,
        }
    }

    pub fn unasked(&self) -> Unasked {
        match self {
            Self::Record(job) => job.unasked(),
            Self::Archived(_, job) => job.unasked.unwrap_or_default(),
        }
    }

    pub fn is_finished(&self) -> bool {
        !matches!(self, Self::Record(job) if job.ending.is_none())
    }
}

/// Two sequences in order of id as one. A job that both have comes from the first.
pub fn merge(
    first: impl Iterator<Item = Result<Found>>,
    second: impl Iterator<Item = Result<Found>>,
) -> impl Iterator<Item = Result<Found>> {
    let (mut first, mut second) = (first.peekable(), second.peekable());
    std::iter::from_fn(move || match (first.peek(), second.peek()) {
        (Some(Ok(a)), Some(Ok(b))) if a.id() == b.id() => second.next().and(first.next()),
        (Some(Ok(a)), Some(Ok(b))) if a.id() > b.id() => second.next(),
        (None, _) | (_, Some(Err(_))) => second.next(),
        _ => first.next(),
    })
}

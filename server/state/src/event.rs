//! What applying a command makes happen outside the state. An event's number is its entry's index and
//! its position among that entry's events.

use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use qorum_common::job_id::{JobId, Run};
use qorum_proto::Kill;

use crate::{Answer, Job, Name, State};

/// Names a script, an environment or a request by its hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64, u64);

impl Digest {
    /// From the first 16 bytes of a hash.
    pub fn from_bytes(hash: &[u8]) -> Self {
        let number = hash.first_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes));
        Self((number >> 64) as u64, number as u64)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0) << 64 | u128::from(self.1)).to_be_bytes()
    }
}

impl From<Digest> for Bytes {
    fn from(digest: Digest) -> Self {
        Self::copy_from_slice(&digest.to_bytes())
    }
}

/// The two kinds of content that jobs share, and that stay out of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shelf {
    Programs,
    Environments,
}

#[derive(Clone, Debug)]
pub enum Event {
    Answered(Digest, Answer),
    /// No other live job has this content.
    BlobAdded(Shelf, Digest, Bytes),
    /// The last job with this program has finished. An environment stays for history to show.
    ProgramDropped(Digest),
    Started(Arc<Job>),
    /// Its walltime, its pace or its notices have changed.
    Steered(Arc<Job>),
    Kill {
        node: Name,
        run: Run,
        kill: Kill,
    },
    /// The run is taken from a silent node, which may still have it.
    WrittenOff {
        node: Name,
        run: Run,
    },
    Requeued(JobId),
    /// The node's report of a run's end is dealt with.
    RunOver {
        node: Name,
        run: Run,
    },
    NodeFailed(Name),
    /// Every member should hash its state now.
    CheckState,
    /// The job has left memory.
    Finished(Arc<Job>),
    /// A finished job or array leaves history early.
    Forgotten(u64),
    /// For the accounting files, with its time.
    Recorded(i64, Record),
    HistoryExpired {
        before: i64,
        live_environments: OrdMap<Digest, u32>,
    },
}

#[derive(Clone, Debug)]
pub enum Record {
    /// It has entered its queue.
    Queued(Arc<Job>),
    Started(Arc<Job>),
    Ended(Arc<Job>),
    /// As if it had ended, though it will run again.
    Rerun(Arc<Job>),
    /// With PBS's letter for it.
    Note {
        letter: char,
        job: JobId,
        is_array: bool,
        text: String,
    },
    /// The same for a reservation, by its whole id.
    Reservation {
        letter: char,
        id: String,
        text: String,
    },
    /// Who changed what with `qmgr`.
    Configured(String),
}

impl Record {
    pub(crate) fn note(letter: char, job: &Job, text: String) -> Self {
        Self::Note { letter, job: job.id, is_array: job.array.is_some(), text }
    }
}

impl State {
    pub(crate) fn record(&self, record: Record, events: &mut Vec<Event>) {
        events.push(Event::Recorded(self.now, record));
    }
}

impl Event {
    /// Whether it changes history, scripts, environments or accounting, which every head keeps beside the state.
    pub fn changes_store(&self) -> bool {
        matches!(
            self,
            Self::BlobAdded(..)
                | Self::ProgramDropped(_)
                | Self::Finished(_)
                | Self::Forgotten(_)
                | Self::Recorded(..)
                | Self::HistoryExpired { .. }
        )
    }
}

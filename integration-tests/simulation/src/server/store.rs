//! History, scripts and environments, as `qorum_server::disk::Store` keeps them.

use imbl::{OrdMap, OrdSet};
use qorum_common::job_id::JobId;
use qorum_state::{Digest, Event, Shelf, State};

#[derive(Clone, Debug, Default)]
pub struct Store {
    pub history: OrdSet<JobId>,
    pub blobs: OrdMap<(Shelf, Digest), bytes::Bytes>,
    /// The last entry of this member's own log whose effects are here.
    pub written: u64,
}

impl Store {
    pub fn add(&mut self, index: u64, events: Vec<Event>) {
        if index <= self.written {
            return;
        }
        self.written = index;
        for event in events {
            match event {
                Event::Finished(job) => drop(self.history.insert(job.id)),
                Event::BlobAdded(shelf, digest, content) => drop(self.blobs.insert((shelf, digest), content)),
                Event::ProgramDropped(digest) => drop(self.blobs.remove(&(Shelf::Programs, digest))),
                _ => {}
            }
        }
    }

    /// Takes in a leader's store, and drops the scripts that its state does not need.
    pub fn import(&mut self, leaders: Self, state: &State) {
        self.history.extend(leaders.history);
        let blobs = std::mem::take(&mut self.blobs).into_iter().chain(leaders.blobs);
        let is_needed =
            |shelf, digest| shelf == Shelf::Environments || state.jobs.blobs(shelf).contains_key(&digest);
        self.blobs = blobs.filter(|((shelf, digest), _)| is_needed(*shelf, *digest)).collect();
    }
}

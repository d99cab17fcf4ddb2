//! What the state keeps outside memory: finished jobs, scripts and environments.
//!
//! A thread of its own writes them to [`Tables`], behind the state: the log is what makes them durable,
//! so nobody waits for it. Until something is written, readers find it in a layer above the tables.

use std::{
    ops::RangeBounds,
    sync::{Arc, Mutex, MutexGuard, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use imbl::OrdMap;
use qorum_common::job_id::JobId;
use qorum_proto::FinishedJob;
use qorum_state::{Digest, Event, Job, Name, Shelf};

use super::{
    space::Space,
    tables::{Rows, Tables},
};
use crate::listing::Archivist;

/// The writer lets work gather for this long, so that it wakes once for many jobs.
const GATHER: Duration = Duration::from_millis(200);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);
const JOB_BYTES: u64 = 2048;

pub struct Store {
    tables: Tables,
    /// Replayed entries up to this one are in the tables already.
    written_at_start: u64,
    unwritten: Mutex<Unwritten>,
    work: mpsc::Sender<Work>,
}

#[derive(Default)]
struct Unwritten {
    jobs: OrdMap<JobId, Arc<Job>>,
    /// With the index of the entry that added each.
    blobs: OrdMap<(Shelf, Digest), (u64, Bytes)>,
    bytes: u64,
}

pub enum Work {
    Events(u64, Vec<Event>),
    Sync(mpsc::Sender<()>),
}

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

    pub fn is_finished(&self) -> bool {
        !matches!(self, Self::Record(job) if job.ending.is_none())
    }
}

impl Store {
    pub fn new(tables: Tables) -> Result<(Self, mpsc::Receiver<Work>)> {
        let (work, queue) = mpsc::channel();
        Ok((Self { written_at_start: tables.written()?, tables, unwritten: Mutex::default(), work }, queue))
    }

    fn unwritten(&self) -> MutexGuard<'_, Unwritten> {
        self.unwritten.lock().expect("no holder panics")
    }

    /// About how much memory is waiting for the writer.
    pub fn backlog_bytes(&self) -> u64 {
        self.unwritten().bytes
    }

    /// Readers see these at once.
    pub fn add(&self, index: u64, events: Vec<Event>) {
        if index <= self.written_at_start {
            return;
        }
        let mut unwritten = self.unwritten();
        for event in &events {
            unwritten.bytes += weight(event);
            match event {
                Event::Finished(job) => drop(unwritten.jobs.insert(job.id, Arc::clone(job))),
                Event::BlobAdded(shelf, digest, content) => {
                    drop(unwritten.blobs.insert((*shelf, *digest), (index, content.clone())))
                }
                _ => {}
            }
        }
        // The writer is gone only if the server is about to stop.
        let _ = self.work.send(Work::Events(index, events));
    }

    /// Waits until all that was added is on stable storage.
    pub fn sync(&self) -> Result<()> {
        let (done, synced) = mpsc::channel();
        let _ = self.work.send(Work::Sync(done));
        synced.recv().context("the store's writer has stopped")
    }

    /// The writer's thread.
    pub fn write(&self, queue: mpsc::Receiver<Work>, server: Name, space: &Space) -> Result<()> {
        let mut archivist = Archivist::new(server);
        while let Ok(first) = queue.recv() {
            if matches!(first, Work::Events(..)) {
                thread::sleep(GATHER);
            }
            for work in [first].into_iter().chain(queue.try_iter()) {
                match work {
                    Work::Events(index, events) => {
                        events
                            .into_iter()
                            .try_for_each(|event| self.write_one(index, event, &mut archivist, space))?;
                        self.tables.set_written(index)?;
                    }
                    Work::Sync(done) => _ = self.tables.sync().map(|()| done.send(()))?,
                }
            }
        }
        Ok(())
    }

    fn write_one(&self, index: u64, event: Event, archivist: &mut Archivist, space: &Space) -> Result<()> {
        while !space.has_room_to_spare(weight(&event)) {
            thread::sleep(WAIT_FOR_ROOM);
        }
        match &event {
            Event::Finished(job) => {
                self.tables.archive(job, archivist.record(job))?;
                self.unwritten().jobs.remove(&job.id);
            }
            Event::BlobAdded(shelf, digest, content) => {
                self.tables.add_blob(*shelf, *digest, content)?;
                // If it was dropped and added again since, the tables will lack it for a moment.
                let mut unwritten = self.unwritten();
                if unwritten.blobs.get(&(*shelf, *digest)).is_some_and(|(added, _)| *added == index) {
                    unwritten.blobs.remove(&(*shelf, *digest));
                }
            }
            Event::ProgramDropped(digest) => self.tables.drop_program(*digest)?,
            Event::HistoryExpired { before, live_environments } => {
                self.tables.expire(*before, live_environments)?
            }
            _ => {}
        }
        self.unwritten().bytes -= weight(&event);
        Ok(())
    }

    /// Only if it can be had without touching the disk.
    pub fn fresh_blob(&self, shelf: Shelf, digest: Digest) -> Option<Bytes> {
        self.unwritten().blobs.get(&(shelf, digest)).map(|(_, content)| content.clone())
    }

    pub fn blob(&self, shelf: Shelf, digest: Digest) -> Result<Option<Bytes>> {
        self.fresh_blob(shelf, digest)
            .map_or_else(|| self.tables.blob(shelf, digest), |content| Ok(Some(content)))
    }

    pub fn job(&self, id: JobId) -> Result<Option<Found>> {
        let fresh = self.unwritten().jobs.get(&id).cloned();
        match fresh {
            Some(job) => Ok(Some(Found::Record(job))),
            None => Ok(self.tables.job(id)?.map(|job| Found::Archived(id, job))),
        }
    }

    /// Finished jobs and arrays in order of submission: all, or at least those of one user.
    pub fn jobs(&self, user: Option<&str>) -> impl Iterator<Item = Result<Found>> + use<> {
        let fresh = self.fresh(.., |id| id.index.is_none());
        merge(fresh, archived(user.map_or_else(|| self.tables.jobs(), |user| self.tables.jobs_of(user))))
    }

    pub fn subjobs(&self, sequence: u64) -> impl Iterator<Item = Result<Found>> + use<> {
        let fresh = self.fresh(JobId::subjob(sequence, 0)..=JobId::subjob(sequence, u32::MAX), |_| true);
        merge(fresh, archived(self.tables.subjobs(sequence)))
    }

    /// Taken before the tables are read, so that a job on its way there is found in at least one.
    fn fresh(
        &self,
        ids: impl RangeBounds<JobId>,
        wanted: fn(&JobId) -> bool,
    ) -> std::vec::IntoIter<Result<Found>> {
        let jobs = self.unwritten().jobs.clone();
        let found =
            jobs.range(ids).filter(|(id, _)| wanted(id)).map(|(_, job)| Ok(Found::Record(Arc::clone(job))));
        found.collect::<Vec<_>>().into_iter()
    }
}

fn weight(event: &Event) -> u64 {
    match event {
        Event::Finished(job) => JOB_BYTES + job.attributes.packed().len() as u64,
        Event::BlobAdded(_, _, content) => content.len() as u64,
        _ => 0,
    }
}

fn archived(rows: Rows) -> impl Iterator<Item = Result<Found>> {
    rows.map(|row| row.map(|(id, job)| Found::Archived(id, job)))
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

//! What the state keeps outside memory: finished jobs, scripts and environments.
//!
//! A thread of its own writes them to [`Tables`], behind the state: the log is what makes them durable,
//! so nobody waits for it. Until something is written, readers find it in a layer above the tables.

use std::{
    fs::File,
    ops::RangeBounds,
    sync::{Arc, Mutex, MutexGuard, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use imbl::{OrdMap, OrdSet};
use qorum_common::job_id::JobId;
use qorum_proto::{Blob, snapshot_item};
use qorum_state::{Digest, Event, Job, Shelf, State};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::{
    Found, merge,
    snapshot::Item,
    space::Space,
    tables::{Rows, Tables},
};
use crate::{accounting::Books, listing::Archivist, memory};

/// The writer lets work gather for this long, so that it wakes once for many jobs.
const GATHER: Duration = Duration::from_millis(200);
/// So long without work, and a burst is over.
const LULL: Duration = Duration::from_secs(1);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);
const JOB_BYTES: u64 = 2048;

pub struct Store {
    tables: Tables,
    pub books: Books,
    /// Replayed entries up to this one are in the tables already.
    written_at_start: u64,
    unwritten: Mutex<Unwritten>,
    work: mpsc::Sender<Work>,
    /// The writer takes this to remove anything.
    pins: Arc<RwLock<()>>,
    listener: Mutex<Option<mpsc::Sender<(u64, Event)>>>,
}

#[derive(Clone, Default)]
struct Unwritten {
    jobs: OrdMap<JobId, Arc<Job>>,
    /// With the index of the entry that added each.
    blobs: OrdMap<(Shelf, Digest), (u64, Bytes)>,
    /// Jobs that the tables may still have, and that are no longer history.
    forgotten: OrdSet<u64>,
    bytes: u64,
}

pub enum Work {
    Events(u64, Vec<Event>),
    Import(File),
    Sync(u64, mpsc::Sender<()>),
}

impl Store {
    pub fn new(tables: Tables, books: Books) -> Result<(Self, mpsc::Receiver<Work>)> {
        let (work, queue) = mpsc::channel();
        Ok((
            Self {
                written_at_start: tables.written()?,
                tables,
                books,
                unwritten: Mutex::default(),
                work,
                pins: Arc::default(),
                listener: Mutex::default(),
            },
            queue,
        ))
    }

    fn unwritten(&self) -> MutexGuard<'_, Unwritten> {
        self.unwritten.lock().expect("no holder panics")
    }

    /// About how much memory is waiting for the writer.
    pub fn backlog_bytes(&self) -> u64 {
        self.unwritten().bytes
    }

    /// Readers see these at once.
    pub fn add(&self, index: u64, mut events: Vec<Event>) {
        let recorded = events.extract_if(.., |event| matches!(event, Event::Recorded(..)));
        let records: Vec<_> = recorded
            .filter_map(
                |event| if let Event::Recorded(time, record) = event { Some((time, record)) } else { None },
            )
            .collect();
        if !records.is_empty() {
            self.books.add(index, records);
        }
        if index <= self.written_at_start || events.is_empty() {
            return;
        }
        let mut unwritten = self.unwritten();
        for event in &events {
            unwritten.bytes += weight(event);
            match event {
                Event::Finished(job) => drop(unwritten.jobs.insert(job.id, Arc::clone(job))),
                Event::Forgotten(sequence) => drop(unwritten.forgotten.insert(*sequence)),
                Event::BlobAdded(shelf, digest, content) => {
                    drop(unwritten.blobs.insert((*shelf, *digest), (index, content.clone())))
                }
                _ => {}
            }
        }
        if let Some(listener) = &*self.listener.lock().expect("no holder panics") {
            let of_history =
                events.iter().filter(|it| matches!(it, Event::Finished(_) | Event::Forgotten(_)));
            let _ = of_history.cloned().try_for_each(|event| listener.send((index, event)).ok());
        }
        // The writer is gone only if the server is about to stop.
        let _ = self.work.send(Work::Events(index, events));
    }

    /// Each job that enters history or is taken out of it from now on, with the index of the entry.
    pub fn listen(&self) -> mpsc::Receiver<(u64, Event)> {
        let (listener, events) = mpsc::channel();
        *self.listener.lock().expect("no holder panics") = Some(listener);
        events
    }

    /// Waits until all that was added, which is everything up to this index, is on stable storage.
    pub fn sync_through(&self, index: u64) -> Result<()> {
        let (done, synced) = mpsc::channel();
        let _ = self.work.send(Work::Sync(index, done));
        synced.recv().context("the store's writer has stopped")?;
        self.books.settle(index).map(drop)
    }

    /// Takes in what a snapshot holds, after all that was added before.
    pub fn import(&self, snapshot: File) -> Result<()> {
        self.work.send(Work::Import(snapshot)).ok().context("the store's writer has stopped")
    }

    /// Nothing is removed while this is held, so a state read after it finds all of its scripts.
    pub async fn pin(&self) -> OwnedRwLockReadGuard<()> {
        Arc::clone(&self.pins).read_owned().await
    }

    /// The blobs of a state's live jobs, and all of history with its environments.
    pub fn export<'a>(&'a self, state: &'a State) -> impl Iterator<Item = Result<Item>> + 'a {
        let blob = |digest: Digest, content| Blob { digest: digest.into(), content };
        let programs = state.jobs.blobs(Shelf::Programs).keys().filter_map(move |digest| {
            self.blob(Shelf::Programs, *digest)
                .map(|content| Some(Item::Program(blob(*digest, content?))))
                .transpose()
        });
        let Unwritten { jobs, blobs, forgotten, .. } = self.unwritten().clone();
        let fresh = blobs.into_iter().filter(|((shelf, _), _)| *shelf == Shelf::Environments);
        let fresh = fresh.map(|((_, digest), (_, content))| Ok((digest, content)));
        let environments = fresh.chain(self.tables.environments());
        let environments = environments
            .map(move |found| found.map(|(digest, content)| Item::Environment(blob(digest, content))));
        let mut archivist = Archivist::new(state.name());
        let fresh = jobs.into_iter().map(move |(id, job)| Ok((id, archivist.record(&job))));
        let finished = fresh.chain(self.tables.jobs(0)).chain(self.tables.subjobs(0..u64::MAX));
        let finished = finished
            .filter(move |found| !found.as_ref().is_ok_and(|(id, _)| forgotten.contains(&id.sequence)))
            .map(|found| {
                found.map(|(id, job)| {
                    Item::Finished(snapshot_item::Finished {
                        sequence: id.sequence,
                        index: id.index,
                        job: Some(job),
                    })
                })
            });
        programs.chain(environments).chain(finished)
    }

    /// The writer's thread.
    pub fn write(&self, queue: mpsc::Receiver<Work>, server: &str, space: &Space) -> Result<()> {
        let mut archivist = Archivist::new(server);
        let after_a_lull = |_| {
            memory::give_back();
            queue.recv()
        };
        while let Ok(first) = queue.recv_timeout(LULL).or_else(after_a_lull) {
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
                    Work::Import(snapshot) => {
                        let accounting = self.books.incoming()?;
                        self.tables.import(snapshot, &accounting)?;
                        self.books.replace(accounting)?;
                    }
                    Work::Sync(index, done) => _ = self.tables.sync_through(index).map(|()| done.send(()))?,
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
                self.tables.archive(job.id, archivist.record(job))?;
                self.unwritten().jobs.remove(&job.id);
            }
            Event::BlobAdded(shelf, digest, content) => {
                self.tables.add_blob(*shelf, *digest, content, index)?;
                // If it was dropped and added again since, the tables will lack it for a moment.
                let mut unwritten = self.unwritten();
                if unwritten.blobs.get(&(*shelf, *digest)).is_some_and(|(added, _)| *added == index) {
                    unwritten.blobs.remove(&(*shelf, *digest));
                }
            }
            Event::Forgotten(sequence) => {
                self.tables.forget(*sequence)?;
                self.unwritten().forgotten.remove(sequence);
            }
            Event::ProgramDropped(digest) => {
                let _unpinned = self.pins.blocking_write();
                self.tables.drop_program(*digest)?;
            }
            Event::HistoryExpired { before, live_environments } => {
                let _unpinned = self.pins.blocking_write();
                self.tables.expire(*before, live_environments)?;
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
        let fresh = match self.unwritten() {
            unwritten if unwritten.forgotten.contains(&id.sequence) => return Ok(None),
            unwritten => unwritten.jobs.get(&id).cloned(),
        };
        match fresh {
            Some(job) => Ok(Some(Found::Record(job))),
            None => Ok(self.tables.job(id)?.map(|job| Found::Archived(id, job))),
        }
    }

    /// Finished jobs and arrays in order of submission: at least those from a number on, or of one user.
    pub fn jobs(&self, user: Option<&str>, first: u64) -> impl Iterator<Item = Result<Found>> + use<> {
        let forgotten = self.unwritten().forgotten.clone();
        let fresh = self.fresh(JobId::whole(first).., |id| id.index.is_none());
        merge(fresh, archived(user.map_or_else(|| self.tables.jobs(first), |user| self.tables.jobs_of(user))))
            .filter(move |found| !found.as_ref().is_ok_and(|found| forgotten.contains(&found.id().sequence)))
    }

    /// No job in history has a number between this and `end`.
    pub fn last_job_below(&self, end: u64) -> Result<Option<u64>> {
        let fresh = self.unwritten().jobs.range(..JobId::whole(end)).next_back().map(|(id, _)| id.sequence);
        Ok(fresh.max(self.tables.last_job_below(end)?))
    }

    pub fn subjobs(&self, sequence: u64) -> impl Iterator<Item = Result<Found>> + use<> {
        let fresh = self.fresh(JobId::subjob(sequence, 0)..=JobId::subjob(sequence, u32::MAX), |_| true);
        merge(fresh, archived(self.tables.subjobs(sequence..sequence + 1)))
    }

    /// At least so many finished subjobs, of the latest arrays, in no order. One may come twice.
    pub fn latest_subjobs(&self, count: usize) -> impl Iterator<Item = Result<Found>> + use<> {
        let fresh = self.fresh(.., |id| id.index.is_some());
        fresh.chain(archived(Box::new(self.tables.subjobs(0..u64::MAX).rev().take(count))))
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

//! Keeps the viewer's ledger in step with the state and with history, for as long as someone uses it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc, Mutex, RwLock,
        atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use anyhow::Result;
use qorum_common::job_id::JobId;
use qorum_state::{Event, Jobs};
use qorum_viewer::ledger::{FINISHED_JOBS, FINISHED_SUBJOBS, Ledger};

use super::{Sources, rows::Rows, sight::Moment};
use crate::disk::Found;

/// Then its memory is given back.
const IDLE_SECONDS: i64 = 3600;
/// History goes in so many rows at a time, and searches of live jobs go on between.
const BATCH: usize = 4096;
/// Two threads read it, each taking so many ids at a time.
const STRETCH: u64 = 32_768;

pub struct Index {
    ledger: Arc<RwLock<Ledger>>,
    /// It follows one term of office, and one setting of `job_history_enable`.
    premise: (u64, bool),
    follower: Mutex<Follower>,
    /// Held while history is read.
    reading: Mutex<()>,
    /// The jobs that were taken out of history meanwhile.
    forgotten: Mutex<BTreeSet<u64>>,
    has_history: AtomicBool,
    last_used: AtomicI64,
}

struct Follower {
    /// As the ledger has them.
    jobs: Jobs,
    index: u64,
    /// When usage was last taken in.
    measured: i64,
    /// A job may come and go between two looks at the state.
    endings: mpsc::Receiver<(u64, Event)>,
    ahead: VecDeque<(u64, Event)>,
}

impl Moment {
    fn premise(&self) -> (u64, bool) {
        (self.status.term, self.view.state.shows_history())
    }

    pub(super) fn current_ledger(&self, needs_history: bool) -> Result<Arc<RwLock<Ledger>>> {
        let index = {
            let mut slot = self.sources.index.lock().expect("no holder panics");
            let kept = slot.take().filter(|index| index.premise == self.premise());
            Arc::clone(slot.insert(kept.unwrap_or_else(|| Arc::new(Index::new(self)))))
        };
        index.last_used.store(self.now, Relaxed);
        index.catch_up(self)?;
        if needs_history {
            index.read_history(self)?;
        }
        Ok(Arc::clone(&index.ledger))
    }
}

impl Sources {
    /// Between calls, so that finished jobs do not pile up. There is no moment if this head does not lead.
    pub(super) fn tend_index(&self, moment: Option<&Moment>) {
        let index = self.index.lock().expect("no holder panics").clone();
        let Some(index) = index else { return };
        let is_wanted = |it: &&Moment| {
            index.premise == it.premise() && it.now - index.last_used.load(Relaxed) < IDLE_SECONDS
        };
        if moment.filter(is_wanted).is_none_or(|moment| index.catch_up(moment).is_err()) {
            self.index.lock().expect("no holder panics").take_if(|kept| Arc::ptr_eq(kept, &index));
            drop(index);
            crate::memory::give_back();
        }
    }
}

impl Index {
    fn new(moment: &Moment) -> Self {
        let (jobs, endings, ahead) = (Jobs::default(), moment.sources.disk.store.listen(), VecDeque::new());
        Self {
            ledger: Arc::new(RwLock::new(Ledger::new(qorum_common::random()))),
            premise: moment.premise(),
            follower: Mutex::new(Follower { jobs, index: 0, measured: 0, endings, ahead }),
            reading: Mutex::default(),
            forgotten: Mutex::default(),
            has_history: AtomicBool::new(!moment.view.state.shows_history()),
            last_used: AtomicI64::new(moment.now),
        }
    }

    pub fn lacks_history(&self) -> bool {
        !self.has_history.load(Relaxed) && self.reading.try_lock().is_ok()
    }

    fn catch_up(&self, moment: &Moment) -> Result<()> {
        let (state, index, now) = (&moment.view.state, moment.view.position.index, moment.now);
        let follower = &mut *self.follower.lock().expect("no holder panics");
        if index < follower.index || (index == follower.index && now == follower.measured) {
            return Ok(());
        }
        let (mut ledger, mut rows) = (self.ledger.write().expect("no holder panics"), Rows::new(moment));
        let mut changed: BTreeSet<JobId> = state.jobs.changed_since(&follower.jobs).collect();
        if std::mem::replace(&mut follower.measured, now) != now {
            changed.extend(state.jobs.ends().iter().map(|(_, id)| *id));
        }
        follower.ahead.extend(follower.endings.try_iter());
        while let Some((_, event)) = follower.ahead.pop_front_if(|(at, _)| *at <= index) {
            match event {
                Event::Finished(job) if state.shows_history() => {
                    ledger.put(job.id, rows.of(&Found::Record(job)))
                }
                Event::Forgotten(sequence) => {
                    if !self.has_history.load(Relaxed) && self.reading.try_lock().is_err() {
                        self.forgotten.lock().expect("no holder panics").insert(sequence);
                    }
                    ledger.remove(JobId::whole(sequence))
                }
                _ => {}
            }
        }
        let arrays: Vec<JobId> =
            changed.iter().filter(|id| id.index.is_some()).map(|id| id.array()).collect();
        changed.extend(arrays);
        for id in changed {
            match state.jobs.get(id) {
                Some(job) => ledger.put(id, rows.of(&Found::Record(Arc::clone(job)))),
                None if ledger.get(id).is_none_or(|job| job.state.is_finished()) => {}
                None if !state.shows_history() => ledger.remove(id),
                // It finished before the store was listened to.
                None => match moment.sources.disk.store.job(id)? {
                    Some(found) => ledger.put(id, rows.of(&found)),
                    None => ledger.remove(id),
                },
            }
        }
        ledger.trim(now - state.history_seconds());
        (follower.jobs, follower.index) = (state.jobs.clone(), index);
        Ok(())
    }

    fn read_history(&self, moment: &Moment) -> Result<()> {
        let _alone = self.reading.lock().expect("no holder panics");
        if self.has_history.load(Relaxed) {
            return Ok(());
        }
        let store = &moment.sources.disk.store;
        // From the latest back, across any gap in the ids.
        let (end, count) = (Mutex::new(moment.view.state.next_sequence), AtomicUsize::new(0));
        let next_stretch = || -> Result<_> {
            let end = &mut *end.lock().expect("no holder panics");
            let last = store.last_job_below(*end)?.filter(|_| count.load(Relaxed) < FINISHED_JOBS);
            *end = last.unwrap_or(0).saturating_sub(STRETCH);
            Ok(last.map(|last| (*end, last)))
        };
        let read_stretches = || -> Result<()> {
            while let Some((first, last)) = next_stretch()? {
                let is_within =
                    |found: &Result<Found>| !found.as_ref().is_ok_and(|it| it.id().sequence > last);
                let stretch = store.jobs(None, first).take_while(is_within);
                self.recall(moment, stretch.inspect(|_| _ = count.fetch_add(1, Relaxed)))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let other = scope.spawn(read_stretches);
            self.recall(moment, store.latest_subjobs(FINISHED_SUBJOBS))?;
            read_stretches().and(other.join().expect("a panic ends the daemon"))
        })?;
        self.has_history.store(true, Relaxed);
        Ok(())
    }

    fn recall(&self, moment: &Moment, history: impl Iterator<Item = Result<Found>>) -> Result<()> {
        let (mut history, mut rows) = (history.peekable(), Rows::new(moment));
        while history.peek().is_some() {
            let batch = history.by_ref().take(BATCH).map(|found| found.map(|it| (it.id(), rows.of(&it))));
            let batch = batch.collect::<Result<Vec<_>>>()?;
            let mut ledger = self.ledger.write().expect("no holder panics");
            let forgotten = self.forgotten.lock().expect("no holder panics");
            let kept = batch.into_iter().filter(|(id, _)| !forgotten.contains(&id.sequence));
            kept.for_each(|(id, job)| ledger.recall(id, job));
        }
        Ok(())
    }
}

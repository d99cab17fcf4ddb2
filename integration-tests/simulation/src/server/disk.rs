//! A fake data folder, which writes and recovers in the order that `qorum_server::disk` does.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use fastrand::Rng;
use qorum_server::head::{
    Install, LogWrite, Recovered,
    log::{LogReader, Position, Terms},
};
use qorum_state::{Event, State};
use raft::eraftpb::{Entry, HardState};

use super::Store;
use crate::{agenda::Millis, outcome::Verdict};

/// The entries that are on stable storage.
#[derive(Clone, Default)]
pub struct SyncedLog(Rc<RefCell<BTreeMap<u64, Entry>>>);

impl LogReader for SyncedLog {
    fn read(&self, low: u64, high: u64, max_bytes: u64) -> Vec<Entry> {
        let (log, mut bytes) = (self.0.borrow(), 0);
        let entries = (low..high).map(|index| log.get(&index).expect("a head reads only what is synced"));
        let has_room = |entry: &&Entry| {
            let before = bytes;
            bytes += entry.data.len() as u64;
            before == 0 || before < max_bytes
        };
        entries.take_while(has_room).cloned().collect()
    }
}

/// The least that a crash keeps or loses whole.
enum Step {
    Vote(u64, u64),
    Commit(u64),
    Import(Store, State),
    Snapshot(Position, State),
    RemoveFrom(u64),
    Append(Entry),
}

pub struct Disk {
    pub member: u64,
    pub stalled_until: Millis,
    pub full_until: Millis,
    pub log: SyncedLog,
    /// As readers see it.
    pub store: Store,
    synced_store: Store,
    hard_state: HardState,
    snapshot: (Position, State),
    /// With the number of the write that each is part of.
    unsynced: VecDeque<(u64, Step)>,
}

/// The state after a trip through a snapshot file.
pub fn reloaded(state: &State) -> State {
    let mut loaded = State::default();
    state.records().for_each(|record| loaded.load(record).expect("a head saved it"));
    loaded
}

impl Disk {
    pub fn new(member: u64, position: Position, state: State) -> Self {
        Self {
            member,
            stalled_until: 0,
            full_until: 0,
            log: SyncedLog::default(),
            store: Store::default(),
            synced_store: Store::default(),
            hard_state: HardState::default(),
            snapshot: (position, state),
            unsynced: VecDeque::new(),
        }
    }

    pub fn write(&mut self, mut write: LogWrite<Store>) {
        let mut steps = vec![Step::Vote(write.vote.0, write.vote.1)];
        if let Some(Install { position, state, store }) = write.install.take() {
            steps.extend([
                Step::Import(store, (*state).clone()),
                Step::Snapshot(position, *state),
                Step::RemoveFrom(0),
            ]);
        }
        for entry in &write.entries {
            steps.extend(write.commit_before(entry).map(Step::Commit));
            steps.extend([Step::RemoveFrom(entry.index), Step::Append(entry.clone())]);
        }
        self.unsynced.extend(steps.into_iter().map(|step| (write.number, step)));
    }

    /// The number of the latest write, unless it is synced.
    pub fn last_unsynced(&self) -> Option<u64> {
        self.unsynced.back().map(|(number, _)| *number)
    }

    pub fn sync(&mut self, through: u64) {
        while let Some((_, step)) = self.unsynced.pop_front_if(|(number, _)| *number <= through) {
            self.take(step);
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Vote(term, vote) => (self.hard_state.term, self.hard_state.vote) = (term, vote),
            Step::Commit(index) => self.hard_state.commit = index,
            Step::Import(store, state) => {
                self.store.import(store, &state);
                self.synced_store = self.store.clone();
            }
            Step::Snapshot(position, state) => {
                assert!(
                    self.save_snapshot(position, state),
                    "the leader's snapshot is older than the one saved"
                )
            }
            Step::RemoveFrom(index) => drop(self.log.0.borrow_mut().split_off(&index)),
            Step::Append(entry) => drop(self.log.0.borrow_mut().insert(entry.index, entry)),
        }
    }

    /// The store reaches stable storage when it happens to.
    pub fn add_to_store(&mut self, index: u64, events: Vec<Event>, rng: &mut Rng) {
        self.store.add(index, events);
        if rng.u32(..4) == 0 {
            self.synced_store = self.store.clone();
        }
    }

    /// False if a later one is saved.
    pub fn save_snapshot(&mut self, position: Position, state: State) -> bool {
        self.synced_store = self.store.clone();
        let is_later = position.index > self.snapshot.0.index;
        if is_later {
            self.snapshot = (position, state);
        }
        is_later
    }

    pub fn compact(&mut self, through: u64) {
        self.log.0.borrow_mut().retain(|index, _| *index > through);
    }

    /// Keeps any prefix of what is unsynced. Says whether anything was lost.
    pub fn crash(&mut self, rng: &mut Rng) -> bool {
        let unsynced = std::mem::take(&mut self.unsynced);
        let (all, kept) = (unsynced.len(), rng.usize(..=unsynced.len()) * rng.usize(..2));
        unsynced.into_iter().take(kept).for_each(|(_, step)| self.take(step));
        self.store = self.synced_store.clone();
        kept < all
    }

    pub fn recover(&mut self) -> Verdict<Recovered> {
        let (snapshot, mut log) = (self.snapshot.0, self.log.0.borrow_mut());
        if log.get(&snapshot.index).is_some_and(|entry| entry.term != snapshot.term) {
            log.clear();
        }
        log.retain(|index, _| *index > snapshot.index);
        let mut terms = Terms::after(snapshot);
        for &Entry { index, term, .. } in log.values() {
            require!(index == terms.last_index() + 1, NoHeadStops, "the log has a gap before {index}");
            terms.push(Position { index, term });
        }
        let (last, known) = (terms.last_index(), self.store.written.max(self.hard_state.commit));
        require!(last >= known, NoHeadStops, "the log ends at {last}, and once reached {known}");
        Ok(Recovered {
            member: self.member,
            state: reloaded(&self.snapshot.1),
            snapshot,
            snapshot_bytes: 0,
            hard_state: self.hard_state.clone(),
            terms,
        })
    }
}

//! The Raft log as raft-rs reads it: the newest entries from memory, and older ones from disk.

use std::collections::VecDeque;

use raft::{
    GetEntriesContext, RaftState, Storage, StorageError,
    eraftpb::{ConfState, Entry, HardState, Snapshot},
};

/// How much of the log stays in memory after it is applied, for followers that are a little behind.
const TAIL_BYTES: usize = 1 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 128;

/// Reads entries that are on stable storage.
pub trait LogReader {
    /// From `low` up to but not including `high`. It may stop early once it has `max_bytes`.
    fn read(&self, low: u64, high: u64, max_bytes: u64) -> Vec<Entry>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub index: u64,
    pub term: u64,
}

/// The terms of a run of entries, and of the one before them.
#[derive(Clone, Debug)]
pub struct Terms {
    /// Where each term begins. The first is the entry before the log.
    starts: Vec<Position>,
    last_index: u64,
}

impl Terms {
    pub fn after(base: Position) -> Self {
        Self { starts: vec![base], last_index: base.index }
    }

    pub fn last_index(&self) -> u64 {
        self.last_index
    }

    /// Replaces this entry and all after it.
    pub fn push(&mut self, entry: Position) {
        self.starts.truncate(self.starts.partition_point(|start| start.index < entry.index));
        if self.starts.last().is_none_or(|last| last.term != entry.term) {
            self.starts.push(entry);
        }
        self.last_index = entry.index;
    }

    fn base(&self) -> Position {
        self.starts[0]
    }

    fn term(&self, index: u64) -> Result<u64, StorageError> {
        match self.starts.partition_point(|start| start.index <= index) {
            0 => Err(StorageError::Compacted),
            _ if index > self.last_index => Err(StorageError::Unavailable),
            after => Ok(self.starts[after - 1].term),
        }
    }
}

pub struct Log<R> {
    reader: R,
    hard_state: HardState,
    conf_state: ConfState,
    terms: Terms,
    applied: Position,
    /// Ends at the last index, and holds at least whatever is not yet both synced and applied.
    tail: VecDeque<Entry>,
    tail_bytes: usize,
}

impl<R> Log<R> {
    pub fn new(reader: R, hard_state: HardState, conf_state: ConfState, terms: Terms) -> Self {
        Self {
            reader,
            hard_state,
            conf_state,
            applied: terms.base(),
            terms,
            tail: VecDeque::new(),
            tail_bytes: 0,
        }
    }

    pub fn append(&mut self, entries: &[Entry]) {
        for entry in entries {
            while let Some(replaced) = self.tail.pop_back_if(|last| last.index >= entry.index) {
                self.tail_bytes -= weight(&replaced);
            }
            self.terms.push(Position { index: entry.index, term: entry.term });
            self.tail_bytes += weight(entry);
            self.tail.push_back(entry.clone());
        }
    }

    /// A snapshot from the leader replaces every entry.
    pub fn reset(&mut self, snapshot: Position) {
        (self.terms, self.applied, self.tail, self.tail_bytes) =
            (Terms::after(snapshot), snapshot, VecDeque::new(), 0);
    }

    /// Entries up to here may leave memory.
    pub fn set_applied(&mut self, applied: Position) {
        self.applied = applied;
        while self.tail_bytes > TAIL_BYTES
            && let Some(released) = self.tail.pop_front_if(|first| first.index <= applied.index)
        {
            self.tail_bytes -= weight(&released);
        }
    }

    /// Forgets the entries up to this index, which a snapshot covers.
    pub fn compact(&mut self, index: u64) {
        if let Ok(term) = self.terms.term(index) {
            self.terms.starts.retain(|start| start.index > index);
            self.terms.starts.insert(0, Position { index, term });
        }
    }
}

pub fn weight(entry: &Entry) -> usize {
    entry.data.len() + ENTRY_OVERHEAD_BYTES
}

impl<R: LogReader> Storage for Log<R> {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.conf_state.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.terms.base().index {
            return Err(StorageError::Compacted.into());
        }
        let max_bytes = max_size.into().unwrap_or(u64::MAX);
        let tail_start = self.tail.front().map_or(self.terms.last_index + 1, |first| first.index);
        let mut entries = Vec::new();
        if low < tail_start {
            entries = self.reader.read(low, high.min(tail_start), max_bytes);
        }
        if high > tail_start && low + entries.len() as u64 >= tail_start {
            let mut bytes: u64 = entries.iter().map(|entry| entry.data.len() as u64).sum();
            for entry in
                self.tail.range((low.max(tail_start) - tail_start) as usize..(high - tail_start) as usize)
            {
                if !entries.is_empty() && bytes >= max_bytes {
                    break;
                }
                bytes += entry.data.len() as u64;
                entries.push(entry.clone());
            }
        }
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        Ok(self.terms.term(index)?)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.terms.base().index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.terms.last_index)
    }

    /// Only its position: the state itself is sent beside Raft, in pieces.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        (snapshot.mut_metadata().index, snapshot.mut_metadata().term) =
            (self.applied.index, self.applied.term);
        Ok(snapshot)
    }
}

//! The Raft log in sled: one value for each entry, and one for the vote.
//!
//! sled recovers a prefix of what was written to it, so the order of writes is enough to keep the log
//! whole, and a batch of any size costs one sync.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use protobuf::Message;
use raft::eraftpb::{Entry, HardState};

use super::{Disk, database::Table, watermark::Watermark};
use crate::head::{
    LogWrite,
    log::{LogReader, Position, Terms},
};

pub const CACHE_BYTES: u64 = 1 << 20;
const VOTE_KEY: &str = "vote";

#[derive(Clone)]
pub struct RaftLog {
    database: sled::Db,
    entries: Table,
}

/// The one thread that appends.
pub struct Appender {
    log: RaftLog,
    hard_state: HardState,
    last_index: u64,
    watermark: Watermark,
}

impl RaftLog {
    pub fn new(database: sled::Db) -> Result<Self> {
        Ok(Self { entries: Table::open(&database, "entries")?, database })
    }

    /// The vote, and the entries that follow a snapshot. They once got as far as `reached`.
    pub fn recover(&self, snapshot: Position, reached: u64) -> Result<(HardState, Terms)> {
        let vote = self.database.get(VOTE_KEY)?.map(|vote| HardState::parse_from_bytes(&vote)).transpose()?;
        let mut terms = Terms::after(snapshot);
        for entry in self.from(snapshot.index) {
            let Entry { index, term, .. } = entry?;
            if index == snapshot.index && term != snapshot.term {
                // The snapshot came from a leader, and replaced this log.
                break;
            }
            if index > snapshot.index {
                ensure!(index == terms.last_index() + 1, "the log lacks entry {}", terms.last_index() + 1);
                terms.push(Position { index, term });
            }
        }
        let known = reached.max(vote.as_ref().map_or(0, |vote| vote.commit));
        ensure!(
            terms.last_index() >= known,
            "the log ends at entry {}, and once reached {known}",
            terms.last_index()
        );
        self.entries.remove_from(&(terms.last_index() + 1).to_be_bytes())?;
        self.entries.remove_below(&(snapshot.index + 1).to_be_bytes())?;
        Ok((vote.unwrap_or_default(), terms))
    }

    pub fn appender(&self, hard_state: &HardState, terms: &Terms, watermark: Watermark) -> Appender {
        let (hard_state, last_index) = (hard_state.clone(), terms.last_index());
        Appender { log: self.clone(), hard_state, last_index, watermark }
    }

    pub fn compact(&self, through_index: u64) -> Result<()> {
        Ok(self.entries.remove_below(&(through_index + 1).to_be_bytes())?)
    }

    pub fn from(&self, index: u64) -> impl Iterator<Item = Result<Entry>> {
        self.entries
            .range(index.to_be_bytes().to_vec()..)
            .map(|item| Ok(Entry::parse_from_carllerche_bytes(&item?.1)?))
    }
}

impl LogReader for RaftLog {
    fn read(&self, low: u64, high: u64, max_bytes: u64) -> Vec<Entry> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let mut stored = self.from(low);
        for index in low..high {
            let entry = stored.next().context("it is missing").flatten();
            // raft-rs has no way to go on without an entry that it was promised.
            let entry = entry.unwrap_or_else(|error| panic!("cannot read log entry {index}: {error}"));
            assert_eq!(entry.index, index, "the log has a gap");
            bytes += entry.data.len() as u64;
            entries.push(entry);
            if bytes >= max_bytes {
                break;
            }
        }
        entries
    }
}

impl Appender {
    pub fn write(&mut self, mut write: LogWrite<File>, disk: &Disk) -> Result<()> {
        let (term, vote) = write.vote;
        self.save(HardState { term, vote, ..self.hard_state.clone() })?;
        if let Some(install) = write.install.take() {
            self.sync()?;
            self.watermark.clear()?;
            self.last_index = install.position.index;
            disk.install(install)?;
            self.log.entries.remove_from(&[])?;
        }
        for entry in &write.entries {
            if let Some(commit) = write.commit_before(entry) {
                self.save(HardState { commit, ..self.hard_state.clone() })?;
            }
            let key = entry.index.to_be_bytes();
            if entry.index <= self.last_index {
                self.watermark.clear()?;
                self.log.entries.remove_from(&key)?;
            }
            self.log.entries.put(&key, &entry.write_to_bytes()?)?;
            self.last_index = entry.index;
        }
        Ok(())
    }

    fn save(&mut self, hard_state: HardState) -> Result<()> {
        if hard_state != self.hard_state {
            self.log.database.insert(VOTE_KEY, hard_state.write_to_bytes()?)?;
            self.hard_state = hard_state;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.log.database.flush()?;
        self.watermark.raise(self.last_index);
        Ok(())
    }
}

//! The changes and reads that are waiting on Raft.

use std::collections::{BTreeMap, VecDeque};

use qorum_state::Digest;

use super::LinkId;

/// The caller's name for a request, repeated in its answer.
pub type Ticket = u64;

/// Who must be sure that this head still leads.
pub enum Reader {
    View(Ticket),
    Ping(LinkId, u64),
}

#[derive(Default)]
pub struct Requests {
    /// A retry may arrive while the first attempt is still waiting.
    asks: BTreeMap<Digest, Vec<Ticket>>,
    next_round: Vec<Reader>,
    /// The readers that the round under way will confirm.
    this_round: Vec<Reader>,
    rounds: u64,
    /// With what must be applied before they are answered.
    confirmed: VecDeque<(u64, Vec<Reader>)>,
}

impl Requests {
    pub fn add_ask(&mut self, key: Digest, ticket: Ticket) {
        self.asks.entry(key).or_default().push(ticket);
    }

    pub fn take_asks(&mut self, key: Digest) -> Vec<Ticket> {
        self.asks.remove(&key).unwrap_or_default()
    }

    pub fn add_reader(&mut self, reader: Reader) {
        self.next_round.push(reader);
    }

    /// One round at a time, so that all who came meanwhile share the next.
    pub fn begin_round(&mut self) -> Option<u64> {
        (self.this_round.is_empty() && !self.next_round.is_empty()).then(|| {
            self.this_round = std::mem::take(&mut self.next_round);
            self.rounds += 1;
            self.rounds
        })
    }

    /// The round under way, if there is one.
    pub fn open_round(&self) -> Option<u64> {
        (!self.this_round.is_empty()).then_some(self.rounds)
    }

    pub fn confirm(&mut self, index: u64) {
        self.confirmed.push_back((index, std::mem::take(&mut self.this_round)));
    }

    pub fn take_answerable(&mut self, applied: u64) -> Option<Vec<Reader>> {
        self.confirmed.pop_front_if(|(index, _)| *index <= applied).map(|(_, readers)| readers)
    }

    /// The changes, whose fate is now unknown, and the reads.
    pub fn abandon(self) -> (impl Iterator<Item = Ticket>, impl Iterator<Item = Ticket>) {
        let readers = self
            .confirmed
            .into_iter()
            .flat_map(|(_, readers)| readers)
            .chain(self.this_round)
            .chain(self.next_round);
        let reads =
            readers.filter_map(|reader| if let Reader::View(ticket) = reader { Some(ticket) } else { None });
        (self.asks.into_values().flatten(), reads)
    }
}

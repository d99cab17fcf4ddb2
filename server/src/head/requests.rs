//! The changes and reads that are waiting on Raft.

use std::collections::{BTreeMap, VecDeque};

use qorum_state::Digest;

/// The caller's name for a request, repeated in its answer.
pub type Ticket = u64;

#[derive(Default)]
pub struct Requests {
    /// A retry may arrive while the first attempt is still waiting.
    asks: BTreeMap<Digest, Vec<Ticket>>,
    unconfirmed_reads: Vec<Ticket>,
    reads: VecDeque<Reads>,
    rounds: u64,
}

/// Reads that share one confirmation that this head still leads.
struct Reads {
    round: u64,
    tickets: Vec<Ticket>,
    /// Once confirmed, what must be applied before they are answered.
    index: Option<u64>,
}

impl Requests {
    pub fn add_ask(&mut self, key: Digest, ticket: Ticket) {
        self.asks.entry(key).or_default().push(ticket);
    }

    pub fn take_asks(&mut self, key: Digest) -> Vec<Ticket> {
        self.asks.remove(&key).unwrap_or_default()
    }

    pub fn add_read(&mut self, ticket: Ticket) {
        self.unconfirmed_reads.push(ticket);
    }

    /// A round of confirmation, if new reads need one.
    pub fn begin_round(&mut self) -> Option<u64> {
        (!self.unconfirmed_reads.is_empty()).then(|| {
            self.rounds += 1;
            let tickets = std::mem::take(&mut self.unconfirmed_reads);
            self.reads.push_back(Reads { round: self.rounds, tickets, index: None });
            self.rounds
        })
    }

    pub fn confirm(&mut self, round: u64, index: u64) {
        for reads in self.reads.iter_mut().take_while(|reads| reads.round <= round) {
            reads.index.get_or_insert(index);
        }
    }

    pub fn take_answerable_reads(&mut self, applied: u64) -> Option<Vec<Ticket>> {
        self.reads
            .pop_front_if(|reads| reads.index.is_some_and(|index| index <= applied))
            .map(|reads| reads.tickets)
    }

    /// The changes, whose fate is now unknown, and the reads.
    pub fn abandon(self) -> (impl Iterator<Item = Ticket>, impl Iterator<Item = Ticket>) {
        let reads = self.reads.into_iter().flat_map(|reads| reads.tickets).chain(self.unconfirmed_reads);
        (self.asks.into_values().flatten(), reads)
    }
}

//! The memory of answers, which makes a retried request take effect once.

use std::sync::Arc;

use imbl::OrdMap;
use qorum_proto::Refusal;

use crate::Digest;

const GENERATION_SECONDS: u64 = 60;
const GENERATIONS: u64 = 10;
/// Half of what is remembered, which leaves room for slow delivery and for clocks that jump.
pub const OLDEST_RETRY_SECONDS: u32 = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// A job, or a reservation that is confirmed.
    Submitted { sequence: u64, is_array: bool },
    /// Whatever these do not name was done.
    Done(Arc<[Refusal]>),
}

impl Answer {
    pub fn refused(refusal: Refusal) -> Self {
        Self::Done([refusal].into())
    }
}

impl From<Result<(), Refusal>> for Answer {
    fn from(outcome: Result<(), Refusal>) -> Self {
        Self::Done(outcome.err().into_iter().collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answers {
    pub clock: u64,
    pub generations: OrdMap<u64, OrdMap<Digest, Answer>>,
}

impl Answers {
    /// A leap of the leader's clock counts as one generation at most, so it cannot wipe the memory.
    pub fn pass_time(&mut self, seconds: i64) {
        self.clock += seconds.clamp(0, GENERATION_SECONDS as i64) as u64;
        while let Some(&(oldest, _)) = self.generations.get_min()
            && oldest + GENERATIONS < self.clock / GENERATION_SECONDS
        {
            self.generations.remove(&oldest);
        }
    }

    pub fn recall(&self, key: Digest) -> Option<&Answer> {
        self.generations.values().find_map(|generation| generation.get(&key))
    }

    pub fn remember(&mut self, key: Digest, answer: Answer) {
        self.generations.entry(self.clock / GENERATION_SECONDS).or_default().insert(key, answer);
    }
}

/// Refusals of operands, with equal ones merged, so that 100,000 unknown ids cost one message.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refusals(pub Vec<Refusal>);

impl Refusals {
    /// Past this many different ones, advice is left out, which makes the rest equal.
    const DISTINCT: usize = 64;

    pub fn add(&mut self, operand: usize, mut refusal: Refusal) {
        if self.0.len() >= Self::DISTINCT {
            refusal.advice.clear();
        }
        match self
            .0
            .iter_mut()
            // Messages that name their operand stay different, and must not make this search grow.
            .take(2 * Self::DISTINCT)
            .find(|known| known.message == refusal.message && known.advice == refusal.advice)
        {
            Some(known) => known.operands.push(operand as u32),
            None => self.0.push(Refusal { operands: vec![operand as u32], ..refusal }),
        }
    }
}

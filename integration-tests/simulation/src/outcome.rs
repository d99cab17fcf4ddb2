//! What a run gives: the first rule that was broken, and how often the interesting things happened.

use std::{collections::BTreeMap, fmt};

use clap::ValueEnum;

use crate::Bug;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    ReplicasAgree,
    OneLeaderPerTerm,
    OneVotePerTerm,
    NoJobLost,
    NoJobDoubled,
    MovedOnce,
    ReadsAreFresh,
    NoRunStartsTwice,
    NoOvercommit,
    OnlyCommittedOrders,
    NoLowerTerm,
    NoStaleOutput,
    NoStaleStatus,
    ScriptIsStored,
    NoHeadStops,
    Settles,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

pub type Verdict<T = ()> = Result<T, Violation>;

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub planted: Option<Bug>,
    pub at_millis: u64,
    pub violation: Violation,
}

pub struct Outcome {
    pub failure: Option<Failure>,
    pub counts: Counts,
    /// Empty unless it was asked for.
    pub trace: String,
}

#[derive(Debug, Default)]
pub struct Counts(BTreeMap<&'static str, u64>);

impl Counts {
    pub fn add(&mut self, what: &'static str, times: u64) {
        *self.0.entry(what).or_default() += times;
    }

    pub fn count(&mut self, what: &'static str) {
        self.add(what, 1);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(what, times)| self.add(what, times));
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(what, times)| writeln!(f, "{times:>10}  {what}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, planted, at_millis, violation: Violation { rule, detail } } = self;
        writeln!(f, "seed {seed} breaks {rule:?} at {:.3} s: {detail}", *at_millis as f64 / 1e3)?;
        write!(f, "  replay: cargo run -p qorum-simulation -- --first {seed} --trace")?;
        let planted = planted.and_then(|bug| bug.to_possible_value());
        planted.map_or(Ok(()), |bug| write!(f, " --plant {}", bug.get_name()))
    }
}

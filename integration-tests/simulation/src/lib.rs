//! A whole cluster in one thread: the real heads, state machine, scheduler and job tables, against a fake
//! clock, disk and network. Everything follows from the seed. `docs/simulation.md` describes it.

/// Adds a line to the trace, and formats nothing if there is none.
macro_rules! note {
    ($world:expr, $($words:tt)+) => {
        if let Some(trace) = &mut $world.trace {
            *trace += &format!("{:8.3} {}\n", $world.agenda.now() as f64 / 1e3, format_args!($($words)+));
        }
    };
}

/// Returns a violation of the rule unless the condition holds.
macro_rules! require {
    ($condition:expr, $rule:ident, $($words:tt)+) => {
        if !$condition {
            return Err($crate::Violation { rule: $crate::Rule::$rule, detail: format!($($words)+) });
        }
    };
}

mod agenda;
mod cluster;
mod commands;
mod faults;
mod membership;
mod network;
mod node;
mod outcome;
mod peer;
mod referee;
mod server;
mod workload;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cluster::Cluster;
pub use outcome::{Counts, Failure, Outcome, Rule, Violation};

/// A mistake that the simulation makes on the product's behalf, to show that the checks catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Bug {
    /// A head is told that a write is synced as soon as it is handed out.
    AnswerBeforeSync,
    /// Orders reach a job table under the highest term that it has seen.
    IgnoreTerm,
    /// Each retry of a command has a request id of its own.
    FreshRequestId,
    /// A restarted head remembers its term, but not whom it voted for.
    ForgetVote,
    /// A supervisor delivers output without waiting to be told.
    DeliverWithoutLease,
    /// A job is taken back when its peer is silent.
    GiveUpOnPeer,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub planted: Option<Bug>,
    pub trace: bool,
}

pub fn run(seed: u64, options: Options) -> Outcome {
    let mut cluster = Cluster::new(seed, options);
    let verdict = catch_unwind(AssertUnwindSafe(|| cluster.run())).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Violation { rule: Rule::NoHeadStops, detail: format!("panic: {}", text.unwrap_or_default()) })
    });
    let world = cluster.world;
    let at_millis = world.agenda.now();
    let failure =
        verdict.err().map(|violation| Failure { seed, planted: options.planted, at_millis, violation });
    let mut counts = world.counts;
    counts.add("simulated seconds", at_millis / 1000);
    Outcome { failure, counts, trace: world.trace.unwrap_or_default() }
}

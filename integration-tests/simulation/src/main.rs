//! Long runs of the simulation, and replays.

use std::{
    panic,
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
    time::Instant,
};

use clap::Parser;
use qorum_simulation::{Bug, Counts, Options};

/// Simulates a cluster under faults, once for each seed.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// Print what happens.
    #[arg(long)]
    trace: bool,
    /// Plant a bug.
    #[arg(long)]
    plant: Option<Bug>,
}

static SEED: AtomicU64 = AtomicU64::new(0);

/// A release build aborts at a panic, before the run can report it.
fn name_panicking_seeds() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        usual(panic);
        eprintln!(
            "replay: cargo run -p qorum-simulation -- --first {} --trace",
            SEED.load(Ordering::Relaxed)
        );
    }));
}

fn main() -> ExitCode {
    name_panicking_seeds();
    let Arguments { first, seeds, trace, plant } = Arguments::parse();
    let (began, mut counts, mut failures) = (Instant::now(), Counts::default(), 0);
    for seed in first..first.saturating_add(seeds) {
        SEED.store(seed, Ordering::Relaxed);
        let outcome = qorum_simulation::run(seed, Options { planted: plant, trace });
        print!("{}", outcome.trace);
        if let Some(failure) = outcome.failure {
            println!("{failure}");
            failures += 1;
        }
        counts.merge(outcome.counts);
    }
    println!("{counts}{failures} of {seeds} seeds failed, in {:.0?}", began.elapsed());
    ExitCode::from(u8::from(failures > 0))
}

//! Benchmarks a `qorum local` at scale, from beside it. `run` in this folder starts both.

mod cluster;
mod measure;
mod nodes;
mod scenarios;
mod submitter;
mod workload;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Parser, Subcommand};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use cluster::Cluster;

#[derive(Parser)]
struct Cli {
    /// The `--dir` of the cluster
    dir: PathBuf,
    #[command(subcommand)]
    scenario: Scenario,
    /// How long a rate is sustained
    #[arg(long, global = true, default_value_t = 60)]
    seconds: u64,
}

#[derive(Subcommand)]
enum Scenario {
    /// Submissions a second over gRPC
    Submit {
        /// Each with a script and an environment of its own
        #[arg(long)]
        distinct: bool,
    },
    /// Jobs placed, started and ended a second; with several heads, the nodes' return after a failover
    Run {
        #[arg(long, default_value_t = 10_000)]
        nodes: usize,
    },
    /// Memory, commands and a restart or a failover, with a long queue
    Queue {
        #[arg(long, default_value_t = 1_000_000)]
        jobs: u64,
    },
    /// From a job's end to the next one's start order, with a long queue on full nodes
    Turnover {
        #[arg(long, default_value_t = 1_000_000)]
        jobs: u64,
        #[arg(long, default_value_t = 10_000)]
        nodes: usize,
    },
    /// Selecting and deleting in bulk; a dump of history, and a burst of `qsub` beside it
    History {
        #[arg(long, default_value_t = 260_000)]
        finished: u64,
        #[arg(long, default_value_t = 40_000)]
        burst: usize,
    },
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (cluster, period) = (Cluster::open(cli.dir)?, Duration::from_secs(cli.seconds));
    measure::floors(&cluster)?;
    runtime.block_on(async {
        match cli.scenario {
            Scenario::Submit { distinct } => scenarios::submit(&cluster, distinct, period).await,
            Scenario::Run { nodes } => scenarios::run(&cluster, nodes, period).await,
            Scenario::Queue { jobs } => scenarios::queue(&cluster, jobs).await,
            Scenario::Turnover { jobs, nodes } => scenarios::turnover(&cluster, jobs, nodes, period).await,
            Scenario::History { finished, burst } => scenarios::history(&cluster, finished, burst).await,
        }
    })?;
    // Closing thousands of connections one by one would take longer than exiting.
    runtime.shutdown_background();
    Ok(())
}

//! `qorum local`: a cluster of real daemons on this machine, for as long as one command runs.
//!
//! ```text
//! local ─┬─ COMMAND
//!        └─ keeper ─┬─ head1
//!                   ├─ login
//!                   └─ node01 ── supervisor ── job
//! ```
//!
//! No process can clean up after its own `kill -9`, so there are two, and each cleans up after the other.

mod command;
mod daemons;
pub mod keeper;
mod layout;
mod process;
mod readiness;
mod run_folder;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Args, value_parser};
use qorum_common::{BadValue, size::Size};

use keeper::Keeper;

const MOST_HEADS: i64 = 5;
const MOST_NODES: i64 = 999;
const MOST_CPUS: i64 = 65_536;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    shape: Shape,
    /// What to run, with the PBS commands on its PATH [default: your shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
pub struct Shape {
    /// How many heads to start. With 2 or 4 there is a witness too, so that a majority can outlive any one
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MOST_HEADS))]
    heads: u32,
    /// How many nodes to start
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MOST_NODES))]
    nodes: u32,
    /// CPUs on each node [default: this machine's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MOST_CPUS))]
    ncpus: Option<u32>,
    /// Memory on each node, such as 8gb [default: this machine's]
    #[arg(long, value_name = "SIZE", value_parser = some_memory)]
    mem: Option<Size>,
    /// Keep queues, jobs, history and logs in this folder [default: keep nothing]
    #[arg(long)]
    dir: Option<PathBuf>,
}

fn some_memory(text: &str) -> Result<Size, BadValue> {
    match text.parse::<Size>()? {
        size if size.bytes() < 1 << 20 => {
            Err(BadValue::new(text, "enough for a node", "give at least 1mb, with its unit, such as 8gb"))
        }
        size => Ok(size),
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    process::adopt_orphans()?;
    // A keeper that ends by itself has said why, and `stop` reports any other end.
    let mut keeper = Keeper::start()?;
    let outcome = match readiness::wait(&mut keeper, &options.shape) {
        Ok(Some((run_folder, server))) => command::run(&options.command, &run_folder, &server, &mut keeper),
        Ok(None) => Ok(ExitCode::FAILURE),
        Err(error) => Err(error),
    };
    keeper.stop()?;
    outcome
}

//! The PBS commands, and the relay that carries their requests to the leader.

pub mod relay;
pub mod switchboard;

mod arguments;
mod call;
mod change_jobs;
mod commands;
mod console;
mod date;
mod failure;
mod findings;
mod input;
mod job_nodes;
mod job_options;
mod output;
mod pairs;
mod request;
mod reserving;
mod selection;
mod spans;
mod workdir;

use std::{ffi::OsString, process::ExitCode};

use qorum_common::PBS_VERSION;

pub use commands::qmgr::changes_in;
pub use console::Manual;

pub struct Command {
    pub name: &'static str,
    pub manual: &'static Manual,
    /// Takes the arguments without the program's name.
    pub run: fn(Vec<OsString>) -> ExitCode,
}

macro_rules! commands {
    ($($module:ident),*) => {
        &[$(Command {
            name: commands::$module::MANUAL.name,
            manual: &commands::$module::MANUAL,
            run: |arguments| console::run(&commands::$module::MANUAL, commands::$module::run, arguments),
        }),*]
    };
}

pub const COMMANDS: &[Command] = commands![
    qsub, qstat, qdel, qhold, qrls, qalter, qmove, qorder, qselect, qsig, qmsg, qrerun, qpeek, qextend,
    tracejob, checkjob, showstart, showq, showbf, diagnose, mdiag, pbs_rsub, pbs_rstat, pbs_ralter, pbs_rdel,
    pbsnodes, qmgr, qenable, qdisable, qstart, qstop, qrun, qterm, pbsdsh, pbs_tmrsh, pbs_remsh
];
/// `qorum attach`, which has no link of its own.
pub const ATTACH: &Command = &commands![attach][0];
/// `qorum jobs` and `qorum report`, which have none either.
pub const JOBS: &Command = &commands![jobs][0];

pub const REPORT: &Command = &commands![report][0];

/// What `--version` prints: two lines, each with its line end.
pub fn version_text() -> String {
    format!("pbs_version = {PBS_VERSION}\nqorum {} (PBSPro-compatible)\n", env!("CARGO_PKG_VERSION"))
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

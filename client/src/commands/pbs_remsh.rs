//! `pbs_remsh`.

use std::ffi::OsString;

use crate::{
    commands::pbs_tmrsh,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "pbs_remsh",
    summary: "From inside a job, run shell text on one of its nodes, as ssh would",
    usage: "pbs_remsh [-n] [-l user] host command...",
    help: "\
This is what mpirun uses in a job. It is pbs_tmrsh, but the command goes through your shell.

Example:
  pbs_remsh node02 'cd $PBS_O_WORKDIR && ./worker >log'
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    pbs_tmrsh::run_as_rsh(words, console, true)
}

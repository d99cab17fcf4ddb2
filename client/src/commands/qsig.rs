//! `qsig`.

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_proto::job_action::Kind;

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qsig",
    summary: "Send a signal to running jobs, or suspend or resume them",
    usage: "qsig [-s signal] job_identifier... | -",
    help: "\
The signal goes to every process on the job's first node.
  -s SIGNAL   a name or a number; TERM by default
  -s suspend  stop the job on all its nodes, and free its CPUs (operators only)
  -s resume   let it go on, as soon as its CPUs are free (operators only)
  -           read job ids from standard input

Examples:
  qsig -s USR1 12
  qsig -s suspend 12 13
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "s:")?;
    let signal = arguments.last('s').unwrap_or(b"TERM").to_str_lossy().into_owned();
    change_jobs::run(console, arguments.take_names(), Kind::Signal(signal))
}

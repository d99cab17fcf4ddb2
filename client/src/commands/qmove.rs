//! `qmove`.

use std::ffi::OsString;

use qorum_proto::job_action::Kind;

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qmove",
    summary: "Move waiting jobs to another queue",
    usage: "qmove destination job_identifier... | -",
    help: "\
A job keeps its id and what it asked for, and gets the new queue's defaults.
  -  read job ids from standard input

Examples:
  qmove long 12 13
  qselect -q old -s Q | qmove new -
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut ids = Arguments::parse(words, "")?.take_names();
    if ids.is_empty() {
        return Err(Failure::usage("", "name a queue, and then the jobs"));
    }
    let destination = ids.remove(0);
    change_jobs::run(console, ids, Kind::Destination(destination))
}

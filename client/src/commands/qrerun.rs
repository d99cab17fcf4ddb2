//! `qrerun`.

use std::ffi::OsString;

use qorum_common::quoted;
use qorum_proto::job_action::{Kind, Rerun};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qrerun",
    summary: "Stop running jobs and queue them again",
    usage: "qrerun [-W force] job_identifier... | -",
    help: "\
It needs an operator, and jobs that were not submitted with -r n.
  -W force  queue the job at once, without waiting for its nodes
  -         read job ids from standard input

Example:
  qrerun 12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "W:")?;
    if let Some((_, value)) = arguments.options.iter().find(|(_, value)| value != b"force") {
        return Err(Failure::illegal_value('W', format!("give force, not {}", quoted(value))));
    }
    let force = arguments.has('W');
    change_jobs::run(console, arguments.take_names(), Kind::Rerun(Rerun { force }))
}

//! `qdel`.

use std::ffi::OsString;

use qorum_common::quoted;
use qorum_proto::job_action::{Delete, Kind};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qdel",
    summary: "Delete jobs",
    usage: "qdel [-W force] [-x] job_identifier... | -",
    help: "\
A running job gets SIGTERM, and SIGKILL after its queue's kill_delay.
  -W force  finish the job at once, without waiting for its node
  -x        take it out of history too, even if it has finished
  -         read job ids from standard input

Examples:
  qdel 12 13
  qdel '14[5-9]'
  qselect -u $USER -s Q | qdel -
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "W:x")?;
    let (mut force, forget) = (false, arguments.has('x'));
    for (letter, value) in &arguments.options {
        match (letter, value.as_slice()) {
            ('x', _) => {}
            (_, b"force") => force = true,
            // Deletions send each user one message, so any limit on mail is met.
            (_, value) if value.starts_with(b"suppress_email=") => {}
            (_, value) => {
                return Err(Failure::illegal_value('W', format!("give force, not {}", quoted(value))));
            }
        }
    }
    change_jobs::run(console, arguments.take_names(), Kind::Delete(Delete { force, forget }))
}

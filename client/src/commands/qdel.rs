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
    usage: "qdel [-W force] job_identifier... | -",
    help: "\
A running job gets SIGTERM, and SIGKILL after its queue's kill_delay.
  -W force  finish the job at once, without waiting for its node
  -         read job ids from standard input

Examples:
  qdel 12 13
  qdel '14[5-9]'
  qselect -u $USER -s Q | qdel -
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "W:x")?;
    let mut force = false;
    for (letter, value) in &arguments.options {
        match (letter, value.as_slice()) {
            ('x', _) => {
                let advice = "finished jobs leave history after the server's job_history_duration";
                return Err(Failure::unsupported("option -x", advice));
            }
            (_, b"force") => force = true,
            // No mail is sent, so any limit on it is met.
            (_, value) if value.starts_with(b"suppress_email=") => {}
            (_, value) => {
                return Err(Failure::illegal_value('W', format!("give force, not {}", quoted(value))));
            }
        }
    }
    change_jobs::run(console, arguments.take_names(), Kind::Delete(Delete { force }))
}

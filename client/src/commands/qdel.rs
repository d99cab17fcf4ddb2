//! `qdel`.

use std::ffi::OsString;

use qorum_common::quoted;
use qorum_proto::job_action::{Delete, Kind};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
    selection,
};

pub const MANUAL: Manual = Manual {
    name: "qdel",
    summary: "Delete jobs",
    usage: "qdel [-W force] [-x] job_identifier... | -
       qdel [--user users] [--queue queue] [--state states] [--name pattern] [--range first-last]
            [--dry-run] [--yes]",
    help: "\
A running job gets SIGTERM, and SIGKILL after its queue's kill_delay.
  -W force  finish the job at once, without waiting for its node
  -x        take it out of history too, even if it has finished
  -         read job ids from standard input

In place of ids, selectors. A job must match them all.
  --user USERS     of these users, or of all; without it, only your own
  --queue QUEUE    in this queue
  --state STATES   in one of Q, H, W, R, S and E, subjob by subjob; B is the whole of an array that has begun
  --name PATTERN   with a name that matches, as in the shell
  --range A-B      with a number from A to B
  --dry-run        print the ids, and delete nothing
  --yes            do not ask before deleting other people's jobs

Examples:
  qdel 12 13
  qdel '14[5-9]'
  qselect -u $USER -s Q | qdel -
  qdel --state QH --name 'align*' --dry-run
  qdel --user ana --range 1200-1900 --yes
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "W:x", selection::OPTIONS)?;
    let mut force = false;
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
    let action = Kind::Delete(Delete { force, forget: arguments.has('x') });
    match arguments.long.is_empty() {
        true => change_jobs::run(console, arguments.take_names(), action),
        false => selection::delete(console, arguments, &action),
    }
}

//! `qmsg`.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use qorum_proto::job_action::{Kind, Message};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qmsg",
    summary: "Add a line to the output of running jobs",
    usage: "qmsg [-E] [-O] message job_identifier... | -",
    help: "\
  -E  to the error file, which is the default
  -O  to the output file
  -   read job ids from standard input

Example:
  qmsg 'the file server restarts at noon' 12 13
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "EO")?;
    arguments.operands.extend(arguments.after_dashes.take().unwrap_or_default());
    if arguments.operands.len() < 2 {
        return Err(Failure::usage("", "give the message, in quotes, and then the jobs"));
    }
    let (text, to_output) = (arguments.operands.remove(0).into_vec().into(), arguments.has('O'));
    let message = Message { text, to_output, to_errors: arguments.has('E') || !to_output };
    change_jobs::run(console, arguments.take_names(), Kind::Message(message))
}

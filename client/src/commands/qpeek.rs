//! `qpeek`.

use std::ffi::OsString;

use qorum_proto::{Peek, call};

use crate::{
    arguments::Arguments,
    call::Streams,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qpeek",
    summary: "Show the output of your own running job",
    usage: "qpeek [-e | -o] [-f] job_identifier",
    help: "\
  -o  its standard output, which is the default
  -e  its standard error
  -f  go on showing what it writes, until it ends

Example:
  qpeek -f 12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "eof")?;
    let [job] = &arguments.take_names()[..] else { return Err(Failure::usage("", "name one job")) };
    if arguments.has('e') && arguments.has('o') {
        return Err(Failure::usage("", "give -e or -o, not both"));
    }
    let peek = Peek { errors: arguments.has('e'), follow: arguments.has('f') };
    let line = console.running_target(job, None)?.call(call::Kind::Peek(peek))?;
    line.converse(Streams::default()).map(drop)
}

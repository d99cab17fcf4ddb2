//! `qhold`.

use std::ffi::OsString;

use qorum_common::{
    attribute::{Change, job},
    catalogue::Catalogue,
};
use qorum_proto::{
    Object,
    job_action::{Alter, Kind},
    setting::Operation,
};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
    request,
};

pub const MANUAL: Manual = Manual {
    name: "qhold",
    summary: "Hold jobs, so that they do not start",
    usage: "qhold [-h hold_list] job_identifier... | -",
    help: "\
A job starts only once qrls has removed all its holds.
  -h HOLDS  any of u (the owner's; the default), o (an operator's) and s (a manager's)
  -         read job ids from standard input

Examples:
  qhold 12
  qselect -u ana -s Q | qhold -h o -
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    change_holds(words, console, Operation::Add)
}

pub fn change_holds(
    words: Vec<OsString>,
    console: &mut Console,
    operation: Operation,
) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "h:")?;
    let holds = arguments.last('h').unwrap_or(b"u");
    let setting = request::setting_of(Object::Job, job::HOLDS, operation, holds);
    Change::check(Object::Job, &setting, &Catalogue::OPEN)
        .map_err(|refusal| Failure::illegal_value('h', refusal.advice))?;
    change_jobs::run(console, arguments.take_names(), Kind::Alter(Alter { settings: vec![setting] }))
}

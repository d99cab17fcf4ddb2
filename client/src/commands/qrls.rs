//! `qrls`.

use std::ffi::OsString;

use qorum_proto::setting::Operation;

use super::qhold;
use crate::{
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qrls",
    summary: "Release holds on jobs",
    usage: "qrls [-h hold_list] job_identifier... | -",
    help: "\
A job may start once it has no hold left.
  -h HOLDS  which to remove: any of u (the default), o and s
  -         read job ids from standard input

Examples:
  qrls 12
  qselect -s H | qrls -h uo -
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    qhold::change_holds(words, console, Operation::Subtract)
}

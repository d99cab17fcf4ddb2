//! `qrun`.

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_proto::job_action::{Kind, Run};

use super::switches::REFUSED;
use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qrun",
    summary: "Start jobs now",
    usage: "qrun [-a] [-H vnodes] job_identifier...",
    help: "\
For operators. A job starts out of turn, past limits on running jobs, and even while scheduling is off.
It still needs room, and must not be held.
  -H NODES  on these: one for all of its chunks, or one for each, as in (n1:ncpus=2)+(n2:ncpus=2)
  -a        no effect: qrun never waits for the node

Example:
  qrun -H node07 12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "aH:")?;
    let ids = arguments.take_names();
    if ids.is_empty() {
        return Err(Failure::usage("", "name at least one job"));
    }
    let run = Run { vnodes: arguments.last('H').unwrap_or_default().to_str_lossy().into(), ..Run::default() };
    ids.into_iter().try_for_each(|id| change_jobs::run(console, vec![id], Kind::Run(run.clone())))?;
    console.status = if console.status == 0 { 0 } else { REFUSED };
    Ok(())
}

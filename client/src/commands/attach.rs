//! `qorum attach`.

use std::ffi::OsString;

use bstr::ByteSlice;
use nix::sys::signal::{SigSet, Signal};
use qorum_proto::{Task, call};

use crate::{
    arguments::Arguments,
    call::{Streams, shell_status, terminal},
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qorum attach",
    summary: "Open a shell, or run a command, inside your own running job",
    usage: "qorum attach [-n node] job_identifier [[--] command [argument...]]",
    help: "\
It has the job's environment, counts against the job's limits, and ends with the job.
  -n NODE  on this node of the job, and not on its first

Examples:
  qorum attach 12
  qorum attach -n node02 12 top
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_up_to(words, "n:", 1)?;
    let command = arguments.take_command();
    let [job] = &arguments.take_names()[..] else { return Err(Failure::usage("", "name one job")) };
    let target =
        console.running_target(job, arguments.last('n').map(|node| node.to_str_lossy()).as_deref())?;
    let task = Task { arguments: command, terminal: terminal::describe(), ..Task::default() };
    let streams = Streams { sends_input: true, is_terminal: task.terminal.is_some(), x11: None };
    terminal::on_signal(SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]), |signal| {
        128 + signal as u8
    });
    console.status = shell_status(target.call(call::Kind::Task(task))?.converse(streams)?);
    Ok(())
}

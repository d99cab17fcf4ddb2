//! `pbsdsh`.

use std::{ffi::OsString, ops::Range, sync::Mutex, thread};

use bstr::ByteSlice;
use qorum_common::quoted;
use qorum_proto::Task;

use crate::{
    arguments::Arguments,
    call::failure,
    console::{Console, Manual},
    failure::Failure,
    job_nodes::JobNodes,
};

pub const MANUAL: Manual = Manual {
    name: "pbsdsh",
    summary: "From inside a job, run a program once for each line of its node file",
    usage: "pbsdsh [-c copies | -n index | -h host] [-s] [-v] [-o] [--] program [argument...]",
    help: "\
Each task has its line's number, from 0, in PBS_NODENUM. As in PBS, a task that fails is reported, but
does not make this command fail.
  -c COPIES  so many tasks, going round the lines
  -n INDEX   one task, for that line
  -h HOST    one task, on that node
  -s         one task after another
  -v         report every task's exit status
  -o         do not wait for the tasks. Their output is kept only on the job's first node

Example:
  pbsdsh -- bash -c 'echo task $PBS_NODENUM on $(hostname)'
",
};

/// Each takes a thread here, and a call.
const MOST_AT_ONCE: usize = 4096;

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_up_to(words, "c:n:h:svo", 0)?;
    let task =
        Task { arguments: arguments.take_command(), is_detached: arguments.has('o'), ..Task::default() };
    if task.arguments.is_empty() {
        return Err(Failure::usage("", "name the program to run"));
    }
    let nodes = JobNodes::from_environment()?;
    let lines = lines(&arguments, &nodes)?;
    let workers = if arguments.has('s') { 1 } else { lines.len().min(MOST_AT_ONCE) };
    let (waiting, console) = (Mutex::new(lines.enumerate()), Mutex::new(console));
    let work = || {
        let next = || waiting.lock().expect("no holder panics").next();
        while let Some((number, line)) = next() {
            let report = match nodes.run(line % nodes.lines.len(), task.clone(), false) {
                Ok(0) if !arguments.has('v') => continue,
                Ok(status) => Failure::new(0, format!("task {number} exit status {status}"), ""),
                Err(unstarted) => unstarted,
            };
            let mut console = console.lock().expect("no holder panics");
            let status = report.status.max(console.status);
            console.report(report.with_status(status));
        }
    };
    thread::scope(|scope| {
        // If the job may have no more threads, those that it has do the rest in turn.
        (1..workers)
            .map_while(|_| thread::Builder::new().stack_size(128 << 10).spawn_scoped(scope, work).ok())
            .for_each(drop);
        work();
    });
    Ok(())
}

/// Beyond the last line, they start again from the first.
fn lines(arguments: &Arguments, nodes: &JobNodes) -> Result<Range<usize>, Failure> {
    if nodes.lines.is_empty() {
        return Err(failure("the job's node file is empty"));
    }
    let number = |letter, text: &[u8]| {
        let number = text.to_str().ok().and_then(|text| text.parse::<u32>().ok());
        number.map(|number| number as usize).ok_or_else(|| {
            Failure::illegal_value(letter, format!("give a whole number, not {}", quoted(text)))
        })
    };
    let one = |line: usize| line..line + 1;
    match ['c', 'n', 'h'].map(|letter| arguments.last(letter)) {
        [None, None, None] => Ok(0..nodes.lines.len()),
        [Some(copies), None, None] => Ok(0..number('c', copies)?),
        [None, Some(index), None] => number('n', index).map(one),
        [None, None, Some(host)] => nodes.line_of(&host.to_str_lossy()).map(one),
        _ => Err(Failure::usage("", "give only one of -c, -n and -h")),
    }
}

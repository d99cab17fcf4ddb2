//! `pbs_tmrsh`.

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_proto::Task;

use crate::{
    arguments::Arguments,
    call::{FAILURE_STATUS, shell_status},
    console::{Console, Manual},
    failure::Failure,
    job_nodes::JobNodes,
};

pub const MANUAL: Manual = Manual {
    name: "pbs_tmrsh",
    summary: "From inside a job, run a program on one of its nodes",
    usage: "pbs_tmrsh [-n] [-l user] host command [argument...]",
    help: "\
The program runs with no shell, within the job's limits there. Its exit status is this command's.
  -n       give it no input
  -l USER  must be the job's owner

Example:
  pbs_tmrsh $(sed -n 2p $PBS_NODEFILE) hostname
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    run_as_rsh(words, console, false)
}

pub fn run_as_rsh(words: Vec<OsString>, console: &mut Console, is_shell_text: bool) -> Result<(), Failure> {
    let mut arguments =
        Arguments::parse_up_to(words, "nl:x", 1).map_err(|usage| usage.with_status(FAILURE_STATUS))?;
    let (mut command, hosts) = (arguments.take_command(), arguments.take_names());
    let ([host], Some(program)) = (&hosts[..], command.first_mut()) else {
        return Err(Failure::usage("", "give a host, and then a command").with_status(FAILURE_STATUS));
    };
    if arguments.last('l').is_some_and(|user| std::env::var("USER").ok().as_deref() != user.to_str().ok()) {
        return Err(Failure::new(FAILURE_STATUS, "bad user", "a task runs as the job's owner: leave out -l"));
    }
    // MPICH puts quotes round the program, for the shell that it expects.
    if !is_shell_text && let [b'"', bare @ .., b'"'] = &program[..] {
        *program = bare.to_vec().into();
    }
    let (nodes, task) =
        (JobNodes::from_environment()?, Task { arguments: command, is_shell_text, ..Task::default() });
    console.status = shell_status(nodes.run(nodes.line_of(host)?, task, !arguments.has('n'))?);
    Ok(())
}

//! The one program: a PBS command, a daemon or a whole local cluster, by the name it is called with.

#![no_main]

mod admit;
mod cli;
mod daemon;
mod doctor;
mod install;
mod local;
mod log;
mod pbs_conf;
mod simulate;
mod site;

use std::{
    env,
    ffi::{OsString, c_int},
    os::fd::AsRawFd,
    path::Path,
    process::{self, ExitCode},
};

use nix::{
    fcntl::{OFlag, open},
    sys::{
        signal::{SigHandler, Signal, signal},
        stat::Mode,
    },
};
use qorum_client::{ATTACH, COMMANDS, JOBS, REPORT};

/// In place of Rust's own start, which reads `/proc/self/maps` to explain a stack overflow: that is a
/// twentieth of a `qsub`. The rest of what it does is done here.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    // A closed standard stream must not become the first socket that is opened.
    while let Ok(null) = open("/dev/null", OFlag::O_RDWR, Mode::empty())
        && null.as_raw_fd() <= 2
    {
        std::mem::forget(null);
    }
    // SAFETY: ignoring a signal installs no handler.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    let code = run();
    process::exit((0..=u8::MAX).find(|status| ExitCode::from(*status) == code).map_or(1, c_int::from))
}

/// Commands and supervisors start thousands of times a minute, so nothing is set up before them.
fn run() -> ExitCode {
    let mut args = env::args_os();
    let program = args.next().unwrap_or_default();
    let called_as = Path::new(&program).file_name().unwrap_or_default();
    if let Some(command) = COMMANDS.iter().find(|command| called_as == command.name) {
        return (command.run)(args.collect());
    }
    let first = args.next().unwrap_or_default();
    let run: fn(Vec<OsString>) -> ExitCode = match COMMANDS.iter().find(|command| first == command.name) {
        Some(command) => command.run,
        None if first == "attach" => ATTACH.run,
        None if first == "jobs" => JOBS.run,
        None if first == "report" => REPORT.run,
        None if first == "supervisor" => qorum_mom::supervise,
        None => return cli::run(),
    };
    run(args.collect())
}

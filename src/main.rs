//! The one program: a PBS command, a daemon or a whole local cluster, by the name it is called with.

mod cli;
mod daemon;
mod local;
mod site;

use std::{env, ffi::OsString, path::Path, process::ExitCode};

use qorum_client::COMMANDS;

/// Commands and supervisors start thousands of times a minute, so nothing is set up before them.
fn main() -> ExitCode {
    let mut args = env::args_os();
    let program = args.next().unwrap_or_default();
    let called_as = Path::new(&program).file_name().unwrap_or_default();
    if let Some(command) = COMMANDS.iter().find(|command| called_as == command.name) {
        return (command.run)(args.collect());
    }
    let first = args.next().unwrap_or_default();
    let run: fn(Vec<OsString>) -> ExitCode = match COMMANDS.iter().find(|command| first == command.name) {
        Some(command) => command.run,
        None if first == "supervisor" => qorum_mom::supervise,
        None => return cli::run(),
    };
    run(args.collect())
}

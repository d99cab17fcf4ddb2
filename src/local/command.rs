//! Runs the user's command beside a cluster that is ready.

use std::{
    env,
    ffi::OsString,
    io::{self, ErrorKind, IsTerminal, Write},
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, ExitStatus},
};

use anyhow::{Context, Result};
use nix::{
    libc::SI_KERNEL,
    sys::signal::{
        Signal::{self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM},
        kill,
    },
    unistd::alarm,
};
use qorum_common::config::{DEFAULT_SERVER_VARIABLE, PBS_CONF_FILE, SERVER_VARIABLE, SOCKET_VARIABLE};

use super::{
    keeper::Keeper,
    layout, process,
    run_folder::{LOGIN, RunFolder},
};

/// How long the command has to end after SIGTERM or SIGHUP.
const GRACE_SECONDS: u32 = 2;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
// The exit statuses that a shell would give.
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const KILLED_BY: i32 = 128;

/// Returns when the command ends, or the keeper does.
pub fn run(
    words: &[OsString],
    run_folder: &RunFolder,
    server: &str,
    keeper: &mut Keeper,
) -> Result<ExitCode> {
    let mut command = prepare(words, run_folder, server)?;
    let hangup = (!process::is_ignored(SIGHUP)?).then_some(SIGHUP);
    let signals = process::receive([SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGALRM].into_iter().chain(hangup))?;
    let child = match process::spawn_dependent(&mut command) {
        Ok(child) => child,
        Err(error) => {
            writeln!(io::stderr(), "qorum: cannot run {}: {error}", command.get_program().display())?;
            return Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE }.into());
        }
    };
    let mut stopping = false;
    loop {
        for (pid, status) in process::reap() {
            if pid == child {
                return Ok(exit_code(status));
            } else if pid == keeper.pid() {
                keeper.status = Some(status);
                return Ok(ExitCode::FAILURE);
            }
        }
        let event = signals.read_signal()?.context("no signal came")?;
        let signal = match Signal::try_from(event.ssi_signo.cast_signed())? {
            SIGCHLD => continue,
            // The terminal has sent it to the command too.
            SIGINT | SIGQUIT if event.ssi_code == SI_KERNEL => continue,
            SIGALRM => SIGKILL,
            signal @ (SIGTERM | SIGHUP) if !stopping => {
                stopping = true;
                alarm::set(GRACE_SECONDS);
                signal
            }
            signal => signal,
        };
        kill(child, signal).context("cannot signal the command")?;
    }
}

fn prepare(words: &[OsString], run_folder: &RunFolder, server: &str) -> Result<Command> {
    let mut command = Command::new(words.first().cloned().map_or_else(shell, Ok)?);
    let mut path = run_folder.commands().into_os_string();
    path.extend([":".into(), variable("PATH").unwrap_or_else(|| DEFAULT_PATH.into())]);
    command.args(words.iter().skip(1)).env("PATH", path).env(SOCKET_VARIABLE, run_folder.socket());
    command.env(SERVER_VARIABLE, server).env_remove(DEFAULT_SERVER_VARIABLE);
    command.env("PBS_CONF_FILE", run_folder.of_daemon(LOGIN).join(PBS_CONF_FILE));
    Ok(command)
}

fn shell() -> Result<OsString> {
    if io::stdin().is_terminal() {
        writeln!(
            io::stderr(),
            "The cluster is ready: try qsub, qstat or pbsnodes. Leave this shell to stop it."
        )?;
    }
    variable("SHELL").map_or_else(|| Ok(layout::this_user()?.shell.into()), Ok)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| KILLED_BY + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

//! The keeper: the process that owns a local cluster, and outlives `local` just long enough to end it.
//!
//! It prints the path of the run folder, and an empty line once every daemon has its pid file. On its
//! standard input, one byte says that the cluster is ready, and the end of input says stop.

use std::{
    collections::BTreeSet,
    env,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::fd::AsFd,
    process::{Child, ExitCode, ExitStatus, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM},
        signalfd::SignalFd,
        stat::{Mode, umask},
    },
    unistd::{Pid, setsid},
};
use qorum_mom::process_tree::kill_descendants;

use super::{
    Shape,
    daemons::{Daemon, State},
    layout, process,
    run_folder::RunFolder,
};

use crate::daemon::Kind;

pub const SUBCOMMAND: &str = "keeper";
const STOP_SIGNALS: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// The whole life of the keeper process.
pub fn run(shape: &Shape) -> Result<ExitCode> {
    // Out of reach of the terminal, and of a signal to `local`'s process group.
    setsid()?;
    umask(Mode::from_bits_truncate(0o022));
    process::adopt_orphans()?;
    let signals = process::receive(STOP_SIGNALS.into_iter().chain([SIGCHLD]))?;
    // What `nohup` or a shell's `&` left ignored would stay ignored in every daemon and job.
    STOP_SIGNALS.into_iter().try_for_each(process::stop_ignoring)?;

    let run_folder = RunFolder::create().context("cannot create a folder in /tmp")?;
    let outcome = run_in(&run_folder, shape, &signals);
    run_folder.remove();
    // Only now may another cluster start in the same folder.
    outcome.map(|_claims| ExitCode::SUCCESS)
}

fn run_in(run_folder: &RunFolder, shape: &Shape, signals: &SignalFd) -> Result<layout::Claims> {
    writeln!(io::stdout(), "{}", run_folder.0.display())?;
    let (mut daemons, claims) = layout::prepare(shape, run_folder)?;
    run_folder.install_commands().context("cannot put the commands in /tmp")?;

    let outcome = keep(&mut daemons, signals, shape.servers().len() / 2);
    kill_descendants();
    daemons.iter().for_each(Daemon::forget_pid);
    outcome.map(|()| claims)
}

/// Keeps the daemons running until it is time to stop. The cluster starts without up to `spare_servers`,
/// since mending one takes a running cluster.
fn keep(daemons: &mut [Daemon], signals: &SignalFd, spare_servers: usize) -> Result<()> {
    let mut from_local = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    daemons.iter_mut().try_for_each(Daemon::start)?;
    writeln!(io::stdout())?;
    let (mut ready, mut failed_servers) = (false, BTreeSet::new());
    loop {
        let timeout = restart_those_due(daemons)?;
        let mut events = [from_local.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut events, timeout)?;
        let [spoken, signalled] = events.map(|event| event.any() == Some(true));
        if spoken {
            match from_local.read(&mut [0])? {
                0 => return Ok(()),
                _ => ready = true,
            }
        }
        if signalled && signals.read_signal()?.is_some_and(|signal| signal.ssi_signo != SIGCHLD as u32) {
            bail!("the cluster's keeper was told to stop");
        }
        for (pid, status) in process::reap() {
            match daemons.iter_mut().find(|daemon| daemon.state == State::Running(pid)) {
                Some(daemon) if ready => daemon.restart_later(status),
                Some(daemon) => {
                    let failure = format!(
                        "{} did not start ({status}). Its log ends:{}",
                        daemon.name,
                        daemon.log_tail()?
                    );
                    if failed_servers.insert(daemon.name.clone()) {
                        ensure!(
                            daemon.kind == Kind::Server && failed_servers.len() <= spare_servers,
                            failure
                        );
                        writeln!(io::stderr(), "qorum: {failure}")?;
                    }
                    daemon.restart_later(status);
                }
                None => {}
            }
        }
    }
}

/// Returns the time until the next one is due.
fn restart_those_due(daemons: &mut [Daemon]) -> Result<PollTimeout> {
    let due = |daemon: &Daemon| match daemon.state {
        State::Due(at) => Some(at.saturating_duration_since(Instant::now())),
        State::Running(_) => None,
    };
    for daemon in daemons.iter_mut().filter(|daemon| due(daemon).is_some_and(|wait| wait.is_zero())) {
        daemon.start().unwrap_or_else(|error| daemon.note(&format!("{error:#}")));
    }
    let soonest = daemons.iter().filter_map(due).min();
    Ok(soonest.map_or(Ok(PollTimeout::NONE), |wait| PollTimeout::try_from(wait.as_millis() + 1))?)
}

/// `local`'s side of the keeper.
pub struct Keeper {
    child: Child,
    pub run_folder: Option<RunFolder>,
    /// Set by whoever reaps it.
    pub status: Option<ExitStatus>,
}

impl Keeper {
    pub fn start() -> Result<Self> {
        let shape = env::args_os().skip(2).take_while(|argument| argument != "--");
        let mut command = process::qorum(SUBCOMMAND);
        command.args(shape).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start the cluster's keeper")?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let announced = lines.take(2).collect::<io::Result<Vec<_>>>()?;
        let run_folder = announced.first().map(|path| RunFolder(path.into()));
        Ok(Self { child, run_folder, status: None })
    }

    pub fn pid(&self) -> Pid {
        process::pid_of(&self.child)
    }

    pub fn has_ended(&mut self) -> io::Result<bool> {
        self.status = self.child.try_wait()?;
        Ok(self.status.is_some())
    }

    /// From now on a daemon that dies is started again.
    pub fn announce_ready(&mut self) -> io::Result<()> {
        self.child.stdin.as_ref().expect("it is piped").write_all(b"\n")
    }

    /// Returns once nothing of the cluster is left.
    pub fn stop(mut self) -> Result<()> {
        // `wait` first closes the pipe, which is the order to stop.
        let status = self.status.map_or_else(|| self.child.wait(), Ok)?;
        if status.success() {
            return Ok(());
        }
        kill_descendants();
        self.run_folder.iter().for_each(RunFolder::remove);
        match status.code() {
            Some(_) => Ok(()),
            None => bail!("the cluster's keeper died ({status}), so the cluster was stopped"),
        }
    }
}

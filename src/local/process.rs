//! Starting and reaping children, for `local` and its keeper. Both have one thread.

use std::{
    io, iter,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{self, Command, ExitStatus},
};

use nix::{
    sys::{
        prctl,
        signal::{SigHandler, SigSet, Signal, signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{Pid, getpid, getppid},
};
use rustix::process::WaitOptions;

/// This very program, even if its file has since been replaced.
pub fn qorum(subcommand: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("qorum").arg(subcommand);
    command
}

/// From now on, a descendant that loses its parent becomes a child of this process.
pub fn adopt_orphans() -> nix::Result<()> {
    // If the caller left SIGCHLD ignored, the kernel would discard every exit status.
    stop_ignoring(Signal::SIGCHLD)?;
    prctl::set_child_subreaper(true)
}

#[allow(unsafe_code)]
pub fn stop_ignoring(ignored: Signal) -> nix::Result<()> {
    // SAFETY: the default action runs no code of ours, and the old handler is not used.
    unsafe { signal(ignored, SigHandler::SigDfl) }.map(drop)
}

/// Whether the caller asked for this signal to be ignored, as `nohup` does.
pub fn is_ignored(signal: Signal) -> procfs::ProcResult<bool> {
    Ok(procfs::process::Process::myself()?.status()?.sigign & (1 << (signal as u32 - 1)) != 0)
}

/// Turns these signals into events to read.
pub fn receive(signals: impl IntoIterator<Item = Signal>) -> nix::Result<SignalFd> {
    let signals = SigSet::from_iter(signals);
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)
}

/// Starts a child that the kernel kills when this process ends. It is for [`reap`] to collect.
#[allow(unsafe_code)]
pub fn spawn_dependent(command: &mut Command) -> io::Result<Pid> {
    let parent = getpid();
    let bind_to_parent = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if getppid() != parent {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: the closure makes system calls only: it neither allocates nor takes a lock.
    unsafe { command.pre_exec(bind_to_parent) }.spawn().map(|child| pid_of(&child))
}

pub fn pid_of(child: &process::Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Collects every child that has ended, orphans too.
pub fn reap() -> impl Iterator<Item = (Pid, ExitStatus)> {
    // Not nix's `waitpid`, which loses a child that a real-time signal ended.
    iter::from_fn(|| {
        let (pid, status) = rustix::process::wait(WaitOptions::NOHANG).ok()??;
        Some((Pid::from_raw(pid.as_raw_pid()), ExitStatus::from_raw(status.as_raw())))
    })
}

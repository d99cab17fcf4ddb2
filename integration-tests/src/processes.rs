//! Processes as `/proc` shows them.

use std::process::Child;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::{FDTarget, Process, Stat, all_processes};

use crate::eventually;

/// One process, even after its id is used again.
pub struct Seen(Stat);

impl Seen {
    pub fn of(pid: i32) -> Option<Self> {
        Process::new(pid).and_then(|process| process.stat()).ok().map(Self)
    }

    pub fn parent(&self) -> Pid {
        Pid::from_raw(self.0.ppid)
    }

    pub fn kill(&self) {
        if self.is_running() {
            let _ = kill(Pid::from_raw(self.0.pid), Signal::SIGKILL);
        }
    }

    pub fn is_running(&self) -> bool {
        Self::of(self.0.pid).is_some_and(|Self(now)| now.starttime == self.0.starttime && now.state != 'Z')
    }

    #[track_caller]
    pub fn await_end(&self) {
        eventually(&format!("{} ({}) ends", self.0.comm, self.0.pid), || !self.is_running());
    }
}

pub fn descendants(ancestor: Pid) -> Vec<Seen> {
    let mut others: Vec<Stat> = all_processes().unwrap().flat_map(|process| process?.stat()).collect();
    let (mut found, mut parents) = (Vec::new(), vec![ancestor.as_raw()]);
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |stat| stat.ppid == parent) {
            parents.push(child.pid);
            found.push(Seen(child));
        }
    }
    found
}

/// Whether a command has sent its request, and sleeps until the answer.
pub fn waits_on_a_socket(command: &Child) -> bool {
    let process = Process::new(command.id().cast_signed()).unwrap();
    let has_socket = process.fd().unwrap().flatten().any(|fd| matches!(fd.target, FDTarget::Socket(_)));
    has_socket && process.stat().unwrap().state == 'S'
}

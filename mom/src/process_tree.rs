//! The machine's processes, as one scan of `/proc` found them.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, killpg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, getpid},
};
use procfs::process::{self, Stat};
use qorum_proto::ProcessMark;

use crate::clock;

/// Between rounds of killing, for the victims to die in.
pub(crate) const KILL_PAUSE: Duration = Duration::from_millis(2);

/// For a subreaper: kills every descendant of this process, and reaps until none is left.
pub fn kill_descendants() {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return,
            Ok(WaitStatus::StillAlive) => {
                ProcessTree::scan().kill_own_descendants();
                thread::sleep(KILL_PAUSE);
            }
            _ => {}
        }
    }
}

/// Stops every descendant, and any that they start meanwhile.
pub(crate) fn stop_descendants() {
    const ROUNDS: usize = 20;
    for _ in 0..ROUNDS {
        let tree = ProcessTree::scan();
        let running =
            tree.own_descendants().into_iter().filter(|process| !process.is_stopped && !process.is_dead);
        if running.inspect(|process| process.signal(Signal::SIGSTOP)).count() == 0 {
            return;
        }
        thread::sleep(KILL_PAUSE);
    }
}

/// Marks a process that is known to hold its pid now, such as a child that has not been reaped.
pub(crate) fn mark(pid: i32) -> ProcessMark {
    ProcessMark { pid, alive_millis: clock::millis(clock::since_boot()) }
}

pub(crate) fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks.saturating_mul(1000) / procfs::ticks_per_second())
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Process {
    pub pid: i32,
    pub session: i32,
    pub is_dead: bool,
    pub is_stopped: bool,
    parent: i32,
    group: i32,
    start_ticks: u64,
}

impl From<Stat> for Process {
    fn from(stat: Stat) -> Self {
        Self {
            pid: stat.pid,
            session: stat.session,
            // A process whose first thread has left shows as a zombie while the others run.
            is_dead: stat.state == 'Z' && stat.num_threads <= 1,
            is_stopped: matches!(stat.state, 'T' | 't'),
            parent: stat.ppid,
            group: stat.pgrp,
            start_ticks: stat.starttime,
        }
    }
}

impl Process {
    /// Does nothing if the pid has passed to another process since the scan.
    pub fn signal(&self, signal: Signal) {
        self.send(signal as i32);
    }

    /// The same by number, which may be that of a real-time signal.
    #[allow(unsafe_code)]
    pub fn send(&self, signal: i32) {
        let now = process::Process::new(self.pid).and_then(|found| found.stat());
        if now.is_ok_and(|now| now.starttime == self.start_ticks) {
            // SAFETY: it takes no pointer. The safe wrappers refuse real-time signals.
            unsafe { nix::libc::kill(self.pid, signal) };
        }
    }
}

pub(crate) struct ProcessTree {
    processes: BTreeMap<i32, Process>,
    children: BTreeMap<i32, Vec<i32>>,
}

impl ProcessTree {
    pub fn scan() -> Self {
        let mut tree = Self { processes: BTreeMap::new(), children: BTreeMap::new() };
        for stat in process::all_processes().into_iter().flatten().flat_map(|found| found?.stat()) {
            let process = Process::from(stat);
            tree.children.entry(process.parent).or_default().push(process.pid);
            tree.processes.insert(process.pid, process);
        }
        tree
    }

    pub fn all(&self) -> impl Iterator<Item = &Process> {
        self.processes.values()
    }

    pub fn find(&self, mark: ProcessMark) -> Option<&Process> {
        let process = self.processes.get(&mark.pid);
        process.filter(|process| from_ticks(process.start_ticks) <= Duration::from_millis(mark.alive_millis))
    }

    /// Parents come before their children, so that none acts on the death of a child.
    pub fn descendants(&self, ancestor: i32) -> Vec<&Process> {
        // A scan is not atomic: a pid that is reused in the middle of it can close a loop.
        let children = |parent| {
            let pids = self.children.get(&parent).into_iter().flatten();
            pids.filter(|pid| **pid != ancestor).map(|pid| &self.processes[pid])
        };
        let mut found: Vec<_> = children(ancestor).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(children(parent.pid));
            next += 1;
        }
        found
    }

    pub fn own_descendants(&self) -> Vec<&Process> {
        self.descendants(getpid().as_raw())
    }

    /// One round of killing, for a subreaper.
    pub fn kill_own_descendants(&self) {
        let victims = self.own_descendants();
        victims.iter().for_each(|victim| victim.signal(Signal::SIGKILL));
        // A process that keeps forking and exiting outruns any scan, but not a signal to its group. An
        // unreaped child keeps that id taken, and a session other than ours holds only our descendants.
        let Some(this) = self.processes.get(&getpid().as_raw()) else { return };
        let children =
            victims.iter().filter(|child| child.parent == this.pid && child.session != this.session);
        for group in children.map(|child| child.group).filter(|group| *group > 1).collect::<BTreeSet<_>>() {
            let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
        }
    }
}

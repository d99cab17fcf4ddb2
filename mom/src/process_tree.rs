//! The machine's processes, as one scan of `/proc` found them.

use std::collections::BTreeMap;

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::{Pid, getpid},
};

/// For a subreaper: kills every descendant of this process, and reaps until none is left.
pub fn kill_descendants() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        let mut children = BTreeMap::<i32, Vec<i32>>::new();
        for stat in procfs::process::all_processes().into_iter().flatten().flat_map(|found| found?.stat()) {
            children.entry(stat.ppid).or_default().push(stat.pid);
        }
        let mut parents = vec![getpid().as_raw()];
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                let _ = kill(Pid::from_raw(child), Signal::SIGKILL);
                parents.push(child);
            }
        }
    }
}

//! Processes as `/proc` shows them.

use nix::unistd::Pid;
use procfs::process::{Process, Stat, all_processes};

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

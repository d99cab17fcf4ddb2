//! Faults for the daemons of a cluster, and the servers as `qorum status` shows them.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Stdio},
};

use nix::{
    sched::CloneFlags,
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::Process;
use serde_json::Value;

use crate::{Cluster, Sandbox, eventually, in_namespaces};

pub const SERVERS: [&str; 3] = ["head1", "head2", "witness"];

/// A daemon that is stopped until this is dropped.
pub struct Paused(Pid);

impl Drop for Paused {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGCONT);
    }
}

/// A daemon that strace follows until this is dropped.
pub struct Traced(pub Child);

impl Drop for Traced {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Cluster {
    /// Two heads and a witness that are all in step, and one node of four CPUs. `options` may add to that.
    pub fn with_failover(sandbox: &Sandbox, options: &str) -> Self {
        let cluster = Self::start_with(sandbox, "dir", &format!("--heads 2 {options}"));
        cluster.await_whole();
        cluster
    }

    /// `kill -STOP`. Returns once every thread has stopped.
    pub fn pause(&self, daemon: &str) -> Paused {
        let paused = Paused(self.pid_of(daemon));
        kill(paused.0, Signal::SIGSTOP).unwrap();
        let process = Process::new(paused.0.as_raw()).unwrap();
        eventually("the daemon stops", || {
            process.tasks().unwrap().flat_map(|task| task?.stat()).all(|stat| stat.state == 'T')
        });
        paused
    }

    /// The calls go to the file `trace`. It needs root.
    pub fn strace(&self, daemon: &str, options: &str) -> Traced {
        let mut strace = self.command("strace");
        strace.args(["-f", "-o", "trace", "-p", &self.pid_of(daemon).to_string()]).args(options.split(' '));
        let mut traced = Traced(strace.stderr(Stdio::piped()).spawn().expect("strace is installed"));
        let notice = BufReader::new(traced.0.stderr.as_mut().unwrap()).lines().next();
        assert!(notice.unwrap().unwrap().contains("attached"));
        traced
    }

    /// The start of a command line that goes through a daemon's own relay.
    pub fn through(&self, daemon: &str) -> String {
        format!("env QORUM_SOCKET={}", self.run_folder().join(daemon).join("relay.sock").display())
    }
}

impl Sandbox {
    /// The first `qorum status --json` of which something holds.
    #[track_caller]
    pub fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        eventually(what, || {
            status = serde_json::from_str(&self.run("qorum status --json").stdout).unwrap_or_default();
            status.is_object() && holds(&status)
        });
        status
    }

    #[track_caller]
    pub fn await_leader(&self) -> String {
        leader_in(&self.await_status("a server leads", |status| status["leader"].is_string()))
    }

    /// Waits until all three servers vote, are in step and have no trouble. Returns the leader.
    #[track_caller]
    pub fn await_whole(&self) -> String {
        leader_in(&self.await_status("every server is in step", |status| {
            let members = status["members"].as_array().unwrap().iter();
            members.filter(|member| member["voter"] == true && member["lag"] == 0).count() == SERVERS.len()
                && status["trouble"].as_array().unwrap().is_empty()
        }))
    }

    /// Leaves under 1 MiB free on a small disk, with a file named `filler`.
    #[track_caller]
    pub fn nearly_fill(&self, disk: &str) {
        self.ok(&format!(
            "fallocate -l $(($(df -B1 --output=avail {disk} | tail -1) - 1000000)) {disk}/filler"
        ));
    }

    #[track_caller]
    pub fn is_down(&self, node: &str) -> bool {
        let nodes = self.json(&format!("pbsnodes -F json {node}"));
        nodes["nodes"][node]["state"].as_str().unwrap().contains("down")
    }
}

fn leader_in(status: &Value) -> String {
    status["leader"].as_str().unwrap().to_owned()
}

/// Runs `work` with a file system of 64 MiB on each of these folders of a sandbox. It needs root.
pub fn with_small_disks(folders: &[&str], work: impl FnOnce(&Sandbox) + Send) {
    /// The sandbox cannot be removed with a file system mounted in it.
    struct Mounted<'a>(&'a Sandbox, PathBuf);

    impl Drop for Mounted<'_> {
        fn drop(&mut self) {
            self.0.run(&format!("umount --lazy {}", self.1.display()));
        }
    }

    in_namespaces(CloneFlags::CLONE_NEWNS, || {
        let sandbox = Sandbox::default();
        sandbox.ok("mount --make-rprivate /");
        let mount = |folder: &&str| {
            sandbox.ok(&format!("mkdir -p {folder} && mount -t tmpfs -o size=64m small {folder}"));
            Mounted(&sandbox, sandbox.path(folder))
        };
        let _unmounted_last: Vec<_> = folders.iter().map(mount).collect();
        work(&sandbox);
    });
}

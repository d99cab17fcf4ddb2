//! A `qorum local` that runs for as long as a test holds it.

use std::{
    fs,
    io::{BufRead, BufReader},
    ops::Deref,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, ExitStatus, Stdio},
    thread,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{Sandbox, eventually};

/// `cat` ends with its input, so the cluster stops even if the test is killed.
const HOLD_OPEN: &str = r#"sh -c 'echo "$PATH"; echo "$QORUM_SOCKET"; exec cat'"#;
const LOG_LINES_SHOWN: usize = 15;

/// Its sandbox has the PBS commands on PATH.
pub struct Cluster {
    sandbox: Sandbox,
    local: Child,
    dir: PathBuf,
    pub socket: PathBuf,
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Cluster {
    /// One node of four CPUs and 8gb.
    pub fn start() -> Self {
        Self::start_in(&Sandbox::default(), "dir")
    }

    pub fn start_in(sandbox: &Sandbox, dir: &str) -> Self {
        Self::start_with(sandbox, dir, "")
    }

    pub fn start_with(sandbox: &Sandbox, dir: &str, options: &str) -> Self {
        let line = format!("qorum local --ncpus 4 --mem 8gb --dir {dir} {options}");
        let mut cluster = Self::launch(sandbox, &line);
        cluster.dir = sandbox.path(dir);
        cluster
    }

    /// From a command line that lacks only `-- COMMAND`, and has no `--dir`. It leads a process group.
    pub fn launch(sandbox: &Sandbox, line: &str) -> Self {
        let mut command = sandbox.command("bash");
        command.args(["-c", &format!("exec {line} -- {HOLD_OPEN}")]).process_group(0);
        let mut local = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(local.stdout.take().unwrap()).lines();
        let [path, socket] = [(); 2].map(|()| lines.next().expect("the cluster starts").unwrap());
        let sandbox = sandbox.clone().with_variable("PATH", &path).with_variable("QORUM_SOCKET", &socket);
        let mut cluster = Self { sandbox, local, dir: PathBuf::new(), socket: socket.into() };
        cluster.dir = cluster.run_folder().join("dir");
        cluster
    }

    pub fn run_folder(&self) -> PathBuf {
        self.socket.ancestors().nth(2).unwrap().to_owned()
    }

    /// `DIR/NAME`.
    pub fn folder_of(&self, daemon: &str) -> PathBuf {
        self.dir.join(daemon)
    }

    pub fn local_pid(&self) -> Pid {
        Pid::from_raw(self.local.id().cast_signed())
    }

    pub fn pid_of(&self, daemon: &str) -> Pid {
        let text = fs::read_to_string(self.folder_of(daemon).join("pid")).unwrap();
        Pid::from_raw(text.trim().parse().unwrap())
    }

    /// `kill -9`. Returns once the daemon is dead, seconds before it is started again.
    pub fn kill(&self, daemon: &str) {
        let pid = self.pid_of(daemon);
        kill(pid, Signal::SIGKILL).unwrap();
        eventually("the daemon dies", || kill(pid, None).is_err());
    }

    /// For a `local` that something else has told to end.
    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("qorum local ends", || self.local.try_wait().unwrap().is_some());
        self.local.wait().unwrap()
    }

    pub fn stop(mut self) {
        assert!(self.local.wait().unwrap().success());
    }
}

/// Prints the end of each `DIR/DAEMON/log`.
pub fn show_logs(dir: &Path) {
    for log in fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path().join("log")) {
        let text = fs::read_to_string(&log).unwrap_or_default();
        let earlier = text.lines().count().saturating_sub(LOG_LINES_SHOWN);
        text.lines().skip(earlier).for_each(|line| eprintln!("{}: {line}", log.display()));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            show_logs(&self.dir);
        }
        // This closes its input first.
        let _ = self.local.wait();
    }
}

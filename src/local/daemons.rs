//! One daemon of a local cluster, as its keeper sees it.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::process;
use crate::daemon::Kind;

const RESTART_DELAY: Duration = Duration::from_secs(3);
const LOG_TAIL_BYTES: u64 = 4096;
const LOG_TAIL_LINES: usize = 10;

pub struct Daemon {
    pub name: String,
    pub kind: Kind,
    folder: PathBuf,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Due(Instant),
    Running(Pid),
}

impl Daemon {
    pub fn new(name: String, kind: Kind, folder: PathBuf) -> Self {
        Self { name, kind, folder, state: State::Due(Instant::now()) }
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder.join("qorum.toml")
    }

    fn pid_file(&self) -> PathBuf {
        self.folder.join("pid")
    }

    fn log(&self) -> io::Result<File> {
        File::options().create(true).read(true).append(true).mode(0o600).open(self.folder.join("log"))
    }

    pub fn start(&mut self) -> Result<()> {
        self.state = State::Due(Instant::now() + RESTART_DELAY);
        let mut start = || {
            let mut command = process::qorum(self.kind.subcommand());
            command.arg("--config").arg(self.config_file()).current_dir("/");
            command.stdin(Stdio::null()).stdout(self.log()?).stderr(self.log()?);
            let pid = process::spawn_dependent(&mut command)?;
            self.state = State::Running(pid);
            self.record(pid)
        };
        start().with_context(|| format!("cannot start {} in {}", self.name, self.folder.display()))
    }

    /// In one step, so that a reader never finds it empty, unless the disk has no room for a second file.
    fn record(&self, pid: Pid) -> io::Result<()> {
        let (fresh, line) = (self.pid_file().with_extension("new"), format!("{pid}\n"));
        fs::write(&fresh, &line)
            .and_then(|()| fs::rename(&fresh, self.pid_file()))
            .or_else(|_| fs::write(self.pid_file(), line))
    }

    pub fn restart_later(&mut self, status: ExitStatus) {
        self.state = State::Due(Instant::now() + RESTART_DELAY);
        self.note(&format!("{} ended ({status}), and starts again in {RESTART_DELAY:?}", self.name));
    }

    pub fn note(&self, text: &str) {
        let _ = self.log().and_then(|mut log| writeln!(log, "qorum local: {text}"));
    }

    pub fn log_tail(&self) -> io::Result<String> {
        let (mut log, mut tail) = (self.log()?, Vec::new());
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
        log.read_to_end(&mut tail)?;
        let tail = String::from_utf8_lossy(&tail);
        let earlier = tail.lines().count().saturating_sub(LOG_TAIL_LINES);
        Ok(tail.lines().skip(earlier).flat_map(|line| ["\n  ", line]).collect())
    }

    /// A pid left on disk would one day name another process.
    pub fn forget_pid(&self) {
        let _ = fs::remove_file(self.pid_file());
    }
}

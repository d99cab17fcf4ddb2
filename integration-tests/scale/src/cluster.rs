//! The cluster under test: its credentials, its servers' processes, and its commands.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::Process;
use qorum_common::{
    config::Config,
    heads::Heads,
    identity::{Authority, Credentials, Identity, Role},
};

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(86_400);

pub struct Cluster {
    pub dir: PathBuf,
    login: Config,
    authority: Authority,
}

/// Runs a line of the shell that must succeed, and gives its output.
pub fn shell(line: &str) -> Result<String> {
    let output =
        Command::new("bash").args(["-o", "pipefail", "-c", line]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`{line}` failed");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

/// With no shell, whose start would count in a short time.
pub fn command(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    let status = Command::new(words.next().unwrap_or_default()).args(words).stdout(Stdio::null()).status()?;
    ensure!(status.success(), "`{line}` failed");
    Ok(())
}

impl Cluster {
    /// Its real node gets no jobs, whose users do not exist. A limit is set, for every pass to check.
    pub fn open(dir: PathBuf) -> Result<Self> {
        let tls = Config::load(&dir.join("head1/qorum.toml"))?.tls_dir();
        let authority = Authority::load(&tls, &Credentials::load(&tls)?)?.context("head1 has no CA key")?;
        shell("pbsnodes -o node01 && qmgr -c 'set server max_run = [u:PBS_GENERIC=5000]'")?;
        Ok(Self { login: Config::load(&dir.join("login/qorum.toml"))?, authority, dir })
    }

    /// A new host, with its own certificate and its own connection to each server.
    pub fn connect(&self, role: Role, host: String) -> Result<Arc<Heads>> {
        let terms = self.authority.terms(Identity { role, host }, 0, CERTIFICATE_LIFETIME);
        let heads = Heads::new(&self.login, self.authority.issue(&terms)?)?;
        let watcher = Arc::clone(&heads);
        tokio::spawn(async move { watcher.run().await });
        Ok(heads)
    }

    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.login.heads.iter().map(|head| head.name.as_str())
    }

    pub fn process(&self, daemon: &str) -> Result<Process> {
        Ok(Process::new(fs::read_to_string(self.dir.join(daemon).join("pid"))?.trim().parse()?)?)
    }

    pub fn leader(&self) -> Result<Process> {
        self.process(&shell("qorum status | awk '$3 == \"leader\" { print $1 }' | tail -n 1")?)
    }

    /// `qorum local` starts it again.
    pub fn kill_leader(&self) -> Result<()> {
        Ok(kill(Pid::from_raw(self.leader()?.pid), Signal::SIGKILL)?)
    }
}

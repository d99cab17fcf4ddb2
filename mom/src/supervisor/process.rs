//! Starting one process inside a job: its script, or a task.

use std::{ffi::CString, fs, os::fd::BorrowedFd};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use nix::{
    errno::Errno,
    sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit},
    unistd::Pid,
};
use qorum_common::{config::NodeConfig, size::Size};
use rustix::thread::CpuSet;

use super::{
    Supervisor,
    command_line::{CommandLine, bytes},
    job::Job,
    spawn::{Failure, Rlimit, Spawn},
    variables::Variables,
};

const OPEN_FILES: u64 = 16_384;

pub enum Started {
    Process(Pid),
    /// As a shell would say and end.
    Unrunnable {
        complaint: String,
        exit_status: i32,
    },
}

/// Gives the limits that jobs start with, as far as this process may grant them.
pub fn prepare_inheritance(config: &NodeConfig) -> Vec<Rlimit> {
    // A MOM may be shielded from the out-of-memory killer, and a job that was would hang at its limit.
    if fs::read("/proc/self/oom_score_adj").is_ok_and(|score| score.starts_with(b"-")) {
        let _ = fs::write("/proc/self/oom_score_adj", "0");
    }
    let wanted = [
        (Resource::RLIMIT_MEMLOCK, config.locked_mem.map(Size::bytes), RLIM_INFINITY),
        (Resource::RLIMIT_STACK, config.stack.map(Size::bytes), RLIM_INFINITY),
        (Resource::RLIMIT_NOFILE, config.open_files, OPEN_FILES),
    ];
    let granted = wanted.into_iter().filter_map(|(resource, configured, usual)| {
        let (wanted, (own, hard)) = (configured.unwrap_or(usual), getrlimit(resource).ok()?);
        let hard = if wanted > hard && setrlimit(resource, own, wanted).is_ok() { wanted } else { hard };
        Some((resource, wanted.min(hard), configured.unwrap_or(hard).min(hard)))
    });
    granted.collect()
}

fn c_strings(words: &[Vec<u8>]) -> Result<Vec<CString>> {
    words.iter().map(|word| CString::new(word.as_slice()).context("an argument holds a zero byte")).collect()
}

impl Supervisor {
    pub(super) fn start_process(
        &self,
        job: &Job,
        command: &CommandLine,
        variables: &Variables,
        streams: [BorrowedFd; 3],
        has_terminal: bool,
    ) -> Result<Started> {
        let mut affinity = CpuSet::new();
        job.cpus.iter().for_each(|cpu| affinity.set(*cpu as usize));
        let address_space = job.share.pvmem_bytes.map(|limit| (Resource::RLIMIT_AS, limit, limit));
        let rlimits: Vec<Rlimit> = self.rlimits.iter().copied().chain(address_space).collect();
        // A sister has the job's own folder only if it shares the home folder.
        let directories = [Some(&job.jobdir), job.launch.is_sister.then_some(&job.account.home)];
        let directories: Vec<_> =
            directories.into_iter().flatten().map(|path| bytes(path).to_vec()).collect();
        let (variables, directories) = (variables.to_c_strings()?, c_strings(&directories)?);
        let spawn = |command: &CommandLine| -> Result<_> {
            let spawn = Spawn {
                candidates: &c_strings(&command.candidates)?,
                arguments: &c_strings(&command.arguments)?,
                variables: &variables,
                owner: &job.account.owner,
                directories: &directories,
                cgroups: self.cgroup.as_ref().map_or(&[], |cgroup| &cgroup.entrances),
                affinity: job.needs_affinity.then_some(affinity),
                rlimits: &rlimits,
                umask: job.launch.umask,
                has_terminal,
                streams,
            };
            Ok(spawn.start())
        };
        let started = match spawn(command)? {
            Err(Failure::Execute { candidate, errno: Errno::ENOEXEC }) => {
                spawn(&command.through_sh(candidate))?
            }
            started => started,
        };
        match started {
            Ok(pid) => Ok(Started::Process(pid)),
            Err(Failure::Execute { errno, .. }) => {
                let program = if command.candidates.len() == 1 {
                    &command.candidates[0]
                } else {
                    &command.arguments[0]
                };
                let complaint = format!("cannot run {}: {}", program.as_bstr(), errno.desc());
                Ok(Started::Unrunnable {
                    complaint,
                    exit_status: if errno == Errno::ENOENT { 127 } else { 126 },
                })
            }
            Err(Failure::Process(errno)) => bail!("cannot make a process: {}", errno.desc()),
            Err(Failure::Limits(errno)) => bail!("cannot put a process under its limits: {}", errno.desc()),
            Err(Failure::Owner(errno)) => bail!("cannot become {}: {}", job.account.name, errno.desc()),
            Err(Failure::Directory(errno)) => {
                let what = if job.jobdir == job.account.home { "the home folder" } else { "the folder" };
                bail!("cannot enter {what} {}: {}", job.jobdir.display(), errno.desc())
            }
        }
    }
}

//! From a plan to a running process.

use std::{
    ffi::{CString, OsStr},
    fs::File,
    io::Write,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use nix::{errno::Errno, unistd::Pid};
use qorum_common::job_id::Run;
use qorum_proto::{Launch, Program, RunPlan, RunProgress};

use super::{
    Supervisor,
    command_line::{CommandLine, bytes, chosen_shell},
    delivery::Output,
    spawn::{Failure, Spawn},
    variables::{Sources, Variables},
};
use crate::{clock, job_folder::make_tmpdir, owner::Account, process_tree, spool::Stream};

const ACCOUNT_LIFETIME: Duration = Duration::from_secs(5);
const NULL_DEVICE: &str = "/dev/null";

pub struct Job {
    pub run: Run,
    pub id: String,
    pub account: Account,
    pub tmpdir: PathBuf,
    /// What is spooled. The last takes the job's standard error, unless that is thrown away.
    pub outputs: Vec<Output>,
    keeps_errors: bool,
    pub walltime: Option<Duration>,
    pub kill_delay: Duration,
    pub started: Duration,
    /// The first process, until it ends.
    pub leader: Option<Pid>,
    pub exit_status: i32,
    pub is_superseded: bool,
}

impl Job {
    fn error_file(&self) -> Option<&File> {
        self.outputs.last().filter(|_| self.keeps_errors).map(|output| &output.file)
    }

    /// Adds a line to the job's error file.
    pub fn tell_owner(&self, line: &str) {
        if let Some(mut file) = self.error_file() {
            let _ = file.write_all(format!("=>> PBS: {line}\n").as_bytes());
        }
    }
}

impl Supervisor {
    /// An error means that nothing of the job ran. The plan is dropped here, as it can be large.
    pub(super) fn launch(&mut self, run: Run, plan: RunPlan) -> Result<Job> {
        let (launch, program) = plan.launch.zip(plan.program).context("the order is incomplete")?;
        let mut job = Job {
            run,
            id: launch.job.clone(),
            account: self.account(&launch.user)?,
            tmpdir: self.folder.tmpdir(run),
            outputs: Vec::new(),
            keeps_errors: false,
            walltime: launch.walltime_seconds.map(Duration::from_secs),
            kill_delay: Duration::from_secs(launch.kill_delay_seconds.into()),
            started: clock::since_boot(),
            leader: None,
            exit_status: 0,
            is_superseded: false,
        };
        if let Err(error) = self.start_job(&mut job, &launch, &program, &plan.environment) {
            // The fault may lie in this supervisor's own files, and the next one gets new ones.
            self.is_spent = true;
            return Err(error);
        }
        Ok(job)
    }

    fn account(&mut self, user: &str) -> Result<Account> {
        let now = clock::since_boot();
        let known =
            self.account.take().filter(|(known, at)| known.name == user && now < *at + ACCOUNT_LIFETIME);
        let known = match known {
            Some(known) => known,
            None => (Account::look_up(user)?, now),
        };
        Ok(self.account.insert(known).0.clone())
    }

    /// Spools the streams that are kept. Returns whether standard output is one of them.
    fn open_outputs(&self, job: &mut Job, launch: &Launch) -> Result<bool> {
        let is_kept = |path: &[u8]| !path.is_empty() && path != NULL_DEVICE.as_bytes();
        let (output, error) = (&launch.output_path, &launch.error_path);
        for (stream, path) in Stream::BOTH.into_iter().zip([output, error]).filter(|(_, path)| is_kept(path))
        {
            let file = self.spool().create(stream, &job.account.owner)?;
            let destination = job.account.home.join(OsStr::from_bytes(path));
            job.outputs.push(Output { stream, file, destination });
        }
        job.keeps_errors = is_kept(if error.is_empty() { output } else { error });
        Ok(is_kept(if output.is_empty() { error } else { output }))
    }

    fn start_job(&self, job: &mut Job, launch: &Launch, program: &Program, submitted: &[u8]) -> Result<()> {
        let keeps_output = self.open_outputs(job, launch)?;
        make_tmpdir(&job.tmpdir, &job.account.owner)?;
        self.folder.place_nodefile(&nodefile(launch))?;

        let shell = chosen_shell(&launch.shells, &self.site.node);
        let shell = shell.as_deref().unwrap_or(&job.account.shell);
        let mut variables = Variables::new(&Sources {
            submitted,
            from_server: &launch.job_variables,
            account: &job.account,
            shell,
            nodefile: &self.folder.nodefile,
            tmpdir: &job.tmpdir,
            socket: &self.site.job_socket,
        });
        let command = self.command_line(job, program, shell, &mut variables)?;

        let null =
            File::options().read(true).write(true).open(NULL_DEVICE).context("cannot open /dev/null")?;
        let output = job.outputs.first().filter(|_| keeps_output).map(|output| &output.file);
        let streams = [None, output, job.error_file()].map(|file| file.unwrap_or(&null).as_fd());
        let (variables, home) = (variables.to_c_strings()?, CString::new(bytes(&job.account.home))?);
        let spawn = |command: &CommandLine| -> Result<_> {
            let (candidates, arguments) = (&c_strings(&command.candidates)?, &c_strings(&command.arguments)?);
            let owner = &job.account.owner;
            Ok(Spawn { candidates, arguments, variables: &variables, owner, directory: &home, streams }
                .start())
        };

        // Whoever finds no progress on record may be sure that nothing ran.
        let mut progress = RunProgress { run: Some(job.run.into()), ..RunProgress::default() };
        self.record.write(&progress).context("cannot record the run")?;
        let is_script = program.arguments.is_empty();
        let started = match spawn(&command)? {
            Err(Failure::Execute { candidate, errno: Errno::ENOEXEC }) if !is_script => {
                spawn(&command.through_sh(candidate))?
            }
            started => started,
        };
        match started {
            Ok(leader) => {
                job.leader = Some(leader);
                progress.leader = Some(process_tree::mark(leader.as_raw()));
                let _ = self.record.write(&progress);
            }
            Err(Failure::Execute { errno, .. }) if !is_script => {
                job.tell_owner(&format!("cannot run {}: {}", program.arguments[0].as_bstr(), errno.desc()));
                job.exit_status = if errno == Errno::ENOENT { 127 } else { 126 };
            }
            Err(Failure::Execute { errno, .. }) => bail!("cannot run {}: {}", shell.display(), errno.desc()),
            Err(Failure::Process(errno)) => bail!("cannot make a process: {}", errno.desc()),
            Err(Failure::Owner(errno)) => bail!("cannot become {}: {}", job.account.name, errno.desc()),
            Err(Failure::Directory(errno)) => {
                bail!("cannot enter the home folder {}: {}", job.account.home.display(), errno.desc())
            }
        }
        Ok(())
    }

    fn command_line(
        &self,
        job: &Job,
        program: &Program,
        shell: &Path,
        variables: &mut Variables,
    ) -> Result<CommandLine> {
        let commands_dir = self.site.commands_dir.as_deref();
        if program.arguments.is_empty() {
            self.folder.place_script(&program.script, &job.account.owner)?;
            return Ok(CommandLine::for_script(shell, &program.script, &self.folder.script, commands_dir));
        }
        if let Some(folder) = commands_dir {
            variables.put_first_on_path(folder);
        }
        Ok(CommandLine::for_program(&program.arguments, variables.path()))
    }
}

fn nodefile(launch: &Launch) -> String {
    let ranks = launch.ranks.iter().copied().chain(std::iter::repeat(1));
    launch
        .nodefile
        .split_inclusive('\n')
        .zip(ranks)
        .map(|(line, ranks)| line.repeat(ranks as usize))
        .collect()
}

fn c_strings(words: &[Vec<u8>]) -> Result<Vec<CString>> {
    words.iter().map(|word| CString::new(word.as_slice()).context("an argument holds a zero byte")).collect()
}

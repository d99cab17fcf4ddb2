//! From a plan to a running job.

use std::{
    fs::DirBuilder,
    io::ErrorKind,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::{fs::DirBuilderExt, net::UnixStream},
    },
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use qorum_common::{job_id::Run, owner::Account};
use qorum_proto::{Launch, Program, RunPlan, RunProgress, Task, call};
use rustix::fs::CWD;

use super::{
    Supervisor,
    command_line::{CommandLine, chosen_shell},
    job::Job,
    process::Started,
    variables::Variables,
};
use crate::{clock, disk, process_tree, scratch, spool::Stream};

const ACCOUNT_LIFETIME: Duration = Duration::from_secs(5);
/// Making room may mean removing millions of files.
const SCRATCH_PATIENCE: Duration = Duration::from_secs(1800);
/// For `qsub -I` to call, which it may first have to wait out an election for.
const TERMINAL_PATIENCE: Duration = Duration::from_secs(20);

impl Supervisor {
    pub(super) fn take_on(&mut self, run: Run, plan: RunPlan) -> Result<(Job, Program)> {
        let (launch, program) = plan.launch.zip(plan.program).context("the order is incomplete")?;
        let mut account = self.account(&launch.user)?;
        anyhow::ensure!(
            !(launch.from_peer && account.owner.uid == 0),
            "{} has uid 0 here, and came from a peer",
            launch.user
        );
        if launch.has_chosen_group {
            account.choose_group(&launch.group)?;
        }
        let shell = chosen_shell(&launch.shells, &self.site.node).unwrap_or_else(|| account.shell.clone());
        Ok((Job::new(run, launch, plan.environment, account, shell, self.site.tmpdir(run)), program))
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

    /// An error means that nothing of the job ran.
    pub(super) fn launch(&mut self, job: &mut Job, program: Program) -> Result<()> {
        self.confine(job)?;
        self.make_folders(job)?;
        self.open_outputs(job)?;
        self.run_prologue(job)?;
        self.stage_in(job)?;
        let caller = if job.launch.is_interactive && !job.launch.is_sister {
            Some(self.await_terminal(job)?)
        } else {
            None
        };

        // Whoever finds no progress on record may be sure that nothing ran.
        let mut progress = RunProgress { run: Some(job.run.into()), ..RunProgress::default() };
        self.record.write(&progress).context("cannot record the run")?;
        job.started = clock::since_boot();
        match caller {
            _ if job.launch.is_sister => {}
            Some(Some((task, stream))) => {
                self.start_terminal(job, Task { arguments: program.arguments, ..task }, stream)?
            }
            Some(None) => job.kills.push(super::watch::hang_up("its qsub did not call")),
            None => self.start_program(job, &program)?,
        }
        if let Some(leader) = job.leader {
            progress.leader = Some(process_tree::mark(leader.as_raw()));
            let _ = self.record.write(&progress);
        }
        Ok(())
    }

    fn make_folders(&mut self, job: &mut Job) -> Result<()> {
        if disk::make_for(&job.tmpdir, &job.account.owner).is_err() {
            // A power cut may have left one of that name.
            disk::remove_as_owner(&job.tmpdir);
            disk::make_for(&job.tmpdir, &job.account.owner)?;
        }
        if let Some(limit) = self.site.config.tmp_limit {
            scratch::set_quota(&disk::open_folder(CWD, &job.tmpdir)?, limit.bytes());
        }
        self.folder.place_nodefile(&nodefile(&job.launch))?;
        if !job.launch.addresses.is_empty() {
            self.folder.place_addresses(&job.launch.addresses)?;
        }
        for wanted in job.share.scratch.clone() {
            let (site, account, id) = (Arc::clone(&self.site), job.account.clone(), job.launch.job.clone());
            let made = self.patiently(job, SCRATCH_PATIENCE, move |_| {
                scratch::Folder::make(&site, wanted, &account, &id)
            });
            job.scratch.push(made.flatten()?);
        }
        if job.launch.has_sandbox && !job.launch.is_sister {
            let jobdir = job.jobdir.clone();
            let made = self.as_owner(job, move |_| match DirBuilder::new().mode(0o700).create(jobdir) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
                _ => Ok(()),
            });
            made.flatten().with_context(|| format!("cannot make {}", job.jobdir.display()))?;
        }
        Ok(())
    }

    /// None if nobody calls.
    fn await_terminal(&mut self, job: &mut Job) -> Result<Option<(Task, UnixStream)>> {
        let give_up_at = clock::since_boot() + TERMINAL_PATIENCE;
        while clock::since_boot() < give_up_at {
            job.check_wanted()?;
            if let Some((call, stream)) = job.take_call(|_, kind| matches!(kind, call::Kind::Interactive(_)))
                && let Some(call::Kind::Interactive(task)) = call.kind
            {
                return Ok(Some((task, stream)));
            }
            self.listen(job, Some(give_up_at));
        }
        Ok(None)
    }

    pub(super) fn batch_streams<'a>(&'a self, job: &'a Job) -> [BorrowedFd<'a>; 3] {
        [None, job.file(Stream::Output), job.file(Stream::Error)]
            .map(|file| file.unwrap_or(&self.null).as_fd())
    }

    fn start_program(&self, job: &mut Job, program: &Program) -> Result<()> {
        let mut variables = Variables::new(&self.site, job, &self.folder.nodefile);
        let (commands_dir, is_script) =
            (self.site.config.commands_dir.as_deref(), program.arguments.is_empty());
        let command = if is_script {
            self.folder.place_script(&program.script, &job.account.owner)?;
            let path =
                qorum_common::environment::variables(&job.submitted).find(|(name, _)| *name == b"PATH");
            let path = path.unwrap_or_default().1;
            CommandLine::for_script(&job.shell, &program.script, &self.folder.script, path, commands_dir)
        } else {
            commands_dir.into_iter().for_each(|folder| variables.put_first_on_path(folder));
            CommandLine::for_program(&program.arguments, variables.path())
        };
        match self.start_process(job, &command, &variables, self.batch_streams(job), false)? {
            Started::Process(leader) => job.leader = Some(leader),
            Started::Unrunnable { complaint, exit_status } => {
                ensure!(!is_script, complaint);
                job.tell_owner(&complaint);
                job.exit_status = exit_status;
            }
        }
        Ok(())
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

//! The supervisor: a small process that runs one job after another for a MOM, and outlives it.
//!
//! It is a subreaper, so every process of its job is its descendant. It records each step before it tells
//! the MOM, and so may exit whenever it has no job: the record says the rest.

mod command_line;
mod delivery;
mod launch;
mod line;
mod spawn;
mod variables;
mod watch;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
        stat::{Mode, umask},
    },
    unistd::setsid,
};
use qorum_common::job_id::Run;
use qorum_proto::{End, RunExited, RunPlan, RunProgress, end::Outcome};

use self::line::{Line, Wake};
use crate::{
    job_folder::{JobFolder, remove_tmpdir},
    owner::Account,
    record::Record,
    site::{Site, Slot},
    spool::Spool,
    table::{Instruction, News, failure},
};

/// The whole life of a supervisor process, reached as `qorum supervisor ARGS...`.
pub fn supervise(args: Vec<OsString>) -> ExitCode {
    match Supervisor::start(args).map(Supervisor::serve) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "qorum supervisor: {error:#}");
            ExitCode::FAILURE
        }
    }
}

struct Supervisor {
    site: Site,
    slot: Slot,
    folder: JobFolder,
    record: Record,
    line: Line,
    child_signals: SignalFd,
    /// The last user that was looked up, and when.
    account: Option<(Account, Duration)>,
    /// Of every process that was reaped here, for any job.
    reaped_cpu: Duration,
    /// Something of the last job could not be cleared away, so this process exits and the MOM clears up.
    is_spent: bool,
}

impl Supervisor {
    fn start(args: Vec<OsString>) -> Result<Self> {
        let (site, slot) = Site::from_supervisor_arguments(args).context("only a MOM starts this command")?;
        spawn::shed_inheritance();
        setsid().context("cannot start a session")?;
        prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
        prctl::set_name(c"qorum")?;
        umask(Mode::from_bits_truncate(0o077));
        // With the last two blocked, a failed write is an error and not our death.
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGPIPE, Signal::SIGXFSZ]).thread_set_mask()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self {
            folder: JobFolder::of(&site, slot),
            record: Record::open(&site.record(slot)).context("cannot open its record")?,
            line: Line::from_stdin().context("cannot accept the MOM's connection")?,
            child_signals: SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?,
            account: None,
            reaped_cpu: Duration::ZERO,
            is_spent: false,
            site,
            slot,
        })
    }

    fn serve(mut self) {
        // An End that the disk would not take lives only here, so it waits for the next MOM.
        let mut is_recorded = true;
        loop {
            match self.line.wait(None, None) {
                Wake::Instruction(Instruction::Launch(plan)) => {
                    let end = self.run(plan);
                    is_recorded = self.record_end(&end);
                    if !(self.is_spent && is_recorded) {
                        self.line.tell(News::Ended(end));
                    }
                    if self.is_spent {
                        return;
                    }
                }
                Wake::Instruction(Instruction::Retire(_)) => return,
                Wake::Closed if is_recorded => return,
                _ => {}
            }
        }
    }

    fn run(&mut self, plan: RunPlan) -> End {
        let run = Run::from(plan.run.unwrap_or_default());
        let mut job = match self.launch(run, plan) {
            Ok(job) => job,
            Err(error) => return failure(run, Outcome::NotLaunched, format!("{error:#}")),
        };
        let mut end = self.watch(&mut job);
        // Whatever happens during the clean-up, the job is not to run again.
        self.record_end(&end);
        if !job.outputs.is_empty() {
            self.line
                .tell(News::Exited(RunExited { exit_status: end.exit_status, usage: end.usage.clone() }));
            self.deliver(&mut job, &mut end);
        }
        self.is_spent |= !remove_tmpdir(&job.tmpdir, &job.account.owner);
        end
    }

    fn record_end(&self, end: &End) -> bool {
        self.record.write(&RunProgress { run: end.run, leader: None, end: Some(end.clone()) }).is_ok()
    }

    fn spool(&self) -> Spool<'_> {
        Spool { site: &self.site, slot: self.slot }
    }
}

//! The supervisor: a small process that runs one job after another for a MOM, and outlives it.
//!
//! It is a subreaper, so every process of its job is its descendant. It records each step before it tells
//! the MOM, and so may exit whenever it has no job: the record says the rest.

mod claims;
mod command_line;
mod confinement;
mod delivery;
mod disks;
mod errand;
mod job;
mod launch;
mod line;
mod meter;
mod peek;
mod process;
mod scripts;
mod session;
mod spawn;
mod tasks;
mod variables;
mod waiting;
mod watch;
mod x11;

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixListener},
    path::Path,
    process::ExitCode,
    sync::Arc,
    thread::{self, JoinHandle},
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
    unistd::{dup2_stdin, setsid},
};
use qorum_common::{job_id::Run, owner::Account};
use qorum_proto::{End, RunExited, RunPlan, RunProgress, end::Outcome};

use self::{
    claims::Claims,
    line::{Line, Wake},
};
use crate::{
    cgroup::Cgroup,
    clock,
    job_folder::JobFolder,
    record::Record,
    site::{Site, Slot},
    spool::Spool,
    table::{Instruction, News, failure},
};

/// With this, an End fits in its record.
const NOTE_BYTES: usize = 16 << 10;
/// How long a slow caller has to read the last of a job's output.
const LINGER: Duration = Duration::from_secs(600);
const LINGER_PAUSE: Duration = Duration::from_millis(20);

/// The whole life of a supervisor process, reached as `qorum supervisor SLOT RUN_DIR`.
pub fn supervise(args: Vec<OsString>) -> ExitCode {
    match Supervisor::start(&args).map(Supervisor::serve) {
        Ok(callers) => {
            let give_up_at = clock::since_boot() + LINGER;
            while !callers.iter().all(JoinHandle::is_finished) && clock::since_boot() < give_up_at {
                thread::sleep(LINGER_PAUSE);
            }
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "qorum supervisor: {error:#}");
            ExitCode::FAILURE
        }
    }
}

struct Supervisor {
    site: Arc<Site>,
    slot: Slot,
    folder: JobFolder,
    record: Record,
    line: Line,
    door: UnixListener,
    child_signals: SignalFd,
    null: File,
    rlimits: Vec<spawn::Rlimit>,
    claims: Claims,
    /// That of the job in hand, or of the last one if it can be used again.
    cgroup: Option<Cgroup>,
    /// The last user that was looked up, and when.
    account: Option<(Account, Duration)>,
    /// The threads that serve calls.
    callers: Vec<JoinHandle<()>>,
    /// Something of the last job is still here, so this process exits and the MOM clears up.
    is_spent: bool,
}

impl Supervisor {
    fn start(args: &[OsString]) -> Result<Self> {
        let named = args.first().and_then(|slot| slot.to_str()?.parse().ok()).zip(args.get(1));
        let (slot, run_dir) = named.context("only a MOM starts this command")?;
        spawn::shed_inheritance();
        setsid().context("cannot start a session")?;
        prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
        prctl::set_name(c"qorum")?;
        umask(Mode::from_bits_truncate(0o077));
        // With the last two blocked, a failed write is an error and not our death.
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGPIPE, Signal::SIGXFSZ]).thread_set_mask()?;
        let site = Arc::new(Site::load(Path::new(run_dir))?);
        site.cgroups.leave_the_mom().context("cannot move to the unit for jobs")?;
        let _ = fs::remove_file(site.door(slot));
        let door = UnixListener::bind(site.door(slot)).context("cannot listen for calls")?;
        door.set_nonblocking(true)?;
        let line = Line::from_stdin().context("cannot accept the MOM's connection")?;
        let null =
            File::options().read(true).write(true).open("/dev/null").context("cannot open /dev/null")?;
        dup2_stdin(&null)?;
        Ok(Self {
            folder: JobFolder::of(&site, slot),
            record: Record::open(&site.record(slot)).context("cannot open its record")?,
            child_signals: SignalFd::with_flags(
                &Signal::SIGCHLD.into(),
                SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
            )?,
            rlimits: process::prepare_inheritance(&site.config),
            claims: Claims::open(&site.claims()).context("cannot open the claims to CPUs")?,
            cgroup: None,
            account: None,
            callers: Vec::new(),
            is_spent: false,
            line,
            door,
            null,
            site,
            slot,
        })
    }

    /// Gives the threads that are still talking to callers. All else is closed.
    fn serve(mut self) -> Vec<JoinHandle<()>> {
        // An End that the disk would not take lives only here, so it waits for the next MOM.
        let mut is_recorded = true;
        loop {
            match self.line.wait(&[self.door.as_fd()], None) {
                Wake::Instruction(Instruction::Launch(plan)) => {
                    let mut end = self.run(plan);
                    is_recorded = self.record_end(&mut end);
                    self.is_spent |= !self.callers.is_empty();
                    if !(self.is_spent && is_recorded) {
                        self.line.tell(News::Ended(end));
                    }
                    if self.is_spent {
                        break;
                    }
                }
                Wake::Instruction(Instruction::Retire(_)) => break,
                Wake::Closed if is_recorded => break,
                Wake::Other(_) => self.answer_door(None),
                _ => {}
            }
        }
        // The MOM takes the closing of the line as the sign to clear up.
        self.cgroup = None;
        self.callers
    }

    fn run(&mut self, plan: RunPlan) -> End {
        let run = Run::from(plan.run.unwrap_or_default());
        let (mut job, program) = match self.take_on(run, plan) {
            Ok(taken) => taken,
            Err(error) => return failure(run, Outcome::NotLaunched, format!("{error:#}")),
        };
        let mut end = match self.launch(&mut job, program) {
            Ok(()) => self.watch(&mut job),
            Err(error) => {
                // The fault may lie in this supervisor's own files, and the next one gets new ones.
                self.is_spent = true;
                job.outputs.clear();
                failure(run, Outcome::NotLaunched, format!("{error:#}"))
            }
        };
        job.turn_callers_away();
        self.claims.release_all();
        self.cgroup = self.cgroup.take().and_then(Cgroup::into_reusable);
        // Whatever happens during the clean-up, the job is not to run again.
        let mut if_interrupted = end.clone();
        if !job.launch.stage_out.is_empty() && end.outcome() == Outcome::Exited {
            let place = format!("{}:{}", self.site.node, job.jobdir.display());
            if_interrupted.add_note(&format!("its stage-out was interrupted; its files are kept in {place}"));
        }
        self.record_end(&mut if_interrupted);
        self.wind_up(&mut job, &mut end);
        End { node_fault: job.node_fault.unwrap_or_default(), ..end }
    }

    /// Takes the run out of the MOM's watch for kills that are not obeyed.
    fn tell_exited(&mut self, end: &End, awaits_delivery: bool) {
        let (exit_status, usage) = (end.exit_status, end.usage.clone());
        self.line.tell(News::Exited(RunExited { exit_status, usage, awaits_delivery }));
    }

    fn record_end(&self, end: &mut End) -> bool {
        end.note.truncate(end.note.floor_char_boundary(NOTE_BYTES));
        self.record.write(&RunProgress { run: end.run, leader: None, end: Some(end.clone()) }).is_ok()
    }

    fn spool(&self) -> Spool<'_> {
        Spool { site: &self.site, slot: self.slot }
    }
}

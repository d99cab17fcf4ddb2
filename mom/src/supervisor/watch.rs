//! Watching a job from its start until the last of its processes is gone.

use std::{
    os::{fd::AsFd, unix::process::ExitStatusExt},
    time::Duration,
};

use bytes::Bytes;
use nix::sys::signal::Signal;
use qorum_proto::{End, RunUnderway, Usage};

use super::{Supervisor, command_line::bytes, launch::Job, line::Wake, spawn};
use crate::{
    clock,
    process_tree::{KILL_PAUSE, ProcessTree},
    spool::add_note,
    table::{Instruction, News},
    usage::Reading,
};

/// PBS's Exit_status for a job that ran out of walltime.
const WALLTIME_EXCEEDED: i32 = -29;
const KILLED_BY_SIGNAL: i32 = 256;
/// The MOM hears nothing of a shorter job but its end.
const UNDERWAY_AFTER: Duration = Duration::from_millis(100);
/// Lets the likes of `exec > >(tee log)` write out what they hold when a script ends.
const LEFTOVER_GRACE: Duration = Duration::from_millis(250);
/// How long to wait for processes that SIGKILL does not end, as on a hung device.
const UNKILLABLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Watch {
    used: Reading,
    announce_at: Option<Duration>,
    /// Set once the job is on its way out: when the next SIGKILL is due.
    kill_at: Option<Duration>,
    killing_since: Option<Duration>,
    walltime_note: Option<String>,
}

impl Watch {
    fn kill_by(&mut self, time: Duration) {
        self.kill_at = Some(self.kill_at.map_or(time, |planned| planned.min(time)));
    }

    fn terminate(&mut self, delay: Duration) {
        if self.kill_at.is_none() {
            let tree = ProcessTree::scan();
            // A stopped process would not act on SIGTERM.
            for signal in [Signal::SIGTERM, Signal::SIGCONT] {
                tree.own_descendants().iter().for_each(|process| process.signal(signal));
            }
        }
        self.kill_by(clock::since_boot() + delay);
    }

    fn walltime_ends(&self, job: &Job) -> Option<Duration> {
        job.walltime.filter(|_| self.kill_at.is_none())?.checked_add(job.started)
    }

    fn enforce_walltime(&mut self, job: &Job, now: Duration) {
        if let Some(end) = self.walltime_ends(job).filter(|end| *end <= now) {
            let (used, limit) = ((now - job.started).as_secs() + 1, (end - job.started).as_secs());
            let note =
                self.walltime_note.insert(format!("job killed: walltime {used} exceeded limit {limit}"));
            job.tell_owner(note);
            self.terminate(job.kill_delay);
        }
    }

    /// False once it is clear that what is left will not die.
    fn kill_if_due(&mut self, now: Duration) -> bool {
        if self.kill_at.is_none_or(|due| now < due) {
            return true;
        }
        ProcessTree::scan().kill_own_descendants();
        let spent = now - *self.killing_since.get_or_insert(now);
        self.kill_at = Some(now + spent.max(KILL_PAUSE));
        spent < UNKILLABLE_AFTER
    }

    /// False once no process is left.
    fn reap(&mut self, job: &mut Job) -> bool {
        loop {
            let reaped = match spawn::reap() {
                Ok(Some(reaped)) => reaped,
                Ok(None) => return true,
                Err(_) => return false,
            };
            self.used.cpu += reaped.cpu;
            self.used.mem_bytes = self.used.mem_bytes.max(reaped.peak_mem_bytes);
            if job.leader.take_if(|leader| *leader == reaped.pid).is_some() {
                let by_signal = reaped.status.signal().map(|signal| KILLED_BY_SIGNAL + signal);
                job.exit_status = reaped.status.code().or(by_signal).unwrap_or_default();
                // After a SIGTERM, the others keep the whole of their delay to tidy up in.
                self.kill_at.get_or_insert(clock::since_boot() + LEFTOVER_GRACE);
            }
        }
    }
}

impl Supervisor {
    pub(super) fn watch(&mut self, job: &mut Job) -> End {
        let mut usage = Usage {
            session_id: job.leader.map_or(0, |leader| leader.as_raw() as u32),
            jobdir: Bytes::copy_from_slice(bytes(&job.account.home)),
            ..Usage::default()
        };
        let mut watch = Watch { announce_at: Some(job.started + UNDERWAY_AFTER), ..Watch::default() };
        let is_gone = job.leader.is_none() || self.wait_for_processes(job, &mut watch, &usage);
        self.reaped_cpu += watch.used.cpu;
        watch.used.update(&mut usage, clock::since_boot() - job.started);

        let exit_status = match (&watch.walltime_note, job.leader) {
            (Some(_), _) => WALLTIME_EXCEEDED,
            (None, Some(_unkillable)) => KILLED_BY_SIGNAL + Signal::SIGKILL as i32,
            (None, None) => job.exit_status,
        };
        let note = watch.walltime_note.unwrap_or_default();
        let mut end =
            End { run: Some(job.run.into()), exit_status, usage: Some(usage), note, ..End::default() };
        if !is_gone {
            self.is_spent = true;
            add_note(&mut end, &format!("some of its processes on {} could not be killed", self.site.node));
        }
        end
    }

    /// Returns whether they are all gone.
    fn wait_for_processes(&mut self, job: &mut Job, watch: &mut Watch, usage: &Usage) -> bool {
        loop {
            let deadline =
                [watch.announce_at, watch.walltime_ends(job), watch.kill_at].into_iter().flatten().min();
            match self.line.wait(Some(self.child_signals.as_fd()), deadline) {
                Wake::Other => {
                    let _ = self.child_signals.read_signal();
                    if !watch.reap(job) {
                        return true;
                    }
                }
                Wake::Instruction(Instruction::Kill(kill)) => {
                    job.is_superseded |= kill.superseded;
                    watch.terminate(Duration::from_secs(kill.delay_seconds.into()));
                }
                Wake::Instruction(Instruction::SetWalltime(walltime)) => {
                    job.walltime = walltime.seconds.map(Duration::from_secs);
                }
                _ => {}
            }
            let now = clock::since_boot();
            if watch.announce_at.take_if(|due| *due <= now).is_some() {
                self.line.tell(News::Underway(RunUnderway {
                    session_id: usage.session_id,
                    jobdir: usage.jobdir.clone(),
                    started_millis: clock::millis(job.started),
                    earlier_cpu_millis: clock::millis(self.reaped_cpu),
                }));
            }
            watch.enforce_walltime(job, now);
            if !watch.kill_if_due(now) {
                return false;
            }
        }
    }
}

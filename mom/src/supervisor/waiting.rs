//! How a supervisor waits: for the MOM, callers, children and threads at once, so that nothing that hangs
//! can make it deaf.

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, TryRecvError},
    },
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::getpid,
};
use qorum_common::{frame, limits};
use qorum_proto::{Call, call};

use super::{Supervisor, job::Job, line::Wake, session};
use crate::{cgroup::Cgroup, clock, table::Instruction};

/// Work that shows no progress for this long is given up on.
pub const STALL_LIMIT: Duration = Duration::from_secs(30);
/// Calls that wait for the job to start.
const MOST_WAITING_CALLS: usize = 256;

/// For a thread: makes the supervisor look at everything again. Every thread blocks this signal.
pub fn wake() {
    let _ = kill(getpid(), Signal::SIGCHLD);
}

/// Runs `work` on a new thread, and wakes the supervisor when its result is there.
pub fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Receiver<T>> {
    let (sender, result) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let _ = sender.send(work());
        wake();
    })?;
    Ok(result)
}

#[derive(Default)]
pub struct Progress {
    last_millis: AtomicU64,
    is_abandoned: AtomicBool,
}

impl Progress {
    /// Fails once nobody waits for the work.
    pub fn step(&self) -> io::Result<()> {
        self.last_millis.store(clock::millis(clock::since_boot()), Relaxed);
        if self.is_abandoned.load(Relaxed) { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

impl Job {
    /// Before the job starts any kill stops the work in hand, and afterwards only one that supersedes it.
    pub fn check_wanted(&self) -> Result<()> {
        match self.is_over {
            false if !self.kills.is_empty() => bail!("it was stopped before it started"),
            true if self.is_superseded && self.may_deliver => bail!("the job is being run again"),
            _ => Ok(()),
        }
    }
}

impl Supervisor {
    /// Sleeps until something happens or the deadline comes, and notes it in the job. Says whether the kernel
    /// has begun to kill for memory.
    pub(super) fn listen(&mut self, job: &mut Job, deadline: Option<Duration>) -> bool {
        let alarm = self.cgroup.as_ref().and_then(Cgroup::oom_alarm);
        let sources: Vec<_> =
            alarm.into_iter().chain([self.child_signals.as_fd(), self.door.as_fd()]).collect();
        match self.line.wait(&sources, deadline) {
            Wake::Instruction(Instruction::Kill(kill)) => {
                job.is_superseded |= kill.superseded;
                job.kills.push(kill);
            }
            Wake::Instruction(Instruction::Steer(steer)) => job.steer = steer,
            Wake::Instruction(Instruction::Deliver(_)) => job.may_deliver = true,
            Wake::Other(at) if at + 1 == sources.len() => self.answer_door(Some(job)),
            Wake::Other(at) if at + 2 == sources.len() => drop(self.child_signals.read_signal()),
            Wake::Other(at) => return rustix::io::read(sources[at], &mut [0; 8]).is_ok(),
            _ => {}
        }
        false
    }

    /// Only the switchboard can reach the door. It has vouched for the caller, and has the whole Call at hand.
    pub(super) fn answer_door(&self, job: Option<&mut Job>) {
        let Ok((stream, _)) = self.door.accept() else { return };
        let Ok(call) = read_call(&stream) else { return };
        let Some(job) = job.filter(|job| job.launch.job == call.job) else {
            return session::refuse(&stream, "the job is not running on that node");
        };
        match self.objection(job, &call) {
            Some(objection) => session::refuse(&stream, objection),
            None => job.calls.push_back((call, stream)),
        }
    }

    fn objection(&self, job: &Job, call: &Call) -> Option<&'static str> {
        let mut nodes = job.launch.nodefile.lines();
        // Root on one host is not root on all.
        let speaks_for_root =
            call.is_from_head || call.host == job.launch.submit_host || nodes.any(|node| node == call.host);
        match call.kind {
            _ if call.user != job.launch.user => Some("only its owner may call a job"),
            _ if job.account.owner.uid == 0 && !speaks_for_root => {
                Some("root's job takes no calls from this host")
            }
            _ if job.calls.len() >= MOST_WAITING_CALLS => Some("too many calls are waiting for the job"),
            Some(call::Kind::Errand(number)) if number != job.run.number => Some("that run is over"),
            Some(call::Kind::Errand(_)) => None,
            _ if job.is_over => Some("the job has ended"),
            _ => None,
        }
    }

    /// Does `work` on a thread that has the rights of the job's owner, and waits for it.
    pub(super) fn as_owner<T: Send + 'static>(
        &mut self,
        job: &mut Job,
        work: impl FnOnce(&Progress) -> T + Send + 'static,
    ) -> Result<T> {
        let owner = job.account.owner.clone();
        self.patiently(job, STALL_LIMIT, move |progress| owner.assume().map(|()| work(progress)))?
            .map_err(|error| anyhow::anyhow!("cannot become its owner: {error}"))
    }

    /// Does `work` on another thread, and waits for it unless it stalls or the job is no longer wanted.
    pub(super) fn patiently<T: Send + 'static>(
        &mut self,
        job: &mut Job,
        stall_limit: Duration,
        work: impl FnOnce(&Progress) -> T + Send + 'static,
    ) -> Result<T> {
        let progress = Arc::new(Progress::default());
        progress.step()?;
        let shared = Arc::clone(&progress);
        let result = in_background(move || work(&shared))?;
        let trouble = loop {
            match result.try_recv() {
                Ok(result) => return Ok(result),
                Err(TryRecvError::Disconnected) => bail!("a thread of its supervisor failed"),
                Err(TryRecvError::Empty) => {}
            }
            let stalled_at = Duration::from_millis(progress.last_millis.load(Relaxed)) + stall_limit;
            if let Err(unwanted) = job.check_wanted() {
                break unwanted;
            } else if clock::since_boot() >= stalled_at {
                break anyhow::anyhow!("it stalled for {} seconds", stall_limit.as_secs());
            }
            self.listen(job, Some(stalled_at));
        };
        progress.is_abandoned.store(true, Relaxed);
        // Only our exit ends a thread that is stuck.
        self.is_spent = true;
        Err(trouble)
    }
}

fn read_call(stream: &UnixStream) -> io::Result<Call> {
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    let call = frame::read(stream, limits::CALL_BYTES)?;
    stream.set_read_timeout(None).map(|()| call)
}

//! What can be done to a job while it runs: `qsig`, `qmsg`, `qrerun` and preemption.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::{attribute::Privilege, error, job_id::Run, signal::Signal};
use qorum_proto::{Kill, Notice, Refusal, Steer, job_action::Message, notice, start_runs::Preemption};

use crate::{Actor, Event, Job, JobState, Name, Node, Pace, State, bulk::Target, ends::lost};

/// A node that misses more than these in a row never hears of the earliest.
const NOTICES_KEPT: usize = 16;

#[derive(Clone, Debug)]
pub enum Steering {
    Signal(Signal),
    Message(Message),
    Rerun { force: bool, by: Name },
}

impl Job {
    pub fn steer(&self) -> Steer {
        let execution = self.execution.as_ref();
        Steer {
            walltime_seconds: self.class.walltime,
            is_suspended: execution.is_some_and(|run| run.pace != Pace::Running),
            notices: execution.into_iter().flat_map(|run| run.notices.iter().cloned()).collect(),
        }
    }
}

impl Steering {
    fn check(&self, job: &Job) -> Result<(), Refusal> {
        let (states, otherwise): (&[JobState], _) = match self {
            Self::Signal(Signal::Resume) => (&[JobState::Suspended], "it is not suspended"),
            Self::Rerun { force: true, .. }
                if job.state() == JobState::Exiting
                    && job.execution.as_ref().is_some_and(|run| run.is_superseded) =>
            {
                return Ok(());
            }
            _ => (&[JobState::Running, JobState::Suspended], "it is not running"),
        };
        if !states.contains(&job.state()) {
            return Err(error::BAD_STATE.because(otherwise));
        }
        match self {
            Self::Rerun { .. } if !job.is_rerunnable() => {
                Err(error::NOT_RERUNNABLE.because("it is interactive, or was submitted with -r n"))
            }
            _ => Ok(()),
        }
    }
}

impl State {
    /// For an array, each of the named subjobs that is in a state for it.
    pub(crate) fn steer(
        &mut self,
        actor: &Actor,
        target: Target,
        steering: &Steering,
        events: &mut Vec<Event>,
    ) -> Result<(), Refusal> {
        let is_owners = matches!(steering, Steering::Signal(Signal::Number(_)) | Steering::Message(_));
        if !is_owners && actor.privilege_over(&target.job.class.user) < Privilege::Operator {
            return Err(error::UNAUTHORIZED.because("this needs an operator or a manager"));
        }
        let jobs = match (&target.job.array, &target.subjobs) {
            (None, None) => vec![target.job],
            (None, Some(_)) => return Err(error::UNKNOWN_JOB.into()),
            (Some(_), _) => {
                target.live_subjobs(self).map_err(|_| error::BAD_STATE.because("it is not running"))?
            }
        };
        let (fit, unfit): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| steering.check(job).is_ok());
        if fit.is_empty() {
            return steering.check(&unfit[0]);
        }
        fit.into_iter().for_each(|job| self.steer_one(job, steering, events));
        Ok(())
    }

    fn steer_one(&mut self, job: Arc<Job>, steering: &Steering, events: &mut Vec<Event>) {
        let notice = match steering {
            Steering::Signal(Signal::Number(number)) => notice::Kind::Signal(*number),
            Steering::Message(message) => notice::Kind::Message(message.clone()),
            Steering::Signal(Signal::Suspend) => return self.set_pace(&job, Pace::Suspended, events),
            Steering::Signal(Signal::Resume) => return self.set_pace(&job, Pace::Resuming, events),
            Steering::Rerun { force, by } => {
                return self.rerun(job, *force, format!("{by} asked for it to be run again"), events);
            }
        };
        events.push(Event::Steered(self.change_run(&job, |run| {
            let number = run.notices.last().map_or(1, |last| last.number + 1);
            run.notices.push_back(Notice { number, kind: Some(notice) });
            if run.notices.len() > NOTICES_KEPT {
                run.notices.pop_front();
            }
        })));
    }

    fn set_pace(&mut self, job: &Job, pace: Pace, events: &mut Vec<Event>) {
        let now = self.now;
        let job = self.change(job, |job| {
            let run = Arc::make_mut(job.execution.as_mut().expect("the job is running"));
            match (std::mem::replace(&mut run.pace, pace), pace) {
                (Pace::Running, _) => run.paused_since = now,
                (_, Pace::Running) => run.paused_seconds += (now - run.paused_since).max(0),
                _ => {}
            }
        });
        events.push(Event::Steered(job));
    }

    /// A decision of the scheduler's. A suspended job goes on by itself once its CPUs are free.
    pub(crate) fn preempt(&mut self, preemption: Preemption, events: &mut Vec<Event>) {
        let run = Run::from(preemption.victim.unwrap_or_default());
        let is_current = |job: &&Arc<Job>| {
            job.run() == run && matches!(job.state(), JobState::Running | JobState::Suspended)
        };
        let Some(job) = self.jobs.get(run.job).filter(is_current).cloned() else { return };
        let (now, why) = (self.now, format!("it was preempted by job {}", preemption.in_favour_of));
        if preemption.requeue && job.is_rerunnable() {
            self.rerun(job, false, why, events);
        } else if !preemption.requeue && job.state() == JobState::Running {
            let job = self.change(&job, |job| job.add_to_story(now, &format!("Job suspended: {why}")));
            self.set_pace(&job, Pace::Resuming, events);
        }
    }

    fn rerun(&mut self, job: Arc<Job>, force: bool, why: String, events: &mut Vec<Event>) {
        let verdict = lost(why);
        let job =
            self.change_run(&job, |run| (run.verdict, run.is_superseded) = (Some(verdict.clone()), true));
        let kill =
            self.kill_order(&job).map(|kill| if force { Kill { delay_seconds: 0, ..kill } } else { kill });
        self.order_kill(&job, kill, events);
        if force {
            self.conclude(job, verdict, None, events);
        }
    }

    /// This follows every command, so a job that waits to resume gets its CPUs before any job can start.
    pub(crate) fn resume_those_with_room(&mut self, events: &mut Vec<Event>) {
        if self.jobs.resuming().is_empty() {
            return;
        }
        for id in self.jobs.resuming().clone() {
            let job = Arc::clone(self.jobs.get(id).expect("it is indexed"));
            let mut wanted: BTreeMap<&str, u64> = BTreeMap::new();
            for ((seat, _), chunk) in job.holdings().zip(job.class.demand.each_chunk()) {
                *wanted.entry(&seat.node).or_default() += chunk.amounts.ncpus();
            }
            let has_room = |(name, ncpus): (&str, u64)| {
                let Node { capacity, load, .. } = &self.nodes[name];
                // With no CPU in use, it goes on even if the node has been made too small for it.
                load.assigned.ncpus() == 0 || capacity.ncpus().saturating_sub(load.assigned.ncpus()) >= ncpus
            };
            if wanted.into_iter().all(has_room) {
                self.set_pace(&job, Pace::Running, events);
            }
        }
    }
}

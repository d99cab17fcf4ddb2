//! Replays a site's past jobs through the state machine and the scheduler.

use std::{cell::RefCell, collections::BTreeMap};

use qorum_common::attribute::queue;
use qorum_proto::{
    Caller, Command, Manage, NodeFacts, Refusal, RegisterNode, Setting, Submission, ask, command,
};
use qorum_state::{Answer, Job, State};

use crate::{Explainer, Promises, Rehearsal, Scene, UpNodes};

/// One job of a trace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Past {
    pub id: String,
    pub submit: i64,
    /// Seconds, and no more than its walltime.
    pub run: u64,
    pub procs: u64,
    pub user: String,
    pub group: String,
    /// If the cluster has no queue of this name, it goes to the default one.
    pub queue: String,
    pub settings: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// Its last run, which takes longer than its run time if it was suspended.
    Ran {
        start: i64,
        end: i64,
    },
    Refused(Refusal),
    /// With the reason that it was left waiting for.
    NeverRan(String),
}

/// A cluster before its first job.
pub struct Stage(State);

impl Default for Stage {
    fn default() -> Self {
        let mut state = State::found(1, "replay", Vec::new());
        // A trace says what its jobs were given.
        state.attributes.retain(|entry| entry.resource.is_empty());
        Self(state)
    }
}

impl Stage {
    /// As its MOM would report it. `qmgr` gives it the rest.
    pub fn add_node(&mut self, name: &str, ncpus: u32, mem_bytes: u64) {
        let node = RegisterNode {
            name: name.into(),
            facts: Some(NodeFacts { ncpus, mem_bytes, ..NodeFacts::default() }),
        };
        let command = Command { time: 0, kind: Some(command::Kind::RegisterNode(node)) };
        self.0.apply(command, &mut Vec::new());
    }

    pub fn manage(&mut self, manage: Manage) -> Result<(), Refusal> {
        let (up, promises) = (UpNodes::new(), Promises::default());
        let mut rehearsal =
            Rehearsal::new(Scene { state: &self.0, up: &up, promises: &promises, now: 0 }, |_| None);
        let answer =
            rehearsal.ask(Caller { administrator: true, ..Caller::default() }, ask::Kind::Manage(manage));
        self.0 = rehearsal.state;
        match answer {
            Answer::Done(refusals) if !refusals.is_empty() => Err(refusals[0].clone()),
            _ => Ok(()),
        }
    }

    pub fn state(&self) -> &State {
        &self.0
    }

    /// The jobs are in order of submission.
    pub fn replay(&self, jobs: &[Past]) -> Vec<Fate> {
        let up: UpNodes = self.0.nodes.keys().map(|name| (name.clone(), String::new())).collect();
        let now = jobs.first().map_or(0, |job| job.submit);
        let positions = RefCell::new(BTreeMap::<u64, usize>::new());
        let run_seconds = |job: &Job| {
            let run = jobs[positions.borrow()[&job.id.sequence]].run;
            Some(run.min(job.class.walltime.unwrap_or(run)).max(1))
        };
        let mut rehearsal = Rehearsal::new(
            Scene { state: &self.0, up: &up, promises: &Promises::default(), now },
            run_seconds,
        );
        let mut fates = vec![Fate::NeverRan("it was deleted".into()); jobs.len()];
        let mut coming = jobs.iter().enumerate().peekable();
        loop {
            while let Some((position, job)) = coming.next_if(|(_, job)| job.submit <= rehearsal.now) {
                let (caller, submission) = submission(job, &rehearsal.state);
                match rehearsal.ask(caller, ask::Kind::Submission(submission)) {
                    Answer::Submitted { sequence, .. } => {
                        positions.borrow_mut().extend([(sequence, position)]);
                    }
                    Answer::Done(refusals) => fates[position] = Fate::Refused(refusals[0].clone()),
                }
            }
            rehearsal.settle();
            rehearsal.starts.clear();
            for (id, start, end) in rehearsal.finishes.drain(..) {
                fates[positions.borrow()[&id.sequence]] = Fate::Ran { start, end };
            }
            let arrival = coming.peek().map(|(_, job)| job.submit);
            let Some(time) = rehearsal.next_moment().into_iter().chain(arrival).min() else { break };
            rehearsal.advance_to(time);
        }
        let mut explainer = Explainer::new(rehearsal.scene());
        for job in rehearsal.state.jobs.iter() {
            fates[positions.borrow()[&job.id.sequence]] = Fate::NeverRan(explainer.comment(job).into());
        }
        fates
    }
}

/// A job of root's was allowed when it ran.
fn submission(job: &Past, state: &State) -> (Caller, Submission) {
    let (user, group) = (job.user.clone(), job.group.clone());
    let administrator = user == "root";
    let caller = Caller {
        user,
        groups: group.clone(),
        group,
        host: state.name().into(),
        administrator,
        ..Caller::default()
    };
    let takes_it =
        state.queues.get(job.queue.as_str()).is_some_and(|queue| !queue.is_true(queue::FROM_ROUTE_ONLY));
    let destination = if takes_it { job.queue.clone() } else { String::new() };
    (
        caller,
        Submission {
            destination,
            settings: job.settings.clone(),
            workdir: "/".into(),
            ..Submission::default()
        },
    )
}

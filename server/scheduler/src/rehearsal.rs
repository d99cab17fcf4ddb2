//! The state machine and the scheduler on a virtual clock, with no nodes behind them.

use std::{cmp::Reverse, collections::BinaryHeap};

use qorum_common::job_id::JobId;
use qorum_proto::{Ask, Caller, Command, End, EndRuns, RouteJobs, ask, command::Kind};
use qorum_state::{Answer, Event, Job, JobState, State};

use crate::{Promises, Scene, UpNodes, schedule};

/// What applying a command costs, beside a look at one node, running job or booking.
const WORK_OF_A_COMMAND: u64 = 30;
const WORK_OF_A_CLASS: u64 = 3;

pub struct Rehearsal<F> {
    pub state: State,
    pub now: i64,
    /// Each run that has started, for the caller to take.
    pub starts: Vec<(JobId, i64)>,
    /// The same for each job that has run and finished, with its start and its end.
    pub finishes: Vec<(JobId, i64, i64)>,
    /// A measure of the time spent.
    pub work: u64,
    up: UpNodes,
    promises: Promises,
    /// How long a job runs, or None for ever. The scheduler never sees it.
    run_seconds: F,
    /// When a run may be over. One that has been suspended is here more than once.
    ends: BinaryHeap<Reverse<(i64, JobId)>>,
    events: Vec<Event>,
}

impl<F: Fn(&Job) -> Option<u64>> Rehearsal<F> {
    pub fn new(Scene { state, up, promises, now }: Scene, run_seconds: F) -> Self {
        let mut rehearsal = Self {
            state: state.clone(),
            now,
            starts: Vec::new(),
            finishes: Vec::new(),
            work: 0,
            up: up.clone(),
            promises: promises.clone(),
            run_seconds,
            ends: BinaryHeap::new(),
            events: Vec::new(),
        };
        for job in state.jobs.running() {
            // One that is overdue has not ended yet.
            rehearsal.ends.extend(rehearsal.end_of(job).map(|end| Reverse((end.max(now + 1), job.id))));
        }
        rehearsal
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { state: &self.state, up: &self.up, promises: &self.promises, now: self.now }
    }

    fn end_of(&self, job: &Job) -> Option<i64> {
        let left = || Some((self.run_seconds)(job)?.saturating_sub(job.seconds_run(self.now)));
        match job.state() {
            JobState::Exiting => Some(self.now),
            JobState::Running => Some(self.now.saturating_add_unsigned(left()?)),
            _ => None,
        }
    }

    fn apply(&mut self, kind: Kind) -> Option<Answer> {
        let (mut events, mut answer) = (std::mem::take(&mut self.events), None);
        self.state.apply(Command { time: self.now, kind: Some(kind) }, &mut events);
        self.work += WORK_OF_A_COMMAND + events.len() as u64;
        for event in events.drain(..) {
            match event {
                Event::Started(job) => {
                    self.starts.push((job.id, self.now));
                    self.ends.extend(self.end_of(&job).map(|end| Reverse((end, job.id))));
                }
                Event::Steered(job) => self.ends.extend(self.end_of(&job).map(|end| Reverse((end, job.id)))),
                Event::Kill { run, .. } => self.ends.push(Reverse((self.now, run.job))),
                Event::Finished(job) => {
                    self.finishes.extend(job.execution.as_ref().map(|run| (job.id, run.started, self.now)))
                }
                Event::Answered(_, given) => answer = Some(given),
                _ => {}
            }
        }
        self.events = events;
        answer
    }

    pub fn ask(&mut self, caller: Caller, kind: ask::Kind) -> Answer {
        // No real request has such a key.
        let key = (!u128::from(self.state.upheavals)).to_be_bytes().to_vec().into();
        let answer =
            self.apply(Kind::Ask(Ask { key, age_seconds: 0, caller: Some(caller), kind: Some(kind) }));
        answer.expect("a request about one job is answered at once")
    }

    /// Does all that the leader would do at this moment.
    pub fn settle(&mut self) {
        loop {
            self.end_runs();
            let mut line = None;
            let mut sequences = self.state.routable(&mut line);
            while sequences.is_empty() && line.is_some() {
                sequences = self.state.routable(&mut line);
            }
            if self.state.has_work_due(self.now) {
                self.apply(Kind::ContinueBulk(Default::default()));
            } else if !sequences.is_empty() {
                self.apply(Kind::RouteJobs(RouteJobs { sequences }));
            } else if !self.schedule() {
                return;
            }
        }
    }

    /// Says whether it changed anything.
    fn schedule(&mut self) -> bool {
        let (decisions, promises) = schedule(self.scene());
        let (jobs, started) = (&self.state.jobs, self.starts.len());
        self.work += (jobs.lines().len() + self.state.nodes.len() + jobs.ends().len()) as u64;
        self.work += WORK_OF_A_CLASS * jobs.ready().len() as u64 + self.state.calendar.bookings();
        self.promises = promises;
        let preempts = decisions.preemptions.iter().any(|preemption| preemption.requeue);
        if decisions != Default::default() {
            self.apply(Kind::StartRuns(decisions));
        }
        preempts || self.starts.len() > started
    }

    fn end_runs(&mut self) {
        while let Some(&Reverse((_, id))) = self.ends.peek().filter(|Reverse((end, _))| *end <= self.now) {
            self.ends.pop();
            let Some(job) = self.state.jobs.get(id).filter(|job| self.end_of(job) == Some(self.now)) else {
                continue;
            };
            let (run, holders) =
                (job.run(), job.execution.as_ref().map(|run| run.holders.clone()).unwrap_or_default());
            for node in holders.keys() {
                let ends = vec![End { run: Some(run.into()), ..End::default() }];
                self.apply(Kind::EndRuns(EndRuns { node: node.to_string(), ends }));
            }
        }
    }

    /// When something happens next by itself.
    pub fn next_moment(&self) -> Option<i64> {
        let end = self.ends.peek().map(|Reverse((end, _))| *end);
        let put_off = (self.promises.are_stale(&self.state) && self.promises.chosen_at == self.now)
            .then_some(self.now + 1);
        [end, self.state.next_appointment(), put_off]
            .into_iter()
            .flatten()
            .min()
            .map(|time| time.max(self.now + 1))
    }

    /// No further than [`Self::next_moment`].
    pub fn advance_to(&mut self, time: i64) {
        self.now = time;
        self.end_runs();
    }
}

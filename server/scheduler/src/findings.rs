//! The answers to `checkjob`, `showstart`, `qsub --test-only`, `showq`, `diagnose -p` and `showbf`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use qorum_common::{
    attribute::job,
    error,
    job_id::JobId,
    priority::{TERMS, Term},
    resource,
};
use qorum_proto::{Caller, Findings, Gap, Outlook, Priority, Refusal, Submission, ask, inquiry};
use qorum_state::{Answer, Flood, Job, JobState, NEVER, Name, Pace, Window};

use crate::{
    Explainer, Forecast, Scene, advice::advice, explain::is_at_array_limit, forecast::by_walltimes,
    ranking::Turn,
};

/// As in [`Outlook::status`].
const ACTIVE: &str = "active";
const ELIGIBLE: &str = "eligible";
const BLOCKED: &str = "blocked";
const MOST_GAPS: usize = 32;

/// Tells of jobs from one pass.
pub struct Roll<'a>(Explainer<'a>);

impl Scene<'_> {
    /// What every answer has.
    pub fn findings(self) -> Findings {
        let open =
            || self.state.nodes.values().filter(|node| !node.offline && self.up.contains_key(&node.name));
        Findings {
            time: self.now,
            weights: TERMS
                .iter()
                .zip(self.state.policy.weights)
                .map(|(it, weight)| (it.term.name().into(), weight))
                .collect(),
            procs: open().map(|node| node.capacity.ncpus()).sum(),
            nodes: open().count() as u64,
            active_procs: open().map(|node| node.load.assigned.ncpus()).sum(),
            active_nodes: open().filter(|node| node.load.chunks > 0).count() as u64,
            ..Findings::default()
        }
    }

    pub fn examine(self, job: &Job, in_depth: bool) -> Outlook {
        let mut roll = Roll::new(self);
        let mut outlook = roll.outlook(job, roll.status(job), true);
        if job.execution.is_none() {
            outlook.cause = Some(roll.0.comment(job).to_owned());
            let estimate = Forecast::new(self).estimate(job);
            if in_depth && job.is_ready() && estimate.start != Some(self.now) {
                outlook.ruled_out = roll.0.ruled_out(job);
                outlook.advice = advice(self, job, estimate.start);
            }
            outlook.estimate = Some(estimate);
        } else if job.execution.as_ref().is_some_and(|run| run.pace == Pace::Resuming) {
            outlook.cause = Some("Suspended until its CPUs are free again".into());
        }
        outlook
    }

    /// Submits a job to a copy of the cluster, and examines it there.
    pub fn try_out(self, caller: Caller, submission: Submission) -> Result<Outlook, Refusal> {
        let mut rehearsal = by_walltimes(self);
        let sequence = match rehearsal.ask(caller, ask::Kind::Submission(submission)) {
            Answer::Submitted { sequence, .. } => sequence,
            Answer::Done(refusals) => return Err(refusals.first().cloned().unwrap_or_default()),
        };
        let doomed =
            || error::BAD_DEPENDENCY.because("it would be deleted at once, as a dependency has failed");
        let job = rehearsal.state.jobs.get(JobId::whole(sequence)).ok_or_else(doomed)?;
        Ok(Outlook { id: String::new(), ..rehearsal.scene().examine(job, true) })
    }

    /// The nodes of a queue from now until each booking on them, the longest last.
    pub fn gaps(self, queue: &Name) -> Vec<Gap> {
        let (explainer, serves) = (Explainer::new(self), self.state.serves(queue));
        let (plan, within) =
            (&explainer.pass().plan, self.state.reservations.of_queue(queue).map(|it| it.number));
        let berths =
            || plan.berths.iter().filter(|berth| serves(berth.node) && self.state.is_starting(queue));
        let bookings =
            berths().flat_map(|berth| plan.calendar.during(&berth.node.name, Window::of(self.now, None)));
        let ends: BTreeSet<i64> =
            bookings.map(|it| it.window.start).filter(|start| *start > self.now).collect();
        let gaps = ends.into_iter().take(MOST_GAPS).chain([NEVER]).map(|end| {
            let mut gap = Gap { seconds: (end < NEVER).then(|| (end - self.now) as u64), ..Gap::default() };
            for berth in berths() {
                let load = plan.peak(&plan.calendar, berth, Window { start: self.now, end }, within);
                let free = load
                    .filter(|load| !load.exclusive)
                    .map(|load| berth.node.capacity.clone() - &load.assigned);
                let Some(free) = free.filter(|free| free.ncpus() > 0) else { continue };
                (gap.procs, gap.nodes, gap.gpus) =
                    (gap.procs + free.ncpus(), gap.nodes + 1, gap.gpus + free.get(resource::NGPUS));
                (gap.most_procs, gap.its_mem_bytes) =
                    (gap.most_procs, gap.its_mem_bytes).max((free.ncpus(), free.get(resource::MEM)));
            }
            gap
        });
        let gaps: Vec<Gap> = gaps.take_while(|gap| gap.procs > 0).collect();
        gaps.chunk_by(|a, b| Gap { seconds: b.seconds, ..*a } == *b)
            .map(|alike| alike[alike.len() - 1])
            .collect()
    }
}

impl<'a> Roll<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        Self(Explainer::new(scene))
    }

    /// Hands over each job that is wanted, for as long as `take` says to go on.
    pub fn call(
        &mut self,
        wanted: &inquiry::Roll,
        shows: impl Fn(&str) -> bool,
        mut take: impl FnMut(Outlook) -> bool,
    ) {
        let state = self.0.scene.state;
        let is_wanted =
            |job: &Job| (wanted.user.is_empty() || *wanted.user == *job.class.user) && shows(&job.class.user);
        let eligible = if wanted.eligible || wanted.blocked { self.line_up(is_wanted) } else { Vec::new() };
        let listed: BTreeSet<JobId> = eligible.iter().filter(|_| wanted.blocked).map(|job| job.id).collect();
        let active = state.jobs.running().take_while(|_| wanted.active).map(|job| (&**job, ACTIVE));
        let eligible = eligible.into_iter().take_while(|_| wanted.eligible).map(|job| (job, ELIGIBLE));
        let waiting = state.jobs.iter().take_while(|_| wanted.blocked).filter(|job| job.waiting_count() > 0);
        let blocked = waiting.filter(|job| !listed.contains(&job.id)).map(|job| (&**job, BLOCKED));
        for (job, status) in active.chain(eligible).chain(blocked).filter(|(job, _)| is_wanted(job)) {
            let cause = (status == BLOCKED).then(|| self.0.comment(job).to_owned());
            if !take(Outlook { cause, ..self.outlook(job, status, wanted.with_terms) }) {
                return;
            }
        }
    }

    /// The eligible jobs, in the order in which a pass would come to them.
    fn line_up(&self, is_wanted: impl Fn(&Job) -> bool) -> Vec<&'a Job> {
        let (state, ranking) = (self.0.scene.state, &self.0.pass().ranking);
        let mut turns: Vec<(Turn, &Job)> = Vec::new();
        for (position, line) in ranking.lines.iter().enumerate() {
            let mut jobs = line.jobs.iter().map(|(_, id)| ranking.job(*id)).peekable();
            if jobs.peek().is_some_and(|job| is_wanted(job)) && self.0.barrier(line.class).is_none() {
                let mut last = None::<Turn>;
                for job in jobs.filter(|job| !is_at_array_limit(state, job)) {
                    let own = ranking.turn(&state.running, position, job);
                    turns.push((*last.insert(last.map_or(own, |last| last.min(own))), job));
                }
            }
        }
        turns.sort_by_key(|(turn, _)| Reverse(*turn));
        turns.into_iter().map(|(_, job)| job).collect()
    }

    fn status(&self, job: &Job) -> &'static str {
        let is_eligible = || {
            job.is_ready()
                && !is_at_array_limit(self.0.scene.state, job)
                && self.0.barrier(&job.class).is_none()
        };
        if job.execution.is_some() {
            ACTIVE
        } else if is_eligible() {
            ELIGIBLE
        } else {
            BLOCKED
        }
    }

    fn outlook(&self, job: &Job, status: &str, with_terms: bool) -> Outlook {
        let (state, class) = (self.0.scene.state, &job.class);
        let own = class.reservation.and_then(|number| state.reservations.get(number)?.window());
        let own_end = own.map_or(NEVER, |own| own.end);
        let moab_state = match job.state() {
            JobState::Running => "Running",
            JobState::Suspended => "Suspended",
            JobState::Exiting => "Exiting",
            JobState::Held if !job.held => "Hold",
            JobState::Held if job.attributes.get(job::HOLDS) == Some(b"u") => "UserHold",
            JobState::Held => "SystemHold",
            JobState::Waiting => "Deferred",
            JobState::Transit => "Migrating",
            JobState::Queued | JobState::Begun | JobState::Finished => "Idle",
        };
        Outlook {
            id: job.id.text(job.array.is_some(), state.name()),
            user: class.user.to_string(),
            group: class.group.to_string(),
            queue: class.queue.to_string(),
            qos: class.qos.to_string(),
            status: status.into(),
            state: moab_state.into(),
            procs: class.demand.total.ncpus(),
            nodes: class.demand.chunk_count(),
            walltime: class.walltime,
            queued: job.eligible.unwrap_or(job.submitted),
            started: job.execution.as_ref().map(|run| run.started),
            ends: Some(job.latest_end().min(own_end)).filter(|end| *end < NEVER && job.execution.is_some()),
            priority: (status == ELIGIBLE || (with_terms && status == BLOCKED))
                .then(|| self.priority(job, with_terms)),
            planned_start: self.0.planned_start(job),
            ..Outlook::default()
        }
    }

    fn priority(&self, job: &Job, with_terms: bool) -> Priority {
        let (Scene { state, now, .. }, ranking) = (self.0.scene, &self.0.pass().ranking);
        let position = ranking.position(&job.class);
        let merit = position.map_or_else(|| state.merit(&job.class, now), |at| ranking.lines[at].merit);
        let factors =
            position.map_or_else(|| merit.factors(state, job, now, false), |at| ranking.factors(at, job));
        let held_back = if state.soft_limits_passed(&state.running, &job.class, false) != 0 {
            Some("it would pass a soft limit, so it goes after jobs that would not")
        } else if position
            .is_some_and(|at| ranking.turn(&state.running, at, job).claim < ranking.own_claim(at, job))
        {
            Some("-p or qorder has put another job before it")
        } else {
            (merit.flood == Flood::Served)
                .then_some("its user has a flood of jobs waiting, so its wait counts from their last start")
        };
        let named = |values: &[f64], are_parts: bool| -> BTreeMap<String, f64> {
            let terms =
                TERMS.iter().zip(values).filter(|(it, _)| with_terms && it.part.is_none() == are_parts);
            terms.map(|(it, value)| (it.term.name().into(), *value)).collect()
        };
        Priority {
            total: factors.total(&state.policy),
            at_submission: job.first_priority as f64,
            xfactor: factors.0[Term::Expansion as usize],
            predicted_run: merit.predicted as u64,
            parts: named(&factors.parts(&state.policy), true),
            factors: named(&factors.0, false),
            held_back: held_back.map(String::from),
        }
    }
}

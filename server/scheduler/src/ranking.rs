//! The order in which ready jobs get their turn.

use std::{cmp::Reverse, collections::BTreeMap};

use imbl::OrdSet;
use qorum_common::{attribute::policy, job_id::JobId, priority::Term};
use qorum_state::{Class, Factors, Flood, Job, Merit, Running, State};

use crate::{Scene, preempt};

const USUAL_DEPTH: i64 = 1;
const MOST_DEPTH: i64 = 100;

/// The greatest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub tier: Tier,
    /// It holds a planned start, and nothing has happened that could take it away.
    is_firm: bool,
    pub claim: Claim,
    /// On a tie, the earlier class has the higher `Priority`.
    pub position: Reverse<usize>,
    pub job: Reverse<(u64, JobId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    /// For preemption.
    pub level: Reverse<usize>,
    pub is_within_soft_limits: bool,
}

/// Thousandths of a point of priority, and then the rank.
pub type Claim = (i64, Reverse<u64>);

/// A class and its ready jobs.
pub struct Line<'a> {
    pub class: &'a Class,
    pub jobs: &'a OrdSet<(u64, JobId)>,
    pub first: &'a Job,
    pub queue: Queue,
    pub merit: Merit,
    /// The weakest claim among its owner's jobs of a higher `Priority` in its queue. Its own wait for that turn,
    /// so that `Priority` gains nothing over other users.
    ceiling: Option<Claim>,
    /// Those up to this rank count as holding a planned start.
    promised: Option<u64>,
}

/// What a pass needs to know of a queue.
#[derive(Clone, Copy)]
pub struct Queue {
    pub has_limits: bool,
    /// How many planned starts there may be: in this queue if it counts apart, and otherwise in all such.
    pub depth: i64,
    pub counts_apart: bool,
}

impl Queue {
    /// None if its jobs may not start.
    fn of(state: &State, class: &Class) -> Option<Self> {
        let own = state.queues[&class.queue].integer(policy::BACKFILL_DEPTH);
        state.is_starting(&class.queue).then(|| Self {
            has_limits: state.has_limits(&class.queue),
            depth: own
                .or(state.attributes.integer(policy::BACKFILL_DEPTH))
                .unwrap_or(USUAL_DEPTH)
                .min(MOST_DEPTH),
            counts_apart: own.is_some() || class.reservation.is_some(),
        })
    }
}

pub struct Ranking<'a> {
    scene: Scene<'a>,
    /// In order of class.
    pub lines: Vec<Line<'a>>,
}

impl<'a> Ranking<'a> {
    /// For a cluster of so many CPUs.
    pub fn new(scene: Scene<'a>, procs: u64) -> Self {
        let (state, mut queues) = (scene.state, BTreeMap::new());
        let mut lines: Vec<Line> = Vec::with_capacity(state.jobs.ready().len());
        for (class, jobs) in state.jobs.ready() {
            let Some(queue) = *queues.entry(&class.queue).or_insert_with(|| Queue::of(state, class)) else {
                continue;
            };
            let credentials = |class: &'a Class| {
                [&class.user, &class.queue, &class.group, &class.project, &class.account, &class.qos]
            };
            let merit = match lines.last().filter(|last| credentials(last.class) == credentials(class)) {
                Some(last) => state.merit_like(&last.merit, class),
                None => state.merit(class, scene.now),
            };
            let first = jobs.get_min().and_then(|(_, id)| state.jobs.get(*id)).expect("no line is empty");
            lines.push(Line { class, jobs, first, queue, merit, ceiling: None, promised: None });
        }
        let mut ranking = Self { scene, lines };
        for job in
            scene.promises.holders.iter().filter_map(|id| state.jobs.get(*id)).filter(|job| job.is_ready())
        {
            if let Some(at) = ranking.position(&job.class) {
                ranking.lines[at].promised = ranking.lines[at].promised.max(Some(job.rank));
            }
        }
        ranking.find_floods(procs);
        ranking.set_ceilings();
        ranking
    }

    pub fn position(&self, class: &Class) -> Option<usize> {
        self.lines.binary_search_by(|line| line.class.cmp(class)).ok()
    }

    fn find_floods(&mut self, procs: u64) {
        let policy = &self.scene.state.policy;
        let same_user = |a: &Line, b: &Line| a.class.user == b.class.user;
        let (users, usage) = self
            .lines
            .chunk_by(same_user)
            .fold((0.0, 0.0), |(users, sum), own| (users + 1.0, sum + own[0].merit.usage));
        for own in self.lines.chunk_by_mut(same_user).filter(|_| policy.flood_jobs > 0) {
            let (jobs, work) = own.iter().fold((0, 0.0), |(jobs, work), line| {
                // Looking for arrays behind the first would cost by jobs.
                let count = line.first.waiting_count() + line.jobs.len() as u64 - 1;
                (
                    jobs + count,
                    work + count as f64 * line.class.demand.total.ncpus() as f64 * line.merit.predicted,
                )
            });
            if jobs > policy.flood_jobs && work > policy.flood_seconds * procs as f64 {
                let flood = if own[0].merit.usage * users >= usage { Flood::Served } else { Flood::Waiting };
                own.iter_mut().for_each(|line| line.merit.flood = flood);
            }
        }
    }

    fn set_ceilings(&mut self) {
        let mut first_of_priority = 0;
        for at in 1..self.lines.len() {
            let (before, class) = (self.lines[at - 1].class, self.lines[at].class);
            let first = std::mem::replace(&mut first_of_priority, at);
            if (&before.user, &before.queue) != (&class.user, &class.queue) {
                continue;
            }
            self.lines[at].ceiling = if before.priority == class.priority {
                first_of_priority = first;
                self.lines[at - 1].ceiling
            } else {
                let lasts =
                    (first..at).filter_map(|at| Some((at, self.job(self.lines[at].jobs.get_max()?.1))));
                lasts.map(|(at, job)| self.claim(at, job)).min()
            };
        }
    }

    pub fn job(&self, id: JobId) -> &'a Job {
        self.scene.state.jobs.get(id).expect("it is indexed")
    }

    fn is_promised(&self, position: usize, job: &Job) -> bool {
        self.lines[position].promised.is_some_and(|rank| job.rank <= rank)
    }

    pub fn factors(&self, position: usize, job: &Job) -> Factors {
        self.lines[position].merit.factors(
            self.scene.state,
            job,
            self.scene.now,
            self.is_promised(position, job),
        )
    }

    pub fn own_claim(&self, position: usize, job: &Job) -> Claim {
        let points = self.factors(position, job).total(&self.scene.state.policy);
        ((points * 1000.0).round() as i64, Reverse(job.rank))
    }

    fn claim(&self, position: usize, job: &Job) -> Claim {
        let leader = job.follows.and_then(|sequence| self.scene.state.jobs.get(JobId::whole(sequence)));
        let behind_leader =
            leader.filter(|leader| leader.is_ready() && leader.rank < job.rank).and_then(|leader| {
                Some((self.own_claim(self.position(&leader.class)?, leader).0, Reverse(job.rank)))
            });
        let bounds = self.lines[position].ceiling.into_iter().chain(behind_leader);
        bounds.fold(self.own_claim(position, job), Claim::min)
    }

    /// What got a job its turn does not get the next one its own.
    pub fn note_start(&mut self, position: usize, job: &Job) {
        let line = &mut self.lines[position];
        line.promised = line.promised.filter(|rank| job.rank < *rank);
        if job.interactive || (line.merit.flood != Flood::No && line.merit.last_start < self.scene.now) {
            let first = self.lines.partition_point(|line| line.class.user < job.class.user);
            let own = self.lines[first..].iter_mut().take_while(|line| line.class.user == job.class.user);
            own.for_each(|line| line.merit.note_start(job, self.scene.now));
        }
    }

    pub fn is_starving(&self, position: usize, job: &Job) -> bool {
        let at = Term::Starving as usize;
        self.factors(position, job).0[at] * self.scene.state.policy.weights[at] > 0.0
    }

    fn tier(&self, running: &Running, Line { class, queue, .. }: &Line) -> Tier {
        let passed =
            if queue.has_limits { self.scene.state.soft_limits_passed(running, class, false) } else { 0 };
        Tier { level: Reverse(preempt::level(self.scene, class, passed)), is_within_soft_limits: passed == 0 }
    }

    pub fn turn(&self, running: &Running, position: usize, job: &Job) -> Turn {
        Turn {
            tier: self.tier(running, &self.lines[position]),
            is_firm: self.is_promised(position, job) && !self.scene.promises.are_stale(self.scene.state),
            claim: self.claim(position, job),
            position: Reverse(position),
            job: Reverse((job.rank, job.id)),
        }
    }
}

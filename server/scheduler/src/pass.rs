//! One scheduling pass: each job in turn starts, preempts, is given a planned start, or is passed over with the
//! rest of its class. So a pass costs by classes and starts, not by the length of the queue.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    ops::Bound::{Excluded, Unbounded},
};

use qorum_common::{attribute::policy, job_id::JobId};
use qorum_proto::{
    Boot, StartRuns,
    start_runs::{Preemption, Start},
};
use qorum_state::{Class, Job, Name};

use crate::{
    Promises, Scene,
    plan::Plan,
    preempt::{Clearance, Victims},
    ranking::{Ranking, Turn},
};

/// Keeps a log entry small. The next pass goes on where this one stopped.
const MOST_CHUNKS: usize = 4096;
const USUAL_DEPTH: i64 = 1;
const MOST_DEPTH: i64 = 100;
/// Each search for a planned start, or for jobs to preempt, may look at every node many times.
const MOST_FAILED_SEARCHES: u32 = 64;
/// With more classes than this on a full cluster, planned starts are given out once a second at most.
const CLASSES_RANKED_AT_ONCE: usize = 256;

pub struct Pass<'a> {
    scene: Scene<'a>,
    pub plan: Plan<'a>,
    pub ranking: Ranking<'a>,
    pub decisions: StartRuns,
    chunks: usize,
    /// How many more planned starts each queue that counts apart may hold, and with none the rest.
    depths: BTreeMap<Option<&'a Name>, i64>,
    failed_searches: u32,
    /// Of each array.
    allowances: BTreeMap<u64, u32>,
    victims: Option<Victims<'a>>,
    has_passed_over: bool,
}

/// What follows a job's turn.
enum Next {
    /// The rest of its array, or else the next of its class.
    Again,
    Successor,
    OtherClasses,
    /// What comes next depends on what has been decided.
    NextPass,
}

/// Gives what to start and preempt, and what to remember for the next pass.
pub fn schedule(scene: Scene) -> (StartRuns, Promises) {
    let Scene { state, promises, now, .. } = scene;
    let fresh = |holders| Promises { holders, upheavals: state.upheavals, chosen_at: now };
    if state.jobs.ready().is_empty() {
        return (StartRuns::default(), fresh(Vec::new()));
    }
    let plan = Plan::new(scene);
    let is_settled = match promises.are_stale(state) {
        true => promises.chosen_at == now && state.jobs.ready().len() > CLASSES_RANKED_AT_ONCE,
        false => !promises.holders.is_empty(),
    };
    let may_fit = |class: &Class| plan.has_enough_in_all(&class.demand);
    if is_settled
        && state.policy.preemption.is_none()
        && !state.jobs.ready().keys().any(|class| may_fit(class))
    {
        return (StartRuns::default(), promises.clone());
    }
    let (Pass { plan, decisions, .. }, is_whole) = Pass::over(scene, plan);
    let promises =
        if is_whole { fresh(plan.planned.iter().map(|it| it.job).collect()) } else { promises.clone() };
    (decisions, promises)
}

impl<'a> Pass<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        Self::over(scene, Plan::new(scene)).0
    }

    /// Says whether every class had its turn.
    fn over(scene: Scene<'a>, plan: Plan<'a>) -> (Self, bool) {
        let mut pass = Self {
            scene,
            ranking: Ranking::new(scene, plan.procs),
            plan,
            decisions: StartRuns::default(),
            chunks: 0,
            depths: BTreeMap::new(),
            failed_searches: 0,
            allowances: BTreeMap::new(),
            victims: None,
            has_passed_over: false,
        };
        let is_whole = pass.take_turns();
        (pass, is_whole)
    }

    fn turn(&self, position: usize, id: JobId) -> Turn {
        let tier = self.ranking.tier(&self.plan.running, self.ranking.lines[position].class);
        self.ranking.turn(tier, position, self.ranking.job(id))
    }

    fn take_turns(&mut self) -> bool {
        let awaits_bulk = self.scene.state.awaits_bulk();
        let lines = self.ranking.lines.iter().enumerate().filter(|(_, line)| !awaits_bulk(&line.class.user));
        let mut turns: BinaryHeap<Turn> =
            lines.filter_map(|(position, line)| Some(self.turn(position, line.jobs.get_min()?.1))).collect();
        let mut runs = BTreeMap::new();
        while let Some(Turn { tier, position: Reverse(position), job: Reverse(entry @ (_, id)), .. }) =
            turns.pop()
        {
            let (job, line) = (self.ranking.job(id), self.ranking.lines[position].jobs);
            // This pass's starts may have taken it over a soft limit.
            if !self.decisions.starts.is_empty() && tier != self.ranking.tier(&self.plan.running, &job.class)
            {
                turns.push(self.turn(position, id));
                continue;
            }
            let run = match &job.array {
                None => Some(id),
                Some(array) => {
                    let indices = runs.entry(id).or_insert_with(|| array.waiting_indices());
                    indices.next().map(|index| JobId::subjob(id.sequence, index))
                }
            };
            match run.map_or(Next::Successor, |run| self.consider(position, job, run, tier.level.0)) {
                Next::Again if job.array.is_some() => turns.push(self.turn(position, id)),
                Next::Again | Next::Successor => turns.extend(
                    line.range((Excluded(entry), Unbounded)).next().map(|(_, id)| self.turn(position, *id)),
                ),
                Next::OtherClasses => {}
                Next::NextPass => return false,
            }
        }
        true
    }

    /// `run` is the job, or the subjob that an array would start next.
    fn consider(&mut self, position: usize, job: &'a Job, run: JobId, level: usize) -> Next {
        let (Scene { state, now, .. }, class) = (self.scene, &*job.class);
        if self.chunks >= MOST_CHUNKS {
            return Next::NextPass;
        }
        if run.index.is_some()
            && *self.allowances.entry(run.sequence).or_insert_with(|| state.subjob_allowance(run.sequence))
                == 0
        {
            return Next::Successor;
        }
        if let Some(seats) = self.plan.seats(class, now) {
            self.start(run, class, &seats);
            self.ranking.note_start(position, job);
            return Next::Again;
        }
        // One that waits for its owner's jobs to end has no claim on the nodes.
        if state.run_limit(&self.plan.running, class).is_some() {
            return Next::OtherClasses;
        }
        self.has_passed_over = true;
        let may_plan = *self.depth(class) > 0;
        let victims = self.victims.get_or_insert_with(|| Victims::of(self.scene));
        if !(may_plan || victims.has_any_below(level)) || self.failed_searches >= MOST_FAILED_SEARCHES {
            return Next::OtherClasses;
        }
        let planned = match victims.clear_for(&self.plan, class, level) {
            Some(Clearance { seats, preemptions, is_immediate })
                if !preemptions.is_empty() || is_immediate =>
            {
                let in_favour_of = run.text(false, state.name());
                let named =
                    preemptions.into_iter().map(|it| Preemption { in_favour_of: in_favour_of.clone(), ..it });
                self.decisions.preemptions.extend(named);
                if is_immediate {
                    self.start(run, class, &seats);
                }
                return Next::NextPass;
            }
            // Those that it has preempted are on their way out.
            Some(Clearance { seats, .. }) => Some((now + 1, seats)),
            None => may_plan.then(|| self.plan.earliest(class)).flatten(),
        };
        let Some((start, seats)) = planned else {
            self.failed_searches += 1;
            return Next::OtherClasses;
        };
        self.plan.book(job.id, class, start, &seats);
        *self.depth(class) -= 1;
        Next::Successor
    }

    fn depth(&mut self, class: &'a Class) -> &mut i64 {
        let state = self.scene.state;
        let own = state.queues[&class.queue].integer(policy::BACKFILL_DEPTH);
        let apart = (own.is_some() || class.reservation.is_some()).then_some(&class.queue);
        let depth = || {
            own.or(state.attributes.integer(policy::BACKFILL_DEPTH)).unwrap_or(USUAL_DEPTH).min(MOST_DEPTH)
        };
        self.depths.entry(apart).or_insert_with(depth)
    }

    fn start(&mut self, run: JobId, class: &'a Class, seats: &[usize]) {
        self.plan.take(run, class, seats);
        self.allowances.entry(run.sequence).and_modify(|allowance| *allowance -= 1);
        self.chunks += seats.len();
        let nodes = self.plan.names(seats);
        let boot = |node: &String| Boot { node: node.clone(), id: self.scene.up[node.as_str()].clone() };
        let boots = BTreeSet::from_iter(&nodes).into_iter().map(boot).collect();
        let (sequence, index, is_backfill) = (run.sequence, run.index, self.has_passed_over);
        self.decisions.starts.push(Start { sequence, index, nodes, boots, is_backfill });
    }

    /// Whether it starts a job, or one of an array's subjobs.
    pub fn starts(&self, job: JobId) -> bool {
        let is_it = |start: &Start| {
            start.sequence == job.sequence && job.index.is_none_or(|index| start.index == Some(index))
        };
        self.decisions.starts.iter().any(is_it)
    }
}

//! One scheduling pass: each job in turn starts, preempts, is given a planned start, or is passed over with the
//! rest of its class. So a pass costs by classes and starts, not by the length of the queue.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    ops::Bound::{Excluded, Unbounded},
};

use qorum_common::job_id::JobId;
use qorum_proto::{
    Boot, StartRuns,
    start_runs::{Preemption, Start},
};
use qorum_state::{Class, Demand, Flood, Job, Merit, Name, Window};

use crate::{
    Promises, Scene,
    plan::Plan,
    preempt::{Clearance, Victims},
    ranking::{Line, Ranking, Turn},
};

/// Keeps a log entry small. The next pass goes on where this one stopped.
const MOST_CHUNKS: usize = 4096;
/// A search for a planned start, or for jobs to preempt, may look at every node many times. These bound the ones
/// that `backfill_depth` does not.
const MOST_SEARCHES: u32 = 64;
const MOST_SEARCHES_OF_A_USER: u32 = 4;
/// With more classes than this on a full cluster, planned starts are given out once a second at most.
const CLASSES_RANKED_AT_ONCE: usize = 256;

pub struct Pass<'a> {
    scene: Scene<'a>,
    pub plan: Plan<'a>,
    pub ranking: Ranking<'a>,
    pub decisions: StartRuns,
    chunks: usize,
    /// The planned starts of each queue that counts apart, and with none of the rest.
    planned: BTreeMap<Option<&'a Name>, i64>,
    /// The users who have a starving job planned. Each may have one beyond the depth.
    starving: BTreeSet<&'a Name>,
    searches: BTreeMap<&'a Name, u32>,
    /// Whether the nodes in service could ever hold a request in a queue.
    possible: BTreeMap<(&'a Name, &'a Demand), bool>,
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
    AnotherPass,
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
            planned: BTreeMap::new(),
            starving: BTreeSet::new(),
            searches: BTreeMap::new(),
            possible: BTreeMap::new(),
            allowances: BTreeMap::new(),
            victims: None,
            has_passed_over: false,
        };
        let is_whole = pass.take_turns();
        (pass, is_whole)
    }

    fn turn(&self, position: usize, job: &Job) -> Turn {
        self.ranking.turn(&self.plan.running, position, job)
    }

    fn take_turns(&mut self) -> bool {
        let awaits_bulk = self.scene.state.awaits_bulk();
        let lines = self.ranking.lines.iter().enumerate().filter(|(_, line)| !awaits_bulk(&line.class.user));
        let mut turns: BinaryHeap<Turn> =
            lines.map(|(position, line)| self.turn(position, line.first)).collect();
        let mut runs = BTreeMap::new();
        while let Some(turn @ Turn { position: Reverse(position), job: Reverse(entry @ (_, id)), .. }) =
            turns.pop()
        {
            let Line { jobs, first, queue, merit: Merit { flood, .. }, .. } = self.ranking.lines[position];
            let job = if first.id == id { first } else { self.ranking.job(id) };
            // This pass's starts may have taken it over a soft limit, or spent what its user had earned.
            if (queue.has_limits
                || job.interactive
                || (flood != Flood::No && !self.decisions.starts.is_empty()))
                && self.turn(position, job) < turn
            {
                turns.push(self.turn(position, job));
                continue;
            }
            let run = match &job.array {
                None => Some(id),
                Some(array) => {
                    let indices = runs.entry(id).or_insert_with(|| array.waiting_indices());
                    indices.next().map(|index| JobId::subjob(id.sequence, index))
                }
            };
            match run.map_or(Next::Successor, |run| self.consider(position, job, run, turn.tier.level.0)) {
                Next::Again if job.array.is_some() => turns.push(self.turn(position, job)),
                Next::Again | Next::Successor => {
                    let next = jobs.range((Excluded(entry), Unbounded)).next();
                    turns.extend(next.map(|(_, id)| self.turn(position, self.ranking.job(*id))));
                }
                Next::OtherClasses => {}
                Next::AnotherPass => return false,
            }
        }
        true
    }

    /// `run` is the job, or the subjob that an array would start next.
    fn consider(&mut self, position: usize, job: &'a Job, run: JobId, level: usize) -> Next {
        let (Scene { state, now, .. }, class) = (self.scene, &*job.class);
        if self.chunks >= MOST_CHUNKS {
            return Next::AnotherPass;
        }
        if run.index.is_some()
            && *self.allowances.entry(run.sequence).or_insert_with(|| state.subjob_allowance(run.sequence))
                == 0
        {
            return Next::Successor;
        }
        let whole = Window::of(now, class.walltime);
        let room = self.plan.seats(class, whole).map(|seats| (whole, seats));
        if let Some((window, seats)) = room.or_else(|| self.plan.shrunk(class)) {
            self.start(run, class, window, &seats);
            self.ranking.note_start(position, job);
            return Next::Again;
        }
        // One that waits for its owner's jobs to end has no claim on the nodes.
        if self.ranking.lines[position].queue.has_limits
            && state.run_limit(&self.plan.running, class).is_some()
        {
            return Next::OtherClasses;
        }
        self.has_passed_over = true;
        self.make_room(position, job, run, level)
    }

    /// By preempting, or by keeping nodes for it.
    fn make_room(&mut self, position: usize, job: &'a Job, run: JobId, level: usize) -> Next {
        let (Scene { state, now, .. }, class, queue) =
            (self.scene, &*job.class, self.ranking.lines[position].queue);
        let scope = queue.counts_apart.then_some(&class.queue);
        let is_in_depth = self.planned.get(&scope).copied().unwrap_or(0) < queue.depth;
        let may_plan = is_in_depth
            || (queue.depth > 0
                && !self.starving.contains(&class.user)
                && self.ranking.is_starving(position, job));
        let victims = self.victims.get_or_insert_with(|| Victims::of(self.scene));
        if !(may_plan || victims.has_any_below(level))
            || self.searches.values().sum::<u32>() >= MOST_SEARCHES
            || self.searches.get(&class.user).is_some_and(|count| *count >= MOST_SEARCHES_OF_A_USER)
            || !*self
                .possible
                .entry((&class.queue, &class.demand))
                .or_insert_with(|| self.plan.fits_when_idle(class))
        {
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
                    self.start(run, class, Window::of(now, class.walltime), &seats);
                }
                return Next::AnotherPass;
            }
            // Those that it has preempted are on their way out.
            Some(Clearance { seats, .. }) => Some((now + 1, seats)),
            None => may_plan.then(|| self.plan.earliest(class)).flatten(),
        };
        // One that waits for a reservation to end, maybe for weeks, must not keep others from a planned start.
        let awaits_reservation = |start: i64, seats: &[usize]| {
            let before = Window { start: start - 1, end: start };
            let mut booked =
                seats.iter().flat_map(|at| state.calendar.during(&self.plan.berths[*at].node.name, before));
            booked.any(|booking| booking.window.end == start)
        };
        match &planned {
            Some((start, seats)) if is_in_depth && !awaits_reservation(*start, seats) => {
                *self.planned.entry(scope).or_default() += 1
            }
            _ => *self.searches.entry(&class.user).or_default() += 1,
        }
        let Some((start, seats)) = planned else { return Next::OtherClasses };
        self.starving.extend(self.ranking.is_starving(position, job).then_some(&class.user));
        self.plan.book(job.id, class, start, &seats);
        Next::Successor
    }

    fn start(&mut self, run: JobId, class: &'a Class, window: Window, seats: &[usize]) {
        self.plan.take(run, class, window, seats);
        self.allowances.entry(run.sequence).and_modify(|allowance| *allowance -= 1);
        self.chunks += seats.len();
        let nodes = self.plan.names(seats);
        let boot = |node: &String| Boot { node: node.clone(), id: self.scene.up[node.as_str()].clone() };
        let boots = BTreeSet::from_iter(&nodes).into_iter().map(boot).collect();
        let (sequence, index, is_backfill) = (run.sequence, run.index, self.has_passed_over);
        let walltime =
            (window != Window::of(window.start, class.walltime)).then(|| window.end.abs_diff(window.start));
        self.decisions.starts.push(Start { sequence, index, nodes, boots, is_backfill, walltime });
    }

    /// Whether it starts a job, or one of an array's subjobs.
    pub fn starts(&self, job: JobId) -> bool {
        let is_it = |start: &Start| {
            start.sequence == job.sequence && job.index.is_none_or(|index| start.index == Some(index))
        };
        self.decisions.starts.iter().any(is_it)
    }
}

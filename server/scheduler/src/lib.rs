//! Decides which jobs start, and says why the others wait. It does no I/O and reads no clock.
//!
//! Jobs start in order of their queue's priority, then of submission, except that a job lets those of its
//! owner with a higher `Priority` go first, and one over a soft limit all others. One that does not fit is passed
//! over, with the rest of its class, so a pass costs by classes and starts, not by the length of the queue.

mod explain;
mod plan;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    ops::Bound::{Excluded, Unbounded},
};

use imbl::{OrdMap, OrdSet};
use qorum_common::{attribute::queue, job_id::JobId};
use qorum_proto::{Boot, start_runs::Start};
use qorum_state::{Class, Name, State};

pub use explain::Explainer;
use plan::Plan;

/// The nodes that are connected to the leader, with their boot ids.
pub type UpNodes = OrdMap<Name, String>;

/// Keeps a log entry small. The next pass goes on where this one stopped.
const MOST_CHUNKS_IN_A_PASS: usize = 4096;

pub fn schedule(state: &State, up: &UpNodes) -> Vec<Start> {
    if state.jobs.ready().is_empty() {
        return Vec::new();
    }
    let starting = state.queues.iter().filter(|(name, _)| state.is_starting(name));
    let priorities: BTreeMap<&Name, i64> =
        starting.map(|(name, queue)| (name, queue.integer(queue::PRIORITY).unwrap_or(0))).collect();
    let mut plan = Plan::new(state, up);
    let awaits_bulk = state.awaits_bulk();
    let classes: Vec<_> = with_floors(state)
        .filter(|(class, ..)| plan.has_enough_in_all(&class.demand) && !awaits_bulk(&class.user))
        .collect();
    // On a tie, the earlier class has the higher `Priority`.
    let turn = |plan: &Plan, priority: i64, position: usize, job: &(u64, JobId)| {
        let is_within = !state.is_over_soft_limit(&plan.running, classes[position].0);
        ((is_within, priority), Reverse((job.0.max(classes[position].2), position, *job)))
    };
    let firsts = classes.iter().enumerate().filter_map(|(position, (class, jobs, _))| {
        Some(turn(&plan, *priorities.get(&class.queue)?, position, jobs.get_min()?))
    });
    let mut next: BinaryHeap<_> = firsts.collect();

    let (mut starts, mut chunks) = (Vec::new(), 0);
    let mut allowances = BTreeMap::new();
    let mut has_pruned = false;
    'classes: while let Some(((was_within, priority), Reverse((_, position, (rank, id))))) = next.pop() {
        let (class, jobs, _) = classes[position];
        let has_passed_soft_limit =
            |plan: &Plan| was_within && state.is_over_soft_limit(&plan.running, class);
        let allowance = allowances.entry(id.sequence).or_insert_with(|| state.subjob_allowance(id.sequence));
        for run in runs_of(state, id).take(*allowance as usize) {
            // The next pass ranks it afresh, behind the others.
            if chunks >= MOST_CHUNKS_IN_A_PASS || has_passed_soft_limit(&plan) {
                break 'classes;
            }
            let may_fit = plan.has_enough_in_all(&class.demand) && plan.allows(class);
            let Some(seats) = may_fit.then(|| plan.place(class).ok()).flatten() else {
                // The cluster has most likely just filled, and sifting the rest beats ranking them one by one.
                if !starts.is_empty() && !std::mem::replace(&mut has_pruned, true) {
                    next.retain(|(_, Reverse((_, position, _)))| {
                        plan.has_enough_in_all(&classes[*position].0.demand)
                    });
                }
                continue 'classes;
            };
            let nodes = plan.take(class, &seats);
            (*allowance, chunks) = (*allowance - 1, chunks + nodes.len());
            let distinct: BTreeSet<&String> = nodes.iter().collect();
            let boot = |node: &String| Boot { node: node.clone(), id: up[node.as_str()].clone() };
            let boots = distinct.into_iter().map(boot).collect();
            starts.push(Start { sequence: run.sequence, index: run.index, boots, nodes });
        }
        next.extend(
            jobs.range((Excluded((rank, id)), Unbounded))
                .next()
                .map(|job| turn(&plan, priority, position, job)),
        );
    }
    starts
}

/// For `qrun`: a node for each chunk of one job, or why there is none.
pub fn place_now(state: &State, up: &UpNodes, class: &Class) -> Result<Vec<String>, String> {
    let mut plan = Plan::new(state, up);
    let seats = plan.place(class).map_err(|_| explain::obstacle(&plan, class))?;
    Ok(plan.take(class, &seats))
}

/// Each class of ready jobs, with the last rank among its owner's jobs of a higher `Priority` in its queue.
/// Its own jobs wait for that turn, so that `Priority` gains nothing over other users.
fn with_floors(state: &State) -> impl Iterator<Item = (&Class, &OrdSet<(u64, JobId)>, u64)> {
    let (mut before, mut floor, mut last) = (None::<&Class>, 0, 0);
    state.jobs.ready().iter().map(move |(class, jobs)| {
        match before.replace(class).filter(|before| before.user == class.user && before.queue == class.queue)
        {
            None => (floor, last) = (0, 0),
            Some(before) if before.priority != class.priority => floor = last,
            Some(_) => {}
        }
        last = jobs.get_max().map_or(last, |(rank, _)| last.max(*rank));
        (&**class, jobs, floor)
    })
}

/// The job itself, or the subjobs that an array has still to start.
fn runs_of(state: &State, id: JobId) -> impl Iterator<Item = JobId> {
    let array = state.jobs.get(id).and_then(|job| job.array.as_ref());
    let subjobs = array.into_iter().flat_map(|array| array.waiting_indices());
    subjobs.map(move |index| JobId::subjob(id.sequence, index)).chain(array.is_none().then_some(id))
}

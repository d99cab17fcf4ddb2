//! Decides which jobs start, and says why the others wait. It does no I/O and reads no clock.
//!
//! Jobs start in order of their queue's priority, then of submission. One that does not fit is passed
//! over, with the rest of its class, so a pass costs by classes and starts, not by the length of the queue.

mod explain;
mod plan;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use imbl::OrdMap;
use qorum_common::{attribute::queue, job_id::JobId};
use qorum_proto::start_runs::Start;
use qorum_state::{Name, State};

pub use explain::Explainer;
use plan::Plan;

/// The nodes that are connected to the leader, with their boot ids.
pub type UpNodes = OrdMap<Name, String>;

/// Keeps a log entry small. The next pass goes on where this one stopped.
const MOST_CHUNKS_IN_A_PASS: usize = 4096;

pub fn schedule(state: &State, up: &UpNodes) -> Vec<Start> {
    let mut classes: Vec<_> = (state.jobs.ready().iter())
        .filter(|(class, _)| state.is_starting(&class.queue))
        .map(|(class, jobs)| {
            (class, state.queues[&class.queue].integer(queue::PRIORITY).unwrap_or(0), jobs.iter())
        })
        .collect();
    let mut next = BinaryHeap::new();
    for (position, (_, priority, jobs)) in classes.iter_mut().enumerate() {
        next.extend(jobs.next().map(|id| (*priority, Reverse(*id), position)));
    }
    if next.is_empty() {
        return Vec::new();
    }

    let mut plan = Plan::new(state, up);
    let (mut starts, mut chunks) = (Vec::new(), 0);
    let mut allowances = BTreeMap::new();
    'classes: while let Some((priority, Reverse(id), position)) = next.pop() {
        let (class, _, jobs) = &mut classes[position];
        let allowance = allowances.entry(id.sequence).or_insert_with(|| state.subjob_allowance(id.sequence));
        for run in runs_of(state, id).take(*allowance as usize) {
            if chunks >= MOST_CHUNKS_IN_A_PASS {
                break 'classes;
            }
            let Ok(seats) = plan.place(&class.demand) else { continue 'classes };
            let nodes = plan.take(&class.demand, &seats);
            (*allowance, chunks) = (*allowance - 1, chunks + nodes.len());
            starts.push(Start {
                sequence: run.sequence,
                index: run.index,
                boot_id: up[nodes[0].as_str()].clone(),
                nodes,
            });
        }
        next.extend(jobs.next().map(|id| (priority, Reverse(*id), position)));
    }
    starts
}

/// The job itself, or the subjobs that an array has still to start.
fn runs_of(state: &State, id: JobId) -> impl Iterator<Item = JobId> {
    let array = state.jobs.get(id).and_then(|job| job.array.as_ref());
    let subjobs = array.into_iter().flat_map(|array| array.waiting_indices());
    subjobs.map(move |index| JobId::subjob(id.sequence, index)).chain(array.is_none().then_some(id))
}

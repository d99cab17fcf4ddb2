//! Why a job waits, worked out when someone asks, by the code that places jobs.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::{
    attribute::{job, server},
    place::Arrangement,
};
use qorum_state::{
    Amounts, Class, Demand, Job, State,
    fit::{self, Shortage},
};

use crate::{UpNodes, plan::Plan};

/// Explains each class once.
pub struct Explainer<'a> {
    state: &'a State,
    up: &'a UpNodes,
    plan: Option<Plan<'a>>,
    known: BTreeMap<Arc<Class>, String>,
}

impl<'a> Explainer<'a> {
    pub fn new(state: &'a State, up: &'a UpNodes) -> Self {
        Self { state, up, plan: None, known: BTreeMap::new() }
    }

    /// The comment of a job that is queued or held.
    pub fn comment(&mut self, job: &Job) -> &str {
        if job.held {
            return match job.attributes.get(job::HOLDS) {
                Some(b"u") => "Not Running: Held; qrls releases it",
                _ => "Not Running: Held by an operator or a manager",
            };
        }
        if (job.array.is_some() || job.id.index.is_some())
            && self.state.subjob_allowance(job.id.sequence) == 0
        {
            return "Not Running: Number of concurrent running subjobs limit reached";
        }
        if !self.known.contains_key(&job.class) {
            let comment = self.explain(&job.class);
            self.known.insert(Arc::clone(&job.class), comment);
        }
        &self.known[&job.class]
    }

    fn explain(&mut self, class: &Class) -> String {
        let (state, demand) = (self.state, &class.demand);
        if !state.is_on(server::SCHEDULING) {
            return "Not Running: Scheduling is turned off on the server".into();
        }
        if !state.is_starting(&class.queue) {
            return "Not Running: Queue not started".into();
        }
        if let Some(reason) = fit::impossibility(state, demand) {
            return format!("Can Never Run: {reason}");
        }
        let plan = self.plan.get_or_insert_with(|| Plan::new(state, self.up));
        let out_of_service = match state.nodes.len() - plan.nodes.len() {
            0 => String::new(),
            count => format!("; {count} of {} nodes down or offline", state.nodes.len()),
        };
        format!("Not Running: {}{out_of_service}", obstacle(plan, demand))
    }
}

fn obstacle(plan: &Plan, demand: &Demand) -> String {
    let Err(obstacle) = plan.place(demand) else { return "Waiting for its turn in the scheduler".into() };
    let packed = demand.place.arrangement == Arrangement::Pack;
    let chunk = if packed { demand.packed() } else { demand.chunks[obstacle.chunk].clone() };
    if obstacle.placed > 0 {
        return format!(
            "Not enough free nodes available (room for {} of {} chunks)",
            obstacle.placed, chunk.count
        );
    }
    let mut shortages: BTreeMap<Shortage, Vec<usize>> = BTreeMap::new();
    for node in 0..plan.nodes.len() {
        match plan.room(node, Amounts::default(), &plan.volumes, demand, &chunk) {
            Ok(_) => return "Not enough free nodes available for all of its chunks together".into(),
            Err(Shortage::Property(_)) => {}
            Err(shortage) => shortages.entry(shortage).or_default().push(node),
        }
    }
    match shortages.into_iter().max_by_key(|(_, nodes)| nodes.len()) {
        Some((Shortage::Amount(name), nodes)) => {
            let free = nodes
                .iter()
                .map(|node| plan.nodes[*node])
                .map(|(node, load)| (node.capacity - plan.volumes.seen_from(node, load.assigned)).get(name));
            let [wanted, free] = [chunk.amounts.get(name), free.max().unwrap_or(0)]
                .map(|amount| fit::show_amount(name, amount));
            format!("Insufficient amount of resource: {name} (needs {wanted} on a node, {free} free)")
        }
        Some((Shortage::Exclusive, _)) => "Other jobs have the nodes to themselves".into(),
        Some((Shortage::Shared, _)) => "It asks for a node to itself, and none is idle".into(),
        Some((Shortage::Crowded, _)) => "The nodes hold as many chunks as they may".into(),
        _ => "No suitable node is in service".into(),
    }
}

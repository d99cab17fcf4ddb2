//! Why a job waits, worked out when someone asks, by the code that places jobs.

use std::{collections::BTreeMap, sync::Arc};

use qorum_common::{
    attribute::{job, queue, server},
    depend::Condition,
    place::Arrangement,
};
use qorum_state::{Amounts, Class, Job, State, fit::Shortage};

use crate::{UpNodes, plan::Plan};

/// Explains each class once.
pub struct Explainer<'a> {
    state: &'a State,
    up: &'a UpNodes,
    plan: Option<Plan<'a>>,
    known: BTreeMap<Arc<Class>, String>,
    of_one_job: String,
}

impl<'a> Explainer<'a> {
    pub fn new(state: &'a State, up: &'a UpNodes) -> Self {
        Self { state, up, plan: None, known: BTreeMap::new(), of_one_job: String::new() }
    }

    /// The comment of a job that waits.
    pub fn comment(&mut self, job: &Job) -> &str {
        if job.held {
            return match job.attributes.get(job::HOLDS) {
                Some(b"u") => "Not Running: Held; qrls releases it",
                _ => "Not Running: Held by an operator or a manager",
            };
        }
        if job.blocked {
            self.of_one_job = dependencies(self.state, job);
            return &self.of_one_job;
        }
        if job.early {
            return "Not Running: Waiting for its Execution_Time";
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
        let state = self.state;
        if class.is_routing {
            return match state.queues[&class.queue].is_true(queue::STARTED) {
                true => "Not Running: Waiting for room in a destination of its routing queue".into(),
                false => "Not Running: Queue not started".into(),
            };
        }
        if !state.is_on(server::SCHEDULING) {
            return "Not Running: Scheduling is turned off on the server".into();
        }
        if !state.is_starting(&class.queue) {
            return "Not Running: Queue not started".into();
        }
        if let Some(reason) = state.impossibility(class) {
            return format!("Can Never Run: {reason}");
        }
        if let Some(breach) = state.run_limit(&state.running, class) {
            return format!("Not Running: {breach}");
        }
        if let Some(lack) = state.running.lack(state, class) {
            return format!("Not Running: {lack}");
        }
        let plan = self.plan.get_or_insert_with(|| Plan::new(state, self.up));
        let out_of_service = match state.nodes.len() - plan.nodes.len() {
            0 => String::new(),
            count => format!("; {count} of {} nodes down or offline", state.nodes.len()),
        };
        format!("Not Running: {}{out_of_service}", obstacle(plan, class))
    }
}

fn dependencies(state: &State, job: &Job) -> String {
    let mut awaited = state.ties.awaited_by(job.id.sequence);
    let Some((condition, id)) = awaited.next() else {
        let count = state.ties.expected(job.id.sequence).unwrap_or(0);
        return format!("Not Running: Waiting to be named in the before dependencies of {count} more jobs");
    };
    let (id, others) = (
        state.jobs.name_of(id, state.name()),
        if awaited.next().is_some() { ", and for others" } else { "" },
    );
    match condition {
        Condition::Started => format!("Not Running: Waiting for job {id} to start{others}"),
        Condition::Succeeded => format!("Not Running: Waiting for job {id} to succeed{others}"),
        Condition::Failed => format!("Not Running: Waiting for job {id} to fail{others}"),
        Condition::Ended => format!("Not Running: Waiting for job {id} to end{others}"),
        Condition::Requeued => format!("Not Running: Job {id} runs in its place"),
    }
}

pub fn obstacle(plan: &Plan, class: &Class) -> String {
    let (demand, serves) = (&class.demand, plan.state.serves(&class.queue));
    let Err(obstacle) = plan.place(class) else { return "Waiting for its turn in the scheduler".into() };
    let packed = demand.place.arrangement == Arrangement::Pack;
    let chunk = if packed { demand.packed() } else { demand.chunks[obstacle.chunk].clone() };
    let within =
        demand.place.group.as_ref().map(|resource| format!(" in one {resource}")).unwrap_or_default();
    if obstacle.placed > 0 {
        return format!(
            "Not enough free nodes available{within} (room for {} of {} chunks)",
            obstacle.placed, chunk.count
        );
    }
    let mut shortages: BTreeMap<Shortage, Vec<usize>> = BTreeMap::new();
    for node in (0..plan.nodes.len()).filter(|node| serves(plan.nodes[*node].0)) {
        match plan.room(node, &Amounts::default(), &plan.volumes, demand, &chunk) {
            Ok(_) => {
                return format!("Not enough free nodes available{within} for all of its chunks together");
            }
            Err(Shortage::Property(_)) => {}
            Err(shortage) => shortages.entry(shortage).or_default().push(node),
        }
    }
    match shortages.into_iter().max_by_key(|(_, nodes)| nodes.len()) {
        Some((Shortage::Amount(resource), nodes)) => {
            let name = &resource.name;
            let free = nodes.iter().map(|node| &plan.nodes[*node]).map(|(node, load)| {
                (node.capacity.clone() - &plan.volumes.seen_from(node, load.assigned.clone())).get(name)
            });
            let [wanted, free] =
                [chunk.amounts.get(name), free.max().unwrap_or(0)].map(|amount| resource.show_amount(amount));
            format!("Insufficient amount of resource: {name} (needs {wanted} on a node, {free} free)")
        }
        Some((Shortage::Exclusive, _)) => "Other jobs have the nodes to themselves".into(),
        Some((Shortage::Shared, _)) => "It asks for a node to itself, and none is idle".into(),
        Some((Shortage::Crowded, _)) => "The nodes hold as many chunks as they may".into(),
        _ => "No suitable node is in service".into(),
    }
}

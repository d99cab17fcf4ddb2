//! The overview as Prometheus reads it. No label names a job, a user, a node or a reservation.

use std::collections::BTreeMap;

use serde_json::json;

use crate::model::{JobState, NodeState, Overview, Supply};

/// Queues past this many, and those of reservations, are summed under one label.
const MOST_QUEUES: usize = 100;
const OTHER_QUEUES: &str = "(other)";

#[derive(Default)]
struct Text(String);

impl Text {
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP qorum_{name} {help}\n# TYPE qorum_{name} {kind}\n");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            self.0 += &format!("qorum_{name}{labels} {value}\n");
        }
    }
}

/// Names hold no control characters, and otherwise JSON escapes text as Prometheus does.
fn label(name: &str, value: impl serde::Serialize) -> String {
    format!("{name}={}", json!(value))
}

fn supply(Supply { total, allocated, used, free }: Supply) -> impl Iterator<Item = (String, f64)> {
    let [total, allocated, free] = [total, allocated, free].map(|amount| Some(amount as f64));
    let kinds = [("installed", total), ("allocated", allocated), ("used", used), ("free", free)];
    kinds.into_iter().filter_map(|(kind, amount)| Some((label("kind", kind), amount?)))
}

pub fn render(cluster: &Overview) -> String {
    use {JobState::*, NodeState::*};
    let mut queues: BTreeMap<&str, (BTreeMap<JobState, u32>, i64)> = BTreeMap::new();
    for queue in &cluster.queues {
        let is_named = !queue.is_reservation && queues.len() < MOST_QUEUES;
        let (jobs, longest) = queues.entry(if is_named { &queue.name } else { OTHER_QUEUES }).or_default();
        queue.jobs.iter().for_each(|(state, count)| *jobs.entry(*state).or_default() += count);
        *longest = queue.waits.longest.unwrap_or(0).max(*longest);
    }
    let jobs = queues.iter().flat_map(|(queue, (jobs, _))| {
        [Running, Exiting, Suspended, Begun, Queued, Held, Waiting, Transit].map(|state| {
            let labels = format!("{},{}", label("queue", queue), label("state", state));
            (labels, jobs.get(&state).copied().unwrap_or(0).into())
        })
    });
    let waits = queues.iter().map(|(queue, (_, longest))| (label("queue", queue), *longest as f64));
    let nodes = [Idle, Partial, Full, Offline, Down]
        .map(|state| (label("state", state), cluster.nodes.get(&state).copied().unwrap_or(0) as f64));
    let heads = |value: fn(&crate::model::Head) -> f64| {
        cluster.heads.iter().map(move |head| (label("member", &head.name), value(head)))
    };
    let alone = |value: f64| [(String::new(), value)];

    let mut text = Text::default();
    text.family("cpus", "CPUs of all nodes.", supply(cluster.cpus));
    text.family("memory_bytes", "Memory of all nodes.", supply(cluster.mem));
    text.family("gpus", "GPUs of all nodes.", supply(cluster.gpus));
    text.family("nodes", "Nodes in each state.", nodes);
    text.family("jobs", "Live jobs in each queue and state.", jobs);
    text.family("jobs_submitted_total", "Job numbers given out.", alone(cluster.submitted as f64));
    text.family("longest_wait_seconds", "The longest wait of a job that is free to run.", waits);
    text.family("scheduling", "1 if the server starts jobs.", alone(cluster.is_scheduling.into()));
    text.family(
        "member_up",
        "1 if the leader hears from this head or witness.",
        heads(|it| it.is_answering.into()),
    );
    text.family("member_leads", "1 for the leader.", heads(|it| it.is_leader.into()));
    text.family("member_lag_entries", "Log entries that a member lacks.", heads(|it| it.lag as f64));
    text.0
}

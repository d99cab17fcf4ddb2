//! The viewer's figures for nodes, queues and the plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use qorum_common::{
    attribute::{Object, by_key, job, node, queue, reservation, server},
    resource::{MEM, NCPUS, NGPUS},
};
use qorum_proto::Usage;
use qorum_scheduler::Explainer;
use qorum_state::{Job, JobState, NEVER, Name, Node, Window};
use qorum_viewer::{
    Visitor,
    model::{self, Bar, BarKind, Head, NodeState, Overview, Queue, Supply},
};

use super::sight::Moment;

const SHOWN: [&str; 3] = [NCPUS, MEM, NGPUS];
const OCCURRENCES: usize = 16;

impl Moment {
    pub(super) fn usage_of(&self, job: &Job) -> Option<Usage> {
        self.view.samples.of(job)?.usage
    }

    /// CPUs, memory and GPUs.
    pub(super) fn free_on(&self, node: &Node) -> [u64; 3] {
        let is_open = self.view.up.contains_key(&node.name) && !node.offline && !node.load.exclusive;
        SHOWN.map(|name| {
            node.capacity.get(name).saturating_sub(node.load.assigned.get(name)) * u64::from(is_open)
        })
    }

    /// CPUs and bytes on each node. A job's use is spread evenly over its chunks.
    fn used(&self) -> HashMap<&str, [f64; 2]> {
        let (charts, mut used) = (self.sources.charts.read().expect("no holder panics"), HashMap::new());
        for job in self.view.state.jobs.running() {
            let (Some(run), Some(usage)) = (&job.execution, self.usage_of(job)) else { continue };
            let lately = charts.cpus_lately(job.run()).unwrap_or(usage.cpu_percent() as f64 / 100.0);
            let cpus = if job.state() == JobState::Suspended { 0.0 } else { lately };
            for seat in run.seats.iter() {
                let [on_cpus, on_mem]: &mut [f64; 2] = used.entry(&*seat.node).or_default();
                *on_cpus += cpus / run.seats.len() as f64;
                *on_mem += usage.present_mem_bytes as f64 / run.seats.len() as f64;
            }
        }
        used
    }

    pub(super) fn all_nodes(&self) -> Vec<model::Node> {
        let used = self.used();
        let describe = |node: &Node| {
            let (free, used) = (self.free_on(node), used.get(&*node.name).copied().unwrap_or_default());
            let [cpus, mem, gpus] = std::array::from_fn(|at| Supply {
                total: node.capacity.get(SHOWN[at]),
                allocated: node.load.assigned.get(SHOWN[at]),
                used: used.get(at).copied(),
                free: free[at],
            });
            let state = match node.load.chunks {
                _ if node.offline => NodeState::Offline,
                _ if !self.view.up.contains_key(&node.name) => NodeState::Down,
                0 => NodeState::Idle,
                _ if cpus.free == 0 => NodeState::Full,
                _ => NodeState::Partial,
            };
            let written =
                || String::from_utf8_lossy(node.attributes.get(node::COMMENT).unwrap_or_default()).into();
            let comment = node.ailment().map_or_else(written, String::from);
            model::Node {
                name: node.name.to_string(),
                state,
                comment,
                jobs: node.jobs.len(),
                cpus,
                mem,
                gpus,
            }
        };
        self.view.state.nodes.values().map(describe).collect()
    }

    pub(super) fn whole(&self, visitor: &Visitor) -> Overview {
        let state = &self.view.state;
        let mut overview = Overview {
            time: self.now,
            is_scheduling: state.is_on(server::SCHEDULING),
            submitted: state.next_sequence - 1,
            heads: self.heads(),
            ..Overview::default()
        };
        (overview.cpus.used, overview.mem.used) = (Some(0.0), Some(0.0));
        for node in self.all_nodes() {
            *overview.nodes.entry(node.state).or_default() += 1;
            for (all, own) in [
                (&mut overview.cpus, node.cpus),
                (&mut overview.mem, node.mem),
                (&mut overview.gpus, node.gpus),
            ] {
                *all = Supply {
                    total: all.total.saturating_add(own.total),
                    allocated: all.allocated.saturating_add(own.allocated),
                    used: all.used.zip(own.used).map(|(all, own)| all + own),
                    free: all.free.saturating_add(own.free),
                };
            }
        }
        let (all, mut waits) = self.recent_waits(visitor);
        overview.waits = all;
        let mut counts: BTreeMap<&str, BTreeMap<_, _>> = BTreeMap::new();
        state.jobs.counts().for_each(|(queue, state, count)| {
            _ = counts.entry(queue).or_default().insert(shown(state), count)
        });
        let queues = state.queues.iter().map(|(name, attributes)| Queue {
            name: name.to_string(),
            is_reservation: state.reservations.of_queue(name).is_some(),
            is_enabled: attributes.is_true(queue::ENABLED),
            is_started: attributes.is_true(queue::STARTED),
            jobs: counts.remove(&**name).unwrap_or_default(),
            waits: waits.remove(name).unwrap_or_default(),
        });
        Overview { queues: queues.collect(), ..overview }
    }

    fn heads(&self) -> Vec<Head> {
        let heads = self.view.state.cluster.members.iter().map(|member| {
            let heard = self.status.members.iter().find(|it| it.id == member.id);
            Head {
                name: member.name.clone(),
                is_witness: member.witness,
                is_leader: member.id == self.status.leader,
                is_answering: heard.is_some_and(|it| it.answering),
                lag: heard.map_or(0, |it| it.lag),
            }
        });
        heads.collect()
    }

    pub(super) fn timeline(&self, visitor: &Visitor) -> Vec<Bar> {
        let (state, explainer) = (&self.view.state, Explainer::new(self.view.scene(self.now)));
        let usual_name = by_key(Object::Job, job::NAME).and_then(|it| it.default);
        let end = |end: i64| (end < NEVER).then_some(end);
        let of_job = |job: &Job, kind, start, until| Bar {
            kind,
            id: job.id.text(job.array.is_some(), "").trim_end_matches('.').into(),
            name: job.attributes.text(job::NAME).or(usual_name).unwrap_or_default().into(),
            user: job.class.user.to_string(),
            start,
            end: end(until),
            cpus: job.class.demand.total.ncpus(),
            nodes: each_once(job.execution.iter().flat_map(|run| run.seats.iter().map(|seat| &seat.node))),
        };
        let planned = explainer.planned().filter(|(job, _)| visitor.sees(&job.class.user));
        let planned = planned.map(|(job, start)| {
            of_job(job, BarKind::Planned, start, Window::of(start, job.class.walltime).end)
        });
        let reserved = state.reservations.iter().flat_map(|it| {
            it.occurrences.iter().take(OCCURRENCES).map(|occurrence| Bar {
                kind: BarKind::Reservation,
                id: it.class.queue.to_string(),
                name: it.attributes.text(reservation::NAME).unwrap_or_default().into(),
                user: it.class.user.to_string(),
                start: occurrence.window.start,
                end: end(occurrence.window.end),
                cpus: it.class.demand.total.ncpus(),
                nodes: each_once(occurrence.nodes.iter()),
            })
        });
        let running = state
            .jobs
            .running()
            .filter(|job| job.state() != JobState::Suspended && visitor.sees(&job.class.user));
        let running = running.filter_map(|job| {
            Some(of_job(job, BarKind::Running, job.execution.as_ref()?.started, job.latest_end()))
        });
        let mut running: Vec<_> = running.collect();
        running.sort_by_key(|bar| std::cmp::Reverse(bar.cpus));
        planned.chain(reserved).chain(running).collect()
    }
}

fn each_once<'a>(nodes: impl Iterator<Item = &'a Name>) -> Vec<String> {
    nodes.collect::<BTreeSet<_>>().into_iter().map(|name| name.to_string()).collect()
}

fn shown(state: JobState) -> model::JobState {
    match state {
        JobState::Queued => model::JobState::Queued,
        JobState::Held => model::JobState::Held,
        JobState::Waiting => model::JobState::Waiting,
        JobState::Running => model::JobState::Running,
        JobState::Suspended => model::JobState::Suspended,
        JobState::Exiting | JobState::Finished => model::JobState::Exiting,
        JobState::Begun => model::JobState::Begun,
        JobState::Transit => model::JobState::Transit,
    }
}

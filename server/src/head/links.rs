//! The leader's side of its links to nodes. `proto/qorum/nodes.proto` describes the protocol.
//!
//! Nothing here is replicated: a new leader starts with no links, and learns the rest from each Hello.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use imbl::OrdMap;
use qorum_common::{
    attribute::job,
    exit_status,
    job_id::{JobId, Run},
    resource,
};
use qorum_proto::{
    End, EndRuns, FailNode, Hello, Kill, NodeFacts, NodeLoad, RegisterNode, Reports, Sample, Steer, command,
    end::Outcome,
};
use qorum_scheduler::UpNodes;
use qorum_state::{Amounts, Event, Job, Name, Node, State};

use super::{Output, samples::Samples, silence::Silence};

pub type LinkId = u64;

#[derive(Clone, Debug)]
pub enum Order {
    Launch(Launching),
    Kill(Run, Kill),
    Steer(Run, Steer),
    Forget(Run),
    Pong(u64),
}

/// What it takes to write the Launch for one node of a run.
#[derive(Clone, Debug)]
pub struct Launching {
    pub job: Arc<Job>,
    pub node: Name,
    pub capacity: Amounts,
    pub kill_delay_seconds: u32,
    /// Empty unless the job has several chunks, and so may need their addresses.
    pub nodes: OrdMap<Name, Node>,
}

#[derive(Default)]
pub struct Links {
    nodes: BTreeMap<LinkId, Name>,
    links: BTreeMap<Name, LinkId>,
    pub up: UpNodes,
    pub samples: Samples,
    pub loads: OrdMap<Name, NodeLoad>,
    /// For a run that its first node does not have yet: the sisters that are not ready.
    gathering: BTreeMap<JobId, BTreeSet<Name>>,
    orders: BTreeMap<LinkId, Vec<Order>>,
    ends: BTreeMap<Name, Vec<End>>,
    proposals: Vec<command::Kind>,
    silence: Silence,
    /// Nodes whose failure is proposed and not yet applied. Which of their runs are current is unsettled.
    failing: BTreeSet<Name>,
}

impl Links {
    /// Compares what the node holds with what it should.
    pub fn open<T>(
        &mut self,
        state: &State,
        link: LinkId,
        name: Name,
        hello: Hello,
        outputs: &mut Vec<Output<T>>,
    ) {
        if self.failing.contains(&name) {
            return outputs.push(Output::CloseLink(link));
        }
        self.silence.hear(&name);
        if let Some(old) = self.links.get(&name).copied() {
            self.close(old);
            outputs.push(Output::CloseLink(old));
        }
        self.nodes.insert(link, name.clone());
        self.links.insert(name.clone(), link);
        self.up.insert(name.clone(), hello.boot_id);
        self.orders.insert(link, Vec::new());
        self.register(state, &name, hello.facts);

        let mut held: BTreeSet<Run> = hello.runs.into_iter().map(Run::from).collect();
        let jobs = state.nodes.get(&name).into_iter().flat_map(|node| node.jobs.keys());
        for job in jobs.filter_map(|id| state.jobs.get(*id)).filter(|job| job.is_held_by(&name)) {
            let run = job.run();
            match (held.remove(&run), state.kill_order_for(job, &name)) {
                (false, _) if !self.is_same_boot(job, &name) => {
                    self.give_up(job, &name, Outcome::Lost, "the node restarted")
                }
                // Even if it is not held: a Hello may come late, after a launch on a newer link. The End will tell.
                (_, Some(kill)) => self.order(&name, Order::Kill(run, kill)),
                (true, None) => self.order(&name, Order::Steer(run, job.steer())),
                (false, None) => self.launch_in_turn(state, job, &name),
            }
        }
        for run in held {
            self.order(&name, Order::Kill(run, Kill { superseded: true, ..Kill::default() }));
        }
    }

    fn register(&mut self, state: &State, name: &Name, facts: Option<NodeFacts>) {
        if state.nodes.get(name).is_none_or(|node| node.facts != facts) {
            self.proposals.push(command::Kind::RegisterNode(RegisterNode { name: name.to_string(), facts }));
        }
    }

    pub fn close(&mut self, link: LinkId) {
        if let Some(name) = self.nodes.remove(&link) {
            self.links.remove(&name);
            self.up.remove(&name);
            self.loads.remove(&name);
            self.orders.remove(&link);
        }
    }

    pub fn close_all<T>(self, outputs: &mut Vec<Output<T>>) {
        outputs.extend(self.nodes.into_keys().map(Output::CloseLink));
    }

    /// Ends the links of silent nodes, and in time their runs.
    pub fn tick<T>(&mut self, state: &State, outputs: &mut Vec<Output<T>>) {
        if !self.silence.tick() {
            return;
        }
        let silent = self.links.iter().filter(|(node, _)| self.silence.is_too_long_for_link(node));
        for link in silent.map(|(_, link)| *link).collect::<Vec<_>>() {
            self.close(link);
            outputs.push(Output::CloseLink(link));
        }
        self.write_off_silent_sisters(state);
        for node in self.silence.failed_nodes(state, |node| self.links.contains_key(node)) {
            if self.failing.insert(node.clone()) {
                tracing::warn!(%node, "taking its jobs from a silent node");
                self.proposals.push(command::Kind::FailNode(FailNode { name: node.to_string() }));
            }
        }
    }

    /// A sister delivers nothing, so once the rest of a run is settled there is no reason to wait for it.
    fn write_off_silent_sisters(&mut self, state: &State) {
        let is_down = |node: &&Node| !node.jobs.is_empty() && self.silence.is_too_long_for_link(&node.name);
        for node in state.nodes.values().filter(is_down).collect::<Vec<_>>() {
            for job in node.jobs.keys().filter_map(|id| state.jobs.get(*id)) {
                let Some((execution, first)) = job.execution.as_ref().zip(job.first_node()) else { continue };
                let is_settled =
                    !job.is_held_by(first) || (execution.has_script_ended && *first != node.name);
                if job.is_held_by(&node.name) && is_settled {
                    self.give_up(job, &node.name, Outcome::Lost, "it stopped answering");
                }
            }
        }
    }

    pub fn pong(&mut self, link: LinkId, ping: u64) {
        if self.nodes.contains_key(&link) {
            self.orders.entry(link).or_default().push(Order::Pong(ping));
        }
    }

    pub fn report(&mut self, state: &State, link: LinkId, reports: Reports) {
        let Some(name) = self.nodes.get(&link).cloned() else { return };
        self.silence.hear(&name);
        self.loads.extend(reports.load.map(|load| (name.clone(), load)));
        if reports.facts.is_some() {
            // Even if the state agrees: an earlier change may be on its way there.
            let change = RegisterNode { name: name.to_string(), facts: reports.facts };
            self.proposals.push(command::Kind::RegisterNode(change));
        }
        reports.samples.into_iter().for_each(|sample| self.take_sample(state, &name, sample));
        if !reports.ends.is_empty() {
            self.ends.entry(name).or_default().extend(reports.ends);
        }
    }

    fn take_sample(&mut self, state: &State, node: &Name, sample: Sample) {
        let run = Run::from(sample.run.unwrap_or_default());
        let job = state.jobs.get(run.job).filter(|job| job.run() == run && job.is_held_by(node));
        let Some((job, first)) = job.and_then(|job| Some((job, job.first_node()?))) else { return };
        let has_exited = sample.exit_status.is_some();
        self.samples.insert(run.job, node, sample);
        if node == first {
            if has_exited
                && job.execution.as_ref().is_some_and(|it| it.holders.len() > 1 && !it.has_script_ended)
            {
                self.proposals.push(command::Kind::ScriptEnded(run.into()));
            }
            self.enforce_cput(job, first);
        } else if let Some(missing) = self.gathering.get_mut(&run.job)
            && missing.remove(node)
            && missing.is_empty()
            && state.kill_order(job).is_none()
        {
            self.launch_in_turn(state, job, first);
        }
    }

    /// Each node holds a job to its `cput` too, but only here is the sum known.
    fn enforce_cput(&mut self, job: &Job, first: &Name) {
        let has_sisters = job.execution.as_ref().is_some_and(|run| run.holders.len() > 1);
        let limit = has_sisters.then(|| job.attributes.amount(job::RESOURCES, resource::CPUT)).flatten();
        let Some(limit) = limit else { return };
        let used = self
            .samples
            .of(job)
            .and_then(|sample| sample.usage)
            .unwrap_or_default()
            .cput_millis
            .div_ceil(1000);
        if used > limit {
            let reason = exit_status::killed_for(resource::CPUT, used, limit);
            let kill = Kill { reason, exit_status: Some(exit_status::OVER_CPUT), ..Kill::default() };
            self.order(first, Order::Kill(job.run(), kill));
        }
    }

    /// Turns what has been committed into orders.
    pub fn follow(&mut self, state: &State, event: &Event) {
        match event {
            Event::Started(job) => {
                for node in holders(job) {
                    match self.is_same_boot(job, node) {
                        _ if !self.links.contains_key(node) => {}
                        true => self.launch_in_turn(state, job, node),
                        false => self.give_up(job, node, Outcome::NotLaunched, "the node restarted"),
                    }
                }
            }
            Event::Steered(job) => {
                holders(job).for_each(|node| self.order(node, Order::Steer(job.run(), job.steer())))
            }
            Event::Kill { node, run, kill } => self.order(node, Order::Kill(*run, kill.clone())),
            Event::WrittenOff { node, run } => {
                self.order(node, Order::Kill(*run, Kill { superseded: true, ..Kill::default() }))
            }
            Event::NodeFailed(node) => drop(self.failing.remove(node)),
            Event::RunOver { node, run } => self.order(node, Order::Forget(*run)),
            Event::Requeued(job) => self.forget(*job),
            Event::Finished(job) if job.execution.is_some() => self.forget(job.id),
            _ => {}
        }
    }

    fn forget(&mut self, job: JobId) {
        self.samples.remove(job);
        self.gathering.remove(&job);
    }

    /// What the nodes' reports call for in the log.
    pub fn take_proposals(&mut self) -> Vec<command::Kind> {
        let ends = std::mem::take(&mut self.ends).into_iter();
        let ends = ends.map(|(node, ends)| command::Kind::EndRuns(EndRuns { node: node.to_string(), ends }));
        self.proposals.drain(..).chain(ends).collect()
    }

    pub fn take_orders(&mut self) -> BTreeMap<LinkId, Vec<Order>> {
        std::mem::take(&mut self.orders)
    }

    fn is_same_boot(&self, job: &Job, node: &str) -> bool {
        let placed_on = job.execution.as_ref().and_then(|run| run.holders.get(node));
        placed_on.is_some_and(|boot| self.up.get(node).is_some_and(|now| **now == **boot))
    }

    /// A sister at once, and the first node when every sister is ready.
    fn launch_in_turn(&mut self, state: &State, job: &Arc<Job>, node: &Name) {
        if job.first_node() == Some(node) {
            let missing = holders(job).filter(|sister| *sister != node && !self.samples.has(job, sister));
            let missing: BTreeSet<Name> = missing.cloned().collect();
            if !missing.is_empty() {
                self.gathering.insert(job.id, missing);
                return;
            }
            self.gathering.remove(&job.id);
        }
        let launching = Launching {
            job: Arc::clone(job),
            node: node.clone(),
            capacity: state.nodes.get(node).map(|node| node.capacity.clone()).unwrap_or_default(),
            kill_delay_seconds: state.kill_delay(job),
            nodes: if job.class.demand.chunk_count() > 1 { state.nodes.clone() } else { OrdMap::new() },
        };
        self.order(node, Order::Launch(launching));
        let steer = job.steer();
        if steer.is_suspended || !steer.notices.is_empty() {
            self.order(node, Order::Steer(job.run(), steer));
        }
    }

    /// Ends a run on a node that does not have it, or cannot be asked.
    fn give_up(&mut self, job: &Job, node: &Name, outcome: Outcome, note: &str) {
        let end =
            End { run: Some(job.run().into()), outcome: outcome.into(), note: note.into(), ..End::default() };
        self.ends.entry(node.clone()).or_default().push(end);
    }

    /// A node with no link gets what it missed when it next says Hello.
    fn order(&mut self, node: &Name, order: Order) {
        if let Some(link) = self.links.get(node) {
            self.orders.entry(*link).or_default().push(order);
        }
    }
}

fn holders(job: &Job) -> impl Iterator<Item = &Name> {
    job.execution.iter().flat_map(|run| run.holders.keys())
}

//! The leader's side of its links to nodes. `proto/qorum/nodes.proto` describes the protocol.
//!
//! Nothing here is replicated: a new leader starts with no links, and learns the rest from each Hello.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use imbl::OrdMap;
use qorum_common::job_id::{JobId, Run};
use qorum_proto::{End, EndRuns, FailNode, Hello, RegisterNode, Reports, Sample, command, end::Outcome};
use qorum_scheduler::UpNodes;
use qorum_state::{Event, Job, Name, State};

use super::{Output, silence::Silence};

pub type LinkId = u64;

#[derive(Clone, Debug)]
pub enum Order {
    Launch { job: Arc<Job>, kill_delay_seconds: u32 },
    Kill { run: Run, delay_seconds: u32, superseded: bool },
    SetWalltime { run: Run, seconds: Option<u64> },
    Forget(Run),
    Pong(u64),
}

#[derive(Default)]
pub struct Links {
    nodes: BTreeMap<LinkId, Name>,
    links: BTreeMap<Name, LinkId>,
    pub up: UpNodes,
    /// The latest of each running job.
    pub samples: OrdMap<JobId, Arc<Sample>>,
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
        let node = state.nodes.get(&name);
        if node.is_none_or(|node| node.facts != hello.facts) {
            self.proposals.push(command::Kind::RegisterNode(RegisterNode {
                name: name.to_string(),
                facts: hello.facts,
            }));
        }

        let mut held: BTreeSet<Run> = hello.runs.into_iter().map(Run::from).collect();
        let jobs = node.into_iter().flat_map(|node| node.jobs.keys()).filter_map(|id| state.jobs.get(*id));
        for job in jobs.filter(|job| job.first_node() == Some(&name)) {
            let run = job.run();
            match (held.remove(&run), job.deleted_by.is_some()) {
                (false, _) if !self.is_same_boot(job) => {
                    self.give_up(job, Outcome::Lost, "the node restarted")
                }
                _ if job.failed_node().is_some() => {
                    self.order(&name, Order::Kill { run, delay_seconds: 0, superseded: true })
                }
                // Even if it is not held: a Hello may come late, after a launch on a newer link. The End will tell.
                (_, true) => self.order(
                    &name,
                    Order::Kill { run, delay_seconds: state.kill_delay(job), superseded: false },
                ),
                (true, false) => self.order(&name, Order::SetWalltime { run, seconds: job.class.walltime }),
                (false, false) => self.launch(state, job),
            }
        }
        for run in held {
            self.order(&name, Order::Kill { run, delay_seconds: 0, superseded: true });
        }
    }

    pub fn close(&mut self, link: LinkId) {
        if let Some(name) = self.nodes.remove(&link) {
            self.links.remove(&name);
            self.up.remove(&name);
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
        for node in self.silence.failed_nodes(state, |node| self.links.contains_key(node)) {
            if self.failing.insert(node.clone()) {
                tracing::warn!(%node, "taking its jobs from a silent node");
                self.proposals.push(command::Kind::FailNode(FailNode { name: node.to_string() }));
            }
        }
    }

    pub fn pong(&mut self, link: LinkId, ping: u64) {
        if self.nodes.contains_key(&link) {
            self.orders.entry(link).or_default().push(Order::Pong(ping));
        }
    }

    pub fn report(&mut self, state: &State, link: LinkId, reports: Reports) {
        let Some(name) = self.nodes.get(&link) else { return };
        self.silence.hear(name);
        for sample in reports.samples {
            let run = Run::from(sample.run.unwrap_or_default());
            if state.jobs.get(run.job).is_some_and(|job| job.run() == run && job.first_node() == Some(name)) {
                self.samples.insert(run.job, Arc::new(sample));
            }
        }
        if !reports.ends.is_empty() {
            self.ends.entry(name.clone()).or_default().extend(reports.ends);
        }
    }

    /// Turns what has been committed into orders.
    pub fn follow(&mut self, state: &State, event: &Event) {
        match event {
            Event::Started(job) if job.first_node().is_some_and(|node| self.links.contains_key(node)) => {
                match self.is_same_boot(job) {
                    true => self.launch(state, job),
                    false => self.give_up(job, Outcome::NotLaunched, "the node restarted"),
                }
            }
            Event::WalltimeChanged(job) => {
                let order = Order::SetWalltime { run: job.run(), seconds: job.class.walltime };
                job.first_node().into_iter().for_each(|node| self.order(node, order.clone()));
            }
            Event::Kill { node, run, delay_seconds } => {
                self.order(node, Order::Kill { run: *run, delay_seconds: *delay_seconds, superseded: false });
            }
            Event::Superseded { node, run } => {
                self.order(node, Order::Kill { run: *run, delay_seconds: 0, superseded: true })
            }
            Event::NodeFailed(node) => drop(self.failing.remove(node)),
            Event::RunOver { node, run } => {
                self.order(node, Order::Forget(*run));
                if state.jobs.get(run.job).is_none_or(|job| job.execution.is_none()) {
                    self.samples.remove(&run.job);
                }
            }
            Event::Finished(job) if job.execution.is_some() => drop(self.samples.remove(&job.id)),
            _ => {}
        }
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

    fn is_same_boot(&self, job: &Job) -> bool {
        job.execution.as_ref().is_some_and(|run| self.up.get(&run.seats[0].node) == Some(&run.boot_id))
    }

    fn launch(&mut self, state: &State, job: &Arc<Job>) {
        let order = Order::Launch { job: Arc::clone(job), kill_delay_seconds: state.kill_delay(job) };
        job.first_node().into_iter().for_each(|node| self.order(node, order.clone()));
    }

    /// Ends a run that its node does not have.
    fn give_up(&mut self, job: &Job, outcome: Outcome, note: &str) {
        let end =
            End { run: Some(job.run().into()), outcome: outcome.into(), note: note.into(), ..End::default() };
        job.first_node()
            .into_iter()
            .for_each(|node| self.ends.entry(node.clone()).or_default().push(end.clone()));
    }

    /// A node with no link gets what it missed when it next says Hello.
    fn order(&mut self, node: &Name, order: Order) {
        if let Some(link) = self.links.get(node) {
            self.orders.entry(*link).or_default().push(order);
        }
    }
}

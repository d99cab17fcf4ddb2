//! A compute node: what it offers, and what running jobs hold of it.

use imbl::OrdMap;
use qorum_common::{
    attribute::{Attributes, Entry, entries, node},
    catalogue::Catalogue,
    job_id::JobId,
    resource::{self, Role},
    size::Size,
};
use qorum_proto::{NodeFacts, RegisterNode};

use crate::{Amounts, Job, Name, State, ranges::Ranges};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Name,
    /// What an administrator set.
    pub attributes: Attributes,
    /// What its MOM last reported, if it ever has.
    pub facts: Option<NodeFacts>,
    /// Its `resources_available`: the facts, under what was set.
    pub available: Attributes,
    pub capacity: Amounts,
    pub offline: bool,
    /// The one queue whose jobs it runs.
    pub queue: Option<Name>,
    pub last_used: Option<i64>,
    pub load: Load,
    pub jobs: OrdMap<JobId, Tenancy>,
    pub(crate) free_slots: Ranges,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub assigned: Amounts,
    pub chunks: u64,
    /// A job has the node to itself.
    pub exclusive: bool,
}

impl Load {
    pub fn add(&mut self, amounts: &Amounts, exclusive: bool) {
        self.assigned += amounts;
        (self.chunks, self.exclusive) = (self.chunks + 1, exclusive);
    }

    pub fn join(&mut self, other: &Self) {
        self.assigned += &other.assigned;
        (self.chunks, self.exclusive) = (self.chunks + other.chunks, self.exclusive || other.exclusive);
    }

    /// Takes the more of each thing.
    pub(crate) fn widen(&mut self, other: &Self) {
        self.assigned.combine(&other.assigned, u64::max);
        (self.chunks, self.exclusive) = (self.chunks.max(other.chunks), self.exclusive || other.exclusive);
    }
}

/// What one job holds of one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenancy {
    pub load: Load,
    /// By its walltime.
    pub until: i64,
    /// The reservation that it runs in.
    pub within: Option<u64>,
}

impl Node {
    pub(crate) fn new(name: Name) -> Self {
        let mut node = Self {
            name,
            attributes: Attributes::default(),
            facts: None,
            available: Attributes::default(),
            capacity: Amounts::default(),
            offline: false,
            queue: None,
            last_used: None,
            load: Load::default(),
            jobs: OrdMap::new(),
            free_slots: Ranges::of(0..u32::MAX),
        };
        node.define(Attributes::default(), None, &Catalogue::default());
        node
    }

    pub(crate) fn define(&mut self, attributes: Attributes, facts: Option<NodeFacts>, catalogue: &Catalogue) {
        let mut own = vec![(resource::HOST, self.name.to_string()), (resource::VNODE, self.name.to_string())];
        if let Some(facts) = &facts {
            own.push((resource::NCPUS, facts.ncpus.to_string()));
            own.push((resource::MEM, Size::from_bytes(facts.mem_bytes).to_string()));
        }
        let key = node::RESOURCES_AVAILABLE;
        let own = own.iter().map(|(resource, value)| Entry { key, resource, value: value.as_bytes() });
        let reported = facts.iter().flat_map(|facts| entries(&facts.resources));
        let offered = reported.chain(own).chain(attributes.iter());
        self.available = offered.filter(|entry| entry.key == key).collect();
        let counted = catalogue.iter().filter(|resource| resource.role == Role::Consumed);
        self.capacity = counted.filter_map(|it| Some((it, it.amount(self.offer(&it.name)?)?))).collect();
        (self.attributes, self.facts) = (attributes, facts);
        self.queue = self.attributes.text(node::QUEUE).map(Name::from);
        self.offline = self.attributes.text(node::STATE) == Some("offline") || self.ailment().is_some();
    }

    pub fn offer(&self, resource: &str) -> Option<&[u8]> {
        self.available.resource(node::RESOURCES_AVAILABLE, resource)
    }

    /// Why its MOM takes no new jobs.
    pub fn ailment(&self) -> Option<&str> {
        self.facts.as_ref().map(|facts| facts.ailment.as_str()).filter(|ailment| !ailment.is_empty())
    }

    /// Names the space that its `scratch_shared` is part of.
    pub fn volume(&self) -> &str {
        let shared = self.facts.as_ref().map(|facts| facts.shared_volume.as_str());
        shared.filter(|volume| !volume.is_empty()).unwrap_or(&self.name)
    }
}

impl State {
    /// Says of a node whether a queue's jobs may use it.
    pub fn serves(&self, queue: &Name) -> impl Fn(&Node) -> bool + Clone + use<> {
        let own = self.queues_with_nodes.contains(queue).then(|| queue.clone());
        // A reservation's jobs go by the calendar.
        let is_reserved = self.reservations.of_queue(queue).is_some();
        move |node| is_reserved || node.queue == own
    }

    /// A job with nodes to itself keeps others from all of their CPUs.
    pub(crate) fn cpus_of(&self, job: &Job) -> u64 {
        let nodes =
            job.execution.iter().flat_map(|run| run.holders.keys()).filter_map(|name| self.nodes.get(name));
        let whole = nodes.filter(|_| job.class.demand.place.exclusive).map(|node| node.capacity.ncpus());
        whole.sum::<u64>().max(job.class.demand.total.ncpus())
    }

    pub(crate) fn register_node(&mut self, RegisterNode { name, facts }: RegisterNode) {
        let name = Name::from(name);
        let node = self.nodes.entry(name.clone()).or_insert_with(|| Node::new(name));
        // A copy, since decoded bytes keep the whole buffer that they came from alive.
        let facts = facts.map(|facts| NodeFacts { resources: facts.resources.to_vec().into(), ..facts });
        node.define(node.attributes.clone(), facts, &self.catalogue);
    }

    pub(crate) fn occupy(&mut self, job: &Job) {
        self.running.count_job(job, u64::wrapping_add);
        self.meter(job, u64::wrapping_add);
        for (seat, amounts) in job.holdings() {
            let node = self.nodes.get_mut(&seat.node).expect("a node with jobs is not deleted");
            node.load.add(&amounts, job.class.demand.place.exclusive);
            let vacant =
                || Tenancy { load: Load::default(), until: job.latest_end(), within: job.class.reservation };
            node.jobs
                .entry(job.id)
                .or_insert_with(vacant)
                .load
                .add(&amounts, job.class.demand.place.exclusive);
            node.free_slots.remove(seat.slot..seat.slot + 1);
        }
    }

    pub(crate) fn vacate(&mut self, job: &Job) {
        self.running.count_job(job, u64::wrapping_sub);
        self.meter(job, u64::wrapping_sub);
        for (seat, amounts) in job.holdings() {
            let node = self.nodes.get_mut(&seat.node).expect("a node with jobs is not deleted");
            node.load.assigned -= &amounts;
            (node.load.chunks, node.load.exclusive) = (node.load.chunks - 1, false);
            node.jobs.remove(&job.id);
            node.free_slots.insert(seat.slot..seat.slot + 1);
        }
    }
}

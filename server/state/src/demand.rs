//! What a job needs of the nodes, its queue and the server, in the form that the fit function reads.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use bstr::ByteSlice;
use qorum_common::{
    attribute::{self, Attributes, Kind, Object, job},
    catalogue::Catalogue,
    place::Place,
    resource::{self, Resource, Role},
    select::{Chunk, Select},
};

use crate::{Amounts, Load, Name, State, routing};

/// A value that is asked for and not counted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Property {
    pub resource: Resource,
    pub wanted: String,
}

impl Property {
    fn new(resource: &Resource, wanted: &str, catalogue: &Catalogue) -> Self {
        match catalogue.cluster_in(resource) {
            Some(cluster) => Self {
                resource: resource::built_in(resource::CLUSTER).clone(),
                wanted: [if wanted == "True" { "" } else { "^" }, cluster].concat(),
            },
            None => Self { resource: resource.clone(), wanted: wanted.to_owned() },
        }
    }

    /// What is not set is false, zero or no text. Between two lists, one item in common is enough.
    pub fn is_met_by(&self, offered: Option<&[u8]>) -> bool {
        let kind = self.resource.kind;
        if kind.is_number() {
            return kind.compare(offered.unwrap_or(b"0"), self.wanted.as_bytes()).is_ge();
        }
        let offered = offered.unwrap_or(if kind == Kind::Boolean { b"False" } else { b"" });
        let excluded = self.wanted.strip_prefix('^');
        let is_offered = |item: &str| {
            offered.split(|byte| *byte == b',').any(|it| it.eq_ignore_ascii_case(item.as_bytes()))
        };
        excluded.unwrap_or(&self.wanted).split(',').any(is_offered) != excluded.is_some()
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.resource.name, self.wanted)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkDemand {
    pub count: u32,
    pub amounts: Amounts,
    pub properties: Vec<Property>,
    /// Lines in the node file, for each chunk.
    pub ranks: u64,
    pub threads: u64,
    pub vmem: Option<u64>,
    /// Without it, the job may use all of the node's.
    pub has_mem: bool,
}

impl ChunkDemand {
    /// As in `exec_vnode`.
    pub fn on<'a>(&'a self, node: &'a str) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            write!(f, "({node}")?;
            for (resource, amount) in self.amounts.iter() {
                if amount > 0 || resource.name == resource::NCPUS {
                    write!(f, ":{}={}", resource.name, resource.show_assigned(amount))?;
                }
            }
            f.write_str(")")
        })
    }

    fn new(chunk: &Chunk, catalogue: &Catalogue) -> Self {
        let with_role = |role| chunk.resources.iter().filter(move |(resource, _)| resource.role == role);
        let amounts: Amounts = with_role(Role::Consumed)
            .map(|(resource, value)| (resource, resource.amount(value).unwrap_or(0)))
            .collect();
        let matched = with_role(Role::Matched)
            .filter(|(resource, value)| resource.name != resource::SCRATCH_SHM || value == "True");
        Self {
            count: chunk.count,
            properties: matched.map(|(resource, value)| Property::new(resource, value, catalogue)).collect(),
            ranks: chunk.amount(resource::MPIPROCS).unwrap_or(1),
            threads: chunk.amount(resource::OMPTHREADS).unwrap_or(amounts.ncpus()),
            vmem: chunk.amount(resource::VMEM),
            has_mem: chunk.get(resource::MEM).is_some(),
            amounts,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub chunks: Vec<ChunkDemand>,
    pub place: Place,
    /// What it takes of its queue and the server alone, such as licences.
    pub pooled: Amounts,
    /// What it wants them to offer.
    pub properties: Vec<Property>,
    /// Of its chunks.
    pub total: Amounts,
}

impl Demand {
    /// None unless the attributes hold a completed request.
    fn of(attributes: &Attributes, catalogue: &Catalogue) -> Option<Self> {
        let select = Select::parse(attributes.text(job::SCHEDSELECT)?, catalogue).ok()?;
        let mut place: Place =
            attributes.resource(job::RESOURCES, resource::PLACE)?.to_str().ok()?.parse().ok()?;
        place.group = place.group.and_then(|name| Some(catalogue.find(&name)?.name));
        let chunks: Vec<_> = select.0.iter().map(|chunk| ChunkDemand::new(chunk, catalogue)).collect();
        let with_role = |role| {
            let listed = attributes.iter().filter(|entry| entry.key == job::RESOURCES);
            listed
                .filter_map(|entry| Some((catalogue.defined(entry.resource)?, entry.value)))
                .filter(move |(resource, _)| resource.role == role)
        };
        Some(Self {
            total: chunks
                .iter()
                .fold(Amounts::default(), |sum, chunk| sum + &chunk.amounts.times(chunk.count.into())),
            pooled: with_role(Role::Pooled)
                .map(|(resource, value)| (resource, resource.amount(value).unwrap_or(0)))
                .collect(),
            properties: with_role(Role::Offered)
                .map(|(resource, value)| Property::new(resource, &value.to_str_lossy(), catalogue))
                .collect(),
            chunks,
            place,
        })
    }

    /// One item for each single chunk, in the order of the request.
    pub fn each_chunk(&self) -> impl Iterator<Item = &ChunkDemand> {
        self.chunks.iter().flat_map(|chunk| std::iter::repeat_n(chunk, chunk.count as usize))
    }

    pub fn chunk_count(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.count)).sum()
    }

    /// What it takes of each of its nodes, given one for each chunk.
    pub fn loads<K: Ord>(&self, seats: impl IntoIterator<Item = K>) -> BTreeMap<K, Load> {
        let mut loads = BTreeMap::<K, Load>::new();
        for (chunk, seat) in self.each_chunk().zip(seats) {
            loads.entry(seat).or_default().add(&chunk.amounts, self.place.exclusive);
        }
        loads
    }

    /// The whole job as one chunk, which is what `place=pack` needs of a node.
    pub fn packed(&self) -> ChunkDemand {
        let mut properties: Vec<_> = self.chunks.iter().flat_map(|chunk| chunk.properties.clone()).collect();
        properties.sort();
        properties.dedup();
        ChunkDemand { count: 1, amounts: self.total.clone(), properties, ..self.chunks[0] }
    }
}

/// What makes jobs alike to the scheduler. Jobs of a class share one of these, and a scheduling pass
/// costs by classes, not by jobs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub user: Name,
    pub queue: Name,
    pub priority: Reverse<i64>,
    pub group: Name,
    pub project: Name,
    pub account: Name,
    pub qos: Name,
    pub is_interactive: bool,
    /// The number of the reservation that its queue belongs to.
    pub reservation: Option<u64>,
    /// Its queue is a routing queue.
    pub is_routing: bool,
    pub walltime: Option<u64>,
    /// Its `min_walltime`, down to which it shrinks to fit.
    pub least_walltime: Option<u64>,
    pub demand: Demand,
}

impl Class {
    /// None unless the attributes hold a completed request.
    pub(crate) fn of(user: Name, queue: Name, attributes: &Attributes, state: &State) -> Option<Self> {
        let usual_project = || attribute::by_key(Object::Job, job::PROJECT)?.default;
        Some(Self {
            group: attributes.text(job::GROUP).unwrap_or_default().into(),
            project: attributes
                .get(job::PROJECT)
                .or(usual_project().map(str::as_bytes))?
                .to_str_lossy()
                .into(),
            account: attributes.get(job::ACCOUNT).map(|name| name.to_str_lossy().into()).unwrap_or_default(),
            qos: attributes.text(job::QOS).map(Name::from).unwrap_or_default(),
            is_interactive: attributes.is_true(job::INTERACTIVE),
            reservation: state.reservations.of_queue(&queue).map(|reservation| reservation.number),
            is_routing: state.queues.get(&queue).is_some_and(routing::is_routing),
            user,
            queue,
            priority: Reverse(attributes.integer(job::PRIORITY).unwrap_or(0)),
            walltime: attributes.amount(job::RESOURCES, resource::WALLTIME),
            least_walltime: attributes.amount(job::RESOURCES, resource::MIN_WALLTIME),
            demand: Demand::of(attributes, &state.catalogue)?,
        })
    }
}

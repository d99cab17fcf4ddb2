//! What a job needs of the nodes, in the form that the fit function reads.

use std::{array, ops};

use qorum_common::{
    attribute::{Attributes, job},
    place::Place,
    resource::{self, Role},
    select::Select,
};

use crate::Name;

pub const CONSUMABLES: [&str; 6] = [
    resource::NCPUS,
    resource::MEM,
    resource::NGPUS,
    resource::SCRATCH_LOCAL,
    resource::SCRATCH_SSD,
    resource::SCRATCH_SHARED,
];

/// How much of each of [`CONSUMABLES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts(pub [u64; CONSUMABLES.len()]);

impl Amounts {
    pub fn from_fn(amount: impl FnMut(&'static str) -> u64) -> Self {
        Self(CONSUMABLES.map(amount))
    }

    pub fn ncpus(self) -> u64 {
        self.0[0]
    }

    pub fn shared_scratch(self) -> u64 {
        self.0[5]
    }

    pub fn with(self, name: &str, amount: u64) -> Self {
        Self(array::from_fn(|at| if CONSUMABLES[at] == name { amount } else { self.0[at] }))
    }

    pub fn get(self, name: &str) -> u64 {
        self.iter().find(|(known, _)| *known == name).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(self) -> impl Iterator<Item = (&'static str, u64)> {
        CONSUMABLES.into_iter().zip(self.0)
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.map(|amount| amount.saturating_mul(count)))
    }
}

impl ops::Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(array::from_fn(|at| self.0[at].saturating_add(other.0[at])))
    }
}

/// Stops at zero: an administrator may shrink a node under its jobs.
impl ops::Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(array::from_fn(|at| self.0[at].saturating_sub(other.0[at])))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkDemand {
    pub count: u32,
    pub amounts: Amounts,
    /// Resources that the node must have these values for.
    pub properties: Vec<(&'static str, String)>,
    /// Lines in the node file, for each chunk.
    pub ranks: u64,
    pub threads: u64,
    pub vmem: Option<u64>,
    /// Without it, the job may use all of the node's.
    pub has_mem: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub chunks: Vec<ChunkDemand>,
    pub place: Place,
}

impl Demand {
    pub fn new(select: &Select, place: Place) -> Self {
        let chunks = select.0.iter().map(|chunk| {
            let amounts = Amounts::from_fn(|name| chunk.amount(name).unwrap_or(0));
            let matched = chunk.resources.iter().filter(|(resource, value)| {
                resource.role == Role::Matched && (resource.name != resource::SCRATCH_SHM || value == "True")
            });
            ChunkDemand {
                count: chunk.count,
                amounts,
                properties: matched.map(|(resource, value)| (resource.name, value.clone())).collect(),
                ranks: chunk.amount(resource::MPIPROCS).unwrap_or(1),
                threads: chunk.amount(resource::OMPTHREADS).unwrap_or(amounts.ncpus()),
                vmem: chunk.amount(resource::VMEM),
                has_mem: chunk.get(resource::MEM).is_some(),
            }
        });
        Self { chunks: chunks.collect(), place }
    }

    /// One item for each single chunk, in the order of the request.
    pub fn each_chunk(&self) -> impl Iterator<Item = &ChunkDemand> {
        self.chunks.iter().flat_map(|chunk| std::iter::repeat_n(chunk, chunk.count as usize))
    }

    pub fn chunk_count(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.count)).sum()
    }

    /// The whole job as one chunk, which is what `place=pack` needs of a node.
    pub fn packed(&self) -> ChunkDemand {
        let mut properties: Vec<_> = self.chunks.iter().flat_map(|chunk| chunk.properties.clone()).collect();
        properties.sort();
        properties.dedup();
        ChunkDemand { count: 1, amounts: self.total(), properties, ..self.chunks[0] }
    }

    pub fn total(&self) -> Amounts {
        self.chunks
            .iter()
            .fold(Amounts::default(), |sum, chunk| sum + chunk.amounts.times(chunk.count.into()))
    }
}

/// What makes jobs alike to the scheduler. Jobs of a class share one of these, and a scheduling pass
/// costs by classes, not by jobs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub user: Name,
    pub queue: Name,
    pub walltime: Option<u64>,
    pub demand: Demand,
}

impl Class {
    /// None unless the attributes hold a completed request.
    pub(crate) fn of(user: Name, queue: Name, attributes: &Attributes) -> Option<Self> {
        let select = attributes.text(job::SCHEDSELECT)?.parse().ok()?;
        let place =
            str::from_utf8(attributes.resource(job::RESOURCES, resource::PLACE)?).ok()?.parse().ok()?;
        let walltime = attributes.amount(job::RESOURCES, resource::WALLTIME);
        Some(Self { user, queue, walltime, demand: Demand::new(&select, place) })
    }
}

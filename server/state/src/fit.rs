//! Whether chunks fit on a node. The scheduler places by [`room`], applying its decision checks again by
//! [`room`], and `qsub` refuses by it what could never fit.

use std::collections::BTreeMap;

use qorum_common::{
    limits,
    place::Arrangement,
    resource::{self, Resource},
};

use crate::{Amounts, ChunkDemand, Class, Demand, Load, Node, State};

/// Why a node takes no more of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage<'a> {
    /// It has another value for this resource.
    Property(&'a Resource),
    /// Another job has it to itself.
    Exclusive,
    /// The job wants it to itself, and others are on it.
    Shared,
    /// It holds as many chunks as a node may. Only chunks that ask for next to nothing get so far.
    Crowded,
    /// Too little of this resource is free.
    Amount(&'a Resource),
}

/// What is assigned of each volume of shared scratch, which counts against every node that has it.
#[derive(Clone, Default)]
pub struct Volumes<'a>(BTreeMap<&'a str, u64>);

impl<'a> Volumes<'a> {
    pub fn of(state: &'a State) -> Self {
        let mut volumes = Self::default();
        state.nodes.values().for_each(|node| volumes.take(node, &node.load.assigned));
        volumes
    }

    pub fn take(&mut self, node: &'a Node, amounts: &Amounts) {
        if amounts.shared_scratch() > 0 {
            let assigned = self.0.entry(node.volume()).or_default();
            *assigned = assigned.saturating_add(amounts.shared_scratch());
        }
    }

    /// What is assigned on a node, with all that is assigned of its volume.
    pub fn seen_from(&self, node: &Node, assigned: Amounts) -> Amounts {
        match self.0.get(node.volume()) {
            Some(shared) => assigned.with(resource::SCRATCH_SHARED, *shared),
            None => assigned,
        }
    }
}

/// Whether a job may join those that make this load.
pub fn admits(load: &Load, demand: &Demand) -> Result<(), Shortage<'static>> {
    match load {
        Load { exclusive: true, .. } => Err(Shortage::Exclusive),
        Load { chunks: 1.., .. } if demand.place.exclusive => Err(Shortage::Shared),
        Load { chunks: limits::CHUNKS.., .. } => Err(Shortage::Crowded),
        _ => Ok(()),
    }
}

/// How many of a chunk fit beside what is assigned: at least one.
pub fn room<'a>(node: &Node, assigned: &Amounts, chunk: &'a ChunkDemand) -> Result<u64, Shortage<'a>> {
    if let Some(unmet) = chunk.properties.iter().find(|it| !it.is_met_by(node.offer(&it.resource.name))) {
        return Err(Shortage::Property(&unmet.resource));
    }
    let mut room = u64::MAX;
    for (resource, wanted, free) in chunk.amounts.beside(&(node.capacity.clone() - assigned)) {
        match free.checked_div(wanted) {
            Some(0) => return Err(Shortage::Amount(resource)),
            Some(times) => room = room.min(times),
            None => {}
        }
    }
    Ok(room)
}

/// For `place=group`: the positions of the nodes that have each value of a resource.
pub fn groups<'a>(nodes: impl Iterator<Item = &'a Node>, resource: &str) -> BTreeMap<&'a [u8], Vec<usize>> {
    let mut groups: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
    for (position, node) in nodes.enumerate() {
        for value in node.offer(resource).into_iter().flat_map(|values| values.split(|byte| *byte == b',')) {
            let members = groups.entry(value).or_default();
            members.extend((members.last() != Some(&position)).then_some(position));
        }
    }
    groups
}

/// Whether the chunks fit on these nodes, one each in order, as the nodes are loaded now.
pub(crate) fn holds(state: &State, class: &Class, nodes: &[String]) -> bool {
    let (demand, serves) = (&class.demand, state.serves(&class.queue));
    let mut own: BTreeMap<&str, Amounts> = BTreeMap::new();
    let mut volumes = if demand.total.shared_scratch() > 0 { Volumes::of(state) } else { Volumes::default() };
    let each_fits = demand.each_chunk().zip(nodes).all(|(chunk, name)| {
        let Some(node) = state.nodes.get(name.as_str()).filter(|node| serves(node)) else { return false };
        let taken = own.entry(name).or_default();
        let assigned = volumes.seen_from(node, node.load.assigned.clone() + taken);
        *taken += &chunk.amounts;
        volumes.take(node, &chunk.amounts);
        !node.offline && admits(&node.load, demand).is_ok() && room(node, &assigned, chunk).is_ok()
    });
    let arranged = match demand.place.arrangement {
        Arrangement::Free => true,
        Arrangement::Pack => own.len() == 1,
        Arrangement::Scatter => own.len() == nodes.len(),
    };
    let is_one_group = |resource: &str| {
        let used = own.keys().map(|name| &state.nodes[*name]);
        groups(used, resource).values().any(|members| members.len() == own.len())
    };
    each_fits
        && arranged
        && demand.place.group.as_deref().is_none_or(is_one_group)
        && nodes.len() as u64 == demand.chunk_count()
}

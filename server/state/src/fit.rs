//! Whether chunks fit on a node. The scheduler places by [`room`], applying its decision checks again by
//! [`room`], and `qsub` refuses by it what could never fit.

use std::collections::BTreeMap;

use qorum_common::{
    limits,
    place::Arrangement,
    resource::{self, Resource},
};

use crate::{Amounts, ChunkDemand, Class, Demand, Load, Node, State, Window};

/// Why a node takes no more of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage<'a> {
    /// It has another value for this resource.
    Property(&'a Resource),
    /// The job's reservation does not have it.
    Unreserved,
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
    /// For a demand that has any.
    pub fn of(state: &'a State, demand: &Demand, load: impl Fn(&'a Node) -> Option<Load>) -> Self {
        let mut volumes = Self::default();
        for node in state.nodes.values().take_while(|_| demand.total.shared_scratch() > 0) {
            volumes.take(node, &load(node).unwrap_or_else(|| node.load.clone()).assigned);
        }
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

/// Whether all that one job wants of a node fits beside a load.
pub fn has_room_for(node: &Node, load: &Load, wanted: &Load) -> bool {
    let is_barred = load.exclusive || (wanted.exclusive && load.chunks > 0);
    !is_barred && wanted.assigned.fits_in(&(node.capacity.clone() - &load.assigned))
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

/// Whether the chunks fit on these nodes, one each in order, for a window.
pub fn holds(state: &State, class: &Class, nodes: &[impl AsRef<str>], window: Window) -> bool {
    let peak = |node: &Node| match state.reservations.is_empty() && window.start <= state.time() {
        true => Some(node.load.clone()),
        false => state.calendar.peak(node, node.jobs.values(), state.time(), window, class.reservation),
    };
    let (demand, serves) = (&class.demand, state.serves(&class.queue));
    let mut own: BTreeMap<&str, (Amounts, Option<Load>)> = BTreeMap::new();
    let mut volumes = Volumes::of(state, demand, peak);
    let each_fits = demand.each_chunk().zip(nodes).all(|(chunk, name)| {
        let Some(node) = state.nodes.get(name.as_ref()).filter(|node| serves(node)) else { return false };
        let (taken, Some(load)) =
            own.entry(name.as_ref()).or_insert_with(|| (Amounts::default(), peak(node)))
        else {
            return false;
        };
        let assigned = volumes.seen_from(node, load.assigned.clone() + taken);
        *taken += &chunk.amounts;
        volumes.take(node, &chunk.amounts);
        !node.offline && admits(load, demand).is_ok() && room(node, &assigned, chunk).is_ok()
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

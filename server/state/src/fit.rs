//! Whether chunks fit on a node. The scheduler places by [`room`], applying its decision checks again by
//! [`room`], and `qsub` refuses by it what could never fit.

use std::collections::BTreeMap;

use qorum_common::{attribute::node, limits, place::Arrangement, resource};

use crate::{Amounts, ChunkDemand, Demand, Load, Node, State};

/// Why a node takes no more of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    /// It has another value for this resource.
    Property(&'static str),
    /// Another job has it to itself.
    Exclusive,
    /// The job wants it to itself, and others are on it.
    Shared,
    /// It holds as many chunks as a node may. Only chunks that ask for next to nothing get so far.
    Crowded,
    /// Too little of this resource is free.
    Amount(&'static str),
}

/// What is assigned of each volume of shared scratch, which counts against every node that has it.
#[derive(Clone, Default)]
pub struct Volumes<'a>(BTreeMap<&'a str, u64>);

impl<'a> Volumes<'a> {
    pub fn of(state: &'a State) -> Self {
        let mut volumes = Self::default();
        state.nodes.values().for_each(|node| volumes.take(node, node.load.assigned));
        volumes
    }

    pub fn take(&mut self, node: &'a Node, amounts: Amounts) {
        if amounts.shared_scratch() > 0 {
            let assigned = self.0.entry(node.volume()).or_default();
            *assigned = assigned.saturating_add(amounts.shared_scratch());
        }
    }

    /// What is assigned on a node, with all that is assigned of its volume.
    pub fn seen_from(&self, node: &Node, assigned: Amounts) -> Amounts {
        self.0.get(node.volume()).map_or(assigned, |shared| assigned.with(resource::SCRATCH_SHARED, *shared))
    }
}

/// Whether a job may join those that make this load.
pub fn admits(load: Load, demand: &Demand) -> Result<(), Shortage> {
    match load {
        Load { exclusive: true, .. } => Err(Shortage::Exclusive),
        Load { chunks: 1.., .. } if demand.place.exclusive => Err(Shortage::Shared),
        Load { chunks: limits::CHUNKS.., .. } => Err(Shortage::Crowded),
        _ => Ok(()),
    }
}

/// How many of a chunk fit beside what is assigned: at least one.
pub fn room(node: &Node, assigned: Amounts, chunk: &ChunkDemand) -> Result<u64, Shortage> {
    for (name, wanted) in &chunk.properties {
        let offered = node.available.resource(node::RESOURCES_AVAILABLE, name);
        if !offered.is_some_and(|offered| offered.eq_ignore_ascii_case(wanted.as_bytes())) {
            return Err(Shortage::Property(name));
        }
    }
    let mut room = u64::MAX;
    for ((name, wanted), free) in chunk.amounts.iter().zip((node.capacity - assigned).0) {
        match free.checked_div(wanted) {
            Some(0) => return Err(Shortage::Amount(name)),
            Some(times) => room = room.min(times),
            None => {}
        }
    }
    Ok(room)
}

/// Whether the chunks fit on these nodes, one each in order, as the nodes are loaded now.
pub(crate) fn holds(state: &State, demand: &Demand, nodes: &[String]) -> bool {
    let mut own: BTreeMap<&str, Amounts> = BTreeMap::new();
    let mut volumes =
        if demand.total().shared_scratch() > 0 { Volumes::of(state) } else { Volumes::default() };
    let each_fits = demand.each_chunk().zip(nodes).all(|(chunk, name)| {
        let Some(node) = state.nodes.get(name.as_str()) else { return false };
        let taken = own.entry(name).or_default();
        let assigned = node.load.assigned + std::mem::replace(taken, *taken + chunk.amounts);
        let assigned = volumes.seen_from(node, assigned);
        volumes.take(node, chunk.amounts);
        !node.offline && admits(node.load, demand).is_ok() && room(node, assigned, chunk).is_ok()
    });
    let arranged = match demand.place.arrangement {
        Arrangement::Free => true,
        Arrangement::Pack => own.len() == 1,
        Arrangement::Scatter => own.len() == nodes.len(),
    };
    each_fits && arranged && nodes.len() as u64 == demand.chunk_count()
}

/// Why the defined nodes could never hold a job, even idle and up. None if they might, and also while
/// the size of some node is still unknown.
pub fn impossibility(state: &State, demand: &Demand) -> Option<String> {
    let scattered = demand.place.arrangement == Arrangement::Scatter;
    let reason = if demand.place.arrangement == Arrangement::Pack {
        too_few(state, &demand.packed(), false)
    } else if scattered && demand.chunk_count() > state.nodes.len() as u64 {
        Some(format!("{} chunks cannot be scattered over {} nodes", demand.chunk_count(), state.nodes.len()))
    } else {
        let mut distinct: Vec<&ChunkDemand> = demand.chunks.iter().collect();
        distinct.sort();
        distinct.dedup();
        distinct.into_iter().find_map(|chunk| too_few(state, chunk, scattered)).or_else(|| {
            let all =
                (demand.chunks.len() > 1 || demand.total().shared_scratch() > 0).then(|| capacity(state))?;
            let ((name, wanted), most) =
                demand.total().iter().zip(all.0).find(|((_, wanted), most)| wanted > most)?;
            Some(format!(
                "it asks for {} in all, and the nodes have {}",
                show(name, wanted),
                show(name, most)
            ))
        })
    };
    reason.filter(|_| !state.nodes.is_empty() && state.nodes.values().all(|node| node.facts.is_some()))
}

/// Of all nodes together, with each volume of shared scratch once.
fn capacity(state: &State) -> Amounts {
    let mut volumes: BTreeMap<&str, u64> = BTreeMap::new();
    let all = state.nodes.values().fold(Amounts::default(), |sum, node| {
        let size = volumes.entry(node.volume()).or_default();
        *size = node.capacity.shared_scratch().max(*size);
        sum + node.capacity
    });
    all.with(resource::SCRATCH_SHARED, volumes.into_values().fold(0, u64::saturating_add))
}

fn too_few(state: &State, chunk: &ChunkDemand, one_each: bool) -> Option<String> {
    let (mut places, mut shortage) = (0_u64, None);
    for node in state.nodes.values() {
        match room(node, Amounts::default(), chunk) {
            Ok(room) => places = places.saturating_add(if one_each { 1 } else { room }),
            // A lack of amount comes from a node with the right properties, and so says more.
            Err(lack) => shortage = shortage.max(Some(lack)),
        }
        if places >= chunk.count.into() {
            return None;
        }
    }
    Some(match shortage.filter(|_| places == 0) {
        Some(Shortage::Amount(name)) => {
            let unsized_chunk = ChunkDemand { amounts: Amounts::default(), ..chunk.clone() };
            let matching =
                state.nodes.values().filter(|node| room(node, Amounts::default(), &unsized_chunk).is_ok());
            let most = matching.map(|node| node.capacity.get(name)).max().unwrap_or(0);
            match chunk.amounts.get(name) {
                wanted if wanted > most => {
                    format!(
                        "it asks for {} on one node, and the most is {}",
                        show(name, wanted),
                        show(name, most)
                    )
                }
                wanted => format!("no node with {} has the rest of the chunk too", show(name, wanted)),
            }
        }
        Some(_) => {
            let properties: Vec<String> =
                chunk.properties.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("no node has {}", properties.join(" and "))
        }
        None => format!("it asks for {} such chunks, and the nodes can hold {places}", chunk.count),
    })
}

/// `mem=2gb`.
pub fn show(name: &str, amount: u64) -> String {
    format!("{name}={}", show_amount(name, amount))
}

pub fn show_amount(name: &str, amount: u64) -> String {
    let amount = i64::try_from(amount).unwrap_or(i64::MAX);
    resource::find(name).map_or_else(|| amount.to_string(), |resource| resource.kind.show_number(amount))
}

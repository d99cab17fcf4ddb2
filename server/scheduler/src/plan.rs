//! The nodes as they will be once the starts of this pass are applied, and first-fit placement on them.

use std::{cmp::Reverse, collections::BTreeMap};

use qorum_common::place::Arrangement;
use qorum_state::{
    Amounts, ChunkDemand, Demand, Load, Node, State,
    fit::{self, Shortage, Volumes},
};

use crate::UpNodes;

pub struct Plan<'a> {
    /// Those that may be given jobs.
    pub nodes: Vec<(&'a Node, Load)>,
    /// On all of them together.
    free: Amounts,
    pub volumes: Volumes<'a>,
}

/// Why a job does not fit now.
#[derive(Debug, Default)]
pub struct Obstacle {
    /// The chunk that found no room, by position in the request, and how many of it did.
    pub chunk: usize,
    pub placed: u64,
}

impl<'a> Plan<'a> {
    pub fn new(state: &'a State, up: &UpNodes) -> Self {
        let open = state.nodes.values().filter(|node| !node.offline && up.contains_key(&node.name));
        let nodes: Vec<_> = open.map(|node| (node, node.load)).collect();
        let free = nodes
            .iter()
            .fold(Amounts::default(), |free, (node, load)| free + (node.capacity - load.assigned));
        Self { nodes, free, volumes: Volumes::of(state) }
    }

    /// A quick test that rules out nearly everything on a full cluster.
    pub fn has_enough_in_all(&self, demand: &Demand) -> bool {
        demand.total() - self.free == Amounts::default()
    }

    /// A position in `nodes` for each chunk, in the order of the request.
    pub fn place(&self, demand: &Demand) -> Result<Vec<usize>, Obstacle> {
        if demand.place.arrangement == Arrangement::Pack {
            let whole = demand.packed();
            let node = (0..self.nodes.len())
                .find(|node| self.room(*node, Amounts::default(), &self.volumes, demand, &whole).is_ok());
            return node.map(|node| vec![node; demand.chunk_count() as usize]).ok_or_else(Obstacle::default);
        }
        // The choosiest chunks go first, so that the others do not take the only nodes that suit them.
        let mut order: Vec<usize> = (0..demand.chunks.len()).collect();
        order.sort_by_key(|at| Reverse((demand.chunks[*at].properties.len(), demand.chunks[*at].amounts)));
        let scattered = demand.place.arrangement == Arrangement::Scatter;
        let mut own: BTreeMap<usize, Amounts> = BTreeMap::new();
        let mut volumes = self.volumes.clone();
        let mut seats = vec![Vec::new(); demand.chunks.len()];
        for at in order {
            let (chunk, seats) = (&demand.chunks[at], &mut seats[at]);
            for node in 0..self.nodes.len() {
                let lacking = u64::from(chunk.count) - seats.len() as u64;
                let taken = own.get(&node).copied();
                match self.room(node, taken.unwrap_or_default(), &volumes, demand, chunk) {
                    _ if lacking == 0 => break,
                    Ok(room) if !(scattered && taken.is_some()) => {
                        let count = if scattered { 1 } else { room.min(lacking) };
                        own.insert(node, taken.unwrap_or_default() + chunk.amounts.times(count));
                        volumes.take(self.nodes[node].0, chunk.amounts.times(count));
                        seats.extend(std::iter::repeat_n(node, count as usize));
                    }
                    _ => {}
                }
            }
            if seats.len() < chunk.count as usize {
                return Err(Obstacle { chunk: at, placed: seats.len() as u64 });
            }
        }
        Ok(seats.concat())
    }

    /// How many of a chunk fit on a node of which the same job has already taken `own`.
    pub fn room(
        &self,
        node: usize,
        own: Amounts,
        volumes: &Volumes,
        demand: &Demand,
        chunk: &ChunkDemand,
    ) -> Result<u64, Shortage> {
        let (node, load) = self.nodes[node];
        match fit::room(node, volumes.seen_from(node, load.assigned + own), chunk) {
            wrong_node @ Err(Shortage::Property(_)) => wrong_node,
            room => fit::admits(load, demand).and(room),
        }
    }

    /// Loads the nodes with a placed job, and gives their names.
    pub fn take(&mut self, demand: &Demand, seats: &[usize]) -> Vec<String> {
        self.free = self.free - demand.total();
        let take = |(chunk, seat): (&ChunkDemand, &usize)| {
            let (node, load) = &mut self.nodes[*seat];
            load.add(chunk.amounts, demand.place.exclusive);
            self.volumes.take(node, chunk.amounts);
            node.name.to_string()
        };
        demand.each_chunk().zip(seats).map(take).collect()
    }
}

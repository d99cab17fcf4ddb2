//! The nodes as they will be once the starts of this pass are applied, and first-fit placement on them.

use std::{cmp::Reverse, collections::BTreeMap};

use qorum_common::place::Arrangement;
use qorum_state::{
    Amounts, ChunkDemand, Class, Demand, Load, Node, Pools, State,
    fit::{self, Shortage, Volumes},
};

use crate::UpNodes;

pub struct Plan<'a> {
    /// Those that may be given jobs.
    pub nodes: Vec<(&'a Node, Load)>,
    /// On all of them together.
    free: Amounts,
    pub volumes: Volumes<'a>,
    pub pools: Pools,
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
        let nodes: Vec<_> = open.map(|node| (node, node.load.clone())).collect();
        let free = nodes
            .iter()
            .fold(Amounts::default(), |free, (node, load)| free + &(node.capacity.clone() - &load.assigned));
        Self { nodes, free, volumes: Volumes::of(state), pools: state.pools.clone() }
    }

    /// A quick test that rules out nearly everything on a full cluster.
    pub fn has_enough_in_all(&self, demand: &Demand) -> bool {
        demand.total.fits_in(&self.free)
    }

    /// A position in `nodes` for each chunk, in the order of the request.
    pub fn place(&self, demand: &Demand) -> Result<Vec<usize>, Obstacle> {
        let Some(resource) = &demand.place.group else {
            return self.place_among(0..self.nodes.len(), demand);
        };
        let mut furthest = Obstacle::default();
        for members in fit::groups(self.nodes.iter().map(|(node, _)| *node), resource).values() {
            match self.place_among(members.iter().copied(), demand) {
                Ok(seats) => return Ok(seats),
                Err(obstacle) => furthest = std::cmp::max_by_key(furthest, obstacle, |it| it.placed),
            }
        }
        Err(furthest)
    }

    fn place_among(
        &self,
        mut nodes: impl Iterator<Item = usize> + Clone,
        demand: &Demand,
    ) -> Result<Vec<usize>, Obstacle> {
        let nothing = Amounts::default();
        if demand.place.arrangement == Arrangement::Pack {
            let whole = demand.packed();
            let node = nodes.find(|node| self.room(*node, &nothing, &self.volumes, demand, &whole).is_ok());
            return node.map(|node| vec![node; demand.chunk_count() as usize]).ok_or_else(Obstacle::default);
        }
        // The choosiest chunks go first, so that the others do not take the only nodes that suit them.
        let mut order: Vec<usize> = (0..demand.chunks.len()).collect();
        order.sort_by_key(|at| Reverse((demand.chunks[*at].properties.len(), &demand.chunks[*at].amounts)));
        let scattered = demand.place.arrangement == Arrangement::Scatter;
        let mut own: BTreeMap<usize, Amounts> = BTreeMap::new();
        let mut volumes = self.volumes.clone();
        let mut seats = vec![Vec::new(); demand.chunks.len()];
        for at in order {
            let (chunk, seats) = (&demand.chunks[at], &mut seats[at]);
            for node in nodes.clone() {
                let lacking = u64::from(chunk.count) - seats.len() as u64;
                let taken = own.get(&node);
                match self.room(node, taken.unwrap_or(&nothing), &volumes, demand, chunk) {
                    _ if lacking == 0 => break,
                    Ok(room) if !(scattered && taken.is_some()) => {
                        let count = if scattered { 1 } else { room.min(lacking) };
                        let amounts = chunk.amounts.times(count);
                        *own.entry(node).or_default() += &amounts;
                        volumes.take(self.nodes[node].0, &amounts);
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
    pub fn room<'b>(
        &self,
        node: usize,
        own: &Amounts,
        volumes: &Volumes,
        demand: &Demand,
        chunk: &'b ChunkDemand,
    ) -> Result<u64, Shortage<'b>> {
        let (node, load) = &self.nodes[node];
        match fit::room(node, &volumes.seen_from(node, load.assigned.clone() + own), chunk) {
            wrong_node @ Err(Shortage::Property(_)) => wrong_node,
            room => fit::admits(load, demand).and(room),
        }
    }

    /// Loads the nodes with a placed job, and gives their names.
    pub fn take(&mut self, class: &Class, seats: &[usize]) -> Vec<String> {
        let demand = &class.demand;
        self.free -= &demand.total;
        self.pools.take(class);
        let take = |(chunk, seat): (&ChunkDemand, &usize)| {
            let (node, load) = &mut self.nodes[*seat];
            load.add(&chunk.amounts, demand.place.exclusive);
            self.volumes.take(node, &chunk.amounts);
            node.name.to_string()
        };
        demand.each_chunk().zip(seats).map(take).collect()
    }
}

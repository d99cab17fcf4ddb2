//! The nodes as they will be once the starts of this pass are applied, and first-fit placement on them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use qorum_common::place::Arrangement;
use qorum_state::{
    Amounts, ChunkDemand, Class, Demand, Load, Node, Running, State,
    fit::{self, Shortage, Volumes},
};

use crate::UpNodes;

/// Comparing costs a look at every node for each.
const MOST_KINDS_COMPARED: usize = 16;

pub struct Plan<'a> {
    /// Those that may be given jobs.
    pub nodes: Vec<(&'a Node, Load)>,
    /// On all of them together.
    free: Amounts,
    pub volumes: Volumes<'a>,
    pub running: Running,
    pub state: &'a State,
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
        Self { nodes, free, volumes: Volumes::of(state), running: state.running.clone(), state }
    }

    /// A quick test that rules out nearly everything on a full cluster.
    pub fn has_enough_in_all(&self, demand: &Demand) -> bool {
        demand.total.fits_in(&self.free)
    }

    /// Whether the limits, and what the server and its queue have available, allow one more of a class.
    pub fn allows(&self, class: &Class) -> bool {
        self.running.lack(self.state, class).is_none() && self.state.run_limit(&self.running, class).is_none()
    }

    /// A position in `nodes` for each chunk, in the order of the request.
    pub fn place(&self, class: &Class) -> Result<Vec<usize>, Obstacle> {
        let (demand, serves) = (&class.demand, self.state.serves(&class.queue));
        let is_open = |node: &usize| serves(self.nodes[*node].0);
        let Some(resource) = &demand.place.group else {
            return self.place_among((0..self.nodes.len()).filter(is_open), demand);
        };
        let mut furthest = Obstacle::default();
        for members in fit::groups(self.nodes.iter().map(|(node, _)| *node), resource).values() {
            match self.place_among(members.iter().copied().filter(is_open), demand) {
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
        let suited = |chunk| match demand.chunks.len() {
            2..=MOST_KINDS_COMPARED => nodes
                .clone()
                .filter(|node| self.room(*node, &nothing, &self.volumes, demand, chunk).is_ok())
                .count(),
            _ => 0,
        };
        let mut order: Vec<_> = demand.chunks.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, chunk)| {
            (suited(chunk), Reverse((chunk.properties.len(), &chunk.amounts)))
        });
        // Filling each node in turn leaves the largest holes, but unlike chunks may fit only side by side.
        self.seat(nodes.clone(), demand, &order, u64::MAX).or_else(|obstacle| {
            match demand.place.arrangement {
                Arrangement::Free if order.len() > 1 => {
                    self.seat(nodes, demand, &order, 1).map_err(|_| obstacle)
                }
                _ => Err(obstacle),
            }
        })
    }

    /// Goes round the nodes, and puts at most `at_once` of a chunk on each before the next.
    fn seat(
        &self,
        nodes: impl Iterator<Item = usize> + Clone,
        demand: &Demand,
        order: &[(usize, &ChunkDemand)],
        at_once: u64,
    ) -> Result<Vec<usize>, Obstacle> {
        let (scattered, nothing) = (demand.place.arrangement == Arrangement::Scatter, Amounts::default());
        let mut own: BTreeMap<usize, Amounts> = BTreeMap::new();
        let mut volumes = self.volumes.clone();
        let mut seats = vec![Vec::new(); demand.chunks.len()];
        for &(at, chunk) in order {
            let (seats, mut unvisited, mut with_room) = (&mut seats[at], nodes.clone(), VecDeque::new());
            while seats.len() < chunk.count as usize {
                let lacking = u64::from(chunk.count) - seats.len() as u64;
                let node = unvisited.next().or_else(|| with_room.pop_front());
                let node = node.ok_or(Obstacle { chunk: at, placed: seats.len() as u64 })?;
                let taken = own.get(&node);
                let room = self.room(node, taken.unwrap_or(&nothing), &volumes, demand, chunk);
                let Some(room) = room.ok().filter(|_| !(scattered && taken.is_some())) else { continue };
                let count = if scattered { 1 } else { room.min(lacking).min(at_once) };
                let amounts = chunk.amounts.times(count);
                *own.entry(node).or_default() += &amounts;
                volumes.take(self.nodes[node].0, &amounts);
                seats.extend(std::iter::repeat_n(node, count as usize));
                with_room.extend((room > count).then_some(node));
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
        self.running.take(class);
        let take = |(chunk, seat): (&ChunkDemand, &usize)| {
            let (node, load) = &mut self.nodes[*seat];
            load.add(&chunk.amounts, demand.place.exclusive);
            self.volumes.take(node, &chunk.amounts);
            node.name.to_string()
        };
        demand.each_chunk().zip(seats).map(take).collect()
    }
}

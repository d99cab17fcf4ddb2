//! Places the chunks of one job on nodes with given loads.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use qorum_common::place::Arrangement;
use qorum_state::{
    Amounts, ChunkDemand, Class, Demand, Load, Window,
    fit::{self, Shortage, Volumes},
};

use crate::plan::{Berth, Plan};

/// Comparing costs a look at every node for each.
const MOST_KINDS_COMPARED: usize = 16;

/// The nodes as one job would find them.
pub struct Floor<'a, F> {
    plan: &'a Plan<'a>,
    class: &'a Class,
    /// None for a node that is closed to it.
    load: F,
    pub volumes: Volumes<'a>,
}

/// Why a job does not fit.
#[derive(Debug, Default)]
pub struct Obstacle {
    /// The chunk that found no room, by position in the request, and how many of it did.
    pub chunk: usize,
    pub placed: u64,
}

impl<'a, F: Fn(&Berth) -> Option<Load>> Floor<'a, F> {
    pub fn new(plan: &'a Plan<'a>, class: &'a Class, load: F) -> Self {
        let volumes = Volumes::of(plan.state, &class.demand, |node| match plan.berth(&node.name) {
            Some(berth) => load(berth),
            // What is booked of a volume on a node that is out of service stays booked.
            None => plan.calendar.peak(
                node,
                node.jobs.values(),
                plan.now,
                Window::of(plan.now, class.walltime),
                None,
            ),
        });
        Self { plan, class, load, volumes }
    }

    /// A position among the plan's nodes for each chunk, in the order of the request.
    pub fn place(&self) -> Result<Vec<usize>, Obstacle> {
        let (demand, serves) = (&self.class.demand, self.plan.state.serves(&self.class.queue));
        let (berths, order) = (&self.plan.berths, self.plan.order());
        let is_open = |at: &usize| serves(berths[*at].node);
        let Some(resource) = &demand.place.group else {
            return self.place_among(order.iter().copied().filter(is_open), demand);
        };
        let mut furthest = Obstacle::default();
        for members in fit::groups(order.iter().map(|at| berths[*at].node), resource).values() {
            match self.place_among(members.iter().map(|at| order[*at]).filter(is_open), demand) {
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
            let node = nodes.find(|node| self.room(*node, &nothing, &self.volumes, &whole).is_ok());
            return node.map(|node| vec![node; demand.chunk_count() as usize]).ok_or_else(Obstacle::default);
        }
        // The choosiest chunks go first, so that the others do not take the only nodes that suit them.
        let suited = |chunk| match demand.chunks.len() {
            2..=MOST_KINDS_COMPARED => {
                nodes.clone().filter(|node| self.room(*node, &nothing, &self.volumes, chunk).is_ok()).count()
            }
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
                let room = self.room(node, taken.unwrap_or(&nothing), &volumes, chunk);
                let Some(room) = room.ok().filter(|_| !(scattered && taken.is_some())) else { continue };
                let count = if scattered { 1 } else { room.min(lacking).min(at_once) };
                let amounts = chunk.amounts.times(count);
                *own.entry(node).or_default() += &amounts;
                volumes.take(self.plan.berths[node].node, &amounts);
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
        chunk: &'b ChunkDemand,
    ) -> Result<u64, Shortage<'b>> {
        let berth = &self.plan.berths[node];
        let load = (self.load)(berth).ok_or(Shortage::Unreserved)?;
        match fit::room(berth.node, &volumes.seen_from(berth.node, load.assigned.clone() + own), chunk) {
            wrong_node @ Err(Shortage::Property(_)) => wrong_node,
            room => fit::admits(&load, &self.class.demand).and(room),
        }
    }

    /// What is left of a node.
    pub fn free(&self, node: usize) -> Amounts {
        let berth = &self.plan.berths[node];
        let free =
            |load: Load| berth.node.capacity.clone() - &self.volumes.seen_from(berth.node, load.assigned);
        (self.load)(berth).map(free).unwrap_or_default()
    }
}

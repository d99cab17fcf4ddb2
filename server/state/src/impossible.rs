//! Why the defined nodes could never hold a job, even idle and up.

use std::collections::BTreeMap;

use qorum_common::{attribute::server, place::Arrangement, resource};

use crate::{
    Amounts, ChunkDemand, Demand, Node, State,
    fit::{self, Shortage},
};

impl State {
    /// None if they might, and also while the size of some node is still unknown, or more may come.
    pub fn impossibility(&self, demand: &Demand) -> Option<String> {
        let reason = among(&|| self.nodes.values(), demand).or_else(|| self.ungroupable(demand));
        reason.filter(|_| {
            !self.nodes.is_empty()
                && self.nodes.values().all(|node| node.facts.is_some())
                && !self.is_on(server::NODES_ON_DEMAND)
        })
    }

    fn ungroupable(&self, demand: &Demand) -> Option<String> {
        let resource = demand.place.group.as_ref()?;
        let nodes: Vec<&Node> = self.nodes.values().collect();
        let mut largest = None;
        for (value, members) in fit::groups(nodes.iter().copied(), resource) {
            let members = || members.iter().map(|at| nodes[*at]);
            let reason = among(&members, demand)?;
            largest = largest.max(Some((capacity(members()).ncpus(), value, reason)));
        }
        Some(match largest {
            Some((_, value, reason)) => {
                format!("it fits in no one {resource}; in the largest, {}, {reason}", value.escape_ascii())
            }
            None => format!("no node has a {resource} to group by"),
        })
    }
}

fn among<'a, I: Iterator<Item = &'a Node>>(nodes: &impl Fn() -> I, demand: &Demand) -> Option<String> {
    let (arrangement, chunks) = (demand.place.arrangement, demand.chunk_count());
    let scattered = arrangement == Arrangement::Scatter;
    if arrangement == Arrangement::Pack {
        return too_few(nodes, &demand.packed(), false);
    }
    if scattered && nodes().nth(chunks as usize - 1).is_none() {
        return Some(format!("{chunks} chunks cannot be scattered over {} nodes", nodes().count()));
    }
    let mut distinct: Vec<&ChunkDemand> = demand.chunks.iter().collect();
    distinct.sort();
    distinct.dedup();
    distinct.into_iter().find_map(|chunk| too_few(nodes, chunk, scattered)).or_else(|| {
        let all =
            (demand.chunks.len() > 1 || demand.total.shared_scratch() > 0).then(|| capacity(nodes()))?;
        let (resource, wanted, most) = demand.total.beside(&all).find(|(_, wanted, most)| wanted > most)?;
        Some(format!(
            "it asks for {} in all, and the nodes have {}",
            resource.show(wanted),
            resource.show(most)
        ))
    })
}

/// Of the nodes together, with each volume of shared scratch once.
fn capacity<'a>(nodes: impl Iterator<Item = &'a Node>) -> Amounts {
    let mut volumes: BTreeMap<&str, u64> = BTreeMap::new();
    let all = nodes.fold(Amounts::default(), |sum, node| {
        let size = volumes.entry(node.volume()).or_default();
        *size = node.capacity.shared_scratch().max(*size);
        sum + &node.capacity
    });
    all.with(resource::SCRATCH_SHARED, volumes.into_values().fold(0, u64::saturating_add))
}

fn too_few<'a, I: Iterator<Item = &'a Node>>(
    nodes: &impl Fn() -> I,
    chunk: &ChunkDemand,
    one_each: bool,
) -> Option<String> {
    let (mut places, mut shortage, idle) = (0_u64, None, Amounts::default());
    for node in nodes() {
        match fit::room(node, &idle, chunk) {
            Ok(room) => places = places.saturating_add(if one_each { 1 } else { room }),
            // A lack of amount comes from a node with the right properties, and so says more.
            Err(lack) => shortage = shortage.max(Some(lack)),
        }
        if places >= chunk.count.into() {
            return None;
        }
    }
    Some(match shortage.filter(|_| places == 0) {
        Some(Shortage::Amount(resource)) => {
            let unsized_chunk = ChunkDemand { amounts: Amounts::default(), ..chunk.clone() };
            let matching = nodes().filter(|node| fit::room(node, &idle, &unsized_chunk).is_ok());
            let most = matching.map(|node| node.capacity.get(&resource.name)).max().unwrap_or(0);
            match chunk.amounts.get(&resource.name) {
                wanted if wanted > most => {
                    format!(
                        "it asks for {} on one node, and the most is {}",
                        resource.show(wanted),
                        resource.show(most)
                    )
                }
                wanted => format!("no node with {} has the rest of the chunk too", resource.show(wanted)),
            }
        }
        Some(_) => {
            let properties: Vec<String> = chunk.properties.iter().map(ToString::to_string).collect();
            let numbers = chunk.properties.iter().map(|it| &it.resource).filter(|it| it.kind.is_number());
            let most = numbers.filter_map(|resource| {
                let most = nodes().filter_map(|node| resource.amount(node.offer(&resource.name)?)).max()?;
                Some(format!("; the most is {}", resource.show(most)))
            });
            format!("no node has {}{}", properties.join(" and "), most.collect::<String>())
        }
        None => format!("it asks for {} such chunks, and the nodes can hold {places}", chunk.count),
    })
}

//! Why the defined nodes could never hold a job, even idle and up.

use std::collections::BTreeMap;

use qorum_common::{attribute::server, place::Arrangement, resource};

use crate::{
    Amounts, ChunkDemand, Class, Demand, Node, Property, State,
    fit::{self, Shortage},
};

impl State {
    /// None if they might, and also while the size of some node is still unknown, or more may come.
    pub fn impossibility(&self, class: &Class) -> Option<String> {
        let (serves, demand) = (self.serves(&class.queue), &class.demand);
        let nodes = || self.nodes.values().filter(|node| serves(node));
        let mut reason = among(&nodes, demand).or_else(|| ungroupable(nodes(), demand));
        if !self.queues_with_nodes.is_empty() {
            reason =
                reason.map(|reason| format!("{reason}, among the nodes that queue {} may use", class.queue));
        }
        reason.filter(|_| {
            !self.nodes.is_empty()
                && self.nodes.values().all(|node| node.facts.is_some())
                && !self.is_on(server::NODES_ON_DEMAND)
        })
    }
}

fn ungroupable<'a>(nodes: impl Iterator<Item = &'a Node>, demand: &Demand) -> Option<String> {
    let resource = demand.place.group.as_ref()?;
    let nodes: Vec<&Node> = nodes.collect();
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

fn among<'a, I: Iterator<Item = &'a Node>>(nodes: &impl Fn() -> I, demand: &Demand) -> Option<String> {
    let (arrangement, chunks) = (demand.place.arrangement, demand.chunk_count());
    let scattered = arrangement == Arrangement::Scatter;
    if arrangement == Arrangement::Pack {
        return too_few(nodes, &demand.packed(), false);
    }
    if scattered && nodes().nth(chunks as usize - 1).is_none() {
        return Some(format!("{chunks} chunks cannot be scattered over {} nodes", nodes().count()));
    }
    let mut kinds: BTreeMap<_, ChunkDemand> = BTreeMap::new();
    let mut on_hosts: BTreeMap<&Property, ChunkDemand> = BTreeMap::new();
    for chunk in &demand.chunks {
        let none = || ChunkDemand { count: 0, ..chunk.clone() };
        kinds.entry((&chunk.amounts, &chunk.properties)).or_insert_with(none).count += chunk.count;
        let names_host = |it: &&Property| it.resource.name == resource::HOST && !it.wanted.starts_with('^');
        if let Some(host) = chunk.properties.iter().find(names_host).filter(|_| demand.chunks.len() > 1) {
            let sum =
                on_hosts.entry(host).or_insert_with(|| ChunkDemand { amounts: Amounts::default(), ..none() });
            sum.amounts += &chunk.amounts.times(chunk.count.into());
            sum.count = if scattered { sum.count + chunk.count } else { 1 };
        }
    }
    kinds.values().chain(on_hosts.values()).find_map(|chunk| too_few(nodes, chunk, scattered)).or_else(|| {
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

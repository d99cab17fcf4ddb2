//! Torque's ways to ask for nodes, as chunks: `nodes=2:ppn=4:gpus=1:bigmem+node7`, `procs` and `feature`.

use qorum_proto::Refusal;

use crate::{
    attribute::Kind,
    catalogue::Catalogue,
    error, limits, quoted, resource,
    select::{Chunk, Select},
    whole_number,
};

/// A job's GPUs are its own whatever their compute mode, so these ask for nothing more.
const GPU_MODES: [&str; 5] = ["default", "shared", "exclusive", "exclusive_process", "exclusive_thread"];

pub struct Nodes {
    pub select: Select,
    /// It ends in `#excl`.
    pub exclusive: bool,
}

fn illegal(advice: impl ToString) -> Refusal {
    error::ILLEGAL_VALUE.naming(" Resource_List.nodes", advice)
}

pub fn nodes(text: &str, catalogue: &Catalogue) -> Result<Nodes, Refusal> {
    let (text, exclusive) = match text.split_once('#') {
        None => (text, false),
        Some((text, "shared")) => (text, false),
        Some((text, "excl")) => (text, true),
        Some((_, other)) => {
            return Err(illegal(format!("{} cannot follow #: give excl or shared", quoted(other))));
        }
    };
    let chunks = text.split('+').take(limits::CHUNKS as usize + 1).map(|spec| node(spec, catalogue));
    let mut chunks: Vec<Chunk> = chunks.collect::<Result<_, _>>()?;
    if chunks.iter().any(|chunk| chunk.get(resource::MPIPROCS).is_some()) {
        for chunk in chunks.iter_mut().filter(|chunk| chunk.get(resource::NCPUS).is_none()) {
            with_processes(chunk, "1", catalogue)?;
        }
    }
    Ok(Nodes { select: Select::of(chunks)?, exclusive })
}

fn node(spec: &str, catalogue: &Catalogue) -> Result<Chunk, Refusal> {
    let malformed =
        || illegal(format!("{} names no nodes: give a count or a host, as in 2:ppn=4", quoted(spec)));
    let mut chunk = Chunk { count: 1, resources: Vec::new() };
    for (position, part) in spec.split(':').enumerate() {
        match part.split_once('=') {
            _ if part.is_empty() || part.ends_with('=') => return Err(malformed()),
            None if position == 0 && part.bytes().all(|byte| byte.is_ascii_digit()) => {
                chunk.count = whole_number(part).filter(|count| *count > 0).ok_or_else(malformed)?;
            }
            None if position == 0 && !is_property(part, catalogue) => {
                chunk.add(resource::HOST, part, catalogue)?
            }
            None if chunk.get(resource::NGPUS).is_some() && GPU_MODES.contains(&part) => {}
            None => add_property(&mut chunk, part, catalogue)?,
            Some((name, count)) if name.eq_ignore_ascii_case("ppn") => {
                whole_number::<u32>(count).filter(|count| *count > 0).ok_or_else(malformed)?;
                with_processes(&mut chunk, count, catalogue)?;
            }
            Some((name, count)) if name.eq_ignore_ascii_case("gpus") => {
                chunk.add(resource::NGPUS, count, catalogue)?
            }
            Some((name, value)) => chunk.add(name, value, catalogue)?,
        }
    }
    Ok(chunk)
}

fn with_processes(chunk: &mut Chunk, count: &str, catalogue: &Catalogue) -> Result<(), Refusal> {
    [resource::NCPUS, resource::MPIPROCS].into_iter().try_for_each(|name| chunk.add(name, count, catalogue))
}

pub fn procs(count: u32, catalogue: &Catalogue) -> Result<Chunk, Refusal> {
    let mut chunk = Chunk { count, resources: Vec::new() };
    with_processes(&mut chunk, "1", catalogue).map(|()| chunk)
}

/// Adds each of `a:b` or `a&b` to a chunk.
pub fn add_features(chunk: &mut Chunk, features: &str, catalogue: &Catalogue) -> Result<(), Refusal> {
    features.split([':', '&']).try_for_each(|name| add_property(chunk, name, catalogue))
}

fn is_property(name: &str, catalogue: &Catalogue) -> bool {
    catalogue.find(name).is_some_and(|resource| resource.kind == Kind::Boolean)
}

fn add_property(chunk: &mut Chunk, name: &str, catalogue: &Catalogue) -> Result<(), Refusal> {
    match catalogue.find(name) {
        Some(resource) if resource.kind != Kind::Boolean => {
            Err(illegal(format!("{} is no property: give it a value", resource.name)))
        }
        Some(resource) if chunk.get(&resource.name) == Some("True") => Ok(()),
        _ => chunk.add(name, "True", catalogue),
    }
}

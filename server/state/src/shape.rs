//! A job's chunks, from whichever way it asked for them: `select`, Torque's `nodes` and `procs`, or only totals.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Attributes, Kind, job},
    catalogue::Catalogue,
    error, limits,
    resource::{self, Resource, Role, built_in},
    select::{Chunk, Select},
    torque,
};
use qorum_proto::Refusal;

use crate::request::{Rules, value};

pub(crate) struct Shape {
    pub select: Select,
    /// Unless the job says otherwise.
    pub place: String,
    /// The job gave no `select`.
    pub is_derived: bool,
}

/// Whether a resource that a job asked for gives way when `qalter` sets another.
pub(crate) fn is_replaced_by(old: &str, new: &str, catalogue: &Catalogue) -> bool {
    match new {
        resource::SELECT => {
            [resource::NODES, resource::PROCS].contains(&old)
                || catalogue.find(old).is_some_and(|it| it.is_in_chunks())
        }
        resource::NODES | resource::PROCS => [resource::SELECT, resource::NCPUS].contains(&old),
        resource::WALLTIME => [resource::MIN_WALLTIME, resource::MAX_WALLTIME].contains(&old),
        resource::MIN_WALLTIME => old == resource::WALLTIME,
        _ => false,
    }
}

impl Rules<'_> {
    pub(crate) fn shape(&self, asked: &Attributes) -> Result<Shape, Refusal> {
        let listed = asked.iter().filter(|entry| entry.key == job::RESOURCES);
        let loose: Vec<(Resource, String)> = listed
            .filter_map(|entry| {
                Some((self.catalogue.find(entry.resource)?, entry.value.to_str_lossy().into_owned()))
            })
            .filter(|(resource, _)| resource.is_in_chunks())
            .collect();
        check_copies(loose.len(), 1)?;
        let of_torque =
            [resource::NODES, resource::PROCS].into_iter().find(|name| value(asked, name).is_some());
        let usual =
            |place: &str| self.job_default(built_in(resource::PLACE)).unwrap_or_else(|| place.to_owned());
        let mut shape = match (value(asked, resource::SELECT), of_torque, loose.first()) {
            (Some(_), Some(name), _) => {
                return Err(error::NODES_WITH_SELECT
                    .naming(format!(": {name}"), format!("give select or {name}, not both")));
            }
            (Some(_), _, Some((resource, _))) => {
                let advice = format!("put it in the chunks: -l select=1:{}=...", resource.name);
                return Err(error::JOB_WIDE_WITH_SELECT.naming(format!(": {}", resource.name), advice));
            }
            (Some(text), ..) => Shape {
                select: Select::parse(&text, self.catalogue)?,
                place: usual("free"),
                is_derived: false,
            },
            (None, Some(_), _) => self.of_torque(asked, &loose)?,
            (None, None, _) => {
                Shape { select: Select(vec![self.one_chunk(loose)]), place: usual("pack"), is_derived: true }
            }
        };
        if let Some(features) = value(asked, resource::FEATURE) {
            check_copies(features.split([':', '&']).count(), shape.select.0.len())?;
            shape
                .select
                .0
                .iter_mut()
                .try_for_each(|chunk| torque::add_features(chunk, &features, self.catalogue))?;
        }
        Ok(shape)
    }

    fn one_chunk(&self, mut resources: Vec<(Resource, String)>) -> Chunk {
        for resource in self.catalogue.iter().filter(|resource| resource.is_in_chunks()) {
            if resources.iter().all(|(given, _)| given.name != resource.name) {
                let cpus =
                    || (resource.name == resource::NCPUS).then(|| self.chunk_default(resource)).flatten();
                resources
                    .extend(self.job_default(resource).or_else(cpus).map(|value| (resource.clone(), value)));
            }
        }
        resources.sort();
        Chunk { count: 1, resources }
    }

    fn of_torque(&self, asked: &Attributes, loose: &[(Resource, String)]) -> Result<Shape, Refusal> {
        let nodes =
            value(asked, resource::NODES).map(|text| torque::nodes(&text, self.catalogue)).transpose()?;
        let is_exclusive = nodes.as_ref().is_some_and(|nodes| nodes.exclusive);
        let mut chunks = nodes.map_or_else(Vec::new, |nodes| nodes.select.0);
        let procs = asked.amount(job::RESOURCES, resource::PROCS);
        if procs == Some(0) {
            return Err(error::ILLEGAL_VALUE.naming(" Resource_List.procs", "ask for one at the least"));
        }
        chunks.extend(procs.map(|count| torque::procs(count as u32, self.catalogue)).transpose()?);
        let mut select = Select::of(chunks)?;
        check_copies(loose.len(), select.0.len())?;
        let mut hosts = BTreeSet::new();
        let repeats_host =
            select.0.iter().filter_map(|chunk| chunk.get(resource::HOST)).any(|host| !hosts.insert(host));
        loose.iter().try_for_each(|(resource, value)| spread(&mut select, resource, value))?;
        for chunk in select.0.iter_mut().filter(|chunk| chunk.get(resource::NCPUS).is_none()) {
            chunk.resources.insert(0, (built_in(resource::NCPUS).clone(), "1".into()));
        }
        let place = [
            if procs.is_some() || repeats_host { "free" } else { "scatter" },
            if is_exclusive { ":excl" } else { "" },
        ];
        Ok(Shape { select, place: place.concat(), is_derived: true })
    }
}

fn check_copies(resources: usize, chunks: usize) -> Result<(), Refusal> {
    let (in_one, in_all) = (limits::CHUNK_RESOURCES, limits::COPIED_RESOURCES);
    if resources <= in_one && resources * chunks <= in_all {
        return Ok(());
    }
    let advice = format!(
        "at most {in_one} resources can be given to a chunk, and {in_all} to all kinds of chunk together"
    );
    Err(error::ILLEGAL_VALUE.naming(" Resource_List.select", advice))
}

/// Gives each chunk an equal part of a total, rounded up, or the same value of anything else.
fn spread(select: &mut Select, resource: &Resource, value: &str) -> Result<(), Refusal> {
    let total = resource.amount(value).filter(|_| resource.role != Role::Matched && resource.has_total());
    if select.0.iter().any(|chunk| chunk.get(&resource.name).is_some()) {
        let each = select
            .0
            .iter()
            .map(|chunk| chunk.amount(&resource.name).unwrap_or(0).saturating_mul(chunk.count.into()));
        if total == Some(each.fold(0, u64::saturating_add)) {
            return Ok(());
        }
        let advice =
            format!("nodes or procs already says how much {} it needs: leave one out", resource.name);
        return Err(error::NODES_WITH_SELECT.naming(format!(": {}", resource.name), advice));
    }
    let unit = if resource.kind == Kind::Size { 1024 } else { 1 };
    let part =
        total.map(|total| resource.show_amount(total.div_ceil(select.chunk_count()).next_multiple_of(unit)));
    let part = part.unwrap_or_else(|| value.to_owned());
    select.0.iter_mut().for_each(|chunk| chunk.resources.push((resource.clone(), part.clone())));
    Ok(())
}

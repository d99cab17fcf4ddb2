//! Completes a job's `Resource_List`: defaults, a `select`, totals, and the check against limits.

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Attributes, Entry, Key, Kind, job, queue, server},
    error, limits,
    resource::{self, Resource},
    select::{Chunk, Select},
    size::Size,
};
use qorum_proto::Refusal;

/// Of a job that gave no `select`.
const IMPLICIT_PLACE: &str = "pack";

/// A queue's settings, over the server's.
pub struct Rules<'a> {
    pub queue_name: &'a str,
    pub queue: &'a Attributes,
    pub server: &'a Attributes,
}

pub struct Completed {
    pub attributes: Attributes,
    pub implicit_select: bool,
    pub default_walltime: bool,
}

impl Rules<'_> {
    fn setting(&self, in_queue: Key, in_server: Key, resource: &Resource) -> Option<&[u8]> {
        self.queue
            .resource(in_queue, resource.name)
            .or_else(|| self.server.resource(in_server, resource.name))
    }

    fn maximum(&self, resource: &Resource) -> Option<&[u8]> {
        self.setting(queue::RESOURCES_MAX, server::RESOURCES_MAX, resource)
    }

    /// Lowered to the maximum, so that a default never gets a job refused.
    fn default(&self, in_queue: Key, in_server: Key, resource: &Resource) -> Option<String> {
        let default = self.setting(in_queue, in_server, resource)?;
        let lower = self.maximum(resource).filter(|most| resource.kind.compare(most, default).is_lt());
        Some(lower.unwrap_or(default).to_str_lossy().into_owned())
    }

    fn job_default(&self, resource: &Resource) -> Option<String> {
        self.default(queue::RESOURCES_DEFAULT, server::RESOURCES_DEFAULT, resource)
    }

    fn chunk_default(&self, resource: &Resource) -> Option<String> {
        let one_cpu = || (resource.name == resource::NCPUS).then(|| "1".to_owned());
        self.default(queue::DEFAULT_CHUNK, server::DEFAULT_CHUNK, resource).or_else(one_cpu)
    }

    /// From attributes that hold only what was asked for.
    pub fn complete(&self, asked: &Attributes) -> Result<Completed, Refusal> {
        let value =
            |name| asked.resource(job::RESOURCES, name).map(|value| value.to_str_lossy().into_owned());
        let in_chunks = || resource::TABLE.iter().filter(|resource| resource.is_in_chunks());
        let mut added: Vec<(&str, String)> = Vec::new();

        let implicit_select = value(resource::SELECT).is_none();
        let mut select = match value(resource::SELECT) {
            Some(text) => {
                if let Some(resource) = in_chunks().find(|resource| value(resource.name).is_some()) {
                    let advice = format!("put it in the chunks: -l select=1:{}=...", resource.name);
                    return Err(error::JOB_WIDE_WITH_SELECT.naming(format!(": {}", resource.name), advice));
                }
                text.parse::<Select>()?
            }
            None => {
                let mut resources: Vec<_> = in_chunks()
                    .filter_map(|resource| {
                        let cpus =
                            || self.chunk_default(resource).filter(|_| resource.name == resource::NCPUS);
                        Some((
                            resource,
                            value(resource.name).or_else(|| self.job_default(resource)).or_else(cpus)?,
                        ))
                    })
                    .collect();
                resources.sort_by_key(|(resource, _)| resource.name);
                let select = Select(vec![Chunk { count: 1, resources }]);
                added.push((resource::SELECT, select.to_string()));
                select
            }
        };

        let pmem = resource::find(resource::PMEM).expect("built in");
        let pmem = value(pmem.name).or_else(|| self.job_default(pmem)).and_then(|pmem| pmem.parse().ok());
        select.0.iter_mut().for_each(|chunk| infer_mem(chunk, pmem));
        for resource in in_chunks() {
            if let Some(default) = self.chunk_default(resource) {
                let lacking = select.0.iter_mut().filter(|chunk| !settles(chunk, resource));
                lacking.for_each(|chunk| chunk.resources.push((resource, default.clone())));
            }
            if resource.has_total() {
                added.extend(total(&select, resource)?.map(|total| (resource.name, total)));
            }
        }
        added.push((resource::NODECT, select.chunk_count().to_string()));

        let [walltime, place] =
            [resource::WALLTIME, resource::PLACE].map(|name| resource::find(name).expect("built in"));
        let default_walltime = value(walltime.name).is_none();
        if default_walltime {
            let most = || self.maximum(walltime).map(|most| most.to_str_lossy().into_owned());
            added.extend(self.job_default(walltime).or_else(most).map(|default| (walltime.name, default)));
        }
        for name in
            [resource::CPUT, resource::PMEM, resource::PVMEM].into_iter().filter(|name| value(name).is_none())
        {
            let limit = resource::find(name).expect("built in");
            let most = || self.maximum(limit).map(|most| most.to_str_lossy().into_owned());
            added.extend(self.job_default(limit).or_else(most).map(|default| (name, default)));
        }
        if value(place.name).is_none() {
            let usual = || if implicit_select { IMPLICIT_PLACE } else { "free" }.to_owned();
            added.push((place.name, self.job_default(place).unwrap_or_else(usual)));
        }

        let schedselect = select.to_string();
        let added = added.iter().map(|(resource, value)| Entry {
            key: job::RESOURCES,
            resource,
            value: value.as_bytes(),
        });
        let schedselect = Entry { key: job::SCHEDSELECT, resource: "", value: schedselect.as_bytes() };
        let attributes = asked.iter().chain(added).chain([schedselect]).collect();
        self.check_limits(&attributes)?;
        Ok(Completed { attributes, implicit_select, default_walltime })
    }

    pub fn check_limits(&self, attributes: &Attributes) -> Result<(), Refusal> {
        for entry in attributes.iter().filter(|entry| entry.key == job::RESOURCES) {
            let Some(resource) = resource::find(entry.resource) else { continue };
            let least = self.queue.resource(queue::RESOURCES_MIN, resource.name);
            let over = self.maximum(resource).filter(|most| resource.kind.compare(entry.value, most).is_gt());
            let under = least.filter(|least| resource.kind.compare(entry.value, least).is_lt());
            if let Some((bound, word)) =
                over.map(|most| (most, "most")).or(under.map(|least| (least, "least")))
            {
                return Err(error::EXCEEDS_LIMITS.because(format!(
                    "it asks for {}={}, and the {word} in queue {} is {}",
                    resource.name,
                    entry.value.as_bstr(),
                    self.queue_name,
                    bound.as_bstr()
                )));
            }
        }
        Ok(())
    }
}

/// `pmem` times its processes, or else its `vmem`, stands in for a chunk's missing `mem`.
fn infer_mem(chunk: &mut Chunk, pmem: Option<Size>) {
    let processes = || chunk.amount(resource::MPIPROCS).or(chunk.amount(resource::NCPUS)).unwrap_or(1).max(1);
    let from_pmem = pmem.and_then(|pmem| Size::total([(pmem, processes() as u32)]));
    let inferred = from_pmem.map(|mem| mem.to_string()).or(chunk.get(resource::VMEM).map(String::from));
    if let Some(mem) = inferred.filter(|_| chunk.get(resource::MEM).is_none()) {
        chunk.resources.push((resource::find(resource::MEM).expect("built in"), mem));
    }
}

/// Whether a chunk needs no default for a resource. One kind of scratch stands for all.
fn settles(chunk: &Chunk, resource: &Resource) -> bool {
    let is_scratch = |resource: &Resource| resource.name.starts_with("scratch_");
    chunk
        .resources
        .iter()
        .any(|(named, _)| named.name == resource.name || (is_scratch(named) && is_scratch(resource)))
}

/// Takes out what [`Rules::complete`] derived, so that it can be derived afresh.
pub fn as_asked(completed: &Attributes, implicit_select: bool, gets_select: bool) -> Attributes {
    let is_packed = completed.resource(job::RESOURCES, resource::PLACE) == Some(IMPLICIT_PLACE.as_bytes());
    let is_derived = |name| match name {
        resource::NODECT => true,
        resource::SELECT => implicit_select,
        resource::PLACE => implicit_select && gets_select && is_packed,
        _ => (gets_select || !implicit_select) && resource::find(name).is_some_and(Resource::is_in_chunks),
    };
    completed.iter().filter(|entry| entry.key != job::RESOURCES || !is_derived(entry.resource)).collect()
}

/// None if no chunk names the resource.
fn total(select: &Select, resource: &Resource) -> Result<Option<String>, Refusal> {
    let naming = || select.0.iter().filter_map(|chunk| Some((chunk.get(resource.name)?, chunk.count)));
    if naming().next().is_none() {
        return Ok(None);
    }
    let total = if resource.kind == Kind::Size {
        Size::total(naming().filter_map(|(size, count)| Some((size.parse().ok()?, count))))
            .map(|size| size.to_string())
    } else {
        let most = if resource.name == resource::MPIPROCS { limits::RANKS } else { i32::MAX as u64 };
        let amounts =
            select.0.iter().filter_map(|chunk| Some(chunk.amount(resource.name)? * u64::from(chunk.count)));
        Some(amounts.sum::<u64>()).filter(|sum| *sum <= most).map(|sum| sum.to_string())
    };
    let too_large = || format!("the chunks add up to too large a value of {}", resource.name);
    total.map(Some).ok_or_else(|| error::ILLEGAL_VALUE.naming(" Resource_List.select", too_large()))
}

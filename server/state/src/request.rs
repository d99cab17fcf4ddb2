//! Completes a job's `Resource_List`: a `select`, defaults, totals, and the check against limits.

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Attributes, Entry, Key, Kind, job, queue, server},
    catalogue::Catalogue,
    error, limits,
    place::Place,
    resource::{self, Resource, Role, built_in},
    select::{Chunk, Select},
    size::Size,
};
use qorum_proto::Refusal;

use crate::shape::Shape;

/// A queue's settings, over the server's.
pub struct Rules<'a> {
    pub queue_name: &'a str,
    pub queue: &'a Attributes,
    pub server: &'a Attributes,
    pub catalogue: &'a Catalogue,
}

/// One of a job's resources.
pub(crate) fn value(attributes: &Attributes, name: &str) -> Option<String> {
    attributes.resource(job::RESOURCES, name).map(|value| value.to_str_lossy().into_owned())
}

impl Rules<'_> {
    fn setting(&self, in_queue: Key, in_server: Key, resource: &Resource) -> Option<&[u8]> {
        self.queue
            .resource(in_queue, &resource.name)
            .or_else(|| self.server.resource(in_server, &resource.name))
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

    pub(crate) fn job_default(&self, resource: &Resource) -> Option<String> {
        self.default(queue::RESOURCES_DEFAULT, server::RESOURCES_DEFAULT, resource)
    }

    pub(crate) fn chunk_default(&self, resource: &Resource) -> Option<String> {
        let one_cpu = || (resource.name == resource::NCPUS).then(|| "1".to_owned());
        self.default(queue::DEFAULT_CHUNK, server::DEFAULT_CHUNK, resource).or_else(one_cpu)
    }

    /// A limit that is not asked for and has no default is the most allowed.
    fn default_limit(&self, resource: &Resource) -> Option<String> {
        let is_limit =
            [resource::WALLTIME, resource::CPUT, resource::PMEM, resource::PVMEM].contains(&&*resource.name);
        let most =
            || self.maximum(resource).filter(|_| is_limit).map(|most| most.to_str_lossy().into_owned());
        self.job_default(resource).or_else(most)
    }

    /// From attributes that hold only what was asked for.
    pub fn complete(&self, asked: &Attributes) -> Result<Attributes, Refusal> {
        let Shape { mut select, place, is_derived } = self.shape(asked)?;
        let mut added: Vec<(&str, String)> = Vec::new();
        added.extend(is_derived.then(|| (resource::SELECT, select.to_string())));
        added.push((resource::PLACE, self.place(asked, place)?));
        added.push((resource::NODECT, select.chunk_count().to_string()));

        let pmem = value(asked, resource::PMEM).or_else(|| self.job_default(built_in(resource::PMEM)));
        let pmem = pmem.and_then(|pmem| pmem.parse().ok());
        select.0.iter_mut().try_for_each(|chunk| infer_mem(chunk, pmem))?;
        for resource in self.catalogue.iter() {
            if resource.is_in_chunks() {
                if let Some(default) = self.chunk_default(resource) {
                    let lacking = select.0.iter_mut().filter(|chunk| !settles(chunk, resource));
                    lacking.for_each(|chunk| chunk.resources.push((resource.clone(), default.clone())));
                }
                if resource.has_total() {
                    added.extend(total(&select, resource)?.map(|total| (&*resource.name, total)));
                }
            } else if matches!(resource.role, Role::JobWide | Role::Pooled | Role::Offered)
                && resource.name != resource::PLACE
                && let Some(default) = self.default_limit(resource)
                && asked.resource(job::RESOURCES, &resource.name).is_none()
            {
                added.push((&resource.name, default));
            }
        }
        added.extend(self.shrunk_walltime(asked)?.map(|walltime| (resource::WALLTIME, walltime)));

        let schedselect = select.to_string();
        let added = added.iter().map(|(resource, value)| Entry {
            key: job::RESOURCES,
            resource,
            value: value.as_bytes(),
        });
        let kept = asked
            .iter()
            .filter(|entry| entry.key == job::RESOURCES)
            .map(|entry| Entry { key: job::ASKED, ..entry });
        let schedselect = Entry { key: job::SCHEDSELECT, resource: "", value: schedselect.as_bytes() };
        let attributes = asked.iter().chain(added).chain(kept).chain([schedselect]).collect();
        self.check_limits(&attributes)?;
        Ok(attributes)
    }

    fn place(&self, asked: &Attributes, usual: String) -> Result<String, Refusal> {
        let illegal = |advice: String| error::ILLEGAL_VALUE.naming(" Resource_List.place", advice);
        let text = value(asked, resource::PLACE).unwrap_or(usual);
        let place: Place = text.parse().map_err(|bad: qorum_common::BadValue| illegal(bad.0))?;
        if let Some(name) = &place.group {
            let resource =
                self.catalogue.find(name).ok_or_else(|| self.catalogue.unknown(name, format!(": {name}")))?;
            if resource.role != Role::Matched || !resource.is_text() {
                return Err(illegal(format!("{name} is no text that nodes have, so it cannot group them")));
            }
        }
        if place.exclusive || !asked.is_true(job::NODE_EXCLUSIVE) {
            return Ok(text);
        }
        Ok(text.split(':').filter(|word| *word != "shared").chain(["excl"]).collect::<Vec<_>>().join(":"))
    }

    /// As much of `max_walltime` as the queue allows, and never less than `min_walltime`.
    fn shrunk_walltime(&self, asked: &Attributes) -> Result<Option<String>, Refusal> {
        let [exact, least, most] = [resource::WALLTIME, resource::MIN_WALLTIME, resource::MAX_WALLTIME]
            .map(|name| asked.amount(job::RESOURCES, name));
        let illegal = |advice| Err(error::ILLEGAL_VALUE.naming(" Resource_List.max_walltime", advice));
        let walltime = built_in(resource::WALLTIME);
        match (least, most) {
            (None, None) => Ok(None),
            (None, Some(_)) => illegal("give min_walltime too"),
            (Some(least), Some(most)) if least > most => illegal("it is less than min_walltime"),
            (Some(_), _) if exact.is_some() => Err(error::ILLEGAL_VALUE
                .naming(" Resource_List.min_walltime", "give walltime or min_walltime, not both")),
            (Some(least), _) => {
                let allowed = self.maximum(walltime).and_then(|most| walltime.amount(most));
                let usual = || walltime.amount(self.job_default(walltime)?);
                let longest = most.into_iter().chain(allowed).min().or_else(usual).unwrap_or(least);
                Ok(Some(walltime.show_amount(longest.max(least))))
            }
        }
    }

    pub fn check_limits(&self, attributes: &Attributes) -> Result<(), Refusal> {
        for entry in attributes.iter().filter(|entry| entry.key == job::RESOURCES) {
            let Some(resource) = self.catalogue.find(entry.resource) else { continue };
            let least = self.queue.resource(queue::RESOURCES_MIN, &resource.name);
            let over =
                self.maximum(&resource).filter(|most| resource.kind.compare(entry.value, most).is_gt());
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
fn infer_mem(chunk: &mut Chunk, pmem: Option<Size>) -> Result<(), Refusal> {
    let processes = || chunk.amount(resource::MPIPROCS).or(chunk.amount(resource::NCPUS)).unwrap_or(1).max(1);
    let too_large =
        || error::ILLEGAL_VALUE.naming(" Resource_List.pmem", "it is too large for so many processes");
    let from_pmem =
        pmem.map(|pmem| Size::total([(pmem, processes() as u32)]).ok_or_else(too_large)).transpose()?;
    let inferred = from_pmem.map(|mem| mem.to_string()).or(chunk.get(resource::VMEM).map(String::from));
    if let Some(mem) = inferred.filter(|_| chunk.get(resource::MEM).is_none()) {
        chunk.resources.push((built_in(resource::MEM).clone(), mem));
    }
    Ok(())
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
pub fn as_asked(completed: &Attributes) -> Attributes {
    let kept = completed.iter().filter(|entry| ![job::RESOURCES, job::OWNERS_GROUPS].contains(&entry.key));
    kept.map(|entry| if entry.key == job::ASKED { Entry { key: job::RESOURCES, ..entry } } else { entry })
        .collect()
}

/// None if no chunk names the resource.
fn total(select: &Select, resource: &Resource) -> Result<Option<String>, Refusal> {
    let naming = || select.0.iter().filter_map(|chunk| Some((chunk.get(&resource.name)?, chunk.count)));
    if naming().next().is_none() {
        return Ok(None);
    }
    let total = if resource.kind == Kind::Size {
        Size::total(naming().filter_map(|(size, count)| Some((size.parse().ok()?, count))))
            .map(|size| size.to_string())
    } else {
        let most = if resource.name == resource::MPIPROCS { limits::RANKS } else { i64::MAX as u64 };
        let sum = naming().try_fold(0_u64, |sum, (value, count)| {
            sum.checked_add(resource.amount(value)?.checked_mul(count.into())?)
        });
        let sum = sum.filter(|sum| *sum <= most).map(|sum| resource.show_amount(sum));
        sum.filter(|sum| resource.wanted(sum).is_ok())
    };
    let too_large = || format!("the chunks add up to too large a value of {}", resource.name);
    total.map(Some).ok_or_else(|| error::ILLEGAL_VALUE.naming(" Resource_List.select", too_large()))
}

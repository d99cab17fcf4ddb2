//! `qmgr` on a site's own resources.

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Attributes, Change, site_resource},
    catalogue, error, limits,
    resource::{self, Resource},
};
use qorum_proto::{Refusal, manage::Verb};

use crate::{Class, Name, State};

impl State {
    pub(crate) fn manage_resource(
        &mut self,
        verb: Verb,
        name: &str,
        changes: &[Change],
    ) -> Result<(), Refusal> {
        let old = self.catalogue.defined(name).cloned();
        let mut attributes = old.as_ref().map(|old| self.resources[&*old.name].clone()).unwrap_or_default();
        changes.iter().try_for_each(|change| change.apply(&mut attributes))?;
        if let Some(built_in) = resource::find(name) {
            return check_built_in(built_in, verb, &attributes);
        }
        let (name, new): (Name, _) = match (verb, &old) {
            (Verb::Create, Some(_)) => {
                return Err(error::DUPLICATE.because("there is such a resource already"));
            }
            (Verb::Create, None) if self.resources.len() >= limits::SITE_RESOURCES => {
                let advice =
                    format!("a site may have {} resources of its own at most", limits::SITE_RESOURCES);
                return Err(error::INVALID_REQUEST.because(advice));
            }
            (Verb::Create, None) => (name.into(), Some(catalogue::define(name, &attributes)?)),
            (_, None) => return Err(self.catalogue.unknown(name, "")),
            (Verb::Set, Some(old)) => ((*old.name).into(), Some(catalogue::define(&old.name, &attributes)?)),
            (Verb::Delete, Some(old)) => ((*old.name).into(), None),
        };
        if new != old && self.catalogue.find(&name).is_some() {
            self.check_unused(&name, old.zip(new.as_ref()).is_some_and(|(old, new)| old.kind != new.kind))?;
        }
        match new {
            Some(resource) => {
                self.catalogue.insert(resource);
                self.resources.insert(name.clone(), attributes);
            }
            None => {
                self.catalogue.remove(&name);
                self.resources.remove(&name);
            }
        }
        self.redefine(&name);
        Ok(())
    }

    fn check_unused(&self, name: &str, changes_type: bool) -> Result<(), Refusal> {
        let in_chunk = format!(":{}=", name.to_ascii_lowercase());
        let names_it = |attributes: &Attributes, class: &Class| {
            let select = attributes.get(qorum_common::attribute::job::SCHEDSELECT).unwrap_or_default();
            attributes.iter().any(|entry| entry.resource.eq_ignore_ascii_case(name))
                || select.to_ascii_lowercase().contains_str(&in_chunk)
                || class.demand.place.group.as_deref() == Some(name)
        };
        if let Some(job) = self.jobs.iter().find(|job| names_it(&job.attributes, &job.class)) {
            let id = job.id.text(job.array.is_some(), self.name());
            return Err(error::RESOURCE_BUSY.because(format!("job {id} asks for it")));
        }
        if let Some(reservation) = self.reservations.iter().find(|it| names_it(&it.attributes, &it.class)) {
            return Err(
                error::RESOURCE_BUSY.because(format!("reservation {} asks for it", reservation.id(self)))
            );
        }
        let nodes = self.nodes.values().map(|node| &node.attributes);
        let mut settings =
            self.queues.values().chain(nodes).chain([&self.attributes]).flat_map(Attributes::iter);
        if changes_type && settings.any(|entry| entry.resource == name) {
            return Err(error::OBJECT_BUSY
                .because("it is set on the server, a queue or a node: unset it there first"));
        }
        Ok(())
    }

    /// Counts it afresh wherever it is set, or unsets it there if it is gone.
    fn redefine(&mut self, name: &str) {
        let is_gone = self.catalogue.defined(name).is_none();
        let has_it = |attributes: &Attributes| attributes.iter().any(|entry| entry.resource == name);
        let without = |attributes: &Attributes| {
            attributes.iter().filter(|entry| !is_gone || entry.resource != name).collect()
        };
        self.attributes = without(&self.attributes);
        for (queue, attributes) in self.queues.clone().iter().filter(|(_, attributes)| has_it(attributes)) {
            self.queues.insert(queue.clone(), without(attributes));
        }
        for node in self.nodes.clone().values().filter(|node| has_it(&node.attributes)) {
            self.nodes[&node.name].define(without(&node.attributes), node.facts.clone(), &self.catalogue);
        }
    }
}

/// A site that comes from PBS creates some of these itself, which changes nothing.
fn check_built_in(resource: &Resource, verb: Verb, attributes: &Attributes) -> Result<(), Refusal> {
    let advice = |rest| format!("{} is built in{rest}", resource.name);
    match attributes.text(site_resource::TYPE) {
        _ if verb == Verb::Delete => Err(error::INVALID_REQUEST.because(advice(""))),
        Some(name) if !catalogue::has_type(resource, name) => {
            Err(error::DUPLICATE.because(advice(", with another type")))
        }
        _ => Ok(()),
    }
}

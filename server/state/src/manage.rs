//! `qmgr`: creates, changes and deletes queues, nodes and resources, and changes the server.

use std::collections::BTreeSet;

use qorum_common::{
    attribute::{Attributes, Change, Key, Kind, Object, Privilege, node, queue, sched, server},
    catalogue::Catalogue,
    error,
    job_id::names_server,
    quoted,
    resource::{self, Role},
};
use qorum_proto::{Caller, Manage, Refusal, manage::Verb, setting::Operation};

use crate::{Answer, Event, Name, Node, Policy, Record, Refusals, State, Window, limits, routing};

/// The name of the one scheduler.
pub const SCHEDULER: &str = "default";
const QUEUE_NAME_BYTES: usize = 15;

impl State {
    pub(crate) fn manage(&mut self, caller: &Caller, manage: &Manage, events: &mut Vec<Event>) -> Answer {
        let changes = self.checked(caller, manage);
        let mut refusals = Refusals::default();
        for (position, name) in manage.names.iter().enumerate() {
            if let Err(refusal) = self.manage_one(manage, name, &changes) {
                refusals.add(position, refusal);
            }
        }
        if manage.names.is_empty() {
            let all: Vec<Name> = match (manage.verb(), manage.object()) {
                (Verb::Set, Object::Queue) => self
                    .queues
                    .keys()
                    .filter(|name| self.reservations.of_queue(name).is_none())
                    .cloned()
                    .collect(),
                (Verb::Set, Object::Node) => self.nodes.keys().cloned().collect(),
                (Verb::Set, Object::Resource) => self.resources.keys().cloned().collect(),
                _ => vec![Name::default()],
            };
            let mut changed = self.clone();
            match all.iter().try_for_each(|name| changed.manage_one(manage, name, &changes)) {
                Ok(()) => *self = changed,
                Err(refusal) => return Answer::refused(refusal),
            }
        }
        if manage.object() == Object::Node {
            self.queues_with_nodes = self.nodes.values().filter_map(|node| node.queue.clone()).collect();
        }
        let refused: BTreeSet<u32> =
            refusals.0.iter().flat_map(|refusal| refusal.operands.iter().copied()).collect();
        let names = manage.names.iter().zip(0..).filter(|(_, position)| !refused.contains(position));
        let names: Vec<&str> = names.map(|(name, _)| name.as_str()).collect();
        if let Some(changes) = changes.ok().filter(|_| refused.is_empty() || !names.is_empty()) {
            let what = format!("{:?} {:?}", manage.verb(), manage.object()).to_lowercase();
            let changes: String = changes.iter().map(|change| format!(" {change}")).collect();
            let names = if names.is_empty() { "@default".into() } else { names.join(",") };
            self.record(
                Record::Configured(format!("{}@{}: {what} {names}{changes}", caller.user, caller.host)),
                events,
            );
        }
        Answer::Done(refusals.0.into())
    }

    fn manage_one(
        &mut self,
        manage: &Manage,
        name: &str,
        changes: &Result<Vec<Change>, Refusal>,
    ) -> Result<(), Refusal> {
        let changes = changes.as_ref().map_err(Refusal::clone)?;
        let changed = |mut attributes: Attributes| {
            changes.iter().try_for_each(|change| change.apply(&mut attributes)).map(|()| attributes)
        };
        match (manage.object(), manage.verb()) {
            (Object::Server, Verb::Set) if names_server(name, self.name()) => {
                let mut attributes = changed(self.attributes.clone())?;
                if let Some(queue) =
                    attributes.text(server::DEFAULT_QUEUE).filter(|queue| !self.queues.contains_key(*queue))
                {
                    return Err(self.unknown_queue(queue));
                }
                if let Some(next) = attributes.integer(server::NEXT_JOB).map(i64::unsigned_abs) {
                    if next < self.next_sequence {
                        let advice = format!(
                            "next_job_number is {} already, and numbers are never used again",
                            self.next_sequence
                        );
                        return Err(error::ILLEGAL_VALUE.because(advice));
                    }
                    self.next_sequence = next;
                    attributes.retain(|entry| entry.key != server::NEXT_JOB);
                }
                self.attributes = attributes;
            }
            (Object::Sched, verb) if verb == Verb::Delete || !["", SCHEDULER].contains(&name) => {
                return Err(error::UNSUPPORTED.because(format!("there is one scheduler, {SCHEDULER}")));
            }
            (Object::Sched, _) => {
                let attributes = changed(self.sched.clone())?;
                let policy = Policy::of(&attributes);
                if let Some(fault) = policy.fault(&attributes) {
                    return Err(error::ILLEGAL_VALUE.because(fault));
                }
                (self.sched, self.policy) = (attributes, policy.into());
                if let Some(scheduling) = self.sched.get(sched::SCHEDULING) {
                    self.attributes.set(server::SCHEDULING, scheduling);
                    self.sched.retain(|entry| entry.key != sched::SCHEDULING);
                }
            }
            (Object::Server, Verb::Set) => {
                return Err(error::other_server(name, self.name()));
            }
            (Object::Server | Object::Job | Object::Reservation, _) => {
                return Err(error::INVALID_REQUEST
                    .because("only queues, nodes and resources are created and deleted"));
            }
            (Object::Resource, verb) => self.manage_resource(verb, name, changes)?,
            (Object::Queue, verb) => match (verb, self.queues.get(name)) {
                (Verb::Create, Some(_)) => return Err(error::QUEUE_EXISTS.into()),
                (Verb::Create, None) => {
                    self.put_queue(new_queue_name(name)?, changed(Attributes::default())?)?
                }
                (_, None) => return Err(self.unknown_queue(name)),
                (Verb::Set, Some(queue)) => self.put_queue(name.into(), changed(queue.clone())?)?,
                (Verb::Delete, Some(_)) => self.delete_queue(name)?,
            },
            (Object::Node, verb) => {
                let mut node = match (verb, self.nodes.get(name)) {
                    (Verb::Create, Some(_)) => return Err(error::NODE_EXISTS.into()),
                    (Verb::Create, None) => Node::new(new_name(name)?),
                    (_, None) => return Err(error::UNKNOWN_NODE.into()),
                    (Verb::Set, Some(node)) => node.clone(),
                    (Verb::Delete, Some(_))
                        if let Some(booked) =
                            self.reservations_on(name, Window::of(i64::MIN, None)).next() =>
                    {
                        return Err(
                            error::OBJECT_BUSY.because(format!("reservation {} has it", booked.id(self)))
                        );
                    }
                    (Verb::Delete, Some(node)) if node.jobs.is_empty() => {
                        self.nodes.remove(name);
                        return Ok(());
                    }
                    (Verb::Delete, Some(_)) => {
                        return Err(error::OBJECT_BUSY.because("jobs are running on it"));
                    }
                };
                node.define(changed(node.attributes.clone())?, node.facts.clone(), &self.catalogue);
                match &node.queue {
                    Some(queue) if !self.queues.contains_key(queue) => return Err(self.unknown_queue(queue)),
                    Some(queue) if self.reservations.of_queue(queue).is_some() => {
                        return Err(
                            error::ILLEGAL_VALUE.because(format!("{queue} has its reservation's nodes"))
                        );
                    }
                    Some(queue) if routing::is_routing(&self.queues[queue]) => {
                        return Err(error::ILLEGAL_VALUE
                            .because(format!("{queue} is a routing queue, which runs no jobs")));
                    }
                    _ => self.nodes.insert(node.name.clone(), node),
                };
            }
        }
        Ok(())
    }

    fn put_queue(&mut self, name: Name, attributes: Attributes) -> Result<(), Refusal> {
        if attributes.is_true(queue::ENABLED) && attributes.get(queue::TYPE).is_none() {
            return Err(error::QUEUE_INCOMPLETE.because("set its queue_type first"));
        }
        let is_routing = routing::is_routing(&attributes);
        if is_routing
            && attributes.is_true(queue::ENABLED)
            && attributes.get(queue::ROUTE_DESTINATIONS).is_none()
        {
            return Err(error::QUEUE_INCOMPLETE.because("set its route_destinations first"));
        }
        for destination in attributes.text(queue::ROUTE_DESTINATIONS).unwrap_or_default().split(',') {
            if self.peers.of(destination).is_none() {
                self.queue_in(destination)?;
            }
        }
        if self.queues.get(&name).is_some_and(|old| routing::is_routing(old) != is_routing) {
            self.check_idle(&name)?;
        }
        self.queues.insert(name, attributes);
        Ok(())
    }

    fn check_idle(&self, name: &str) -> Result<(), Refusal> {
        if self.reservations.of_queue(name).is_some() {
            return Err(error::OBJECT_BUSY.because("it belongs to a reservation, which pbs_rdel deletes"));
        }
        if self.jobs.counts().any(|(queue, ..)| queue == name) {
            return Err(error::OBJECT_BUSY.because("it still has jobs"));
        }
        if self.queues_with_nodes.contains(name) {
            return Err(error::OBJECT_BUSY.because("nodes are tied to it"));
        }
        Ok(())
    }

    fn delete_queue(&mut self, name: &str) -> Result<(), Refusal> {
        self.check_idle(name).map(|()| self.remove_queue(name))
    }

    pub(crate) fn remove_queue(&mut self, name: &str) {
        if self.attributes.text(server::DEFAULT_QUEUE) == Some(name) {
            self.attributes.retain(|entry| entry.key != server::DEFAULT_QUEUE);
        }
        self.queues.remove(name);
    }

    fn checked(&self, caller: &Caller, manage: &Manage) -> Result<Vec<Change>, Refusal> {
        self.require(caller, Privilege::Operator)?;
        if manage.verb() != Verb::Set {
            self.require(caller, Privilege::Manager)?;
        }
        let check = |setting| {
            let change = Change::check(manage.object(), setting, &self.catalogue)?;
            if change.attribute.writer == Privilege::System {
                return Err(error::READ_ONLY.naming(format!(" {}", change.name()), ""));
            }
            self.require(caller, change.attribute.writer)?;
            if change.operation != Operation::Unset && !has_effect(manage.object(), &change, &self.catalogue)
            {
                return Err(change.illegal(
                    "that resource has no meaning in this attribute; for a site's own, see its flag",
                ));
            }
            Ok(change)
        };
        manage.settings.iter().map(check).collect()
    }
}

fn has_effect(object: Object, change: &Change, catalogue: &Catalogue) -> bool {
    let Some(resource) = &change.resource else { return true };
    let key: Key = change.attribute.key;
    match (object, key) {
        _ if catalogue.cluster_in(resource).is_some() => false,
        _ if limits::is_limit(key) => {
            matches!(resource.role, Role::Consumed | Role::Pooled) || resource.name == resource::NODECT
        }
        (Object::Node, node::RESOURCES_AVAILABLE) => matches!(resource.role, Role::Consumed | Role::Matched),
        (Object::Queue, queue::RESOURCES_AVAILABLE) | (Object::Server, server::RESOURCES_AVAILABLE) => {
            matches!(resource.role, Role::Consumed | Role::Pooled | Role::Offered)
        }
        (Object::Queue, queue::DEFAULT_CHUNK) | (Object::Server, server::DEFAULT_CHUNK) => {
            resource.is_in_chunks()
        }
        (Object::Queue, queue::RESOURCES_DEFAULT) | (Object::Server, server::RESOURCES_DEFAULT) => {
            !matches!(resource.role, Role::Reported | Role::Shape)
                && ![resource::MIN_WALLTIME, resource::MAX_WALLTIME].contains(&&*resource.name)
        }
        _ => resource.has_total(),
    }
}

fn new_name(name: &str) -> Result<Name, Refusal> {
    Kind::Word
        .canonical(name.as_bytes())
        .map(|_| name.into())
        .map_err(|bad| error::BAD_OBJECT_NAME.because(bad))
}

/// It starts with a letter, which is how `qstat` tells it from a job id.
fn new_queue_name(name: &str) -> Result<Name, Refusal> {
    if name.len() > QUEUE_NAME_BYTES || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        let advice = format!(
            "{} is not a queue name: start with a letter, and use 15 characters at most",
            quoted(name)
        );
        return Err(error::BAD_OBJECT_NAME.because(advice));
    }
    new_name(name)
}

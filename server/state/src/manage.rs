//! `qmgr`: creates, changes and deletes queues, nodes and resources, and changes the server.

use qorum_common::{
    attribute::{Attributes, Change, Key, Kind, Object, Privilege, node, queue, server},
    catalogue::Catalogue,
    error,
    job_id::names_server,
    quoted,
    resource::{self, Role},
};
use qorum_proto::{Caller, Manage, Refusal, manage::Verb, setting::Operation};

use crate::{Answer, Name, Node, Refusals, State};

const QUEUE_NAME_BYTES: usize = 15;

impl State {
    pub(crate) fn manage(&mut self, caller: &Caller, manage: &Manage) -> Answer {
        let privilege = self.privilege(caller);
        let changes = checked(manage, privilege, &self.catalogue);
        let mut refusals = Refusals::default();
        for (position, name) in manage.names.iter().enumerate() {
            if let Err(refusal) = self.manage_one(manage, name, &changes) {
                refusals.add(position, refusal);
            }
        }
        if manage.names.is_empty() {
            let all: Vec<Name> = match (manage.verb(), manage.object()) {
                (Verb::Set, Object::Queue) => self.queues.keys().cloned().collect(),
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
                let attributes = changed(self.attributes.clone())?;
                if let Some(queue) =
                    attributes.text(server::DEFAULT_QUEUE).filter(|queue| !self.queues.contains_key(*queue))
                {
                    return Err(self.unknown_queue(queue));
                }
                self.attributes = attributes;
            }
            (Object::Server, Verb::Set) => {
                return Err(error::other_server(name, self.name()));
            }
            (Object::Server | Object::Job, _) => {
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
                    (Verb::Delete, Some(node)) if node.jobs.is_empty() => {
                        self.nodes.remove(name);
                        return Ok(());
                    }
                    (Verb::Delete, Some(_)) => {
                        return Err(error::OBJECT_BUSY.because("jobs are running on it"));
                    }
                };
                node.define(changed(node.attributes.clone())?, node.facts.clone(), &self.catalogue);
                self.nodes.insert(node.name.clone(), node);
            }
        }
        Ok(())
    }

    fn put_queue(&mut self, name: Name, attributes: Attributes) -> Result<(), Refusal> {
        if attributes.is_true(queue::ENABLED) && attributes.get(queue::TYPE).is_none() {
            return Err(error::QUEUE_INCOMPLETE.because("set its queue_type first"));
        }
        self.queues.insert(name, attributes);
        Ok(())
    }

    fn delete_queue(&mut self, name: &str) -> Result<(), Refusal> {
        if self.jobs.counts().any(|(queue, ..)| queue == name) {
            return Err(error::OBJECT_BUSY.because("it still has jobs"));
        }
        if self.attributes.text(server::DEFAULT_QUEUE) == Some(name) {
            self.attributes.retain(|entry| entry.key != server::DEFAULT_QUEUE);
        }
        self.queues.remove(name);
        Ok(())
    }
}

fn checked(manage: &Manage, privilege: Privilege, catalogue: &Catalogue) -> Result<Vec<Change>, Refusal> {
    let unauthorized = |needed| error::UNAUTHORIZED.because(format!("this needs {needed} of the server"));
    match manage.verb() {
        _ if privilege < Privilege::Operator => return Err(unauthorized("an operator or manager")),
        Verb::Create | Verb::Delete if privilege < Privilege::Manager => {
            return Err(unauthorized("a manager"));
        }
        _ => {}
    }
    let check = |setting| {
        let change = Change::check(manage.object(), setting, catalogue)?;
        match change.attribute.writer {
            Privilege::System => Err(error::READ_ONLY.naming(format!(" {}", change.name()), "")),
            writer if writer > privilege => Err(unauthorized("a manager")),
            _ if change.operation != Operation::Unset && !has_effect(manage.object(), &change, catalogue) => {
                Err(change.illegal(
                    "that resource has no meaning in this attribute; for a site's own, see its flag",
                ))
            }
            _ => Ok(change),
        }
    };
    manage.settings.iter().map(check).collect()
}

fn has_effect(object: Object, change: &Change, catalogue: &Catalogue) -> bool {
    let Some(resource) = &change.resource else { return true };
    let key: Key = change.attribute.key;
    match (object, key) {
        _ if catalogue.cluster_in(resource).is_some() => false,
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

//! What differs for a script of many commands, such as `print server` writes on another site.

use std::collections::HashSet;

use qorum_common::{
    attribute::{self, Attributes, Change, Key, server},
    catalogue::Catalogue,
    resource,
};
use qorum_proto::{Object, request::Body, setting::Operation};

use super::statement::{Target, Verb};
use crate::{console::Console, failure::Failure, request};

const OUR_DEFAULTS: [(Key, &str); 2] =
    [(server::DEFAULT_CHUNK, resource::MEM), (server::RESOURCES_DEFAULT, resource::WALLTIME)];

#[derive(Default)]
pub struct Script {
    /// Each object's name, and an attribute that has been set on it.
    seen: HashSet<(Object, Vec<String>, String)>,
    creates_queue: bool,
}

impl Script {
    /// PBS prints each limit of a list with `=`, of which only the last would count.
    pub fn follow(&mut self, target: &mut Target) {
        self.creates_queue |= (target.verb, target.object) == (Verb::Create, Object::Queue);
        for setting in target.settings.iter_mut().filter(|_| !matches!(target.verb, Verb::List | Verb::Print))
        {
            let Ok(change) = Change::check(target.object, setting, &Catalogue::OPEN) else { continue };
            let is_new = self.seen.insert((target.object, target.names.clone(), change.name()));
            if !is_new && change.operation == Operation::Set && change.kind().has_named_items() {
                setting.set_operation(Operation::Add);
            }
        }
    }

    /// Tells of the defaults that a whole site did not mention, and has all the same.
    pub fn finish(&self, console: &mut Console) -> Result<(), Failure> {
        let of_server =
            || self.seen.iter().filter(|(object, ..)| *object == Object::Server).map(|(.., name)| name);
        if !self.creates_queue || of_server().next().is_none() {
            return Ok(());
        }
        let row = console
            .ask(Body::Query(request::query(Object::Server, Some(&OUR_DEFAULTS.map(|(key, _)| key)))))?
            .rows
            .pop();
        let attributes = Attributes::from_packed(row.unwrap_or_default().attributes);
        for (key, resource) in OUR_DEFAULTS {
            let name = format!(
                "{}.{resource}",
                attribute::by_key(Object::Server, key).expect("it is in the table").name
            );
            if let Some(value) =
                attributes.resource(key, resource).filter(|_| of_server().all(|set| *set != name))
            {
                console.note(format!(
                    "{name} = {} still applies; qmgr -c 'unset server {name}' removes it",
                    value.escape_ascii()
                ));
            }
        }
        Ok(())
    }
}

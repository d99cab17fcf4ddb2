//! The attribute table. Each attribute of a job, queue, node, server or site resource is declared here, once.
//!
//! Values are canonical text wherever they travel or are stored, and their [`Kind`] says how to check,
//! compare and show them. Checking settings, filters, output formats and `docs/attributes.md` all follow
//! from this table.

mod kind;
mod list;
mod setting;

pub use kind::Kind;
pub use list::{Attributes, Entry, Packer, entries};
pub use qorum_proto::Object;
pub use setting::Change;

use crate::resource;

/// An attribute's number within its object's table. Keys are stored, so they never change; they are
/// spaced out, since listings show attributes in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u16);

impl Key {
    /// Every key is below this.
    pub const LIMIT: u16 = 1024;
}

/// Each has the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Anyone,
    Owner,
    Operator,
    Manager,
    /// Nobody is: the attribute is read-only.
    System,
}

/// When a job's attribute may be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Submitted,
    Started,
    Finished,
}

#[derive(Debug)]
pub struct Attribute {
    pub key: Key,
    pub name: &'static str,
    pub kind: Kind,
    pub reader: Privilege,
    pub writer: Privilege,
    pub until: Until,
    /// What it is when it is not set.
    pub default: Option<&'static str>,
    pub meaning: &'static str,
}

impl Attribute {
    /// The kind of one of its values: for a list of resources, that of the resource if it is built in.
    pub fn kind_of(&self, resource: &str) -> Kind {
        match self.kind {
            Kind::Resources => resource::find(resource).map_or(Kind::Text, |resource| resource.kind),
            kind => kind,
        }
    }
}

/// A row is: key, constant, name, kind, who may set it, then any of `until`, `read_by` and `default`.
macro_rules! attributes {
    ($($key:literal $constant:ident $name:literal $kind:expr, $writer:ident
        $(until $until:ident)? $(read_by $reader:ident)? $(default $default:literal)?, $meaning:literal;)*) => {
        use super::{Attribute, Key, Kind::*, Privilege, Until};
        $(#[doc = $meaning] pub const $constant: Key = Key($key);)*
        pub static TABLE: &[Attribute] = &[$(Attribute {
            key: $constant,
            name: $name,
            kind: $kind,
            reader: [$(Privilege::$reader,)? Privilege::Anyone][0],
            writer: Privilege::$writer,
            until: [$(Until::$until,)? Until::Finished][0],
            default: [$(Some($default),)? None][0],
            meaning: $meaning,
        }),*];
    };
}

pub mod job;
pub mod node;
pub mod queue;
pub mod server;
pub mod site_resource;

/// In order of key.
pub fn table(object: Object) -> &'static [Attribute] {
    match object {
        Object::Job => job::TABLE,
        Object::Queue => queue::TABLE,
        Object::Node => node::TABLE,
        Object::Server => server::TABLE,
        Object::Resource => site_resource::TABLE,
    }
}

/// None for a key that only a later version knows.
pub fn by_key(object: Object, key: Key) -> Option<&'static Attribute> {
    let table = table(object);
    table.binary_search_by_key(&key, |attribute| attribute.key).ok().map(|position| &table[position])
}

pub fn by_name(object: Object, name: &str) -> Option<&'static Attribute> {
    table(object).iter().find(|attribute| attribute.name.eq_ignore_ascii_case(name))
}

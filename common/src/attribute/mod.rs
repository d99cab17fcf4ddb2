//! The attribute table. Each attribute of a job, queue, node, reservation, server or site resource is declared here, once.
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
    /// Why setting it changes nothing.
    pub fn futility(&self) -> Option<&'static str> {
        self.meaning.strip_prefix("No effect: ")
    }

    /// The kind of one of its values: for a list of resources, that of the resource if it is built in.
    pub fn kind_of(&self, resource: &str) -> Kind {
        match self.kind {
            Kind::Resources => resource::find(resource).map_or(Kind::Text, |resource| resource.kind),
            Kind::ResourceLimits => Kind::Limits(None),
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

/// A table that ends with the attributes that the server and its queues share, under the same keys.
macro_rules! attributes_and_policy {
    ($($own:tt)*) => {
        attributes! {
            $($own)*
            500 ACL_HOST_ENABLE "acl_host_enable" Boolean, Manager, "Whether `acl_hosts` applies.";
            510 ACL_HOSTS "acl_hosts" Access, Manager, "The hosts that may use it.";
            520 ACL_USER_ENABLE "acl_user_enable" Boolean, Manager, "Whether `acl_users` applies.";
            530 ACL_USERS "acl_users" Access, Manager, "The users who may.";
            540 ACL_GROUP_ENABLE "acl_group_enable" Boolean, Manager, "Whether `acl_groups` applies.";
            550 ACL_GROUPS "acl_groups" Access, Manager, "The groups whose members may submit to it.";
            600 MAX_QUEUED "max_queued" Limits(Some(&Count)), Operator, "Unfinished jobs.";
            605 MAX_QUEUED_RES "max_queued_res" ResourceLimits, Operator, "What those ask for together.";
            610 THRESHOLD "queued_jobs_threshold" Limits(Some(&Count)), Operator, "Jobs that are not running.";
            615 THRESHOLD_RES "queued_jobs_threshold_res" ResourceLimits, Operator, "What those ask for together.";
            620 MAX_RUN "max_run" Limits(Some(&Count)), Operator, "Running jobs.";
            625 MAX_RUN_RES "max_run_res" ResourceLimits, Operator, "What those hold together.";
            630 MAX_RUN_SOFT "max_run_soft" Limits(Some(&Count)), Operator, "Running jobs, beyond which more start only after those of others.";
            635 MAX_RUN_RES_SOFT "max_run_res_soft" ResourceLimits, Operator, "The same for what they hold.";
            640 MAX_QUEUABLE "max_queuable" Count, Operator, "`max_queued` for everyone.";
            645 MAX_RUNNING "max_running" Count, Operator, "`max_run` for everyone.";
            650 MAX_USER_RUN "max_user_run" Count, Operator, "`max_run` for each user.";
            655 MAX_GROUP_RUN "max_group_run" Count, Operator, "`max_run` for each group.";
            660 MAX_USER_RES "max_user_res" Resources, Operator, "`max_run_res` for each user.";
            665 MAX_GROUP_RES "max_group_res" Resources, Operator, "`max_run_res` for each group.";
            670 MAX_USER_RUN_SOFT "max_user_run_soft" Count, Operator, "`max_run_soft` for each user.";
            675 MAX_GROUP_RUN_SOFT "max_group_run_soft" Count, Operator, "`max_run_soft` for each group.";
            680 MAX_USER_RES_SOFT "max_user_res_soft" Resources, Operator, "`max_run_res_soft` for each user.";
            685 MAX_GROUP_RES_SOFT "max_group_res_soft" Resources, Operator, "`max_run_res_soft` for each group.";
            700 BACKFILL_DEPTH "backfill_depth" Count, Operator, "How many of the top jobs hold planned starts, 100 at most; 1 if unset. A queue with its own counts apart.";
        }
    };
}

pub mod policy {
    //! What the server and its queues share: access lists and limits.
    attributes_and_policy! {}
}

pub mod job;
pub mod node;
pub mod queue;
pub mod reservation;
pub mod sched;
pub mod server;
pub mod site_resource;

/// In order of key.
pub fn table(object: Object) -> &'static [Attribute] {
    match object {
        Object::Job => job::TABLE,
        Object::Queue => queue::TABLE,
        Object::Node => node::TABLE,
        Object::Server => server::TABLE,
        Object::Sched => sched::TABLE,
        Object::Reservation => reservation::TABLE,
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

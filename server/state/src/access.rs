//! Who may do what.

use qorum_common::{
    attribute::{Attributes, Key, Privilege, policy, server},
    error,
};
use qorum_proto::{Caller, Refusal};

use crate::State;

fn is_host(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(domain) => host.to_ascii_lowercase().ends_with(&domain.to_ascii_lowercase()),
        None => pattern.eq_ignore_ascii_case(host),
    }
}

/// The entry that fits most closely decides, by its name and then its host, and one that keeps out wins a tie.
fn lists(attributes: &Attributes, list: Key, fits: impl Fn(&str) -> bool) -> bool {
    let entries = attributes.text(list).into_iter().flat_map(|list| list.split(','));
    let entries =
        entries.map(|entry| (entry.strip_prefix(['+', '-']).unwrap_or(entry), entry.starts_with('-')));
    let fitting = entries.filter(|(name, _)| matches!(*name, "" | "*") || fits(name));
    let closeness = |entry: &str| {
        let (name, host) = entry.split_once('@').unwrap_or((entry, ""));
        [name, host].map(|part| part.trim_start_matches('*').len())
    };
    fitting
        .max_by_key(|(entry, keeps_out)| (closeness(entry), *keeps_out))
        .is_some_and(|(_, keeps_out)| !keeps_out)
}

pub(crate) fn lists_user(attributes: &Attributes, list: Key, user: &str, host: &str) -> bool {
    lists(attributes, list, |entry| {
        let (name, pattern) = entry.split_once('@').unwrap_or((entry, "*"));
        (name == user || name == "*") && is_host(pattern, host)
    })
}

/// A list, and the switch without which it admits all.
type Acl = (Key, Key);
const HOSTS: Acl = (policy::ACL_HOSTS, policy::ACL_HOST_ENABLE);
const USERS: Acl = (policy::ACL_USERS, policy::ACL_USER_ENABLE);
const GROUPS: Acl = (policy::ACL_GROUPS, policy::ACL_GROUP_ENABLE);

fn admits_host(attributes: &Attributes, (list, enable): Acl, host: &str) -> bool {
    !attributes.is_true(enable) || lists(attributes, list, |entry| is_host(entry, host))
}

fn admits_user(attributes: &Attributes, (list, enable): Acl, user: &str, host: &str) -> bool {
    !attributes.is_true(enable) || lists_user(attributes, list, user, host)
}

fn admits_groups(attributes: &Attributes, (list, enable): Acl, groups: &str) -> bool {
    !attributes.is_true(enable)
        || lists(attributes, list, |entry| groups.split(',').any(|group| group == entry))
}

pub(crate) fn check_queue(
    name: &str,
    queue: &Attributes,
    user: &str,
    host: &str,
    groups: &str,
) -> Result<(), Refusal> {
    let (error, list) = if !admits_host(queue, HOSTS, host) {
        (error::BAD_HOST, format!("acl_hosts of queue {name} does not admit {host}"))
    } else if !admits_user(queue, USERS, user, host) {
        (error::UNAUTHORIZED, format!("acl_users of queue {name} does not admit {user}"))
    } else if !admits_groups(queue, GROUPS, groups) {
        (error::UNAUTHORIZED, format!("acl_groups of queue {name} admits none of the groups of {user}"))
    } else {
        return Ok(());
    };
    Err(error.because(list))
}

impl State {
    /// Over the server and everyone's jobs.
    pub fn privilege(&self, caller: &Caller) -> Privilege {
        if caller.administrator || self.lists(server::MANAGERS, caller) {
            Privilege::Manager
        } else if self.lists(server::OPERATORS, caller) {
            Privilege::Operator
        } else {
            Privilege::Anyone
        }
    }

    /// For every request of a command. The lists never lock out a manager.
    pub fn may_call(&self, caller: &Caller) -> Result<(), Refusal> {
        if caller.from_peer && caller.is_root() {
            return Err(error::BAD_USER.because("a peer cannot act for root"));
        }
        let is_passed_node = caller.on_node && self.attributes.is_true(server::ACL_NODES_ENABLE);
        let refusal = if !is_passed_node && !admits_host(&self.attributes, HOSTS, &caller.host) {
            error::BAD_HOST.because(format!("the server's acl_hosts does not admit {}", caller.host))
        } else if !admits_user(&self.attributes, USERS, &caller.user, &caller.host) {
            error::UNAUTHORIZED.because(format!("the server's acl_users does not admit {}", caller.user))
        } else {
            return Ok(());
        };
        if self.privilege(caller) == Privilege::Manager { Ok(()) } else { Err(refusal) }
    }

    pub fn require(&self, caller: &Caller, needed: Privilege) -> Result<(), Refusal> {
        let whom = if needed == Privilege::Manager { "a manager" } else { "an operator or manager" };
        (self.privilege(caller) >= needed)
            .then_some(())
            .ok_or_else(|| error::UNAUTHORIZED.because(format!("this needs {whom} of the server")))
    }

    /// Whether a caller may learn of a user's jobs.
    pub fn shows(&self, caller: &Caller, user: &str) -> bool {
        self.is_on(server::QUERY_OTHER_JOBS)
            || Actor::new(self, caller).privilege_over(user) >= Privilege::Owner
    }

    pub(crate) fn may_submit(&self, caller: &Caller) -> Result<(), Refusal> {
        if !admits_groups(&self.attributes, GROUPS, &caller.groups) {
            return Err(error::UNAUTHORIZED.because("the server's acl_groups admits none of your groups"));
        }
        if caller.is_root() && !caller.administrator && !self.lists(server::ACL_ROOTS, caller) {
            return Err(
                error::BAD_USER.because("root may submit only on a head, or where acl_roots allows it")
            );
        }
        Ok(())
    }

    /// The lists never lock out a manager.
    pub(crate) fn may_reserve(&self, caller: &Caller) -> Result<(), Refusal> {
        let (attributes, Caller { user, host, groups, .. }) = (&self.attributes, caller);
        let privilege = self.privilege(caller);
        let (error, advice) = if privilege == Privilege::Manager {
            return Ok(());
        } else if attributes.get(server::RESERVATIONS) == Some(b"False") && privilege < Privilege::Operator {
            (error::MAY_NOT_RESERVE, "the server's resv_enable is off".into())
        } else if !admits_host(attributes, (server::ACL_RESV_HOSTS, server::ACL_RESV_HOST_ENABLE), host) {
            (error::HOST_MAY_NOT_RESERVE, format!("acl_resv_hosts does not admit {host}"))
        } else if !admits_groups(attributes, (server::ACL_RESV_GROUPS, server::ACL_RESV_GROUP_ENABLE), groups)
        {
            (error::GROUP_MAY_NOT_RESERVE, "acl_resv_groups admits none of your groups".into())
        } else if !admits_user(attributes, (server::ACL_RESV_USERS, server::ACL_RESV_USER_ENABLE), user, host)
        {
            (error::MAY_NOT_RESERVE, format!("acl_resv_users does not admit {user}"))
        } else {
            return self.may_submit(caller);
        };
        Err(error.because(advice))
    }

    /// A wildcard never covers a compute node, where a job that became root could claim any name. Nothing
    /// covers a peer.
    fn lists(&self, key: Key, caller: &Caller) -> bool {
        !caller.from_peer
            && self.attributes.text(key).unwrap_or_default().split(',').any(|entry| {
                let (user, host) = entry.split_once('@').unwrap_or((entry, "*"));
                user == caller.user
                    && is_host(host, &caller.host)
                    && !(caller.on_node && host.starts_with('*'))
            })
    }
}

/// Someone acting on jobs, with their rights looked up once.
pub struct Actor<'a> {
    pub caller: &'a Caller,
    privilege: Privilege,
}

impl<'a> Actor<'a> {
    pub fn new(state: &State, caller: &'a Caller) -> Self {
        Self { caller, privilege: state.privilege(caller) }
    }

    pub(crate) fn name(&self) -> String {
        format!("{}@{}", self.caller.user, self.caller.host)
    }

    /// Over a job of this user.
    pub fn privilege_over(&self, owner: &str) -> Privilege {
        self.privilege.max(if owner == self.caller.user { Privilege::Owner } else { Privilege::Anyone })
    }

    pub(crate) fn may_change(&self, owner: &str) -> Result<Privilege, Refusal> {
        match self.privilege_over(owner) {
            Privilege::Anyone => {
                Err(error::UNAUTHORIZED.because("only its owner or an operator may change a job"))
            }
            privilege => Ok(privilege),
        }
    }
}

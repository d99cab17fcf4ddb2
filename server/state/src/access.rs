//! Who may do what.

use qorum_common::{
    attribute::{Key, Privilege, server},
    error,
};
use qorum_proto::{Caller, Refusal};

use crate::State;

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

    pub(crate) fn may_submit(&self, caller: &Caller) -> Result<(), Refusal> {
        // A node runs a job by its user's name, whatever uid the name had where it was submitted.
        if (caller.root || caller.user == "root")
            && !caller.administrator
            && !self.lists(server::ACL_ROOTS, caller)
        {
            return Err(
                error::BAD_USER.because("root may submit only on a head, or where acl_roots allows it")
            );
        }
        Ok(())
    }

    /// A wildcard never covers a compute node, where a job that became root could claim any name.
    fn lists(&self, key: Key, caller: &Caller) -> bool {
        self.attributes.text(key).unwrap_or_default().split(',').any(|entry| {
            let (user, host) = entry.split_once('@').unwrap_or((entry, "*"));
            user == caller.user
                && match host.strip_prefix('*') {
                    Some(domain) => {
                        !caller.on_node
                            && caller.host.to_ascii_lowercase().ends_with(&domain.to_ascii_lowercase())
                    }
                    None => host.eq_ignore_ascii_case(&caller.host),
                }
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

//! Look-ups in the message that every host holds a copy of.

use crate::{Cluster, Member, member::Suffrage};

impl Cluster {
    pub fn member(&self, id: u64) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    /// The latest of that name, unless it is leaving.
    pub fn member_named(&self, name: &str) -> Option<&Member> {
        self.members.iter().rfind(|member| member.name == name && !member.leaving)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.suffrage() == Suffrage::Voter)
    }

    /// What a certificate for this host must have, at the least.
    pub fn generation_of(&self, host: &str) -> u32 {
        self.revocations
            .iter()
            .find(|revocation| revocation.host == host)
            .map_or(0, |revocation| revocation.generation)
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        (self.epoch, self.revision) > (other.epoch, other.revision)
    }
}

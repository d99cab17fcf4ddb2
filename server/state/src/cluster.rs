//! The members of the Raft group, revoked certificates, and the break that a restore or recovery makes.
//!
//! An administrator's request only says what is wanted. The leader then moves Raft there a step at a time.

use std::sync::Arc;

use qorum_common::{attribute::server, error, quoted};
use qorum_proto::{Caller, Cluster, Member, Refusal, Revocation, SetSuffrage, member::Suffrage};

use crate::{Execution, Job, State};

/// The highest cluster version that this program can apply. A change to what applying does takes the
/// next, and takes effect only where `cluster.version` has reached it.
pub const VERSION: u32 = 1;
const MOST_MEMBERS: usize = 7;

pub fn found(id: u64, name: &str, members: Vec<Member>) -> Cluster {
    let mut cluster =
        Cluster { id, epoch: 1, name: name.into(), version: VERSION, next_member: 1, ..Cluster::default() };
    members.into_iter().for_each(|member| add(&mut cluster, member, Suffrage::Voter));
    cluster
}

fn add(cluster: &mut Cluster, member: Member, suffrage: Suffrage) {
    cluster.members.push(Member {
        id: cluster.next_member,
        suffrage: suffrage.into(),
        leaving: false,
        ..member
    });
    cluster.next_member += 1;
}

impl State {
    pub(crate) fn change_cluster(&mut self, change: impl FnOnce(&mut Cluster)) {
        let cluster = Arc::make_mut(&mut self.cluster);
        change(cluster);
        cluster.revision += 1;
    }

    pub(crate) fn enlist(&mut self, mut member: Member) -> Result<(), Refusal> {
        let others = self.cluster.members.iter().filter(|other| !other.leaving && other.name != member.name);
        if others.count() >= MOST_MEMBERS {
            return Err(
                error::INVALID_REQUEST.because(format!("a cluster has {MOST_MEMBERS} servers at most"))
            );
        }
        if let Some(old) = self.cluster.member_named(&member.name) {
            if member.address.is_empty() {
                member.address.clone_from(&old.address);
            }
            self.dismiss(&member.name)?;
        }
        self.change_cluster(|cluster| add(cluster, member, Suffrage::None));
        Ok(())
    }

    pub(crate) fn remove_member(&mut self, caller: &Caller, host: &str) -> Result<(), Refusal> {
        Self::may_administer(caller)?;
        self.known_member(host)?;
        // A witness alone could admit no new head, and has no administrator.
        if self.cluster.voters().all(|voter| voter.leaving || voter.witness || voter.name == host) {
            return Err(
                error::INVALID_REQUEST.because(format!("{host} is the only head left: add another first"))
            );
        }
        self.dismiss(host)
    }

    pub fn known_member(&self, host: &str) -> Result<&Member, Refusal> {
        self.cluster.member_named(host).ok_or_else(|| {
            let names: Vec<&str> = self.cluster.members.iter().map(|member| member.name.as_str()).collect();
            error::INVALID_REQUEST.because(format!(
                "{} is not a server; they are {}",
                quoted(host),
                names.join(", ")
            ))
        })
    }

    fn dismiss(&mut self, host: &str) -> Result<(), Refusal> {
        if self.cluster.voters().all(|voter| voter.leaving || voter.name == host) {
            return Err(
                error::INVALID_REQUEST.because(format!("{host} is the only server left: add another first"))
            );
        }
        self.change_cluster(|cluster| {
            cluster
                .members
                .iter_mut()
                .filter(|member| member.name == host)
                .for_each(|member| member.leaving = true);
        });
        Ok(())
    }

    pub(crate) fn set_suffrage(&mut self, change: SetSuffrage) {
        self.change_cluster(|cluster| {
            cluster
                .members
                .retain(|member| member.id != change.member || change.suffrage() != Suffrage::None);
            let named = cluster.members.iter_mut().filter(|member| member.id == change.member);
            named.for_each(|member| member.suffrage = change.suffrage);
        });
    }

    pub(crate) fn revoke(&mut self, caller: &Caller, host: String) -> Result<(), Refusal> {
        Self::may_administer(caller)?;
        if self.cluster.member_named(&host).is_some() {
            return Err(
                error::INVALID_REQUEST.because(format!("{host} is a server: `qorum remove {host}` first"))
            );
        }
        let generation = self.cluster.generation_of(&host) + 1;
        self.change_cluster(|cluster| {
            cluster.revocations.retain(|revocation| revocation.host != host);
            cluster.revocations.push(Revocation { host, generation });
        });
        Ok(())
    }

    /// A manager is not enough: a backup or a new head gives away every user's jobs and the CA's key.
    pub fn may_administer(caller: &Caller) -> Result<(), Refusal> {
        if caller.administrator {
            Ok(())
        } else {
            Err(error::UNAUTHORIZED.because("this needs root on a head"))
        }
    }

    /// Starts a new epoch with one member, from a state that may have missed some changes. Gives its id.
    pub fn break_with_the_past(&mut self, member: Member, time: i64, skipped_ids: u64) -> u64 {
        self.change_cluster(|cluster| {
            // By the clock, so that two restores of one backup differ, and the later wins.
            cluster.epoch = (cluster.epoch + 1).max(time.unsigned_abs());
            cluster.members.clear();
            add(cluster, member, Suffrage::Voter);
        });
        self.next_sequence += skipped_ids;
        self.attributes.set(server::SCHEDULING, "False");
        // A run that its node lacks may have ended unrecorded, so it counts as lost, and is never launched again.
        for job in self.jobs.clone().iter() {
            if let Some(run) = &job.execution {
                let holders = run.holders.keys().map(|node| (node.clone(), crate::Name::default())).collect();
                let execution = Execution { holders, ..Execution::clone(run) };
                self.put(Job { execution: Some(Arc::new(execution)), ..Job::clone(job) });
            }
        }
        self.cluster.members[0].id
    }
}

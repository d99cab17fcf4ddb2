//! What a leader does for the group: hands over when another should lead, and moves Raft's membership
//! towards what administrators have asked for.

use std::collections::BTreeMap;

use qorum_proto::{Cluster, Member, SetSuffrage, member::Suffrage};

use super::{
    driver::{Driver, TICKS_PER_SECOND},
    group::Group,
    log::LogReader,
};

/// A witness hands back only to a head that has been fit for this long.
const SETTLED_TICKS: u64 = 10 * TICKS_PER_SECOND;
/// The pause after a failed handover doubles from the first to the last.
const FIRST_PAUSE_TICKS: u64 = TICKS_PER_SECOND;
const LAST_PAUSE_TICKS: u64 = 300 * TICKS_PER_SECOND;

#[derive(Default)]
pub struct Steward {
    /// The last index one and two seconds ago. A member that has the older is caught up.
    marks: Option<[u64; 2]>,
    /// Since when each other member has been healthy and caught up.
    fit_since: BTreeMap<u64, u64>,
    /// A handover that works ends this office, so each one counted here has failed.
    handovers: u32,
    next_handover: u64,
}

impl Steward {
    /// Gives the next change of membership, if one is due.
    pub fn tick<R: LogReader>(
        &mut self,
        driver: &mut Driver<R>,
        cluster: &Cluster,
        group: &Group,
    ) -> Option<SetSuffrage> {
        let now = driver.ticks();
        let marks = self.marks.get_or_insert([driver.last_index(); 2]);
        if now.is_multiple_of(TICKS_PER_SECOND) {
            *marks = [driver.last_index(), marks[0]];
        }
        let caught_up = marks[1];
        let fit = cluster.members.iter().filter(|member| {
            member.id != group.me
                && !member.leaving
                && group.is_healthy(member.id)
                && driver.matched(member.id) >= caught_up
        });
        self.fit_since =
            fit.map(|member| (member.id, self.fit_since.get(&member.id).copied().unwrap_or(now))).collect();

        let me = cluster.member(group.me)?;
        let must_go = me.leaving || !group.is_healthy(me.id);
        if !must_go && !me.witness {
            (self.handovers, self.next_handover) = (0, 0);
        } else if now >= self.next_handover
            && let Some(successor) = self.successor(cluster, must_go, now)
        {
            tracing::info!(
                to = successor.name,
                me.witness,
                me.leaving,
                group.own.stalled,
                group.own.has_room,
                "handing over"
            );
            driver.hand_over(successor.id);
            let pause = if must_go { FIRST_PAUSE_TICKS } else { SETTLED_TICKS };
            self.next_handover =
                now + pause.saturating_mul(1 << self.handovers.min(16)).min(LAST_PAUSE_TICKS);
            self.handovers += 1;
        }
        self.next_change(cluster, group)
    }

    pub fn has_fit_voter(&self, cluster: &Cluster) -> bool {
        cluster.voters().any(|voter| self.fit_since.contains_key(&voter.id))
    }

    /// Heads never take the lead from each other, so only one that must go hands over at once.
    fn successor<'a>(&self, cluster: &'a Cluster, must_go: bool, now: u64) -> Option<&'a Member> {
        let mut fit: Vec<&Member> = (cluster.voters())
            .filter(|voter| {
                self.fit_since
                    .get(&voter.id)
                    .is_some_and(|since| must_go || (!voter.witness && now - since >= SETTLED_TICKS))
            })
            .collect();
        fit.sort_by_key(|voter| voter.witness);
        fit.get(self.handovers as usize % fit.len().max(1)).copied()
    }

    /// Removals come first, so that a dead member does not raise the majority needed.
    ///
    /// A voter leaves as a learner. It stops once it hears that it is gone, and by then the others have on
    /// disk that it lost its vote, so that none of them waits for that vote after a restart.
    fn next_change(&self, cluster: &Cluster, group: &Group) -> Option<SetSuffrage> {
        let can_go = |member: &Member| {
            let staying = cluster.voters().filter(|voter| voter.id != member.id);
            let answering =
                staying.clone().filter(|voter| group.health(voter.id).is_some_and(|health| !health.stalled));
            member.id != group.me && 2 * answering.count() > staying.count()
        };
        let steps = cluster.members.iter().filter_map(|member| match member.suffrage() {
            Suffrage::Voter if member.leaving => can_go(member).then_some((Suffrage::Learner, member.id)),
            _ if member.leaving => Some((Suffrage::None, member.id)),
            Suffrage::None => Some((Suffrage::Learner, member.id)),
            Suffrage::Learner => {
                self.fit_since.contains_key(&member.id).then_some((Suffrage::Voter, member.id))
            }
            Suffrage::Voter => None,
        });
        steps.min().map(|(suffrage, member)| SetSuffrage { member, suffrage: suffrage.into() })
    }
}

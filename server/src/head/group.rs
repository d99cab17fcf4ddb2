//! What this member knows of how each member is, from the reports that they exchange.

use std::collections::BTreeMap;

use qorum_proto::{Cluster, Health};
use qorum_state::Digest;

use super::driver::TICKS_PER_SECOND;

const REPORT_TICKS: u64 = TICKS_PER_SECOND / 2;
const SILENT_TICKS: u64 = 3 * REPORT_TICKS;

pub struct Group {
    pub me: u64,
    pub own: Health,
    /// With the tick at which each came.
    reports: BTreeMap<u64, (Health, u64)>,
    ticks: u64,
    last_report: Option<(u64, bool, bool)>,
}

impl Group {
    pub fn new(me: u64) -> Self {
        let own = Health {
            has_room: true,
            supported_version: qorum_state::VERSION,
            release: env!("CARGO_PKG_VERSION").into(),
            ..Health::default()
        };
        Self { me, own, reports: BTreeMap::new(), ticks: 0, last_report: None }
    }

    /// Says whether it is time to tell the others.
    pub fn tick(&mut self) -> bool {
        self.ticks += 1;
        let (has_room, stalled) = (self.own.has_room, self.own.stalled);
        let due = self.last_report.is_none_or(|(at, had_room, was_stalled)| {
            self.ticks - at >= REPORT_TICKS || (had_room, was_stalled) != (has_room, stalled)
        });
        if due {
            self.last_report = Some((self.ticks, has_room, stalled));
        }
        due
    }

    pub fn hear(&mut self, member: u64, health: Health) {
        // One that has just started, or come back, should not have to wait to hear of this member.
        if self.health(member).is_none() {
            self.last_report = None;
        }
        self.reports.insert(member, (health, self.ticks));
    }

    pub fn set_digest(&mut self, index: u64, digest: Digest) {
        (self.own.digest_index, self.own.digest) = (index, digest.into());
    }

    /// What it last said, however long ago.
    pub fn last_health(&self, member: u64) -> Option<&Health> {
        if member == self.me { Some(&self.own) } else { self.reports.get(&member).map(|(health, _)| health) }
    }

    /// None unless it is answering.
    pub fn health(&self, member: u64) -> Option<&Health> {
        let recent = member == self.me
            || self.reports.get(&member).is_some_and(|(_, at)| self.ticks - at <= SILENT_TICKS);
        self.last_health(member).filter(|_| recent)
    }

    pub fn is_healthy(&self, member: u64) -> bool {
        self.health(member).is_some_and(|health| health.has_room && !health.stalled)
    }

    /// Whether most voters have a state that differs from this member's at the same entry, and agree on it.
    pub fn is_outvoted(&self, cluster: &Cluster) -> bool {
        let comparable = cluster.voters().filter_map(|voter| self.last_health(voter.id));
        let differing = comparable.filter(|health| {
            health.digest_index == self.own.digest_index && health.digest != self.own.digest
        });
        let agreeing =
            |with: &Health| differing.clone().filter(|health| health.digest == with.digest).count();
        differing.clone().any(|health| 2 * agreeing(health) > cluster.voters().count())
    }
}

//! How long each node has been silent, by the leader's own ticks, which a clock that jumps does not affect.

use std::collections::BTreeMap;

use qorum_common::link::{DOWN_AFTER, PING_INTERVAL};
use qorum_state::{Name, Node, State};

use super::driver::TICKS_PER_SECOND;

const DOWN_TICKS: u64 = DOWN_AFTER.as_secs() * TICKS_PER_SECOND;
/// Nodes that fall silent together were last heard up to a ping apart, and so do not go down together.
const QUIET_TICKS: u64 = 2 * PING_INTERVAL.as_secs() * TICKS_PER_SECOND;

#[derive(Default)]
pub struct Silence {
    /// Since this leader's election.
    ticks: u64,
    heard: BTreeMap<Name, u64>,
    /// When most nodes were last silent. The fault was then more likely the leader's, or the network's.
    last_outage: u64,
}

impl Silence {
    /// Says whether it is time to look at the nodes.
    pub fn tick(&mut self) -> bool {
        self.ticks += 1;
        self.ticks.is_multiple_of(TICKS_PER_SECOND / 2)
    }

    pub fn hear(&mut self, node: &Name) {
        self.heard.insert(node.clone(), self.ticks);
    }

    fn last_heard(&self, node: &str) -> u64 {
        self.heard.get(node).copied().unwrap_or(0)
    }

    pub fn is_too_long_for_link(&self, node: &str) -> bool {
        self.ticks - self.last_heard(node) >= DOWN_TICKS
    }

    /// The nodes whose runs are now lost. Each has been silent for longer than its lease.
    pub fn failed_nodes(&mut self, state: &State, is_up: impl Fn(&Name) -> bool) -> Vec<Name> {
        let in_service = state.nodes.values().filter(|node| !node.offline && node.facts.is_some());
        let is_heard = |name| is_up(name) && self.ticks - self.last_heard(name) < QUIET_TICKS;
        let (heard, all) = in_service
            .fold((0, 0), |(heard, all), node| (heard + usize::from(is_heard(&node.name)), all + 1));
        if 2 * heard < all {
            self.last_outage = self.ticks;
        }
        let Some(patience) =
            state.node_fail_seconds().map(|seconds| (seconds * TICKS_PER_SECOND).max(DOWN_TICKS))
        else {
            return Vec::new();
        };
        let has_failed = |name: &Name| {
            !is_up(name) && self.ticks - self.last_heard(name).max(self.last_outage) >= patience
        };
        let has_runs_to_lose = |node: &Node| {
            let mut jobs = node.jobs.keys().filter_map(|id| state.jobs.get(*id));
            jobs.any(|job| job.is_held_by(&node.name))
        };
        state
            .nodes
            .values()
            .filter(|node| has_failed(&node.name) && has_runs_to_lose(node))
            .map(|node| node.name.clone())
            .collect()
    }
}

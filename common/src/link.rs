//! The timing of a node's link, which both ends must agree on.

use std::time::Duration;

pub const PING_INTERVAL: Duration = Duration::from_secs(2);
/// For this long after sending a ping that was answered, a node may count its runs as current.
pub const LEASE: Duration = Duration::from_secs(5);
/// After this much silence the leader counts a node as down, and only then may repeat its runs elsewhere.
pub const DOWN_AFTER: Duration = Duration::from_secs(7);

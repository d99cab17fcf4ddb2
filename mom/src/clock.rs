//! The one clock that a MOM, its successor, its supervisors and `/proc` have in common.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has a boot-time clock").into()
}

pub fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

//! The values of `Exit_status` that are no exit code. The negative ones are PBS's.

pub const LOST: i32 = -4;
pub const OVER_VMEM: i32 = -26;
pub const OVER_MEM: i32 = -27;
pub const OVER_CPUT: i32 = -28;
pub const OVER_WALLTIME: i32 = -29;

pub const fn signalled(signal: i32) -> i32 {
    256 + signal
}

pub const KILLED: i32 = signalled(9);
/// PBS has none for this, so it reads as SIGXFSZ.
pub const OVER_DISK: i32 = signalled(25);

/// The resource that a job with this status had too much of.
pub fn exceeded(status: i32) -> Option<&'static str> {
    use crate::resource::{CPUT, MEM, VMEM, WALLTIME};
    match status {
        OVER_VMEM => Some(VMEM),
        OVER_MEM => Some(MEM),
        OVER_CPUT => Some(CPUT),
        OVER_WALLTIME => Some(WALLTIME),
        _ => None,
    }
}

/// PBS's line for a job that has passed a limit.
pub fn killed_for(resource: &str, used: impl std::fmt::Display, limit: impl std::fmt::Display) -> String {
    format!("job killed: {resource} {used} exceeded limit {limit}")
}

/// Only in the accounting record of a run whose job runs again.
pub const RERUN: i32 = -11;

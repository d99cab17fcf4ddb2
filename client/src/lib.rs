//! The PBS commands, and the relay that carries their requests to the leader.

pub mod connection;
pub mod relay;

use std::{ffi::OsString, process::ExitCode};

/// The release of PBS whose behaviour the commands follow. Tools parse it.
const PBS_VERSION: &str = "23.06.06";

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    /// Takes the arguments without the program's name.
    pub run: fn(Vec<OsString>) -> ExitCode,
}

pub const COMMANDS: &[Command] = &[];

/// What `--version` prints: two lines, each with its line end.
pub fn version_text() -> String {
    format!("pbs_version = {PBS_VERSION}\nqorum {} (PBSPro-compatible)\n", env!("CARGO_PKG_VERSION"))
}

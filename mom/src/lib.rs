//! The node agent (MOM) and the job supervisor.

pub mod process_tree;

use std::{convert::Infallible, ffi::OsString, process::ExitCode};

use qorum_common::{config::Config, identity::Credentials};

/// Runs the node agent, on a current-thread tokio runtime.
pub async fn run(config: &Config, credentials: &Credentials) -> anyhow::Result<Infallible> {
    let _ = (config, credentials);
    std::future::pending().await
}

/// The whole life of a supervisor process, reached as `qorum supervisor ARGS...`.
pub fn supervise(args: Vec<OsString>) -> ExitCode {
    drop(args);
    ExitCode::FAILURE
}

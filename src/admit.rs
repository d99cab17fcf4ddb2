//! `qorum admit`, which PAM runs to keep users without a job off a node. `examples/pam/` has the rule.

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use qorum_common::config::Config;

use crate::site::ConfigFile;

pub fn run(file: &ConfigFile) -> Result<ExitCode> {
    let user = env::var("PAM_USER").context("PAM_USER names no user: pam_exec runs this command")?;
    // Before anything that could fail, so that a broken node can still be mended.
    if user == "root" || qorum_mom::has_job_of(&Config::load(&file.config)?, &user) {
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(io::stdout(), "Access denied: you have no job running on this node. qsub -I starts one.")?;
    Ok(ExitCode::FAILURE)
}

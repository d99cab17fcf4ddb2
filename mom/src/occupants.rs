//! Which jobs are on this node, as other processes find it from the supervisors' records.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use qorum_common::config::Config;
use qorum_proto::{RunAssignment, RunProgress};

use crate::{
    record::Record,
    site::{Site, Slot},
};

fn records(site: &Site) -> impl Iterator<Item = (Slot, RunAssignment, Record)> {
    let boot_id = fs::read_to_string(site.boot_id()).unwrap_or_default();
    fs::read_dir(site.records()).into_iter().flatten().flatten().filter_map(move |entry| {
        let record = Record(File::open(entry.path()).ok()?);
        let assignment = record.read().filter(|found: &RunAssignment| found.boot_id == boot_id)?;
        Some((entry.file_name().to_str()?.parse().ok()?, assignment, record))
    })
}

/// The socket of the supervisor that was given the job's latest run. It decides who may call.
pub fn door_of(config: &Config, job: &str) -> Option<PathBuf> {
    let site = Site::new(config, "");
    let runs = records(&site).filter(|(_, assignment, _)| assignment.job == job);
    let (slot, ..) = runs.max_by_key(|(_, assignment, _)| assignment.run.map(|run| run.number))?;
    Some(site.door(slot))
}

pub fn has_job_of(config: &Config, user: &str) -> bool {
    records(&Site::new(config, "")).any(|(_, assignment, record)| {
        let is_underway = |progress: RunProgress| progress.run == assignment.run && progress.end.is_none();
        assignment.user == user && record.read().is_some_and(is_underway)
    })
}

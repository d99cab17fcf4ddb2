//! Where a node keeps its files, and the other settings that a MOM hands to its supervisors.
//!
//! ```text
//! run_dir/boot_id                 data_dir/stamp
//! run_dir/supervisors/SLOT        data_dir/runs/SLOT
//! run_dir/jobs/SLOT/              data_dir/spool/SLOT.OU, SLOT.ER
//!                                 data_dir/undelivered/
//! ```

use std::{
    ffi::OsString,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf, absolute},
};

use anyhow::{Context, Result};
use qorum_common::config::Config;

/// Numbers a supervisor and its files.
pub type Slot = u32;

const PRIVATE: u32 = 0o700;
/// Users reach what is theirs by name, and cannot list the rest.
pub const ENTERABLE: u32 = 0o711;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub node: String,
    pub run_dir: PathBuf,
    pub data_dir: PathBuf,
    /// The relay that jobs use.
    pub job_socket: PathBuf,
    pub commands_dir: Option<PathBuf>,
}

pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

impl Site {
    pub fn new(config: &Config, node: &str) -> io::Result<Self> {
        Ok(Self {
            node: node.to_owned(),
            run_dir: absolute(&config.run_dir)?,
            data_dir: absolute(&config.data_dir)?,
            job_socket: absolute(config.node.job_socket.clone().unwrap_or_else(|| config.socket()))?,
            commands_dir: config.node.commands_dir.as_ref().map(absolute).transpose()?,
        })
    }

    pub fn make_folders(&self) -> Result<()> {
        let run_dir = (!self.run_dir.exists()).then(|| (self.run_dir.clone(), 0o755));
        let folders = [
            (self.sockets(), PRIVATE),
            (self.job_folders(), ENTERABLE),
            (self.records(), PRIVATE),
            (self.spool(), PRIVATE),
            (self.undelivered(), ENTERABLE),
        ];
        run_dir.into_iter().chain(folders).try_for_each(|(path, mode)| {
            make_folder(&path, mode).with_context(|| format!("cannot make {}", path.display()))
        })
    }

    /// What follows `qorum supervisor`.
    pub fn supervisor_arguments(&self, slot: Slot) -> Vec<OsString> {
        let paths = [&self.run_dir, &self.data_dir, &self.job_socket].into_iter().chain(&self.commands_dir);
        [slot.to_string().into(), self.node.clone().into()].into_iter().chain(paths.map(Into::into)).collect()
    }

    pub fn from_supervisor_arguments(arguments: Vec<OsString>) -> Option<(Self, Slot)> {
        let mut arguments = arguments.into_iter();
        let slot = arguments.next()?.to_str()?.parse().ok()?;
        let node = arguments.next()?.into_string().ok()?;
        let mut path = || arguments.next().map(PathBuf::from);
        Some((
            Self { node, run_dir: path()?, data_dir: path()?, job_socket: path()?, commands_dir: path() },
            slot,
        ))
    }

    pub fn boot_id(&self) -> PathBuf {
        self.run_dir.join("boot_id")
    }

    fn sockets(&self) -> PathBuf {
        self.run_dir.join("supervisors")
    }

    pub fn socket(&self, slot: Slot) -> PathBuf {
        self.sockets().join(slot.to_string())
    }

    fn job_folders(&self) -> PathBuf {
        self.run_dir.join("jobs")
    }

    pub fn job_folder(&self, slot: Slot) -> PathBuf {
        self.job_folders().join(slot.to_string())
    }

    pub fn stamp(&self) -> PathBuf {
        self.data_dir.join("stamp")
    }

    pub fn records(&self) -> PathBuf {
        self.data_dir.join("runs")
    }

    pub fn record(&self, slot: Slot) -> PathBuf {
        self.records().join(slot.to_string())
    }

    pub fn spool(&self) -> PathBuf {
        self.data_dir.join("spool")
    }

    pub fn undelivered(&self) -> PathBuf {
        self.data_dir.join("undelivered")
    }
}

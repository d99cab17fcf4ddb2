//! The `[node]` table. `docs/nodes.md` gives the default of each key.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::port_of;
use crate::{attribute::Kind, duration::Seconds, size::Size};

pub const DEFAULT_NODE_PORT: u16 = 15002;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct NodeConfig {
    /// Where its switchboard listens, and where other hosts reach that.
    pub listen: Option<String>,
    pub address: Option<String>,

    /// What the node offers, in place of what is detected.
    pub ncpus: Option<u32>,
    pub mem: Option<Size>,
    /// What is taken off the detected memory, for the system.
    pub reserved_mem: Option<Size>,
    pub arch: Option<String>,
    pub cpu_vendor: Option<String>,
    pub os: Option<String>,
    pub osfamily: Option<String>,

    pub cgroups: Option<bool>,
    /// A path as in `/proc/self/cgroup`.
    pub cgroup_root: Option<PathBuf>,
    pub pin_cpus: Option<bool>,
    /// Threads count too.
    pub max_processes: Option<u32>,
    pub locked_mem: Option<Size>,
    pub stack: Option<Size>,
    pub open_files: Option<u64>,

    /// Where each job's TMPDIR is made.
    pub tmp_dir: Option<PathBuf>,
    pub tmp_limit: Option<Size>,
    pub output_limit: Option<Size>,
    /// What lies beneath these is the same here as on every other host.
    pub shared_paths: Option<Vec<PathBuf>>,
    pub leftover_lifetime: Option<Seconds>,

    pub prologue: Option<PathBuf>,
    pub epilogue: Option<PathBuf>,
    pub health_check: Option<PathBuf>,
    pub health_interval: Option<Seconds>,
    pub script_time_limit: Option<Seconds>,

    /// A folder of PBS commands, put first on each job's PATH after its profile has run.
    pub commands_dir: Option<PathBuf>,
    /// The relay that jobs use, in place of this node's own.
    pub job_socket: Option<PathBuf>,

    /// Variables that every job starts with, unless it submits its own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,

    pub scratch_local: Option<ScratchConfig>,
    pub scratch_ssd: Option<ScratchConfig>,
    pub scratch_shared: Option<ScratchConfig>,
    pub scratch_shm: Option<ScratchConfig>,
    pub gpus: Option<Vec<Gpu>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ScratchConfig {
    pub root: Option<PathBuf>,
    /// Zero offers none.
    pub size: Option<Size>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    pub uuid: String,
    /// The device nodes that reach this GPU and no other.
    pub devices: Vec<PathBuf>,
}

impl NodeConfig {
    pub fn listen(&self) -> String {
        let port = self.address.as_deref().and_then(|address| port_of(address).ok());
        self.listen.clone().unwrap_or_else(|| format!("0.0.0.0:{}", port.unwrap_or(DEFAULT_NODE_PORT)))
    }

    pub fn script_time_limit(&self) -> Duration {
        Duration::from_secs(self.script_time_limit.map_or(30, |limit| limit.0))
    }

    pub fn health_interval(&self) -> Duration {
        Duration::from_secs(self.health_interval.map_or(60, |interval| interval.0))
    }

    pub fn leftover_lifetime(&self) -> Duration {
        Duration::from_secs(self.leftover_lifetime.map_or(14 * 86_400, |lifetime| lifetime.0))
    }

    pub(super) fn check(&self) -> Result<()> {
        for (key, address) in [("listen", &self.listen), ("address", &self.address)] {
            address.as_deref().map(port_of).transpose().with_context(|| format!("`node.{key}`"))?;
        }
        let words = [
            ("arch", &self.arch),
            ("cpu_vendor", &self.cpu_vendor),
            ("os", &self.os),
            ("osfamily", &self.osfamily),
        ];
        let uuids = self.gpus.iter().flatten().map(|gpu| ("gpus.uuid", &gpu.uuid));
        for (key, word) in
            words.into_iter().filter_map(|(key, word)| Some((key, word.as_ref()?))).chain(uuids)
        {
            Kind::Word.canonical(word.as_bytes()).with_context(|| format!("`node.{key}`"))?;
        }
        for (key, count) in [
            ("ncpus", self.ncpus.map(u64::from)),
            ("max_processes", self.max_processes.map(u64::from)),
            ("open_files", self.open_files),
            ("health_interval", self.health_interval.map(|interval| interval.0)),
            ("script_time_limit", self.script_time_limit.map(|limit| limit.0)),
        ] {
            ensure!(count != Some(0), "`node.{key}`: give at least 1");
        }
        for (name, value) in &self.environment {
            let is_usable = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
            ensure!(is_usable, "`node.environment`: {name:?} cannot be a variable");
        }
        let root =
            |scratch: &'_ Option<ScratchConfig>| scratch.as_ref().and_then(|scratch| scratch.root.clone());
        let single = [
            ("cgroup_root", self.cgroup_root.clone()),
            ("tmp_dir", self.tmp_dir.clone()),
            ("prologue", self.prologue.clone()),
            ("epilogue", self.epilogue.clone()),
            ("health_check", self.health_check.clone()),
            ("commands_dir", self.commands_dir.clone()),
            ("job_socket", self.job_socket.clone()),
            ("scratch_local.root", root(&self.scratch_local)),
            ("scratch_ssd.root", root(&self.scratch_ssd)),
            ("scratch_shared.root", root(&self.scratch_shared)),
            ("scratch_shm.root", root(&self.scratch_shm)),
        ];
        let shared = self.shared_paths.iter().flatten().map(|path| ("shared_paths", path));
        let devices =
            self.gpus.iter().flatten().flat_map(|gpu| &gpu.devices).map(|path| ("gpus.devices", path));
        let single = single.iter().filter_map(|(key, path)| Some((*key, path.as_ref()?)));
        for (key, path) in single.chain(shared).chain(devices) {
            ensure!(path.is_absolute(), "`node.{key}` is {}: give an absolute path", path.display());
        }
        Ok(())
    }
}

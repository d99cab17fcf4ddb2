//! The one TOML file that each daemon reads. Everything about jobs and queues is set with `qmgr`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// Names the relay's socket, for commands.
pub const SOCKET_VARIABLE: &str = "QORUM_SOCKET";
pub const SOCKET_FILE: &str = "relay.sock";
pub const DEFAULT_RUN_DIR: &str = "/run/qorum";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// What must outlast a reboot, the credentials in `tls/` among it.
    pub data_dir: PathBuf,
    /// Sockets and the files of running jobs. Users must be able to enter it.
    #[serde(default = "default_run_dir")]
    pub run_dir: PathBuf,
    /// Every member of the Raft group, in order of preference as leader.
    pub heads: Vec<Head>,
    #[serde(default)]
    pub server: ServerConfig,
    #[serde(default)]
    pub node: NodeConfig,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    /// Its Raft id, from 1.
    pub id: u64,
    /// The host name in its certificate.
    pub name: String,
    /// `host:port`.
    pub address: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServerConfig {
    /// The name in job ids, fixed when the cluster first starts. By default, the first head's.
    pub name: Option<String>,
    /// `user@host` entries that count as root on a head does: always managers, and free to run jobs.
    pub administrators: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct NodeConfig {
    /// What the node offers, in place of what is detected. `mem` is a size such as `8gb`.
    pub ncpus: Option<u32>,
    pub mem: Option<String>,
    /// A folder of PBS commands, put first on each job's PATH after its profile has run.
    pub commands_dir: Option<PathBuf>,
    /// The relay that jobs use, in place of this node's own.
    pub job_socket: Option<PathBuf>,
}

fn default_run_dir() -> PathBuf {
    DEFAULT_RUN_DIR.into()
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let config: Self = toml::from_str(&fs::read_to_string(path)?)?;
            ensure!(!config.heads.is_empty(), "`heads` is empty: list at least one");
            ensure!(config.heads.iter().all(|head| head.id > 0), "`heads.id` counts from 1");
            Ok(config)
        };
        read().with_context(|| format!("cannot use the configuration {}", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        fs::write(path, toml::to_string(self)?).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn server_name(&self) -> &str {
        self.server.name.as_deref().unwrap_or(&self.heads[0].name)
    }

    pub fn socket(&self) -> PathBuf {
        self.run_dir.join(SOCKET_FILE)
    }

    pub fn tls_dir(&self) -> PathBuf {
        self.data_dir.join("tls")
    }
}

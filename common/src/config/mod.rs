//! The one TOML file that each daemon reads. Everything about jobs and queues is set with `qmgr`.

mod node;
mod viewer;

use std::{
    collections::BTreeMap,
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use qorum_proto::{Cluster, Member};
use serde::{Deserialize, Serialize};

use crate::BadValue;
pub use node::{DEFAULT_NODE_PORT, Gpu, NodeConfig, ScratchConfig};
pub use viewer::ViewerConfig;

/// Names the relay's socket, for commands.
pub const SOCKET_VARIABLE: &str = "QORUM_SOCKET";
/// These name the server for a command that names none, and the first wins. A job has only the second.
pub const DEFAULT_SERVER_VARIABLE: &str = "PBS_DEFAULT";
pub const SERVER_VARIABLE: &str = "PBS_SERVER";
/// In `run_dir`, for tools that read `/etc/pbs.conf`, which the packages link to it.
pub const PBS_CONF_FILE: &str = "pbs.conf";
pub const SOCKET_FILE: &str = "relay.sock";
pub const SWITCHBOARD_FILE: &str = "switchboard.sock";
/// Names the folder of a job's node file, `RUN_DIR/jobs/SLOT`, for the commands that reach its other nodes.
pub const JOB_FOLDER_VARIABLE: &str = "QORUM_JOB_FOLDER";
/// In that folder: a line for each of its nodes, with its name, a space and its address.
pub const ADDRESSES_FILE: &str = "addresses";
pub const DEFAULT_FILE: &str = "/etc/qorum/qorum.toml";
pub const DEFAULT_DATA_DIR: &str = "/var/lib/qorum";
pub const DEFAULT_RUN_DIR: &str = "/run/qorum";
pub const DEFAULT_PORT: u16 = 15001;
const DEFAULT_CERTIFICATE_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// The shortest leaves two seconds to renew in.
const CERTIFICATE_LIFETIMES: RangeInclusive<Duration> =
    Duration::from_secs(4)..=Duration::from_secs(3650 * 86_400);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Where it was read from, or will be saved.
    #[serde(skip)]
    pub file: PathBuf,
    /// What must outlast a reboot, the credentials in `tls/` among it.
    #[serde(default = "default_data_dir")]
    pub data_dir: PathBuf,
    /// Sockets and the files of running jobs. Users must be able to enter it.
    #[serde(default = "default_run_dir")]
    pub run_dir: PathBuf,
    /// Where to find the cluster. One that answers is enough: it names the others.
    pub heads: Vec<Head>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: ServerConfig,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: NodeConfig,
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: LogConfig,
    #[serde(default, skip_serializing_if = "is_default")]
    pub viewer: ViewerConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LogConfig {
    pub level: LogLevel,
    /// One object on each line, in place of text.
    pub json: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    /// The host name in its certificate.
    pub name: String,
    /// `host:port`.
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServerConfig {
    pub listen: String,
    /// `user@host` entries that count as root on a head does.
    #[serde(skip_serializing_if = "is_default")]
    pub administrators: Vec<String>,
    /// Of the certificates that this head issues, as `HH:MM:SS`.
    #[serde(with = "as_duration", skip_serializing_if = "is_usual_lifetime")]
    pub certificate_lifetime: Duration,
}

impl Default for ServerConfig {
    fn default() -> Self {
        let listen = format!("0.0.0.0:{DEFAULT_PORT}");
        Self { listen, administrators: Vec::new(), certificate_lifetime: DEFAULT_CERTIFICATE_LIFETIME }
    }
}

impl ServerConfig {
    pub fn names_administrator(&self, user: &str, host: &str) -> bool {
        self.administrators.iter().any(|entry| entry.split_once('@') == Some((user, host)))
    }
}

fn default_data_dir() -> PathBuf {
    DEFAULT_DATA_DIR.into()
}

fn default_run_dir() -> PathBuf {
    DEFAULT_RUN_DIR.into()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_usual_lifetime(lifetime: &Duration) -> bool {
    *lifetime == DEFAULT_CERTIFICATE_LIFETIME
}

mod as_duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use crate::duration::Seconds;

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Seconds(duration.as_secs()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let seconds: Seconds = String::deserialize(deserializer)?.parse().map_err(D::Error::custom)?;
        Ok(Duration::from_secs(seconds.0))
    }
}

/// The port of `host:port`, or of `[IPv6]:port`.
pub fn port_of(address: &str) -> Result<u16, BadValue> {
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
    };
    let port =
        address.rsplit_once(':').filter(|(host, _)| is_host(host)).and_then(|(_, port)| port.parse().ok());
    port.filter(|port| *port != 0).ok_or_else(|| {
        BadValue::new(address, "an address", &format!("give host:port, such as head1:{DEFAULT_PORT}"))
    })
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let config = Self { file: path.into(), ..toml::from_str(&fs::read_to_string(path)?)? };
            ensure!(!config.heads.is_empty(), "`heads` is empty: list at least one");
            config
                .heads
                .iter()
                .try_for_each(|head| port_of(&head.address).map(drop))
                .context("`heads.address`")?;
            port_of(&config.server.listen).context("`server.listen`")?;
            let lifetime = config.server.certificate_lifetime;
            ensure!(
                CERTIFICATE_LIFETIMES.contains(&lifetime),
                "`server.certificate_lifetime`: give from 4 seconds to 10 years, as HH:MM:SS"
            );
            config.node.check()?;
            config.viewer.check()?;
            let is_user_at_host = |entry: &String| {
                entry.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty())
            };
            ensure!(
                config.server.administrators.iter().all(is_user_at_host),
                "`server.administrators`: give user@host entries"
            );
            for (key, dir) in [("data_dir", &config.data_dir), ("run_dir", &config.run_dir)] {
                ensure!(dir.is_absolute(), "`{key}` is {}: give an absolute path", dir.display());
            }
            Ok(config)
        };
        read().with_context(|| format!("cannot use the configuration {}", path.display()))
    }

    pub fn save(&self) -> Result<()> {
        let text = toml::to_string(self)?;
        let written =
            self.file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&self.file, text));
        written.with_context(|| format!("cannot write {}", self.file.display()))
    }

    /// A member of a local cluster has none of its own, since its port changes with each start.
    pub fn address_of<'a>(&'a self, member: &'a Member) -> Option<&'a str> {
        Some(member.address.as_str())
            .filter(|address| !address.is_empty())
            .or(self.listed_address(&member.name))
    }

    pub fn listed_address(&self, name: &str) -> Option<&str> {
        self.heads.iter().find(|head| head.name == name).map(|head| head.address.as_str())
    }

    /// Names by address: the members, and any other head that this file lists.
    pub fn heads_of<'a>(&'a self, cluster: Option<&'a Cluster>) -> BTreeMap<&'a str, &'a str> {
        let members = cluster.into_iter().flat_map(|cluster| &cluster.members);
        let members = members.filter_map(|member| Some((self.address_of(member)?, member.name.as_str())));
        self.heads.iter().map(|head| (head.address.as_str(), head.name.as_str())).chain(members).collect()
    }

    pub fn socket(&self) -> PathBuf {
        self.run_dir.join(SOCKET_FILE)
    }

    pub fn tls_dir(&self) -> PathBuf {
        self.data_dir.join("tls")
    }

    /// The last that this host heard of the heads.
    pub fn cluster_file(&self) -> PathBuf {
        self.data_dir.join("cluster")
    }
}

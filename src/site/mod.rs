//! The commands that set up and operate a cluster of real hosts.

mod backup;
mod certificates;
mod control;
mod founding;
mod joining;
mod peer;
pub mod status;
mod viewing;

use std::{
    io::{self, Write},
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use qorum_common::connection::Connection;
use qorum_common::{
    BadValue,
    attribute::Kind,
    config::{self, Config, Head, NodeConfig, ServerConfig},
    identity::Credentials,
};
use qorum_proto::{Administer, Cluster, Reply, administer, request::Body};

pub use founding::new_cluster_id;

#[derive(Subcommand)]
pub enum Task {
    /// Print a short-lived link to the viewer, and open it if there is a browser
    View(viewing::View),
    /// Make, list and revoke tokens for the viewer's API and metrics
    Token(viewing::Token),
    /// Make a new cluster, with its CA and this host as its first head
    Init(founding::Init),
    /// On a head: print a short-lived token with which another host can join
    Invite(certificates::Invite),
    /// Join a cluster with a token from `qorum invite`
    Join(joining::Join),
    /// On a head: write credentials to copy to a host, in place of a token
    Certify(certificates::Certify),
    /// Refuse every certificate that a host has been given so far
    Revoke(control::Named),
    /// Add or remove another cluster that jobs can go to
    #[command(subcommand)]
    Peer(peer::Task),
    /// Show the servers, which one leads, and any trouble
    Status(status::Options),
    /// Make another server the leader
    Handover(control::Named),
    /// Take a server out of the cluster
    Remove(control::Named),
    /// Give this stopped server a fresh copy of the cluster's data, from the others
    Resync(joining::Resync),
    /// Write a consistent copy of the running cluster to a file
    Backup(backup::Options),
    /// Bring a backup up, with this host as the only head
    Restore(founding::Restore),
    /// Make this stopped server the whole cluster, when most of the others are lost for good
    Recover(founding::Recover),
}

impl Task {
    pub fn perform(self) -> Result<ExitCode> {
        match self {
            Self::View(view) => view.run(),
            Self::Token(token) => token.run(),
            Self::Init(init) => init.run(),
            Self::Invite(invite) => invite.run(),
            Self::Join(join) => join.run(),
            Self::Certify(certify) => certify.run(),
            Self::Revoke(host) => host.revoke(),
            Self::Peer(task) => task.run(),
            Self::Status(options) => return status::run(&options),
            Self::Handover(host) => host.hand_over(),
            Self::Remove(host) => host.remove(),
            Self::Resync(resync) => resync.run(),
            Self::Backup(options) => backup::run(&options),
            Self::Restore(restore) => restore.run(),
            Self::Recover(recover) => recover.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

#[derive(Args, Clone)]
pub struct ConfigFile {
    /// This host's TOML file
    #[arg(long, value_name = "FILE", default_value = config::DEFAULT_FILE)]
    pub config: PathBuf,
}

impl ConfigFile {
    pub fn load(&self) -> Result<(Config, Credentials)> {
        let config = Config::load(&self.config)?;
        let credentials = Credentials::load(&config.tls_dir())?;
        Ok((config, credentials))
    }

    fn load_server(&self) -> Result<(Config, Credentials)> {
        let (config, credentials) = self.load()?;
        let role = credentials.certificate.identity.role;
        ensure!(
            role.speaks_raft(),
            "this host is a {role}: only a head or a witness holds the cluster's data"
        );
        Ok((config, credentials))
    }
}

/// Where a server is reached: as the cluster has it, or else as its own configuration does.
fn own_address(config: &Config, cluster: &Cluster, name: &str) -> Result<String> {
    // The members of a local cluster have none, since their ports change with each start.
    if cluster.members.iter().all(|member| member.address.is_empty()) {
        return Ok(String::new());
    }
    let address =
        cluster.member_named(name).map(|member| member.address.as_str()).or(config.listed_address(name));
    Ok(address.with_context(|| format!("list {name} under `heads` in {}", config.file.display()))?.into())
}

/// Where a new host keeps things.
#[derive(Args)]
struct NewHost {
    #[command(flatten)]
    file: ConfigFile,
    /// For what must outlast a reboot
    #[arg(long, value_name = "DIR", default_value = config::DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
    /// For sockets and the files of running jobs
    #[arg(long, value_name = "DIR", default_value = config::DEFAULT_RUN_DIR)]
    run_dir: PathBuf,
    /// Where other hosts reach a server or a node [default: its name, port 15001; for a node, as heads see it, port 15002]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    address: Option<String>,
    /// Where a server or a node listens [default: every IPv4 address, on that port]
    #[arg(long, value_name = "IP:PORT", value_parser = address)]
    listen: Option<String>,
}

impl NewHost {
    fn as_head(&self, name: &str) -> Head {
        Head {
            name: name.into(),
            address: self.address.clone().unwrap_or_else(|| format!("{name}:{}", config::DEFAULT_PORT)),
        }
    }

    /// `own` is this host, if it is a server. Nothing is written yet.
    fn config(&self, mut heads: Vec<Head>, own: Option<&Head>) -> Result<Config> {
        let mut server = ServerConfig::default();
        if let Some(own) = own {
            server.listen =
                self.listen.clone().unwrap_or(format!("0.0.0.0:{}", config::port_of(&own.address)?));
            heads.retain(|head| head.name != own.name);
            heads.push(own.clone());
        }
        let (data_dir, run_dir) = (path::absolute(&self.data_dir)?, path::absolute(&self.run_dir)?);
        Ok(Config {
            file: self.file.config.clone(),
            data_dir,
            run_dir,
            heads,
            log: Default::default(),
            viewer: Default::default(),
            server,
            node: match own {
                Some(_) => NodeConfig::default(),
                None => NodeConfig {
                    listen: self.listen.clone(),
                    address: self.address.clone(),
                    ..NodeConfig::default()
                },
            },
        })
    }
}

/// How a command reaches a running cluster.
#[derive(Args)]
pub struct Relay {
    /// Go through the daemon with this TOML file [default: the relay that the PBS commands use]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Relay {
    fn connect(&self) -> Result<Connection> {
        let named = self.config.as_deref().map(Config::load).transpose()?;
        Ok(named.map_or_else(Connection::from_environment, |config| Connection::at(config.socket())))
    }
}

pub fn request(kind: administer::Kind) -> Body {
    Body::Administer(Administer { kind: Some(kind) })
}

fn accepted(reply: Reply) -> Result<Reply> {
    match reply.refusals.first() {
        Some(refusal) => bail!("{}: {}", refusal.message.trim_end_matches([' ', ':']), refusal.advice),
        None => Ok(reply),
    }
}

fn address(text: &str) -> Result<String, BadValue> {
    config::port_of(text).map(|_| text.into())
}

fn host_name(text: &str) -> Result<String, BadValue> {
    Kind::Word.canonical(text.as_bytes()).map(|_| text.into())
}

/// Not `println`, which panics on a closed pipe.
pub fn say(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn local_time(seconds: i64) -> String {
    let time = jiff::Timestamp::from_second(seconds).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

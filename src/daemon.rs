//! What the three daemons share: a configuration, credentials, a log, and the relay and switchboard beside their work.
//!
//! A daemon has no orderly shutdown. It must survive `kill -9` anyway, so any signal may end it.

use std::{cell::Cell, convert::Infallible, future, io, sync::Arc};

use anyhow::{Result, ensure};
use qorum_client::switchboard;
use qorum_common::{config::Config, heads::Heads, identity::Role};
use tokio::runtime::Runtime;

use crate::{log::Log, pbs_conf, site::ConfigFile};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Server,
    Mom,
    Login,
}

impl Kind {
    pub fn for_role(role: Role) -> Self {
        match role {
            Role::Head | Role::Witness => Self::Server,
            Role::Node => Self::Mom,
            Role::Login | Role::Peer => Self::Login,
        }
    }

    pub fn subcommand(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Mom => "mom",
            Self::Login => "login",
        }
    }
}

/// One thread: handing a request from thread to thread costs more than serving it.
pub fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

pub fn run_switchboard(file: &ConfigFile) -> Result<()> {
    let (config, credentials) = file.load()?;
    let log = Log::start(&config.log);
    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        log.follow(file.clone())?;
        switchboard::run(config, credentials.certificate.identity, qorum_mom::door_of).await
    });
    runtime.shutdown_background();
    outcome
}

pub fn run(kind: Kind, file: &ConfigFile) -> Result<Infallible> {
    let (config, credentials) = file.load()?;
    let certified = Kind::for_role(credentials.certificate.identity.role);
    ensure!(
        certified == kind,
        "the certificate in {} is for `qorum {}`, not `qorum {}`",
        config.tls_dir().display(),
        certified.subcommand(),
        kind.subcommand(),
    );
    let log = Log::start(&config.log);
    let host = &credentials.certificate.identity.host;
    tracing::info!(host, version = env!("CARGO_PKG_VERSION"), "qorum {} starts", kind.subcommand());

    let runtime = runtime()?;
    let failure = runtime.block_on(async {
        log.follow(file.clone())?;
        let heads = Heads::new(&config, credentials)?;
        // A server's port and the relay are open before the switchboard can answer. A quorum is not waited for.
        let starting = Cell::new(if kind == Kind::Mom { 2 } else { 1 });
        let started = || {
            if starting.replace(starting.get() - 1) == 1 {
                let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
            }
        };
        let work = async {
            match kind {
                Kind::Server => qorum_server::run(&config, Arc::clone(&heads)).await,
                Kind::Mom => qorum_mom::run(&config, Arc::clone(&heads), started).await,
                Kind::Login => future::pending().await,
            }
        };
        let watcher = Arc::clone(&heads);
        tokio::spawn(async move { watcher.run().await });
        // The work first, so that a daemon which cannot start leaves no socket for commands to wait on.
        tokio::select! {
            biased;
            failure = work => failure,
            failure = qorum_client::relay::serve(&config, Arc::clone(&heads)) => failure,
            failure = switchboard::keep(&config, &heads, started) => failure,
            never = describe_for_tools(&config, kind, &heads) => Ok(never),
        }
    });
    // Dropping it would wait for a blocking task, such as a name service that hangs.
    runtime.shutdown_background();
    failure
}

async fn describe_for_tools(config: &Config, kind: Kind, heads: &Heads) -> Infallible {
    let server = heads.wait_for(|cluster| Some(cluster.name.clone())).await;
    if let Err(error) = pbs_conf::write(config, kind, &server) {
        tracing::warn!(%error, "cannot write pbs.conf in {}", config.run_dir.display());
    }
    future::pending().await
}

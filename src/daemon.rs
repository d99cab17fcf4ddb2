//! What the three daemons share: a configuration, credentials, a log, and the relay and switchboard beside their work.
//!
//! A daemon has no orderly shutdown. It must survive `kill -9` anyway, so any signal may end it.

use std::{convert::Infallible, future, io, sync::Arc};

use anyhow::{Result, ensure};
use qorum_client::switchboard;
use qorum_common::{heads::Heads, identity::Role};
use tokio::runtime::Runtime;

use crate::{log::Log, site::ConfigFile};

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
        let work = async {
            match kind {
                Kind::Server => qorum_server::run(&config, Arc::clone(&heads)).await,
                Kind::Mom => qorum_mom::run(&config, Arc::clone(&heads)).await,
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
            failure = switchboard::keep(&config, &heads) => failure,
        }
    });
    // Dropping it would wait for a blocking task, such as a name service that hangs.
    runtime.shutdown_background();
    failure
}

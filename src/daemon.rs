//! What the three daemons share: a configuration, credentials, a log, and the relay beside their work.
//!
//! A daemon has no orderly shutdown. It must survive `kill -9` anyway, so any signal may end it.

use std::{convert::Infallible, future, io, path::Path};

use anyhow::{Result, ensure};
use qorum_common::{
    config::Config,
    identity::{Credentials, Role},
};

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
            Role::Login => Self::Login,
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

pub fn run(kind: Kind, config_file: &Path) -> Result<Infallible> {
    let config = Config::load(config_file)?;
    let credentials = Credentials::load(&config.tls_dir())?;
    let certified = Kind::for_role(credentials.identity.role);
    ensure!(
        certified == kind,
        "the certificate in {} is for `qorum {}`, not `qorum {}`",
        config.tls_dir().display(),
        certified.subcommand(),
        kind.subcommand(),
    );
    // Reporting a failed write would panic, and a full disk must not stop a daemon.
    tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false).init();
    let host = &credentials.identity.host;
    tracing::info!(host, version = env!("CARGO_PKG_VERSION"), "qorum {} starts", kind.subcommand());

    let work = async {
        match kind {
            Kind::Server => qorum_server::run(&config, &credentials).await,
            Kind::Mom => qorum_mom::run(&config, &credentials).await,
            Kind::Login => future::pending().await,
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let failure = runtime.block_on(async {
        tokio::select! {
            failure = qorum_client::relay::serve(&config, &credentials) => failure,
            failure = work => failure,
        }
    });
    // Dropping it would wait for a blocking task, such as a name service that hangs.
    runtime.shutdown_background();
    failure
}

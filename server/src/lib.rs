//! The head daemon.

use std::convert::Infallible;

use qorum_common::{config::Config, identity::Credentials};

pub async fn run(_config: &Config, _credentials: &Credentials) -> anyhow::Result<Infallible> {
    anyhow::bail!("the server is not built yet")
}

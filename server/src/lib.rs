//! The head daemon.
//!
//! [`head`] is a synchronous core that makes every decision. `runner` feeds it and carries out what it
//! says, on [`disk`] and through the gRPC `service`. Reads are answered by `listing`, from a clone of the
//! state, on other threads.

pub mod disk;
pub mod head;
mod listing;
pub mod orders;
mod runner;
mod service;

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use qorum_common::{config::Config, identity::Credentials};
use qorum_proto::Member;
use qorum_state::{Digest, State};

/// Serves until something fails that a restart may mend.
pub async fn run(config: &Config, credentials: &Credentials) -> Result<Infallible> {
    let name = &credentials.identity.host;
    let me = config.heads.iter().find(|head| head.name == *name);
    let me =
        me.with_context(|| format!("`heads` does not list this host, whose certificate names it {name}"))?;
    if !disk::exists(&config.data_dir) {
        let members =
            config.heads.iter().map(|head| Member { id: head.id, name: head.name.clone() }).collect();
        let cluster =
            u64::from_be_bytes(*digest(&[credentials.ca()]).to_bytes().first_chunk().expect("16 bytes"));
        disk::create(&config.data_dir, &State::found(cluster, config.server_name(), members))?;
    }
    let (disk, recovered) = disk::Disk::open(&config.data_dir)?;
    let disk = Arc::new(disk);
    let (runner, handle) = runner::Runner::new(me.id, Arc::clone(&disk), recovered, config, credentials)?;
    tokio::select! {
        failure = runner.run() => failure,
        failure = service::serve(&me.address, handle, disk, config, credentials) => failure,
    }
}

pub fn digest(parts: &[impl AsRef<[u8]>]) -> Digest {
    let mut hasher = blake3::Hasher::new();
    parts.iter().for_each(|part| _ = hasher.update(part.as_ref()));
    Digest::from_bytes(hasher.finalize().as_bytes())
}

//! The head daemon.
//!
//! [`head`] is a synchronous core that makes every decision. `runner` feeds it and carries out what it
//! says, on [`disk`] and through the gRPC `service`. Reads are answered by `listing`, from a clone of the
//! state, on other threads.

mod accounting;
pub mod disk;
mod handle;
pub mod head;
mod listing;
mod memory;
pub mod orders;
mod postman;
mod runner;
mod service;
pub mod viewer;

use std::{cell::Cell, convert::Infallible, io::Write, panic, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use qorum_common::{config::Config, heads::Heads, identity::Certificate};
use qorum_proto::Cluster;
use qorum_state::Digest;

pub use accounting::AUDIT;
use disk::{Disk, Folder, Opened, Unopened};
use head::Fault;

/// The relay outlives a server by this, so that a `qorum remove` of this very host hears how it ended.
const FAREWELL: Duration = Duration::from_secs(2);
const DAMAGED_STORE: &str = "its history or scripts are damaged";

thread_local! {
    /// Set while the data folder is read for the first time: sled answers some damage with a panic.
    static CHECKING: Cell<bool> = const { Cell::new(false) };
}

/// Serves until something fails.
pub async fn run(config: &Config, heads: Arc<Heads>) -> Result<Infallible> {
    name_crashing_entries();
    memory::map_large_buffers();
    let folder = Folder::within(&config.data_dir);
    let crashed = refusal(&folder, config, anyhow!("reading it ended in a crash"));
    explain_panics(move || CHECKING.get().then(|| format!("qorum: {crashed}")));
    let (disk, opened) =
        checking(|| open(&folder, &heads.credentials().certificate)).map_err(|unopened| match unopened {
            Unopened::Damaged(cause) => refusal(&folder, config, cause),
            Unopened::Unable(cause) => cause,
        })?;
    let (disk, member) = (Arc::new(disk), opened.recovered.member);
    let own = Cluster::clone(&opened.recovered.state.cluster);
    heads.learn(own.clone());
    let (runner, handle) = runner::Runner::new(Arc::clone(&disk), opened, Arc::clone(&heads))?;
    // Beside serving, so that a long history does not slow a start.
    let is_damaged = || {
        let disk = Arc::clone(&disk);
        tokio::task::spawn_blocking(move || checking(|| disk.is_store_damaged()))
    };
    let reason = tokio::select! {
        Ok(true) = is_damaged() => DAMAGED_STORE.into(),
        fault = runner.run() => match fault {
            // A writer may come upon the damage before the check does.
            Err(_) if matches!(is_damaged().await, Ok(true)) => DAMAGED_STORE.into(),
            Err(error) => return Err(error),
            Ok(fault @ Fault::TooOld(_)) => return Err(fault.into()),
            Ok(fault) => fault.to_string(),
        },
        failure = service::serve(handle, Arc::clone(&disk), config, Arc::clone(&heads)) => return failure,
        reason = heads.wait_for(|newest| displacement(&own, member, newest)) => reason.into(),
    };
    folder.retire(&reason)?;
    tokio::time::sleep(FAREWELL).await;
    Err(refusal(&folder, config, anyhow!(reason)))
}

fn checking<T>(check: impl FnOnce() -> T) -> T {
    CHECKING.set(true);
    let result = check();
    CHECKING.set(false);
    result
}

fn open(folder: &Folder, certificate: &Certificate) -> Result<(Disk, Opened), Unopened> {
    if let Some(reason) = folder.retirement() {
        return Err(anyhow!(reason).into());
    }
    let (disk, opened) = Disk::open(folder)?;
    let is_own = || {
        let (cluster, host) = (&opened.recovered.state.cluster, &certificate.identity.host);
        ensure!(cluster.id == certificate.cluster, "it belongs to another cluster");
        let owner =
            cluster.member(opened.recovered.member).map_or("a server that has left", |member| &member.name);
        ensure!(owner == host, "it belongs to {owner}, and this is {host}");
        Ok(())
    };
    is_own()?;
    Ok((disk, opened))
}

/// Why the newest news of the cluster leaves no place for this member.
fn displacement(own: &Cluster, member: u64, newest: &Cluster) -> Option<&'static str> {
    if newest.epoch > own.epoch {
        Some("the cluster has been restored or recovered without it")
    } else if newest.is_newer_than(own) && newest.member(member).is_none() {
        Some("this server was removed from the cluster, or replaced")
    } else {
        None
    }
}

fn refusal(folder: &Folder, config: &Config, cause: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "will not serve from {}: {cause:#}\n\
         While most other servers run, `qorum resync --config {}` fetches a fresh copy from them.\n\
         Otherwise use `qorum recover` on a server whose data is sound, or `qorum restore` with a backup.",
        folder.path().display(),
        config.file.display(),
    )
}

/// An entry that crashes one member crashes them all, at every start, until `qorum recover` skips it.
pub fn name_crashing_entries() {
    explain_panics(|| {
        let index = head::APPLYING.get()?;
        Some(format!(
            "The crash came while applying log entry {index}. \
             If every server crashes here, `qorum recover --skip-entry {index}` goes on without it."
        ))
    });
}

fn explain_panics(advice: impl Fn() -> Option<String> + Send + Sync + 'static) {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        usual(panic);
        if let Some(advice) = advice() {
            let _ = writeln!(std::io::stderr(), "{advice}");
        }
    }));
}

pub fn digest(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Digest {
    let mut hasher = blake3::Hasher::new();
    parts.into_iter().for_each(|part| _ = hasher.update(part.as_ref()));
    Digest::from_bytes(hasher.finalize().as_bytes())
}

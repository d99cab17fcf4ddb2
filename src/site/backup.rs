//! `qorum backup`.

use std::{
    io::Write,
    path::{self, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use qorum_common::files;
use qorum_proto::{Reply, administer::Kind};
use qorum_server::disk::offline;
use tempfile::NamedTempFile;

use super::{Relay, accepted, local_time, request, say};

#[derive(Args)]
pub struct Options {
    /// Where to write it. It holds every user's scripts and the CA's key
    file: PathBuf,
    #[command(flatten)]
    relay: Relay,
}

/// An earlier backup at that path is replaced only by a whole one.
pub fn run(options: &Options) -> Result<()> {
    let path = path::absolute(&options.file)?;
    let cannot_write = || format!("cannot write {}", path.display());
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(cannot_write)?;
    let mut last = Reply::default();
    options.relay.connect()?.call(request(Kind::Backup(Default::default())), |reply| {
        last = reply;
        file.write_all(&last.backup)
    })?;
    accepted(last)?;
    let backup = offline::inspect_backup(file.path()).context("the backup did not arrive whole")?;
    file.as_file()
        .sync_all()
        .and_then(|()| files::rename_durably(file.path(), &path))
        .with_context(cannot_write)?;
    say(format_args!("Wrote {}, as of {}.", path.display(), local_time(backup.state.time())))?;
    if backup.authority.is_none() {
        say(
            "It lacks the CA's key, which the leader does not hold: after restoring it, every host must join again.",
        )?;
    }
    Ok(())
}

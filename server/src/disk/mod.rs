//! A head's data folder. `docs/architecture.md` lists what is in it.

mod database;
mod folder;
mod found;
pub mod offline;
mod raft_log;
pub mod snapshot;
mod space;
mod store;
mod tables;

use std::{
    fs::File,
    io::{Seek, Write},
    sync::{Mutex, mpsc},
};

use anyhow::{Context, Result, anyhow, ensure};
use qorum_common::files;
use qorum_state::State;

use crate::head::{Install, Recovered, log::Position};
pub use folder::Folder;
pub use found::{Found, merge};
pub use raft_log::{Appender, RaftLog};
use snapshot::{Item, Loaded};
pub use space::Space;
pub use store::{Store, Work};
use tables::Tables;

pub struct Disk {
    pub folder: Folder,
    pub log: RaftLog,
    pub store: Store,
    pub space: Space,
    /// The index of the snapshot file, held while it is replaced.
    snapshot: Mutex<u64>,
}

/// What [`Disk::open`] finds, and what its writers need.
pub struct Opened {
    pub recovered: Recovered,
    pub appender: Appender,
    pub store_queue: mpsc::Receiver<Work>,
}

/// Why a folder does not open.
#[derive(Debug, thiserror::Error)]
pub enum Unopened {
    /// Its contents are not to be trusted.
    #[error("{0:#}")]
    Damaged(#[from] anyhow::Error),
    /// Nothing may be wrong with the folder itself.
    #[error("{0:#}")]
    Unable(anyhow::Error),
}

impl Disk {
    pub fn open(folder: &Folder) -> Result<(Self, Opened), Unopened> {
        if folder.is_in_use() {
            return Err(Unopened::Unable(anyhow!("a server is running on {}", folder.path().display())));
        }
        folder.check_format()?.map_err(Unopened::Unable)?;
        let space = Space::open(folder.path()).map_err(Unopened::Unable)?;
        let is_new = !folder.opened_marker().exists();
        let log = RaftLog::new(database::open(&folder.log(), raft_log::CACHE_BYTES, is_new)?)?;
        let tables = Tables::new(database::open(&folder.store(), tables::CACHE_BYTES, is_new)?)?;
        let Loaded { state, position, bytes } = snapshot::load(&folder.snapshot())?;
        if is_new {
            tables.sync_through(position.index)?;
            files::write_private(&folder.opened_marker(), "").map_err(anyhow::Error::from)?;
        }
        let (hard_state, terms) = log.recover(position, tables.written()?)?;
        tables.check_covers(position.index)?;
        let (store, store_queue) = Store::new(tables)?;
        let appender = log.appender(&hard_state, &terms);
        let recovered = Recovered {
            member: folder.member()?,
            state,
            snapshot: position,
            snapshot_bytes: bytes,
            hard_state,
            terms,
        };
        let disk = Self { folder: folder.clone(), log, store, space, snapshot: Mutex::new(position.index) };
        Ok((disk, Opened { recovered, appender, store_queue }))
    }

    /// Gives its size. After this the log up to the position is not needed for a restart.
    pub fn save_snapshot(&self, position: Position, state: &State) -> Result<u64> {
        self.store.sync_through(position.index)?;
        ensure!(self.space.has_room_to_spare(state.saved_bytes()), "the disk has no room for a snapshot");
        let mut saved = self.snapshot.lock().expect("no holder panics");
        ensure!(position.index > *saved, "a later snapshot is saved already");
        let bytes = snapshot::save(&self.folder.snapshot(), position, state)?;
        *saved = position.index;
        Ok(bytes)
    }

    /// The state with the whole store, which may be ahead of it.
    pub fn export(
        &self,
        out: impl Write,
        position: Position,
        state: &State,
        more: Option<Item>,
    ) -> Result<()> {
        snapshot::write(out, position, state, self.store.export(state).chain(more.map(Ok))).map(drop)
    }

    /// Where a snapshot from the leader waits. It has no name, so a crash leaves nothing.
    pub fn incoming_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.folder.path()).context("cannot make a file for the leader's snapshot")
    }

    /// The store first: it may always be ahead of the snapshot, but never behind.
    pub fn install(&self, Install { position, state, store: mut file }: Install<File>) -> Result<()> {
        file.rewind()?;
        self.store.import(file)?;
        self.save_snapshot(position, &state).map(drop)
    }
}

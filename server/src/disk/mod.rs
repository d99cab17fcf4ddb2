//! A head's data folder. `docs/architecture.md` lists what is in it.

mod blobs;
mod database;
mod folder;
mod found;
pub mod offline;
mod raft_log;
pub mod snapshot;
mod space;
mod store;
mod tables;
mod watermark;

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    sync::{Arc, Mutex, mpsc},
};

use anyhow::{Context, Result, anyhow, ensure};
use qorum_common::job_id::JobId;
use qorum_state::State;

use crate::accounting::Books;
use crate::head::{Install, Recovered, log::Position};
pub use folder::Folder;
pub use found::{Found, merge};
pub use raft_log::{Appender, RaftLog};
use snapshot::{Item, Loaded};
pub use space::Space;
pub use store::{Store, Work};
use tables::Tables;
use watermark::Watermark;

pub struct Disk {
    pub folder: Folder,
    pub log: RaftLog,
    pub store: Store,
    pub space: Arc<Space>,
    /// The index of the snapshot file, held while it is replaced.
    snapshot: Mutex<u64>,
    store_database: sled::Db,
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
        let space = Arc::new(Space::open(folder.path()).map_err(Unopened::Unable)?);
        let is_new = folder.unopened_marker().exists();
        let log = RaftLog::new(database::open(&folder.log(), raft_log::CACHE_BYTES, is_new)?)?;
        let store_database = database::open(&folder.store(), tables::CACHE_BYTES, is_new)?;
        let tables = Tables::new(store_database.clone())?;
        let Loaded { state, position, bytes } = snapshot::load(&folder.snapshot())?;
        if is_new {
            tables.sync_through(position.index)?;
            fs::remove_file(folder.unopened_marker()).map_err(anyhow::Error::from)?;
        }
        let (watermark, reached) = Watermark::open(&folder.watermark())?;
        let (hard_state, terms) = log.recover(position, reached.max(tables.written()?))?;
        tables.check_covers(position.index)?;
        let books = Books::open(folder.accounting(), state.name(), Arc::clone(&space))?;
        let (store, store_queue) = Store::new(tables, books)?;
        let appender = log.appender(&hard_state, &terms, watermark);
        let recovered = Recovered {
            member: folder.member()?,
            state,
            snapshot: position,
            snapshot_bytes: bytes,
            hard_state,
            terms,
        };
        let snapshot = Mutex::new(position.index);
        let disk = Self { folder: folder.clone(), log, store, space, snapshot, store_database };
        Ok((disk, Opened { recovered, appender, store_queue }))
    }

    /// Reads the whole store, since sled checks a page only when it is read. It can run beside other work.
    pub fn is_store_damaged(&self) -> bool {
        let read = |name| self.store_database.open_tree(name)?.iter().try_for_each(|item| item.map(drop));
        let outcome = self.store_database.tree_names().into_iter().try_for_each(read);
        match &outcome {
            Ok(()) => tracing::info!("history and scripts are whole"),
            Err(error) => tracing::error!(%error, "cannot read all of history and scripts"),
        }
        match outcome {
            Err(sled::Error::Corruption { .. }) => true,
            // A page that lies beyond the end of its file, or in a file that is gone.
            Err(sled::Error::Io(error)) => {
                matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::NotFound)
            }
            _ => false,
        }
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

    /// The state with the store as it was then. The store goes on changing meanwhile.
    pub fn export(
        &self,
        out: impl Write,
        position: Position,
        state: &State,
        more: Option<Item>,
    ) -> Result<()> {
        let stored = self.store.export(state).filter(|item| match item {
            Ok(Item::Finished(job)) => {
                has_finished(state, JobId { sequence: job.sequence, index: job.index })
            }
            _ => true,
        });
        let accounting = self.store.books.export(position.index)?.map(|piece| piece.map(Item::Accounting));
        snapshot::write(out, position, state, stored.chain(accounting).chain(more.map(Ok))).map(drop)
    }

    /// Where a snapshot from the leader waits. It has no name, so a crash leaves nothing.
    pub fn incoming_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.folder.path()).context("cannot make a file for the leader's snapshot")
    }

    /// The store first: it may always be ahead of the snapshot, but never behind.
    pub fn install(&self, Install { position, state, store: file }: Install<File>) -> Result<()> {
        self.store.import(file)?;
        self.save_snapshot(position, &state).map(drop)
    }
}

fn has_finished(state: &State, id: JobId) -> bool {
    let array = state.jobs.get(JobId::whole(id.sequence)).and_then(|job| job.array.as_ref());
    let is_waiting = array.zip(id.index).is_some_and(|(array, index)| array.is_waiting(index));
    id.sequence < state.next_sequence && state.jobs.get(id).is_none() && !is_waiting
}

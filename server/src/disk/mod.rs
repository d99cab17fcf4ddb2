//! A head's data folder. `docs/architecture.md` lists what is in it.

mod database;
mod raft_log;
pub mod snapshot;
mod space;
mod store;
mod tables;

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::mpsc,
};

use anyhow::{Context, Result, ensure};
use qorum_state::State;

use crate::head::{Recovered, log::Position};
pub use raft_log::{Appender, RaftLog};
pub use space::Space;
pub use store::{Found, Store, Work, merge};
use tables::Tables;

/// Below the daemon's `data_dir`, and closed to other users: it holds everyone's scripts.
const FOLDER: &str = "server";
/// Written last when a folder is made.
const FORMAT_FILE: &str = "format";
const FORMAT: &str = "1";
const SNAPSHOT_FILE: &str = "snapshot";
const LOG_DIR: &str = "log";
const STORE_DIR: &str = "store";

pub struct Disk {
    dir: PathBuf,
    pub log: RaftLog,
    pub store: Store,
    pub space: Space,
}

/// What [`Disk::open`] finds, and what its writers need.
pub struct Opened {
    pub recovered: Recovered,
    pub appender: Appender,
    pub store_queue: mpsc::Receiver<Work>,
}

pub fn exists(data_dir: &Path) -> bool {
    data_dir.join(FOLDER).exists()
}

/// Makes a data folder that holds this state and an empty log.
pub fn create(data_dir: &Path, state: &State) -> Result<()> {
    let (dir, fresh) = (data_dir.join(FOLDER), data_dir.join(FOLDER).with_extension("new"));
    let create = || -> Result<()> {
        let _ = fs::remove_dir_all(&fresh);
        fs::create_dir_all(data_dir)?;
        DirBuilder::new().mode(0o700).create(&fresh)?;
        snapshot::save(&fresh.join(SNAPSHOT_FILE), Position { index: 1, term: 1 }, state)?;
        let mut format = File::create(fresh.join(FORMAT_FILE))?;
        writeln!(format, "{FORMAT}")?;
        format.sync_all()?;
        File::open(&fresh)?.sync_all()?;
        Ok(rename_durably(&fresh, &dir)?)
    };
    create().with_context(|| format!("cannot create {}", dir.display()))
}

impl Disk {
    pub fn open(data_dir: &Path) -> Result<(Self, Opened)> {
        let dir = data_dir.join(FOLDER);
        let format_file = dir.join(FORMAT_FILE);
        let format = fs::read_to_string(&format_file)
            .with_context(|| format!("cannot read {}", format_file.display()))?;
        ensure!(
            format.trim() == FORMAT,
            "{} has format {:?}, and this version reads format {FORMAT}",
            dir.display(),
            format.trim()
        );
        let space = Space::open(&dir)?;
        let log = RaftLog::open(&dir.join(LOG_DIR))?;
        let (store, store_queue) = Store::new(Tables::open(&dir.join(STORE_DIR))?)?;
        let (state, snapshot, snapshot_bytes) = snapshot::load(&dir.join(SNAPSHOT_FILE))?;
        let (hard_state, terms) = log.recover(snapshot)?;
        let appender = log.appender(&hard_state, &terms);
        let recovered = Recovered { state, snapshot, snapshot_bytes, hard_state, terms };
        Ok((Self { dir, log, store, space }, Opened { recovered, appender, store_queue }))
    }

    /// Gives its size. After this the log up to the position is not needed for a restart.
    pub fn save_snapshot(&self, position: Position, state: &State) -> Result<u64> {
        self.store.sync()?;
        ensure!(self.space.has_room_to_spare(state.saved_bytes()), "the disk has no room for a snapshot");
        snapshot::save(&self.dir.join(SNAPSHOT_FILE), position, state)
    }
}

fn rename_durably(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    File::open(to.parent().unwrap_or(to))?.sync_all()
}

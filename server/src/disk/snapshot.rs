//! Snapshots: the whole state as of one log entry, as a stream of items that ends in a checksum.
//! The same form serves for the snapshot file, for bringing a member up to date, and for backups.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter, Read, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;
use qorum_common::{frame, limits};
pub use qorum_proto::snapshot_item::Kind as Item;
use qorum_proto::{SnapshotItem, snapshot_item};
use qorum_state::{Digest, State};

use crate::head::log::Position;

const BUFFER_BYTES: usize = 256 << 10;
/// Syncing as it goes keeps a large file from holding up the log's next sync.
const SYNC_EVERY_BYTES: usize = 8 << 20;

pub struct Loaded {
    pub state: State,
    pub position: Position,
    pub bytes: u64,
}

/// Writes the state, then any further items. Gives the size.
pub fn write(
    out: impl Write,
    Position { index, term }: Position,
    state: &State,
    more: impl Iterator<Item = Result<Item>>,
) -> Result<u64> {
    let (mut out, mut hasher) = (BufWriter::with_capacity(BUFFER_BYTES, out), blake3::Hasher::new());
    let position = Item::Position(snapshot_item::Position { index, term });
    for item in [position].into_iter().chain(state.records().map(Item::State)).map(Ok).chain(more) {
        let frame = frame::encode(&SnapshotItem { kind: Some(item?) });
        hasher.update(&frame);
        out.write_all(&frame)?;
    }
    out.write_all(&checksum_frame(&hasher))?;
    out.flush()?;
    Ok(hasher.count())
}

fn checksum_frame(hasher: &blake3::Hasher) -> Vec<u8> {
    let checksum = Item::Checksum(Bytes::copy_from_slice(hasher.finalize().as_bytes()));
    frame::encode(&SnapshotItem { kind: Some(checksum) })
}

/// Gives the size. It comes before any decoding, since the state trusts what it loads.
fn check(mut file: &File) -> Result<u64> {
    let mut hasher = blake3::Hasher::new();
    let bytes = file.metadata()?.len().saturating_sub(checksum_frame(&hasher).len() as u64);
    file.rewind()?;
    hasher.update_reader(file.take(bytes))?;
    let mut end = Vec::new();
    file.read_to_end(&mut end)?;
    ensure!(end == checksum_frame(&hasher), "it is cut short or altered: its checksum is wrong");
    file.rewind()?;
    Ok(bytes)
}

/// Reads from the start, and hands over each item that is not part of the state.
pub fn read(file: &File, mut more: impl FnMut(Item) -> Result<()>) -> Result<Loaded> {
    let bytes = check(file)?;
    let mut from = BufReader::with_capacity(BUFFER_BYTES, file);
    let (mut state, mut position) = (State::default(), Position::default());
    loop {
        let item: SnapshotItem = frame::read(&mut from, limits::MESSAGE_BYTES)?;
        match item.kind.context("it needs a later release of Qorum")? {
            Item::Position(at) => position = Position { index: at.index, term: at.term },
            Item::State(record) => state.load(record)?,
            Item::Checksum(_) => return Ok(Loaded { state, position, bytes }),
            item => more(item)?,
        }
    }
}

pub fn load(path: &Path) -> Result<Loaded> {
    let loaded = File::open(path).map_err(Into::into).and_then(|file| read(&file, |_| Ok(())));
    loaded.with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file in one step, and gives its size.
pub fn save(path: &Path, position: Position, state: &State) -> Result<u64> {
    let fresh = path.with_extension("new");
    let save = || -> Result<u64> {
        let file = File::create(&fresh)?;
        let bytes = write(Paced::new(&file), position, state, std::iter::empty())?;
        file.sync_all()?;
        qorum_common::files::rename_durably(&fresh, path)?;
        Ok(bytes)
    };
    save()
        .inspect_err(|_| _ = fs::remove_file(&fresh))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Equal on every member that has applied the same entries.
pub fn digest(state: &State) -> Digest {
    crate::digest(state.records().map(|record| record.encode_length_delimited_to_vec()))
}

/// A file that is synced every few megabytes.
pub struct Paced<'a> {
    file: &'a File,
    unsynced: usize,
}

impl<'a> Paced<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, unsynced: 0 }
    }
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.unsynced > SYNC_EVERY_BYTES {
            self.file.sync_data()?;
            self.unsynced = 0;
        }
        self.file.write(bytes).inspect(|written| self.unsynced += written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

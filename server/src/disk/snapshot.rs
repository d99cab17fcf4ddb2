//! Snapshots: the whole state as of one log entry, as a stream of items that ends in a checksum.
//! The same form serves for the snapshot file, for bringing a member up to date, and for backups.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter, Read, Write},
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
    let checksum = Item::Checksum(Bytes::copy_from_slice(hasher.finalize().as_bytes()));
    frame::write(&mut out, &SnapshotItem { kind: Some(checksum) })?;
    out.flush()?;
    Ok(hasher.count())
}

/// Hands over each item that is not part of the state. The checksum is checked only after the last.
pub fn read(from: impl Read, mut more: impl FnMut(Item) -> Result<()>) -> Result<Loaded> {
    let mut from = BufReader::with_capacity(BUFFER_BYTES, from);
    let (mut state, mut position, mut hasher) =
        (State::default(), Position::default(), blake3::Hasher::new());
    loop {
        let body =
            frame::read_body(&mut from, limits::MESSAGE_BYTES).context("it is cut short or garbled")?;
        match SnapshotItem::decode(body.clone())?.kind.context("it holds an item of an unknown kind")? {
            Item::Position(at) => position = Position { index: at.index, term: at.term },
            Item::State(record) => state.load(record)?,
            Item::Checksum(checksum) => {
                ensure!(hasher.finalize() == *checksum, "its checksum is wrong");
                return Ok(Loaded { state, position, bytes: hasher.count() });
            }
            item => more(item)?,
        }
        hasher.update(&frame::header(body.len())).update(&body);
    }
}

pub fn load(path: &Path) -> Result<Loaded> {
    let loaded = File::open(path).map_err(Into::into).and_then(|file| read(file, |_| Ok(())));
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
    let mut hasher = blake3::Hasher::new();
    state.records().for_each(|record| _ = hasher.update(&record.encode_length_delimited_to_vec()));
    Digest::from_bytes(hasher.finalize().as_bytes())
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

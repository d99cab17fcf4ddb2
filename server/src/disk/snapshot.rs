//! The snapshot file: the whole state as of one log entry.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use qorum_common::{frame, limits};
use qorum_proto::{SnapshotItem, snapshot_item};
use qorum_state::State;

use crate::head::log::Position;

const BUFFER_BYTES: usize = 256 << 10;
/// Syncing as it goes keeps a large snapshot from holding up the log's next sync.
const SYNC_EVERY_BYTES: u64 = 8 << 20;

/// Replaces the file in one step, and gives its size.
pub fn save(path: &Path, Position { index, term }: Position, state: &State) -> Result<u64> {
    let fresh = path.with_extension("new");
    let write = || -> Result<u64> {
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::create(&fresh)?);
        let (mut hasher, mut synced) = (blake3::Hasher::new(), 0);
        let position = snapshot_item::Kind::Position(snapshot_item::Position { index, term });
        for kind in [position].into_iter().chain(state.records().map(snapshot_item::Kind::State)) {
            let frame = frame::encode(&SnapshotItem { kind: Some(kind) });
            hasher.update(&frame);
            file.write_all(&frame)?;
            if hasher.count() > synced + SYNC_EVERY_BYTES {
                file.get_ref().sync_data()?;
                synced = hasher.count();
            }
        }
        let checksum = snapshot_item::Kind::Checksum(Bytes::copy_from_slice(hasher.finalize().as_bytes()));
        frame::write(&mut file, &SnapshotItem { kind: Some(checksum) })?;
        file.into_inner()?.sync_all()?;
        super::rename_durably(&fresh, path)?;
        Ok(hasher.count())
    };
    write()
        .inspect_err(|_| _ = fs::remove_file(&fresh))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The state, the entry that it is as of, and the file's size.
pub fn load(path: &Path) -> Result<(State, Position, u64)> {
    let read = || {
        let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
        let (mut state, mut position, mut hasher) =
            (State::default(), Position::default(), blake3::Hasher::new());
        loop {
            let body = frame::read_body(&mut file, limits::MESSAGE_BYTES)?;
            match <SnapshotItem as prost::Message>::decode(body.clone())?.kind {
                Some(snapshot_item::Kind::Position(at)) => {
                    position = Position { index: at.index, term: at.term }
                }
                Some(snapshot_item::Kind::State(record)) => state.load(record)?,
                Some(snapshot_item::Kind::Checksum(checksum)) => {
                    ensure!(hasher.finalize() == *checksum, "its checksum is wrong");
                    return Ok((state, position, hasher.count()));
                }
                None => bail!("it holds an item of an unknown kind"),
            }
            hasher.update(&frame::header(body.len())).update(&body);
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

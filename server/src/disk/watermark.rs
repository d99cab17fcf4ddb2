//! How far the log has reached, kept outside it.
//!
//! sled takes a file that has lost its end for one that a crash cut short, and opens it without a word.
//! The mark is never ahead of what was synced, so a log that ends before it has lost acknowledged entries.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, Result, ensure};
use qorum_common::files;

pub struct Watermark(File);

/// The second half shows a change to the first.
fn encode(index: u64) -> Vec<u8> {
    [index, !index].map(u64::to_be_bytes).concat()
}

impl Watermark {
    pub fn create(path: &Path) -> Result<()> {
        Ok(files::write_private(path, encode(0))?)
    }

    /// With the index that it marks.
    pub fn open(path: &Path) -> Result<(Self, u64)> {
        let open = || {
            let (file, mut bytes) = (File::options().read(true).write(true).open(path)?, [0; 16]);
            file.read_exact_at(&mut bytes, 0).context("it is cut short")?;
            let index = (u128::from_be_bytes(bytes) >> 64) as u64;
            ensure!(encode(index) == bytes, "it is garbled");
            Ok((Self(file), index))
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// After the log is synced. A mark that stays behind is still true, so this needs no sync of its own.
    pub fn raise(&self, index: u64) {
        let _ = self.0.write_all_at(&encode(index), 0);
    }

    /// Before a leader's entries or snapshot replace part of the log.
    pub fn clear(&self) -> Result<()> {
        self.0.write_all_at(&encode(0), 0)?;
        Ok(self.0.sync_data()?)
    }
}

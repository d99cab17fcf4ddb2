//! Keeps room on the disk for deletions and job ends when there is none for new jobs.
//!
//! A ballast file holds some space from the start. If something else fills the disk, the ballast goes,
//! and the log carries on in its place.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{fcntl::posix_fallocate, sys::statvfs::fstatvfs};

const MIB: u64 = 1 << 20;
/// What sled may take, at a segment's edge, beyond the bytes that it is given.
const WRITE_SLACK_BYTES: u64 = MIB;

pub struct Space {
    dir: File,
    ballast: PathBuf,
    ballast_bytes: u64,
    has_ballast: AtomicBool,
    /// New jobs are refused below this.
    pub reserve_bytes: u64,
}

impl Space {
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let ballast = dir.join("ballast");
        let dir = File::open(dir)?;
        let size = fstatvfs(&dir).map(|fs| fs.blocks() * fs.fragment_size())?;
        let space = Self {
            dir,
            has_ballast: ballast.exists().into(),
            ballast,
            ballast_bytes: (size / 16).clamp(2 * MIB, 32 * MIB),
            reserve_bytes: (size / 16).clamp(2 * MIB, 128 * MIB),
        };
        space.prepare_write(0);
        Ok(space)
    }

    /// What is free, not counting the place of a ballast that has gone.
    pub fn free_bytes(&self) -> u64 {
        let lent = if self.has_ballast.load(Ordering::Relaxed) { 0 } else { self.ballast_bytes };
        self.available_bytes().saturating_sub(lent)
    }

    pub fn has_room_for_job(&self, bytes: u64) -> bool {
        // It is written to the log and then to the store, and sled writes each about twice.
        self.free_bytes() >= self.reserve_bytes + 4 * bytes
    }

    /// For history and snapshots, which can wait: the log holds all that they would.
    pub fn has_room_to_spare(&self, bytes: u64) -> bool {
        self.free_bytes() >= self.reserve_bytes / 2 + bytes
    }

    /// Before each write to the log: drops the ballast if the write needs its place, or puts it back.
    pub fn prepare_write(&self, bytes: u64) {
        if self.has_ballast.load(Ordering::Relaxed) {
            if self.available_bytes() < bytes + WRITE_SLACK_BYTES && fs::remove_file(&self.ballast).is_ok() {
                tracing::warn!("the disk is full; using the space that was set aside");
                self.has_ballast.store(false, Ordering::Relaxed);
            }
        } else if self.has_room_for_job(bytes) {
            let made = File::create(&self.ballast)
                .and_then(|file| Ok(posix_fallocate(file, 0, self.ballast_bytes as _)?));
            self.has_ballast.store(made.is_ok() || self.ballast.exists(), Ordering::Relaxed);
        }
    }

    fn available_bytes(&self) -> u64 {
        fstatvfs(&self.dir).map_or(0, |fs| fs.blocks_available() * fs.fragment_size())
    }
}

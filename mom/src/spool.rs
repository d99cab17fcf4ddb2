//! A job's output while it runs, and afterwards if it cannot be delivered.

use std::{
    fs::{self, File, OpenOptions},
    os::unix::fs::{OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use qorum_common::{exit_status, job_id::Run, owner::Owner};
use qorum_proto::End;

use crate::{
    disk::Room,
    site::{Site, Slot},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Error,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Output, Self::Error];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Output => "OU",
            Self::Error => "ER",
        }
    }
}

pub struct Spool<'a> {
    pub site: &'a Site,
    pub slot: Slot,
}

impl Spool<'_> {
    pub fn path(&self, stream: Stream) -> PathBuf {
        self.site.spool().join(format!("{}.{}", self.slot, stream.suffix()))
    }

    /// The file is the owner's, so that the job can open it again as `/dev/stdout`.
    pub fn create(&self, stream: Stream, owner: &Owner) -> Result<File> {
        let path = self.path(stream);
        let (uid, gid) = owner.file_ids();
        let file = OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|file| fchown(&file, uid, gid).map(|()| file))
            .with_context(|| format!("cannot make {}", path.display()))
    }

    pub fn discard(&self, stream: Stream) {
        let _ = fs::remove_file(self.path(stream));
    }

    /// Moves whatever is still spooled to `undelivered/`, and notes where. False if some of it is stuck.
    pub fn keep_undelivered(&self, job: &str, run: Run, end: &mut End) -> bool {
        let mut is_clear = true;
        for stream in Stream::BOTH {
            let mut path = self.path(stream);
            match fs::metadata(&path) {
                Ok(spooled) if spooled.len() > 0 => {
                    let kept =
                        self.site.undelivered().join(format!("{job}.{}.{}", run.number, stream.suffix()));
                    match fs::rename(&path, &kept) {
                        Ok(()) => path = kept,
                        Err(_) => is_clear = false,
                    }
                    let is_cut = end.exit_status == exit_status::OVER_DISK && make_room(&path, spooled.len());
                    let which = if is_cut { "the start of its output" } else { "output" };
                    end.add_note(&format!("{which} kept in {}:{}", self.site.node, path.display()));
                }
                Ok(_) => self.discard(stream),
                Err(_) => {}
            }
        }
        is_clear
    }
}

/// Output that has filled the disk and has nowhere to go would keep the node out of service for good. Says
/// whether its end was cut off.
fn make_room(path: &Path, length: u64) -> bool {
    let lacking = Room::at(path).map_or(0, |room| room.reserve_bytes().saturating_sub(room.free_bytes));
    (1..length).contains(&lacking)
        && File::options().write(true).open(path).and_then(|file| file.set_len(length - lacking)).is_ok()
}

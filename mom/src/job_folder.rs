//! A supervisor's folder under `run_dir`, with the script and node file of the job in hand.

use std::{
    fs::{self, OpenOptions, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use qorum_common::{config::ADDRESSES_FILE, owner::Owner};

use crate::site::{ENTERABLE, Site, Slot, make_folder};

pub struct JobFolder {
    path: PathBuf,
    pub script: PathBuf,
    pub nodefile: PathBuf,
}

impl JobFolder {
    pub fn of(site: &Site, slot: Slot) -> Self {
        let path = site.job_folder(slot);
        Self { script: path.join("script"), nodefile: path.join("nodefile"), path }
    }

    pub fn make(&self) -> io::Result<()> {
        make_folder(&self.path, ENTERABLE)
    }

    pub fn place_script(&self, script: &[u8], owner: &Owner) -> Result<()> {
        place(&self.script, script, 0o500, owner.file_ids())
    }

    pub fn place_nodefile(&self, nodefile: &str) -> Result<()> {
        place(&self.nodefile, nodefile.as_bytes(), 0o444, (None, None))
    }

    pub fn place_addresses(&self, addresses: &str) -> Result<()> {
        place(&self.path.join(ADDRESSES_FILE), addresses.as_bytes(), 0o444, (None, None))
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Keeps the last job's file if it is just what this one needs, as among the subjobs of an array.
/// Otherwise it makes a new one, so that nobody who still has the old one open sees the new contents.
fn place(path: &Path, contents: &[u8], mode: u32, (uid, gid): (Option<u32>, Option<u32>)) -> Result<()> {
    let is_in_place = || -> io::Result<bool> {
        let mut file = fs::File::open(path)?;
        let found = file.metadata()?;
        let fits = found.len() == contents.len() as u64
            && found.mode() & 0o7777 == mode
            && uid.is_none_or(|uid| uid == found.uid());
        let mut old = vec![0; contents.len()];
        Ok(fits && file.read_exact(&mut old).is_ok() && old == contents)
    };
    let replace = || {
        let _ = fs::remove_file(path);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(contents)?;
        fchown(&file, uid, gid)?;
        file.set_permissions(Permissions::from_mode(mode))
    };
    if is_in_place().unwrap_or(false) {
        return Ok(());
    }
    replace().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_holds_the_last_script_open_cannot_read_the_next() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("script");
        place(&path, b"first", 0o500, (None, None)).unwrap();
        let held = fs::File::open(&path).unwrap();
        place(&path, b"first", 0o500, (None, None)).unwrap();
        assert_eq!(held.metadata().unwrap().nlink(), 1, "an equal file is kept");

        place(&path, b"other", 0o500, (None, None)).unwrap();
        assert_eq!(io::read_to_string(held).unwrap(), "first");
        assert_eq!(fs::read_to_string(&path).unwrap(), "other");
    }
}

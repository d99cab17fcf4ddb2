//! A supervisor's folder under `run_dir`, with the script, node file and TMPDIR of the job in hand.

use std::{
    fs::{self, DirBuilder, OpenOptions, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use qorum_common::job_id::Run;

use crate::{
    owner::Owner,
    site::{ENTERABLE, Site, Slot, make_folder},
};

const REMOVAL_PATIENCE: Duration = Duration::from_secs(60);
/// Bounds the stack and the descriptors that removal takes.
const REMOVAL_DEPTH: usize = 512;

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

    /// The name has no brackets, which scripts would have to quote.
    pub fn tmpdir(&self, Run { job, number }: Run) -> PathBuf {
        self.path.join(match job.index {
            Some(index) => format!("tmp.{}-{index}.{number}", job.sequence),
            None => format!("tmp.{}.{number}", job.sequence),
        })
    }

    /// Removes whatever a supervisor that is gone has left.
    pub fn remove(&self) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let path = entry.path();
            if let (Err(_), Ok(tmpdir)) = (fs::remove_file(&path), entry.metadata()) {
                remove_tmpdir(&path, &Owner::new(tmpdir.uid(), tmpdir.gid(), []));
            }
        }
        let _ = fs::remove_dir(&self.path);
    }
}

pub fn make_tmpdir(path: &Path, owner: &Owner) -> Result<()> {
    let (uid, gid) = owner.file_ids();
    let made = DirBuilder::new().mode(0o700).create(path).and_then(|()| chown(path, uid, gid));
    made.with_context(|| format!("cannot make {}", path.display()))
}

/// Whether it is gone. It is emptied as its owner, so no trick makes us remove more than the owner could.
pub fn remove_tmpdir(path: &Path, owner: &Owner) -> bool {
    let remove = || fs::remove_dir(path).err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound);
    remove() || {
        let path = path.to_owned();
        let emptying = owner.work(move |done| {
            if unlock(&path, REMOVAL_DEPTH) {
                // This fails at the last step, since the folder above is not the owner's.
                let _ = fs::remove_dir_all(&path);
            }
            let _ = done.send(());
        });
        emptying.is_ok_and(|done| done.recv_timeout(REMOVAL_PATIENCE).is_ok()) && remove()
    }
}

/// Makes folders writable, as some tools leave them read-only. False if they nest deeper than `depth`.
fn unlock(folder: &Path, depth: usize) -> bool {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.all(|inner| depth > 0 && unlock(&inner.path(), depth - 1))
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
    use std::os::unix::fs::symlink;

    use nix::unistd::{getgid, getuid};

    use super::*;

    #[test]
    fn a_tmpdir_goes_with_its_locked_folders_but_not_with_what_its_links_point_at() {
        let root = tempfile::tempdir().unwrap();
        let (tmpdir, outside) = (root.path().join("tmp"), root.path().join("outside"));
        let owner = Owner::new(getuid().as_raw(), getgid().as_raw(), []);
        make_tmpdir(&tmpdir, &owner).unwrap();
        for folder in [&tmpdir.join("locked"), &outside] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
        }
        symlink(&outside, tmpdir.join("link")).unwrap();
        fs::set_permissions(tmpdir.join("locked"), Permissions::from_mode(0o000)).unwrap();

        assert!(remove_tmpdir(&tmpdir, &owner));
        assert!(!tmpdir.exists());
        assert!(outside.join("file").exists());
    }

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

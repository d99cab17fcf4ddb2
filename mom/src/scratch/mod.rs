//! Scratch folders: `ROOT/USER/job_JOBID`. All of it blocks, for as long as the file system does.
//!
//! Each has a marker, `ROOT/.qorum/USER:JOBID`, which only the MOM's user can reach. While the job runs its
//! supervisors hold a lock on the marker, and it states the bytes promised. Afterwards it states the bytes
//! left, and its time is that of the end. So a crash loses track of no folder, and no folder that Qorum did
//! not make is ever removed.

mod leftovers;
mod quota;
mod root;

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use qorum_common::{owner::Account, resource, size::Size};
use qorum_proto::{Scratch, scratch::Kind};
use rustix::fs::{CWD, Mode, mkdirat};

use crate::{
    disk::{self, Room, open_folder},
    site::Site,
};
pub use root::{Root, detect};

pub fn resource_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Local => resource::SCRATCH_LOCAL,
        Kind::Ssd => resource::SCRATCH_SSD,
        Kind::Shared => resource::SCRATCH_SHARED,
        Kind::Shm => resource::SCRATCH_SHM,
    }
}

/// How far a folder may pass its limit, since a file system spends some space of its own.
pub fn tolerance(limit: u64) -> u64 {
    (limit / 100).max(128 << 10)
}

/// Where the file system can, it refuses writes a little after measuring would notice them.
pub fn set_quota(folder: &File, limit: u64) {
    let _ = quota::limit(folder, limit.saturating_add(2 * tolerance(limit)));
}

pub struct Folder {
    pub root: Root,
    pub path: PathBuf,
    pub bytes: u64,
    marker: Marker,
}

struct Marker {
    path: PathBuf,
    file: File,
}

impl Marker {
    fn open(path: PathBuf, create: bool) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(create).truncate(false).open(&path)?;
        Ok(Self { path, file })
    }

    /// Waits for whoever is removing what an earlier run left.
    fn hold(path: &Path) -> io::Result<Self> {
        loop {
            let marker = Self::open(path.into(), true)?;
            marker.file.lock_shared()?;
            if !marker.is_removed() {
                return Ok(marker);
            }
        }
    }

    fn is_removed(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    fn bytes(&self) -> u64 {
        let mut number = [0; 8];
        self.file.read_exact_at(&mut number, 0).map_or(0, |()| u64::from_be_bytes(number))
    }

    fn set_bytes(&self, bytes: u64) -> io::Result<()> {
        self.file.write_all_at(&bytes.to_be_bytes(), 0)
    }
}

/// Makes a change in a user's folder. Under a MOM that is not root, that is the job's owner's too, and
/// only its mode keeps the job from removing its own scratch folder.
fn change_in<T>(parent: &File, change: impl FnOnce() -> T) -> io::Result<T> {
    if geteuid().is_root() {
        return Ok(change());
    }
    parent.lock()?;
    parent.set_permissions(Permissions::from_mode(0o755))?;
    let changed = change();
    parent.set_permissions(Permissions::from_mode(0o555))?;
    parent.unlock().map(|()| changed)
}

/// Whether it is gone, as it is only if it was empty.
fn remove_empty(path: &Path) -> bool {
    let parent = open_folder(CWD, path.parent().unwrap_or(path));
    let removed = parent.and_then(|parent| change_in(&parent, || fs::remove_dir(path))).flatten();
    removed.err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
}

fn remove_whole(path: &Path) -> bool {
    remove_empty(path) || (disk::empty_as_owner(path) && remove_empty(path))
}

impl Folder {
    /// A folder that an earlier run of the job left is used again, as it is.
    pub fn make(site: &Site, wanted: Scratch, account: &Account, job: &str) -> Result<Self> {
        let name = resource_of(wanted.kind());
        let root = site.scratch.iter().find(|root| root.kind() == wanted.kind());
        let root = root.with_context(|| format!("it has no folder for {name}"))?.clone();
        let path = root.folder(&account.name, job);
        let cannot_make = || format!("cannot make {}", path.display());
        root.prepare().with_context(cannot_make)?;
        if root.kind() != Kind::Shm {
            root.sweep(site, wanted.bytes, Some(job));
            let free = Room::at(&root.path)?.free_bytes + disk::used_bytes(&path).unwrap_or(0);
            let shown = Size::from_bytes(free >> 20 << 20);
            ensure!(free >= wanted.bytes, "{} has only {shown} free for {name}", root.path.display());
        }
        let marker = Marker::hold(&root.marker(&account.name, job)).with_context(cannot_make)?;
        marker.set_bytes(wanted.bytes).with_context(cannot_make)?;
        let folder = make_private(&path, account).with_context(cannot_make)?;
        if matches!(root.kind(), Kind::Local | Kind::Ssd) {
            set_quota(&folder, wanted.bytes);
        }
        Ok(Self { root, path, bytes: wanted.bytes, marker })
    }

    /// Says whether something is left in it.
    pub fn finish(self, site: &Site) -> bool {
        let is_gone =
            if self.root.kind() == Kind::Shm { remove_whole(&self.path) } else { remove_empty(&self.path) };
        if is_gone {
            let _ = fs::remove_file(&self.marker.path);
            return false;
        }
        let left = disk::used_bytes(&self.path).unwrap_or(self.bytes);
        let _ = self.marker.set_bytes(left);
        let Marker { path: marker, file } = self.marker;
        drop(file);
        // It may have taken space that was promised to others.
        if left > self.bytes && self.root.kind() != Kind::Shared {
            self.root.sweep_after(site, 0, None, Some(&marker));
        }
        self.path.exists()
    }
}

/// Works from handles, since the root may be open to all, and the user's folder may be the user's own.
fn make_private(path: &Path, account: &Account) -> Result<File> {
    let make = |parent: &File, name: &Path, mode| match mkdirat(parent, name, Mode::from_raw_mode(mode)) {
        Ok(()) => open_folder(parent, name).map(|folder| (folder, true)),
        Err(rustix::io::Errno::EXIST) => open_folder(parent, name).map(|folder| (folder, false)),
        Err(error) => Err(error.into()),
    };
    let is_trusted = |folder: &File| -> Result<()> {
        let uid = folder.metadata()?.uid();
        ensure!(
            [geteuid().as_raw(), account.owner.uid].contains(&uid),
            "part of that path belongs to uid {uid}"
        );
        Ok(())
    };
    let root = File::open(path.ancestors().nth(2).unwrap_or(path))?;
    let (parent, is_new) = make(&root, Path::new(&account.name), 0o755)?;
    is_trusted(&parent)?;
    if is_new && geteuid().is_root() {
        parent.set_permissions(Permissions::from_mode(0o755))?;
    }
    let (folder, is_new) =
        change_in(&parent, || make(&parent, Path::new(path.file_name().unwrap_or_default()), 0o700))??;
    is_trusted(&folder)?;
    // One that was there already may be something of root's, which the user has renamed.
    let is_empty = || rustix::fs::Dir::read_from(&folder).is_ok_and(|entries| entries.count() <= 2);
    if is_new || is_empty() {
        let (uid, gid) = account.owner.file_ids();
        fchown(&folder, uid, gid)?;
    }
    Ok(folder)
}

//! Making, measuring and removing folders that a job writes in. None of it follows a link.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use nix::sys::statfs::{self, statfs};
use qorum_common::owner::Owner;
use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, openat, statat, statvfs},
    path::Arg,
};

const REMOVAL_PATIENCE: Duration = Duration::from_secs(600);
/// Bounds the stack and the descriptors that a walk takes.
pub const DEPTH: usize = 512;
const BLOCK_BYTES: u64 = 4096;
const LARGEST_RESERVE_BYTES: u64 = 10 << 30;

#[derive(Clone, Copy)]
pub struct Room {
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// None where files are not counted.
    pub free_files: Option<u64>,
}

impl Room {
    pub fn at(path: &Path) -> io::Result<Self> {
        let found = statvfs(path)?;
        Ok(Self {
            free_bytes: found.f_bavail * found.f_frsize,
            total_bytes: found.f_blocks * found.f_frsize,
            free_files: (found.f_files > 0).then_some(found.f_favail),
        })
    }

    pub fn reserve_bytes(self) -> u64 {
        LARGEST_RESERVE_BYTES.min(self.total_bytes / 10)
    }

    pub fn is_short(self) -> bool {
        self.free_bytes < self.reserve_bytes()
    }
}

/// Whether a path, or the nearest folder above it that exists, is on a file system that no other host can have.
pub fn is_on_own_disk(path: &Path) -> bool {
    const ZFS: i64 = 0x2fc1_2fc1;
    let own = [
        statfs::EXT4_SUPER_MAGIC,
        statfs::XFS_SUPER_MAGIC,
        statfs::BTRFS_SUPER_MAGIC,
        statfs::TMPFS_MAGIC,
        statfs::OVERLAYFS_SUPER_MAGIC,
        statfs::F2FS_SUPER_MAGIC,
    ];
    let kind = path.ancestors().find_map(|path| statfs(path).ok()).map(|found| found.filesystem_type());
    kind.is_none_or(|kind| own.contains(&kind) || kind == statfs::FsType(ZFS as _))
}

pub fn open_folder(parent: impl AsFd, name: impl Arg) -> io::Result<fs::File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?.into())
}

/// What a file takes up. XFS reserves up to as much again beyond the end of one that grows, which is not the
/// job's doing.
pub fn file_bytes(blocks: u64, length: u64) -> u64 {
    let (taken, written) = (blocks * 512, length.next_multiple_of(BLOCK_BYTES));
    if taken > written.saturating_mul(2).saturating_add(256 * BLOCK_BYTES) {
        taken
    } else {
        taken.min(written)
    }
}

/// Of all that is in a folder. None if it nests deeper than [`DEPTH`].
pub fn used_bytes(path: &Path) -> Option<u64> {
    fn within(folder: fs::File, depth: usize) -> Option<u64> {
        let entries = Dir::read_from(&folder).into_iter().flatten().map_while(Result::ok);
        let mut total = 0;
        for entry in entries.filter(|entry| ![c".", c".."].contains(&entry.file_name())) {
            let Ok(found) = statat(&folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) else { continue };
            let bytes = file_bytes(found.st_blocks as u64, found.st_size as u64);
            if FileType::from_raw_mode(found.st_mode) != FileType::Directory {
                #[allow(clippy::useless_conversion, reason = "it is narrower on some machines")]
                let links = u64::from(found.st_nlink);
                total += bytes / links.max(1);
            } else if let Ok(inner) = open_folder(&folder, entry.file_name()) {
                total += bytes + within(inner, depth.checked_sub(1)?)?;
            }
        }
        Some(total)
    }
    open_folder(CWD, path).map_or(Some(0), |folder| within(folder, DEPTH))
}

pub fn make_for(path: &Path, owner: &Owner) -> Result<()> {
    let (uid, gid) = owner.file_ids();
    let made = DirBuilder::new().mode(0o700).create(path).and_then(|()| lchown(path, uid, gid));
    made.with_context(|| format!("cannot make {}", path.display()))
}

/// Whether it is gone. It is emptied as its owner, so no trick makes us remove more than the owner could.
pub fn remove_as_owner(path: &Path) -> bool {
    let remove = || fs::remove_dir(path).err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound);
    remove() || (empty_as_owner(path) && remove())
}

pub fn empty_as_owner(path: &Path) -> bool {
    let Ok(folder) = path.symlink_metadata() else { return true };
    let path = path.to_owned();
    let emptying = Owner::new(folder.uid(), folder.gid(), []).work(move |done| {
        // This fails at the last step if the folder above is not the owner's.
        let _ = remove_tree(&path);
        let _ = done.send(());
    });
    emptying.is_ok_and(|done| done.recv_timeout(REMOVAL_PATIENCE).is_ok())
}

/// As `rm -rf`, and also where some tool has left folders read-only, or nested them without end.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    /// So many of the longest names still make a path.
    const LEVELS: usize = 12;
    fn unlock(folder: &Path, levels: usize, deep: &mut Vec<PathBuf>) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        if levels == 0 {
            return deep.push(folder.into());
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.for_each(|inner| unlock(&inner.path(), levels - 1, deep));
    }
    let mut deep = Vec::new();
    if path.symlink_metadata()?.is_dir() {
        unlock(path, LEVELS, &mut deep);
    }
    while let Some(folder) = deep.pop() {
        let lifted = path.join(format!("{:016x}", fastrand::u64(..)));
        fs::rename(folder, &lifted)?;
        unlock(&lifted, LEVELS, &mut deep);
    }
    fs::remove_dir_all(path)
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
        make_for(&tmpdir, &owner).unwrap();
        for folder in [&tmpdir.join("locked"), &outside] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
        }
        symlink(&outside, tmpdir.join("link")).unwrap();
        fs::set_permissions(tmpdir.join("locked"), Permissions::from_mode(0o000)).unwrap();

        assert!(remove_as_owner(&tmpdir));
        assert!(!tmpdir.exists());
        assert!(outside.join("file").exists());
    }

    #[test]
    fn folders_go_however_deeply_they_nest() {
        let root = tempfile::tempdir().unwrap();
        let top = root.path().join("top");
        fs::create_dir(&top).unwrap();
        (0..3000).fold(open_folder(CWD, &top).unwrap(), |folder, _| {
            rustix::fs::mkdirat(&folder, "inner", Mode::RWXU).unwrap();
            open_folder(&folder, "inner").unwrap()
        });
        remove_tree(&top).unwrap();
        assert!(!top.exists());
    }

    #[test]
    fn space_taken_far_beyond_the_end_of_a_file_counts() {
        assert_eq!(file_bytes(60 << 11, 0), 60 << 20);
        assert_eq!(file_bytes(60 << 11, 31 << 20), 31 << 20);
    }

    #[test]
    fn holes_links_and_second_names_take_no_space() {
        let root = tempfile::tempdir().unwrap();
        let (folder, outside) = (root.path().join("in"), root.path().join("outside"));
        fs::create_dir(&folder).unwrap();
        fs::write(&outside, vec![1; 1 << 20]).unwrap();
        fs::write(folder.join("file"), vec![1; 1 << 20]).unwrap();
        fs::hard_link(folder.join("file"), folder.join("again")).unwrap();
        fs::File::create(folder.join("holes")).unwrap().set_len(1 << 30).unwrap();
        symlink(root.path(), folder.join("link")).unwrap();
        assert_eq!(used_bytes(&folder).unwrap() >> 20, 1);
    }
}

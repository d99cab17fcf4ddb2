//! Staged files, remembered so that they can be removed if nobody has touched them since.

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

#[derive(Default)]
pub struct Manifest {
    files: Vec<(PathBuf, Fingerprint)>,
    /// Each comes before those inside it.
    folders: Vec<PathBuf>,
}

type Fingerprint = (u64, u64, i64, i64);

fn fingerprint(file: &Metadata) -> Fingerprint {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Manifest {
    pub(super) fn add(&mut self, path: PathBuf, found: &Metadata) {
        if found.is_dir() { self.folders.push(path) } else { self.files.push((path, fingerprint(found))) }
    }

    /// A copy replaces its destination with a new file. So if the two were one file all along, under two
    /// names or on a file system that nobody said was shared, it counts as touched and stays.
    pub fn remove_untouched(self) {
        let mut is_all_gone = !self.files.is_empty();
        for (path, before) in self.files {
            let now = fs::symlink_metadata(&path).and_then(|found| match found.is_file() {
                // Opening makes NFS ask its server.
                true => File::open(&path)?.metadata(),
                false => Ok(found),
            });
            is_all_gone &= now.is_ok_and(|now| fingerprint(&now) == before) && fs::remove_file(path).is_ok();
        }
        if is_all_gone {
            self.folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
        }
    }
}

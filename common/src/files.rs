//! Small files that must be whole after a crash.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

/// Only the folder itself is closed to others: users fetch undelivered output from a node's `data_dir`.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file in one step, with one that only its owner can read.
pub fn write_private(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let fresh = path.with_added_extension("new");
    let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?;
    file.write_all(contents.as_ref())?;
    file.sync_all()?;
    rename_durably(&fresh, path)
}

pub fn rename_durably(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    let folder = to.parent().filter(|folder| !folder.as_os_str().is_empty());
    File::open(folder.unwrap_or(Path::new(".")))?.sync_all()
}

//! Sending and receiving files and folders, with the meaning of `cp -rp`.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File, Metadata, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Component, Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT};
use qorum_proto::parcel::{Entry, Kind};
use walkdir::WalkDir;

use super::{Error, Manifest, Result, Wire, at, bytes_of, path_of};

/// Between two marks. The receiver syncs each file, which may take a good part of a second.
const SENT_AT_ONCE: usize = 32;
const LISTED_AT_ONCE: usize = 1024;

/// Each part of the path is itself, or if there is no such file, whatever it matches as a shell pattern.
fn expand(path: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in path.iter() {
        found = found.iter().flat_map(|folder| matches_in(folder, part)).collect();
    }
    if found.is_empty() { vec![path.to_owned()] } else { found }
}

fn matches_in(folder: &Path, part: &OsStr) -> Vec<PathBuf> {
    if folder.join(part).symlink_metadata().is_ok() {
        return vec![folder.join(part)];
    }
    let Ok(pattern) = glob::Pattern::new(&part.to_string_lossy()) else { return Vec::new() };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching =
        entries.filter(|entry| pattern.matches_with(&entry.file_name().to_string_lossy(), options));
    let mut paths: Vec<PathBuf> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn send(wire: &mut Wire, source: &Path) -> Result<Manifest> {
    // Listed first, since the copy may be going into the very folder.
    let mut listed: Vec<(PathBuf, PathBuf, Metadata)> = Vec::new();
    for top in expand(source) {
        let real = fs::canonicalize(&top).map_err(at(&top))?;
        let name = Path::new(top.file_name().or(real.file_name()).unwrap_or_default());
        for entry in WalkDir::new(&real) {
            let entry = entry.map_err(|error| Error::File(error.to_string()))?;
            let found = entry.metadata().map_err(|error| Error::File(error.to_string()))?;
            let inner = entry.path().strip_prefix(&real).expect("the walk began there");
            if found.is_file() || found.is_dir() || found.is_symlink() {
                listed.push((name.iter().chain(inner).collect(), entry.into_path(), found));
            } else if entry.depth() == 0 {
                return Err(Error::File(format!("{} is neither a file nor a folder", top.display())));
            }
            (wire.progress)().map_err(Error::Connection)?;
            if listed.len().is_multiple_of(LISTED_AT_ONCE) {
                wire.catch_up()?;
            }
        }
    }
    let mut sent = Manifest::default();
    // What a link points at is copied, but is not the job's to remove.
    let is_removable = !expand(source).iter().any(|top| top.is_symlink());
    for ((name, path, found), count) in listed.into_iter().zip(1_usize..) {
        if count.is_multiple_of(SENT_AT_ONCE) {
            wire.catch_up()?;
        }
        let link = found.is_symlink().then(|| fs::read_link(&path)).transpose().map_err(at(&path))?;
        let file = found.is_file().then(|| File::open(&path)).transpose().map_err(at(&path))?;
        wire.send(Kind::Entry(Entry {
            path: bytes_of(&name),
            mode: found.mode(),
            modified_seconds: found.mtime(),
            link_target: bytes_of(&link.unwrap_or_default()),
        }))?;
        file.map(|file| wire.send_data(&file, &path)).transpose()?;
        if is_removable {
            sent.add(path, &found);
        }
    }
    Ok(sent)
}

pub fn receive(wire: &mut Wire, destination: &Path, made: &mut Manifest) -> Result<()> {
    let is_folder = destination.is_dir() || destination.as_os_str().as_bytes().ends_with(b"/");
    let (mut next, mut tops) = (wire.next()?, 0);
    while let Some(Kind::Entry(entry)) = next {
        let name = path_of(&entry.path);
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::File(format!("{} leads out of its folder", name.display())));
        }
        tops += usize::from(name.iter().count() == 1);
        if tops > 1 && !is_folder {
            return Err(Error::File(format!(
                "several files match, and {} is no folder",
                destination.display()
            )));
        }
        let path: PathBuf = destination.iter().chain(name.iter().skip(usize::from(!is_folder))).collect();
        let is_new = path.symlink_metadata().is_err();
        next = match entry.mode & S_IFMT {
            S_IFDIR if path.is_dir() => wire.next()?,
            S_IFDIR => {
                DirBuilder::new().mode(0o700).create(&path).map_err(at(&path))?;
                let _ = fs::set_permissions(&path, Permissions::from_mode(entry.mode & 0o777 | 0o700));
                wire.next()?
            }
            S_IFLNK => {
                let link =
                    temporary().make_in(folder_of(&path), |new| symlink(path_of(&entry.link_target), new));
                link.and_then(|link| Ok(link.persist(&path)?)).map_err(at(&path))?;
                wire.next()?
            }
            _ => receive_file(wire, &path, &entry)?,
        };
        if is_new {
            let found = path.symlink_metadata().map_err(at(&path))?;
            made.add(path, &found);
        }
    }
    // The sender goes on to remove its copy.
    let folder = if is_folder { destination } else { folder_of(destination) };
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".qorum-");
    builder
}

/// The old file stays whole until the new one is.
fn receive_file(wire: &mut Wire, path: &Path, entry: &Entry) -> Result<Option<Kind>> {
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return wire.receive_data(&File::options().write(true).open(path).map_err(at(path))?, path);
    }
    let without_our_name = |error: io::Error| at(path)(error.kind().into());
    let new = temporary().tempfile_in(folder_of(path)).map_err(without_our_name)?;
    let next = wire.receive_data(new.as_file(), path)?;
    let modified = UNIX_EPOCH.checked_add(Duration::from_secs(entry.modified_seconds.max(0).unsigned_abs()));
    let _ = new.as_file().set_modified(modified.unwrap_or(UNIX_EPOCH));
    let _ = new.as_file().set_permissions(Permissions::from_mode(entry.mode & 0o777));
    new.persist(path).map_err(|failed| at(path)(failed.error))?;
    Ok(next)
}

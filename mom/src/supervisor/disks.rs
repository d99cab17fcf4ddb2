//! Keeping a job from filling a disk, through scratch, TMPDIR or its spooled output.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use qorum_common::{exit_status::killed_for, size::Size};
use qorum_proto::scratch::Kind;

use super::{Supervisor, job::Job};
use crate::{
    disk::{self, Room},
    scratch,
};

/// A job that holds less is never to blame for a full disk.
const HARMLESS_BYTES: u64 = 1 << 20;

struct Area {
    name: &'static str,
    /// Files or folders, all on one file system.
    paths: Vec<PathBuf>,
    limit: Option<u64>,
    used: u64,
}

#[derive(Default)]
pub struct Disks {
    areas: Vec<Area>,
    /// Measured only where no cgroup counts it.
    shm: Option<PathBuf>,
    pub in_shm: u64,
    /// The line for a job that has too much.
    pub complaint: Option<String>,
}

impl Supervisor {
    pub(super) fn disks(&self, job: &Job, watches_shm: bool) -> Disks {
        let area = |name, paths, limit| Area { name, paths, limit, used: 0 };
        let (shm, on_disk): (Vec<_>, Vec<_>) =
            job.scratch.iter().partition(|folder| folder.root.kind() == Kind::Shm);
        // Every node of a job has the same shared folder, and one of them is enough to measure it.
        let on_disk =
            on_disk.into_iter().filter(|folder| folder.root.kind() != Kind::Shared || !job.launch.is_sister);
        let mut areas: Vec<Area> = on_disk
            .map(|folder| {
                area(scratch::resource_of(folder.root.kind()), vec![folder.path.clone()], Some(folder.bytes))
            })
            .collect();
        let config = &self.site.config;
        areas.push(area("TMPDIR", vec![job.tmpdir.clone()], config.tmp_limit.map(Size::bytes)));
        let spooled = job.outputs.iter().filter(|output| output.in_place.is_none());
        let spooled = spooled.map(|output| self.spool().path(output.stream)).collect();
        areas.push(area("output", spooled, config.output_limit.map(Size::bytes)));
        let shm = shm.first().filter(|_| watches_shm).map(|folder| folder.path.clone());
        Disks { areas, shm, ..Disks::default() }
    }
}

impl Disks {
    /// For a job that has ended well: only a limit that it has passed can count against it then.
    pub fn with_limits_only(mut self) -> Self {
        self.areas.retain(|area| area.limit.is_some() && !area.paths.is_empty());
        self
    }

    pub fn is_empty(&self) -> bool {
        self.areas.is_empty()
    }

    /// This blocks. `pids` are the job's processes.
    pub fn look(mut self, pids: &[i32]) -> Self {
        self.in_shm = self.shm.as_deref().and_then(disk::used_bytes).unwrap_or(0);
        self.complaint = self.areas.iter_mut().find_map(|area| area.look(pids));
        self
    }
}

impl Area {
    /// With no limit, a job may use a disk until it runs short. Then it is stopped if it holds more than is
    /// left, and is still taking more.
    fn look(&mut self, pids: &[i32]) -> Option<String> {
        let short = Room::at(self.paths.first()?).ok().filter(|room| room.is_short());
        if self.limit.is_none() && short.is_none() {
            self.used = 0;
            return None;
        }
        let measured =
            self.paths.iter().map(|path| Some(measure(path)? + removed_but_open(path, pids))).sum();
        let Some(used): Option<u64> = measured else {
            return Some(format!(
                "job killed: its {} has folders nested over {} deep",
                self.name,
                disk::DEPTH
            ));
        };
        let before = std::mem::replace(&mut self.used, used);
        if let Some(limit) =
            self.limit.filter(|limit| used > limit.saturating_add(scratch::tolerance(*limit)))
        {
            return Some(killed_for(self.name, Size::in_kb(used), Size::in_kb(limit)));
        }
        let room = short.filter(|_| self.limit.is_none())?;
        let free = room.free_bytes;
        // On a disk that is quite full nothing can grow, so one that filled between looks is judged by size.
        let is_growing =
            used > before && (before > 0 || (free < HARMLESS_BYTES && used > room.reserve_bytes()));
        let [shown, left] = [used, free].map(Size::in_kb);
        (used > free.max(HARMLESS_BYTES) && is_growing).then(|| {
            format!(
                "job killed: its {} of {shown} was filling the node's disk, which has {left} left",
                self.name
            )
        })
    }
}

fn measure(path: &Path) -> Option<u64> {
    match path.symlink_metadata() {
        Ok(file) if file.is_file() => Some(disk::file_bytes(file.blocks(), file.len())),
        _ => disk::used_bytes(path),
    }
}

/// Temporary files are often removed as soon as they are opened.
fn removed_but_open(folder: &Path, pids: &[i32]) -> u64 {
    let Some(folder) = fs::canonicalize(folder).ok().filter(|folder| folder.is_dir()) else { return 0 };
    let descriptors = pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let inside = descriptors
        .map(|entry| entry.path())
        .filter(|link| link.read_link().is_ok_and(|path| path.starts_with(&folder)));
    let removed = inside.filter_map(|link| link.metadata().ok()).filter(|file| file.nlink() == 0);
    let sizes: BTreeMap<u64, u64> =
        removed.map(|file| (file.ino(), disk::file_bytes(file.blocks(), file.len()))).collect();
    sizes.values().sum()
}

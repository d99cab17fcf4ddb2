//! Removing what finished jobs have left in scratch, when it is old or in the way.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use qorum_common::connection::Connection;
use qorum_proto::{Consult, consult, request::Body, scratch::Kind};

use super::{Folder, Marker, Root, remove_whole};
use crate::{disk::Room, site::Site};

const LOCK_ATTEMPTS: usize = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

impl Marker {
    /// The user and the job.
    fn names(&self) -> Option<(&str, &str)> {
        self.path.file_name()?.to_str()?.split_once(':')
    }
}

/// A marker as it was found. Holding thousands open would run out of descriptors.
pub(super) struct Found {
    path: PathBuf,
    bytes: u64,
    /// None while its job is running.
    ended: Option<SystemTime>,
}

impl Found {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Root {
    pub(super) fn all_markers(&self) -> Vec<Found> {
        let look = |entry: fs::DirEntry| {
            let marker = Marker::open(entry.path(), false).ok().filter(|marker| marker.names().is_some())?;
            let ended = marker.file.try_lock().ok().and_then(|()| entry.metadata().ok()?.modified().ok());
            Some(Found { bytes: marker.bytes(), ended, path: marker.path })
        };
        fs::read_dir(self.markers()).into_iter().flatten().flatten().filter_map(look).collect()
    }

    /// Removes leftovers that have had their time, and then the oldest until a job that is about to start
    /// has `wanted` bytes, and the running ones what they were promised.
    pub fn sweep(&self, site: &Site, wanted: u64, starting: Option<&str>) {
        self.sweep_after(site, wanted, starting, None);
    }

    /// The folder with the marker `culprit` is the first to go.
    pub(super) fn sweep_after(
        &self,
        site: &Site,
        wanted: u64,
        starting: Option<&str>,
        culprit: Option<&Path>,
    ) {
        let mut found = self.all_markers();
        let is_own = |found: &Found| {
            starting.is_some_and(|job| found.path.to_string_lossy().ends_with(&format!(":{job}")))
        };
        found.retain(|found| !is_own(found));
        found.sort_by_key(|found| (Some(&*found.path) != culprit, found.ended));
        let mut taken = found.iter().map(Found::bytes).fold(wanted, u64::saturating_add);
        for Found { path, bytes, ended } in found {
            let Some(ended) = ended else { continue };
            let is_old = ended.elapsed().is_ok_and(|age| age >= site.config.leftover_lifetime());
            let is_short =
                || taken > self.bytes || Room::at(&self.path).is_ok_and(|room| room.free_bytes <= wanted);
            if !(is_old || self.kind() == Kind::Shm || is_short()) {
                return;
            }
            if Marker::open(path, false).is_ok_and(|marker| self.discard(site, &marker)) {
                taken = taken.saturating_sub(bytes);
            }
        }
    }

    /// Does what the supervisor of a lost run would have done. Gives the folder, if something is left in it.
    pub fn finish_lost(&self, site: &Site, job: &str) -> Option<PathBuf> {
        let is_its = |path: &PathBuf| path.to_string_lossy().ends_with(&format!(":{job}"));
        let path = fs::read_dir(self.markers()).ok()?.flatten().map(|entry| entry.path()).find(is_its)?;
        let marker = Marker::open(path, false).ok()?;
        let (path, bytes) = (self.folder(marker.names()?.0, job), marker.bytes());
        if self.kind() == Kind::Shared {
            // Another run may be using it, so it only starts to age from now.
            return marker.set_bytes(bytes).ok().and(None);
        }
        Folder { root: self.clone(), path: path.clone(), bytes, marker }.finish(site).then_some(path)
    }

    fn discard(&self, site: &Site, marker: &Marker) -> bool {
        let Some((user, job)) = marker.names() else { return false };
        // A lock on a shared file system says nothing of a node that is cut off from it, or of a job that
        // waits to run again.
        let server_agrees = || {
            let consult =
                Consult { job: job.into(), kind: Some(consult::Kind::Discard(consult::Discard {})) };
            let reply = Connection::at(site.own_relay()).ask(Body::Consult(consult));
            reply.is_ok_and(|reply| reply.refusals.is_empty())
        };
        if self.kind() == Kind::Shared && !server_agrees() {
            return false;
        }
        // Another sweep may be looking at it just now.
        let is_locked = (0..LOCK_ATTEMPTS)
            .any(|_| marker.file.try_lock().inspect_err(|_| thread::sleep(LOCK_PAUSE)).is_ok());
        let folder = self.folder(user, job);
        let is_gone = is_locked
            && (marker.is_removed() || (remove_whole(&folder) && fs::remove_file(&marker.path).is_ok()));
        if is_gone {
            tracing::info!(folder = %folder.display(), "removed what a job had left");
        }
        is_gone
    }
}

//! The places where a node offers scratch space.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use nix::unistd::geteuid;
use qorum_common::{config::NodeConfig, size::Size};
use qorum_proto::scratch::Kind;
use serde::{Deserialize, Serialize};

use super::resource_of;
use crate::{disk::Room, site::make_folder};

/// A file system that hangs must not keep the node from starting.
const DETECTION_PATIENCE: Duration = Duration::from_secs(10);
const MARKERS: &str = ".qorum";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    kind: i32,
    pub path: PathBuf,
    /// What it offers in all.
    pub bytes: u64,
    /// For shared scratch: a name that every node finds in it.
    pub volume: Option<String>,
}

/// A root that is configured is made if it is missing. A usual one is used only if the site has made it.
pub fn detect(config: &NodeConfig) -> Vec<Root> {
    let kinds = [
        (Kind::Local, &config.scratch_local, "/scratch"),
        (Kind::Ssd, &config.scratch_ssd, "/scratch.ssd"),
        (Kind::Shared, &config.scratch_shared, "/scratch.shared"),
        (Kind::Shm, &config.scratch_shm, "/dev/shm/scratch.shm"),
    ];
    let found = kinds.into_iter().filter_map(|(kind, configured, usual)| {
        let configured = configured.clone().unwrap_or_default();
        let size = configured.size.map(Size::bytes);
        // An ordinary user's MOM must not take the name that root's would need.
        let may_make = configured.root.is_some() || (kind == Kind::Shm && geteuid().is_root());
        let path = configured.root.unwrap_or(usual.into());
        let root = Root { kind: kind.into(), path: path.clone(), bytes: 0, volume: None };
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let is_offered = size != Some(0) && (may_make || root.path.is_dir());
            sender.send(is_offered.then(|| root.survey(size)).transpose())
        });
        let surveyed =
            receiver.recv_timeout(DETECTION_PATIENCE).unwrap_or_else(|_| Err(anyhow!("it does not answer")));
        let warn =
            |error: &_| tracing::warn!("offering no {} in {}: {error:#}", resource_of(kind), path.display());
        surveyed.inspect_err(warn).ok()?
    });
    found.collect()
}

impl Root {
    pub fn kind(&self) -> Kind {
        Kind::try_from(self.kind).unwrap_or_default()
    }

    pub(super) fn markers(&self) -> PathBuf {
        self.path.join(MARKERS)
    }

    pub(super) fn marker(&self, user: &str, job: &str) -> PathBuf {
        self.markers().join(format!("{user}:{job}"))
    }

    pub(super) fn folder(&self, user: &str, job: &str) -> PathBuf {
        self.path.join(user).join(format!("job_{job}"))
    }

    /// Again before each job, since cleaners of /dev/shm and /tmp remove what looks unused.
    pub(super) fn prepare(&self) -> Result<()> {
        for (path, mode) in [(self.path.clone(), 0o755), (self.markers(), 0o700)] {
            if !path.exists() {
                make_folder(&path, mode)?;
            }
            // Anyone may have got there first, in a folder such as /dev/shm.
            for uid in [path.symlink_metadata()?.uid(), path.metadata()?.uid()] {
                ensure!([0, geteuid().as_raw()].contains(&uid), "{} belongs to uid {uid}", path.display());
            }
        }
        Ok(())
    }

    fn survey(mut self, size: Option<u64>) -> Result<Self> {
        self.prepare()?;
        let room = Room::at(&self.path)?;
        let ours: u64 = self.all_markers().iter().map(|marker| marker.bytes()).sum();
        let usable = room.free_bytes.saturating_add(ours).min(room.total_bytes) / 20 * 19;
        let unit = if usable >= 16 << 30 { 1 << 30 } else { 1 << 20 };
        self.bytes = size.unwrap_or(usable / unit * unit);
        self.volume = (self.kind() == Kind::Shared).then(|| self.volume_name()).transpose()?;
        Ok(self)
    }

    /// Making a link is atomic even on NFS, so nodes that start together agree.
    fn volume_name(&self) -> io::Result<String> {
        let link = self.markers().join("volume");
        let _ = std::os::unix::fs::symlink(format!("{:016x}", fastrand::u64(..)), &link);
        Ok(link.read_link()?.display().to_string())
    }

    /// Undoes [`super::change_in`], once no job is running.
    pub fn open_up(&self) {
        for user in fs::read_dir(&self.path).into_iter().flatten().flatten().filter(|_| !geteuid().is_root())
        {
            if user.metadata().is_ok_and(|folder| folder.mode() & 0o777 == 0o555) {
                let _ = File::open(user.path())
                    .and_then(|folder| folder.set_permissions(Permissions::from_mode(0o755)));
            }
        }
    }
}

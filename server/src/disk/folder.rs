//! The data folder's layout, and the small files that say what it is.

use std::{
    fs,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use qorum_common::files;
use qorum_state::State;

use super::{snapshot, watermark::Watermark};
use crate::head::log::Position;

const FORMAT: &str = "1";

/// Below a head's `data_dir`, and closed to other users: it holds everyone's scripts.
#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn within(data_dir: &Path) -> Self {
        Self(data_dir.join("server"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn snapshot(&self) -> PathBuf {
        self.0.join("snapshot")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub(super) fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub fn accounting(&self) -> PathBuf {
        self.0.join("accounting")
    }

    pub fn charts(&self) -> PathBuf {
        self.0.join("charts")
    }

    pub(super) fn watermark(&self) -> PathBuf {
        self.0.join("reached")
    }

    /// Exists until the log and the store do. After that a missing one is noticed, and not made afresh.
    pub(super) fn unopened_marker(&self) -> PathBuf {
        self.0.join("unopened")
    }

    fn retired_marker(&self) -> PathBuf {
        self.0.join("retired")
    }

    /// Makes the folder in one step. `fill` writes whatever it holds besides its format and member id.
    pub(crate) fn create_with(&self, fill: impl FnOnce(&Self) -> Result<u64>) -> Result<()> {
        ensure!(!self.0.exists(), "{} already exists", self.0.display());
        let fresh = Self(self.0.with_extension("new"));
        let create = || -> Result<()> {
            let _ = fs::remove_dir_all(&fresh.0);
            files::create_private_folder(&fresh.0)?;
            files::write_private(&fresh.unopened_marker(), "")?;
            Watermark::create(&fresh.watermark())?;
            fresh.set_member(fill(&fresh)?)?;
            files::write_private(&fresh.0.join("format"), format!("{FORMAT}\n"))?;
            Ok(files::rename_durably(&fresh.0, &self.0)?)
        };
        create()
            .inspect_err(|_| _ = fs::remove_dir_all(&fresh.0))
            .with_context(|| format!("cannot create {}", self.0.display()))
    }

    /// For a founding member. Every other member's log begins later, so it is sent a snapshot.
    pub fn found(&self, member: u64, state: &State) -> Result<()> {
        self.create_with(|fresh| {
            snapshot::save(&fresh.snapshot(), Position { index: 1, term: 1 }, state).map(|_| member)
        })
    }

    /// For a member that has just enlisted, and holds nothing yet.
    pub fn create_empty(&self, member: u64, cluster: qorum_proto::Cluster) -> Result<()> {
        let mut state = State::default();
        state.cluster = cluster.into();
        self.create_with(|fresh| {
            snapshot::save(&fresh.snapshot(), Position::default(), &state).map(|_| member)
        })
    }

    /// By sled's lock.
    pub fn is_in_use(&self) -> bool {
        fs::File::open(self.log().join("db")).is_ok_and(|file| file.try_lock().is_err())
    }

    /// Keeps it beside its old place, in case an administrator wants something from it.
    pub fn set_aside(&self, time: i64) -> Result<Option<PathBuf>> {
        let aside = self.0.with_extension(format!("old-{time}"));
        let moved = self.0.exists().then(|| fs::rename(&self.0, &aside)).transpose();
        Ok(moved.with_context(|| format!("cannot move {} aside", self.0.display()))?.map(|()| aside))
    }

    pub(crate) fn set_member(&self, member: u64) -> Result<()> {
        Ok(files::write_private(&self.0.join("member"), format!("{member}\n"))?)
    }

    pub(super) fn member(&self) -> Result<u64> {
        self.read("member")?.parse().context("its member id is not a number")
    }

    /// Whether this release can read it at all.
    pub(super) fn check_format(&self) -> Result<Result<()>> {
        ensure!(self.0.exists(), "it is missing");
        let format = self.read("format")?;
        ensure!(format.parse::<NonZeroU32>().is_ok(), "its format file is garbled");
        Ok(match format == FORMAT {
            true => Ok(()),
            false => Err(anyhow::anyhow!(
                "{} has format {format}, which needs a later release of Qorum",
                self.0.display()
            )),
        })
    }

    /// No server will serve from it again.
    pub fn retire(&self, reason: &str) -> Result<()> {
        Ok(files::write_private(&self.retired_marker(), reason)?)
    }

    pub(crate) fn reinstate(&self) {
        let _ = fs::remove_file(self.retired_marker());
    }

    /// Why it was retired, if it was.
    pub fn retirement(&self) -> Option<String> {
        fs::read(self.retired_marker()).ok().map(|reason| String::from_utf8_lossy(&reason).into())
    }

    fn read(&self, name: &str) -> Result<String> {
        let path = self.0.join(name);
        Ok(fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()))?
            .trim()
            .to_owned())
    }
}

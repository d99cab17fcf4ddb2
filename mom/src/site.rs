//! Where a node keeps its files, and all else that a MOM finds out and hands to its supervisors.
//!
//! ```text
//! run_dir/boot_id, site.toml             data_dir/stamp
//! run_dir/supervisors/SLOT, SLOT.door    data_dir/runs/SLOT
//! run_dir/jobs/SLOT/                     data_dir/spool/SLOT.OU, SLOT.ER
//! run_dir/bin/                           data_dir/undelivered/
//!                                        data_dir/tmp/
//! ```

use std::{
    env,
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use qorum_common::{
    config::{Config, Gpu, NodeConfig, SOCKET_FILE},
    job_id::Run,
};
use serde::{Deserialize, Serialize};

use crate::{cgroup, hardware::Cpu, scratch};

/// Numbers a supervisor and its files.
pub type Slot = u32;

const PRIVATE: u32 = 0o700;
/// Users reach what is theirs by name, and cannot list the rest.
pub const ENTERABLE: u32 = 0o711;
const FILE: &str = "site.toml";
/// The command that MPI launchers use in place of ssh.
const REMOTE_SHELL: &str = "pbs_remsh";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    pub node: String,
    pub run_dir: PathBuf,
    pub data_dir: PathBuf,
    pub config: NodeConfig,
    pub cgroups: cgroup::Roots,
    /// Those that jobs may run on.
    pub cpus: Vec<Cpu>,
    pub gpus: Vec<Gpu>,
    pub scratch: Vec<scratch::Root>,
    #[serde(default)]
    pub has_own_tmp: bool,
}

pub fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// For a node whose every process has been killed, as when `qorum local` stops: removes its cgroups, and
/// lets its user remove its scratch folders.
pub fn clear_away(run_dir: &Path) {
    if let Ok(site) = Site::load(run_dir) {
        site.cgroups.remove_all_but(|_| false);
        site.scratch.iter().for_each(scratch::Root::open_up);
    }
}

impl Site {
    /// With its folders, and nothing yet of what is detected.
    pub fn new(config: &Config, node: &str) -> Self {
        let (run_dir, data_dir) = (config.run_dir.clone(), config.data_dir.clone());
        Self { node: node.to_owned(), run_dir, data_dir, config: config.node.clone(), ..Self::default() }
    }

    pub fn make_folders(&self) -> Result<()> {
        let if_missing = |path: PathBuf, mode| (!path.exists()).then_some((path, mode));
        let given = [if_missing(self.run_dir.clone(), 0o755), if_missing(self.tmp(), ENTERABLE)];
        let folders = [
            (self.sockets(), PRIVATE),
            (self.job_folders(), ENTERABLE),
            (self.own_commands(), 0o755),
            (self.records(), PRIVATE),
            (self.spool(), PRIVATE),
            (self.undelivered(), ENTERABLE),
        ];
        given.into_iter().flatten().chain(folders).try_for_each(|(path, mode)| {
            make_folder(&path, mode).with_context(|| format!("cannot make {}", path.display()))
        })
    }

    /// For supervisors, which start only after this.
    pub fn save(&self) -> Result<()> {
        let (file, link) = (self.run_dir.join(FILE), self.own_commands().join(REMOTE_SHELL));
        let (new_file, new_link) = (file.with_extension("new"), link.with_extension("new"));
        let text = toml::to_string(self)?;
        let _ = fs::remove_file(&new_link);
        let saved = fs::write(&new_file, text)
            .and_then(|()| fs::rename(new_file, &file))
            .and_then(|()| symlink(env::current_exe()?, &new_link))
            .and_then(|()| fs::rename(new_link, link));
        saved.with_context(|| format!("cannot write in {}", self.run_dir.display()))
    }

    pub fn load(run_dir: &Path) -> Result<Self> {
        let file = run_dir.join(FILE);
        let read = || -> Result<Self> { Ok(toml::from_str(&fs::read_to_string(&file)?)?) };
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    pub fn own_relay(&self) -> PathBuf {
        self.run_dir.join(SOCKET_FILE)
    }

    /// The relay that jobs use.
    pub fn job_socket(&self) -> PathBuf {
        self.config.job_socket.clone().unwrap_or_else(|| self.own_relay())
    }

    fn own_commands(&self) -> PathBuf {
        self.run_dir.join("bin")
    }

    pub fn remote_shell(&self) -> PathBuf {
        self.config.commands_dir.clone().unwrap_or_else(|| self.own_commands()).join(REMOTE_SHELL)
    }

    pub fn boot_id(&self) -> PathBuf {
        self.run_dir.join("boot_id")
    }

    pub fn claims(&self) -> PathBuf {
        self.sockets().join("claims")
    }

    fn sockets(&self) -> PathBuf {
        self.run_dir.join("supervisors")
    }

    /// Where a supervisor hears from the MOM.
    pub fn socket(&self, slot: Slot) -> PathBuf {
        self.sockets().join(slot.to_string())
    }

    /// Where it takes calls from the switchboard.
    pub fn door(&self, slot: Slot) -> PathBuf {
        self.socket(slot).with_extension("door")
    }

    fn job_folders(&self) -> PathBuf {
        self.run_dir.join("jobs")
    }

    pub fn job_folder(&self, slot: Slot) -> PathBuf {
        self.job_folders().join(slot.to_string())
    }

    pub fn stamp(&self) -> PathBuf {
        self.data_dir.join("stamp")
    }

    pub fn records(&self) -> PathBuf {
        self.data_dir.join("runs")
    }

    pub fn record(&self, slot: Slot) -> PathBuf {
        self.records().join(slot.to_string())
    }

    pub fn spool(&self) -> PathBuf {
        self.data_dir.join("spool")
    }

    pub fn note_of_scratch(&self, left: &Path) -> String {
        format!("scratch files are left in {}:{}", self.node, left.display())
    }

    pub fn undelivered(&self) -> PathBuf {
        self.data_dir.join("undelivered")
    }

    pub fn tmp(&self) -> PathBuf {
        self.config.tmp_dir.clone().unwrap_or_else(|| self.data_dir.join("tmp"))
    }

    /// The name has no brackets, which scripts would have to quote. MPICH gives every rank the first node's
    /// variables, so it is the same on each node, unless they share the folder.
    pub fn tmpdir(&self, Run { job, number }: Run) -> PathBuf {
        let index = job.index.map(|index| format!("-{index}")).unwrap_or_default();
        let node = if self.has_own_tmp { String::new() } else { format!(".{}", self.node) };
        self.tmp().join(format!("pbs.{}{index}.{number}{node}", job.sequence))
    }
}

//! Where this node may make cgroups, and with which controllers. It mounts nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use procfs::process::Process;
use qorum_common::config::NodeConfig;
use serde::{Deserialize, Serialize};

use super::{destroy, members, write};
use crate::site::Slot;

/// On v2 a cgroup cannot have both processes and limited children, so our own processes move here.
const DAEMONS: &str = "qorum-daemons";
/// Set by the MOM's systemd unit. It names the delegated unit beside it, in which jobs live.
const JOBS_UNIT_VARIABLE: &str = "QORUM_JOBS_UNIT";
/// The v1 hierarchy by which systemd knows a unit's processes.
const SYSTEMD: &str = "name=systemd";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Controller {
    Pids,
    Memory,
    Cpuacct,
    Cpu,
    Cpuset,
    Devices,
}

const CONTROLLERS: [(Controller, &str); 6] = [
    (Controller::Pids, "pids"),
    (Controller::Memory, "memory"),
    (Controller::Cpuacct, "cpuacct"),
    (Controller::Cpu, "cpu"),
    (Controller::Cpuset, "cpuset"),
    (Controller::Devices, "devices"),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roots {
    pub is_v2: bool,
    /// Starts the name of each of this node's cgroups, since several nodes may have one root.
    prefix: String,
    pub(super) folders: BTreeMap<Controller, PathBuf>,
    limits_swap: bool,
    /// Where supervisors go, so that nothing done to the MOM's unit reaches them.
    #[serde(default)]
    supervisors: BTreeSet<PathBuf>,
}

impl Roots {
    /// Has only what was tried and works.
    pub fn discover(config: &NodeConfig, token: &str) -> Self {
        let mut roots = Self { prefix: format!("qorum-{token}-"), ..Self::default() };
        let unit = jobs_unit().filter(|_| config.cgroup_root.is_none());
        if let Some(unit) = &unit {
            let hierarchies =
                CONTROLLERS.map(|(_, name)| Some(name)).into_iter().chain([Some(SYSTEMD), None]);
            let homes = hierarchies.filter_map(|name| Some(locate(name, Some(unit))?.join(DAEMONS)));
            roots.supervisors = homes.filter(|home| fs::create_dir_all(home).is_ok()).collect();
        }
        if config.cgroups == Some(false) {
            return roots;
        }
        let locate = |controller: Option<&str>| match &unit {
            // On v1 systemd leaves some hierarchies alone, such as cpuset.
            Some(unit) => locate(controller, Some(unit)).or_else(|| locate(Some(controller?), None)),
            None => locate(controller, config.cgroup_root.as_deref()),
        };
        let v1 =
            CONTROLLERS.into_iter().filter_map(|(controller, name)| Some((controller, locate(Some(name))?)));
        roots.folders = v1.collect();
        if let Some(root) = locate(None).filter(|_| !roots.has(Controller::Memory)) {
            let root = if root.ends_with(DAEMONS) { root.with_file_name("") } else { root };
            let enabled = enable_controllers(&root, unit.is_some() || config.cgroup_root.is_some());
            if roots.folders.is_empty() || enabled.contains(&Controller::Memory) {
                roots.is_v2 = true;
                roots.folders = enabled.into_iter().map(|controller| (controller, root.clone())).collect();
            }
        }
        let (probe, is_v2) = (format!("{}probe", roots.prefix), roots.is_v2);
        roots.folders.retain(|controller, root| {
            let probe = root.join(&probe);
            let _ = fs::remove_dir(&probe);
            let works = fs::create_dir(&probe).is_ok()
                && !(is_v2
                    && *controller == Controller::Devices
                    && super::devices::deny(&probe, &[]).is_err());
            if *controller == Controller::Memory {
                roots.limits_swap = probe.join(super::swap_file(is_v2)).exists();
            }
            let _ = fs::remove_dir(probe);
            works
        });
        roots
    }

    /// For a supervisor that has just started.
    pub fn leave_the_mom(&self) -> io::Result<()> {
        self.supervisors.iter().try_for_each(|home| write(home, "cgroup.procs", 0))
    }

    pub fn has(&self, controller: Controller) -> bool {
        self.folders.contains_key(&controller)
    }

    pub(super) fn name(&self, slot: Slot) -> String {
        format!("{}{slot}", self.prefix)
    }

    fn distinct(&self) -> BTreeSet<&PathBuf> {
        self.folders.values().collect()
    }

    /// Kills whatever is in a supervisor's cgroups, and removes them.
    pub fn remove(&self, slot: Slot) {
        self.distinct().into_iter().for_each(|root| destroy(&root.join(self.name(slot))));
    }

    pub fn remove_all_but(&self, is_kept: impl Fn(Slot) -> bool) {
        for entry in self.distinct().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            let suffix = name.to_str().and_then(|name| name.strip_prefix(&self.prefix));
            if suffix.is_some_and(|slot| !slot.parse().is_ok_and(&is_kept)) {
                destroy(&entry.path());
            }
        }
    }

    /// The controllers that would be of use and cannot be had.
    pub fn missing(&self, has_gpus: bool) -> Vec<&'static str> {
        let wanted =
            CONTROLLERS.into_iter().filter(|(controller, _)| has_gpus || *controller != Controller::Devices);
        let missing = wanted.filter(|(controller, _)| !self.has(*controller)).map(|(_, name)| name);
        missing
            .chain((self.has(Controller::Memory) && !self.limits_swap).then_some("swap accounting"))
            .collect()
    }

    /// For `pbsnodes`.
    pub fn describe(&self, has_gpus: bool) -> String {
        let by = |controller, works, otherwise| if self.has(controller) { works } else { otherwise };
        let ncpus = match (self.has(Controller::Cpuset), self.has(Controller::Cpu)) {
            (true, true) => "cpuset+quota",
            (true, false) => "cpuset",
            (false, true) => "quota",
            (false, false) => "affinity",
        };
        let version = match self.is_v2 {
            _ if self.folders.is_empty() => "none",
            true => "v2",
            false => "v1",
        };
        let swap = if self.limits_swap { "cgroup" } else { "none" };
        let (mem, processes) =
            (by(Controller::Memory, "cgroup", "watched"), by(Controller::Pids, "cgroup", "watched"));
        let gpus = if has_gpus { by(Controller::Devices, ",ngpus=cgroup", ",ngpus=variables") } else { "" };
        format!("cgroups={version},ncpus={ncpus},mem={mem},swap={swap},processes={processes}{gpus}")
    }
}

/// Its path, as in `/proc/self/cgroup`.
fn jobs_unit() -> Option<PathBuf> {
    let (unit, own) = (env::var_os(JOBS_UNIT_VARIABLE)?, Process::myself().ok()?.cgroups().ok()?.0);
    let by_systemd = own.iter().find(|group| group.controllers == [SYSTEMD]);
    let own = by_systemd.or(own.iter().find(|group| group.hierarchy == 0))?;
    Some(Path::new(&own.pathname).with_file_name(unit))
}

/// The folder of the configured root or else of our own cgroup, for a v1 controller or with None for v2.
fn locate(controller: Option<&str>, configured: Option<&Path>) -> Option<PathBuf> {
    let this = Process::myself().ok()?;
    let own = this.cgroups().ok()?.into_iter().find(|group| match controller {
        Some(name) => group.controllers.iter().any(|has| has == name),
        None => group.hierarchy == 0,
    })?;
    let path = configured.unwrap_or(Path::new(&own.pathname));
    this.mountinfo().ok()?.into_iter().rev().find_map(|mount| {
        let is_it = match controller {
            Some(name) => {
                let (key, value) =
                    name.split_once('=').map_or((name, None), |(key, value)| (key, Some(value)));
                mount.fs_type == "cgroup"
                    && mount.super_options.get(key).is_some_and(|has| has.as_deref() == value)
            }
            None => mount.fs_type == "cgroup2",
        };
        let folder = mount.mount_point.join(path.strip_prefix(&mount.root).ok()?);
        (is_it && folder.is_dir()).then_some(folder)
    })
}

/// Gives the controllers that the children of a v2 cgroup have then.
fn enable_controllers(root: &Path, is_ours: bool) -> Vec<Controller> {
    let available = fs::read_to_string(root.join("cgroup.controllers")).unwrap_or_default();
    let enable = |name: &str| write(root, "cgroup.subtree_control", format!("+{name}"));
    // Only the top of the hierarchy, which has no type, may keep its processes.
    let is_clear = !root.join("cgroup.type").exists() || step_aside(root, is_ours).is_ok();
    let enabled = CONTROLLERS.into_iter().filter(|(controller, name)| match controller {
        // These need no controller.
        Controller::Cpuacct | Controller::Devices => true,
        _ => is_clear && available.split_whitespace().any(|has| has == *name) && enable(name).is_ok(),
    });
    enabled.map(|(controller, _)| controller).collect()
}

/// Empties a cgroup, if it was given to us or nothing but this program runs in it.
fn step_aside(root: &Path, is_ours: bool) -> io::Result<()> {
    let program = |pid: &str| fs::metadata(format!("/proc/{pid}/exe")).map(|file| (file.dev(), file.ino()));
    let (own, daemons) = (program("self")?, root.join(DAEMONS));
    // Our own processes may be starting others meanwhile.
    for _ in 0..100 {
        let pids = members(root);
        let is_foreign = |pid: &i32| match program(&pid.to_string()) {
            Ok(found) => found != own,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        if pids.is_empty() {
            return Ok(());
        } else if !is_ours && pids.iter().any(is_foreign) {
            break;
        }
        fs::create_dir_all(&daemons)?;
        pids.into_iter().for_each(|pid| _ = write(&daemons, "cgroup.procs", pid));
    }
    Err(io::ErrorKind::ResourceBusy.into())
}

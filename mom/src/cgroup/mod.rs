//! A job's cgroup, on v1 or v2.
//!
//! Making one costs as much as starting a process, so a supervisor keeps its own for as long as its jobs
//! have the same limits and leave nothing charged to it.

mod devices;
mod roots;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use rustix::event::{EventfdFlags, eventfd};

use crate::{process_tree::KILL_PAUSE, site::Slot};
pub use roots::{Controller, Roots};

const QUOTA_PERIOD_MICROS: u64 = 100_000;
/// What an earlier job may leave charged, such as the kernel's caches.
const LEFTOVER_BYTES: u64 = 4 << 20;
const REMOVAL_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub mem_bytes: u64,
    pub processes: u32,
    pub is_pinned: bool,
    /// So many CPUs' worth of time.
    pub quota: Option<u32>,
    /// Character devices, by major and minor number.
    pub denied: Vec<(u32, u32)>,
}

pub struct Cgroup {
    pub limits: Limits,
    is_v2: bool,
    folders: BTreeMap<Controller, PathBuf>,
    /// A process joins by writing `0` to each.
    pub entrances: Vec<File>,
    cpus: String,
    // These are read after every job, and so stay open.
    cpu_file: Option<File>,
    charge_file: Option<File>,
    oom_file: Option<File>,
    /// On v1, where the kernel kills one process and leaves the rest to us.
    oom_alarm: Option<OwnedFd>,
    earlier_cpu: Duration,
    is_spoilt: bool,
}

fn write(folder: &Path, name: &str, value: impl Display) -> io::Result<()> {
    let written = File::options().write(true).open(folder.join(name));
    let written = written.and_then(|mut file| file.write_all(value.to_string().as_bytes()));
    written.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))
}

fn swap_file(is_v2: bool) -> &'static str {
    if is_v2 { "memory.swap.max" } else { "memory.memsw.limit_in_bytes" }
}

/// The number after `key` at the start of a line. An empty key reads a file that is just a number.
fn number(file: &File, key: &str) -> Option<u64> {
    let mut text = [0; 4096];
    let length = file.read_at(&mut text, 0).ok()?;
    str::from_utf8(&text[..length]).ok()?.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
}

/// A process in another PID namespace is listed as 0, which to `kill` would mean our own group.
fn members(folder: &Path) -> Vec<i32> {
    let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    listed.lines().filter_map(|pid| pid.parse().ok()).filter(|pid| *pid > 0).collect()
}

/// One round. Nothing can fork its way out, since v2 kills all at once and v1 allows no new process.
fn kill_members(folder: &Path) {
    if write(folder, "cgroup.kill", 1).is_err() {
        let _ = write(folder, "pids.max", 0);
        members(folder).into_iter().for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL));
    }
}

fn destroy(folder: &Path) {
    let began = Instant::now();
    while fs::remove_dir(folder).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy)
        && began.elapsed() < REMOVAL_PATIENCE
    {
        // A job that runs as root may have made cgroups of its own.
        let inner = fs::read_dir(folder).into_iter().flatten().flatten();
        inner.filter(|entry| entry.path().is_dir()).for_each(|entry| destroy(&entry.path()));
        kill_members(folder);
        thread::sleep(KILL_PAUSE.max(began.elapsed() / 4));
    }
}

impl Cgroup {
    /// With no controller to be had, it is a cgroup that does nothing.
    pub fn new(roots: &Roots, slot: Slot, limits: Limits) -> Result<Self> {
        let is_needed = |controller: &Controller| match controller {
            Controller::Cpu => limits.quota.is_some(),
            Controller::Cpuset => limits.is_pinned,
            Controller::Devices => !limits.denied.is_empty(),
            _ => true,
        };
        let needed = roots.folders.iter().filter(|(controller, _)| is_needed(controller));
        let mut cgroup = Self {
            folders: needed.map(|(controller, root)| (*controller, root.join(roots.name(slot)))).collect(),
            limits,
            is_v2: roots.is_v2,
            entrances: Vec::new(),
            cpus: String::new(),
            cpu_file: None,
            charge_file: None,
            oom_file: None,
            oom_alarm: None,
            earlier_cpu: Duration::ZERO,
            is_spoilt: false,
        };
        for folder in cgroup.distinct() {
            cgroup.make(&folder).with_context(|| format!("cannot make the cgroup {}", folder.display()))?;
        }
        for (controller, folder) in cgroup.folders.clone() {
            cgroup
                .limit(controller, &folder)
                .with_context(|| format!("cannot set up {}", folder.display()))?;
        }
        Ok(cgroup)
    }

    fn distinct(&self) -> BTreeSet<PathBuf> {
        self.folders.values().cloned().collect()
    }

    fn pick(&self, v1: &'static str, v2: &'static str) -> &'static str {
        if self.is_v2 { v2 } else { v1 }
    }

    fn make(&mut self, folder: &Path) -> io::Result<()> {
        destroy(folder);
        fs::create_dir(folder)?;
        // A v1 cpuset starts with nothing, and takes no process until it has both.
        for name in ["cpuset.mems", "cpuset.cpus"].into_iter().filter(|_| !self.is_v2) {
            if let Ok(inherited) = fs::read_to_string(folder.with_file_name(name)) {
                write(folder, name, inherited)?;
            }
        }
        // Moving one thread, as `tasks` does, spares the kernel a lock over the whole machine.
        self.entrances
            .push(File::options().write(true).open(folder.join(self.pick("tasks", "cgroup.procs")))?);
        Ok(())
    }

    fn limit(&mut self, controller: Controller, folder: &Path) -> io::Result<()> {
        let open = |name| File::open(folder.join(name));
        match controller {
            Controller::Pids => write(folder, "pids.max", self.limits.processes)?,
            Controller::Cpuacct => self.cpu_file = Some(open(self.pick("cpuacct.usage", "cpu.stat"))?),
            Controller::Memory => {
                self.charge_file = Some(open(self.pick("memory.usage_in_bytes", "memory.current"))?);
                self.oom_file = Some(open(self.pick("memory.oom_control", "memory.events"))?);
                self.limit_memory(folder)?;
            }
            Controller::Cpu => self.limit_time(folder, self.limits.quota.unwrap_or(1).into())?,
            Controller::Cpuset => {}
            Controller::Devices if self.is_v2 => devices::deny(folder, &self.limits.denied)?,
            Controller::Devices => {
                let deny = |(major, minor): &(u32, u32)| {
                    write(folder, "devices.deny", format!("c {major}:{minor} rwm"))
                };
                self.limits.denied.iter().try_for_each(deny)?;
            }
        }
        Ok(())
    }

    fn limit_memory(&mut self, folder: &Path) -> io::Result<()> {
        let bytes = self.limits.mem_bytes;
        write(folder, self.pick("memory.limit_in_bytes", "memory.max"), bytes)?;
        // The MOM has said once if the kernel does not count swap.
        let _ = write(folder, swap_file(self.is_v2), if self.is_v2 { 0 } else { bytes });
        if self.is_v2 {
            return write(folder, "memory.oom.group", 1);
        }
        let _ = write(folder, "memory.swappiness", 0);
        // It is inherited, and with it set a job would hang at its limit.
        let _ = write(folder, "memory.oom_control", 0);
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let watched = self.oom_file.as_ref().map_or(-1, File::as_raw_fd);
        let registered = write(folder, "cgroup.event_control", format!("{} {watched}", alarm.as_raw_fd()));
        self.oom_alarm = registered.is_ok().then_some(alarm);
        Ok(())
    }

    fn limit_time(&self, folder: &Path, ncpus: u64) -> io::Result<()> {
        let quota = ncpus * QUOTA_PERIOD_MICROS;
        if self.is_v2 {
            write(folder, "cpu.weight", (100 * ncpus).min(10_000))?;
            return write(folder, "cpu.max", format!("{quota} {QUOTA_PERIOD_MICROS}"));
        }
        write(folder, "cpu.shares", (1024 * ncpus).min(262_144))?;
        match write(folder, "cpu.cfs_quota_us", quota) {
            // A cgroup above has less, which then holds for this one too.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            written => written,
        }
    }

    pub fn pin(&mut self, cpus: &[u32]) -> Result<()> {
        let list = cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        if let Some(folder) = self.folders.get(&Controller::Cpuset).filter(|_| list != self.cpus) {
            write(folder, "cpuset.cpus", &list)
                .with_context(|| format!("cannot set up {}", folder.display()))?;
            self.cpus = list;
        }
        Ok(())
    }

    pub fn has(&self, controller: Controller) -> bool {
        self.folders.contains_key(&controller)
    }

    pub fn members(&self) -> Option<Vec<i32>> {
        self.folders.values().next().map(|folder| members(folder))
    }

    pub fn kill(&mut self) {
        self.is_spoilt = true;
        self.folders.values().take(1).for_each(|folder| kill_members(folder));
    }

    /// Of the job in hand.
    pub fn cpu(&self) -> Option<Duration> {
        let file = self.cpu_file.as_ref()?;
        let total = match self.is_v2 {
            true => Duration::from_micros(number(file, "usage_usec ")?),
            false => Duration::from_nanos(number(file, "")?),
        };
        Some(total.saturating_sub(self.earlier_cpu))
    }

    fn memory_file(&self, name: &str) -> Option<File> {
        File::open(self.folders.get(&Controller::Memory)?.join(name)).ok()
    }

    /// Anonymous and shared memory, without the file cache.
    pub fn mem_bytes(&self) -> Option<u64> {
        let file = self.memory_file("memory.stat")?;
        Some(
            number(&file, self.pick("total_rss ", "anon "))?
                + number(&file, self.pick("total_shmem ", "shmem "))?,
        )
    }

    /// With the file cache, as the limit counts it.
    pub fn peak_charge_bytes(&self) -> Option<u64> {
        number(&self.memory_file(self.pick("memory.max_usage_in_bytes", "memory.peak"))?, "")
    }

    pub fn is_charged(&self) -> bool {
        let charge = self.charge_file.as_ref().and_then(|file| number(file, ""));
        charge.is_some_and(|bytes| bytes > LEFTOVER_BYTES.min(self.limits.mem_bytes / 16))
    }

    pub fn oom_alarm(&self) -> Option<BorrowedFd<'_>> {
        self.oom_alarm.as_ref().map(AsFd::as_fd)
    }

    pub fn has_oom_kill(&mut self) -> bool {
        let kills = self.oom_file.as_ref().and_then(|file| number(file, "oom_kill "));
        self.is_spoilt |= kills > Some(0);
        kills > Some(0)
    }

    /// After a job: the cgroup, if another job can have it.
    pub fn into_reusable(mut self) -> Option<Self> {
        self.earlier_cpu += self.cpu().unwrap_or_default();
        (!self.is_spoilt && !self.is_charged()).then_some(self)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.distinct().iter().for_each(|folder| destroy(folder));
    }
}

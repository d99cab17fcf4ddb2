//! What a job uses: from its cgroup where it has one, and otherwise by watching its processes.

use std::{collections::BTreeMap, time::Duration};

use procfs::process::Process;
use qorum_proto::Usage;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::spawn::Reaped;
use crate::{
    cgroup::{Cgroup, Controller},
    clock,
    process_tree::from_ticks,
};

#[derive(Default)]
pub struct Meter {
    /// Totals and peaks.
    pub usage: Usage,
    /// The highest sum of anonymous and shared memory that was seen.
    pub sampled_mem_bytes: u64,
    /// The same for any one process.
    pub process_mem_bytes: u64,
    // At the last look.
    pub pids: Vec<i32>,
    pub threads: u64,
    reaped_cpu: Duration,
}

/// This process is a subreaper, so its descendants are the job's processes.
fn descendants() -> Vec<i32> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for (pid, parent) in system.processes().iter().filter_map(|(pid, process)| Some((pid, process.parent()?)))
    {
        children.entry(parent.as_u32()).or_default().push(pid.as_u32());
    }
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id()]);
    while let Some(parent) = parents.pop() {
        parents.extend(children.remove(&parent).into_iter().flatten());
        found.push(parent.cast_signed());
    }
    found.split_off(1)
}

/// Memory that processes share is split between them, which takes the kernel a walk of each one's pages.
fn proportional_bytes(pid: i32) -> Option<u64> {
    let rollup = Process::new(pid).and_then(|process| process.smaps_rollup()).ok()?;
    let figures = &rollup.memory_map_rollup.0.first()?.extension.map;
    Some(figures.get("Pss_Anon")? + figures.get("Pss_Shmem")?)
}

impl Meter {
    pub fn count(&mut self, reaped: &Reaped) {
        self.reaped_cpu += reaped.cpu;
        self.usage.mem_bytes = self.usage.mem_bytes.max(reaped.peak_mem_bytes);
    }

    /// `in_shm` is what its scratch folder holds in memory, which a cgroup counts by itself.
    pub fn look(&mut self, cgroup: &Cgroup, in_shm: u64) {
        self.pids = cgroup.members().unwrap_or_else(descendants);
        let (mut cpu, mut resident, mut virtual_bytes) = (self.reaped_cpu, BTreeMap::new(), 0);
        self.threads = 0;
        for process in self.pids.iter().filter_map(|pid| Process::new(*pid).ok()) {
            let Ok(status) = process.status() else { continue };
            let bytes = |kilobytes: Option<u64>| kilobytes.unwrap_or(0) << 10;
            resident.insert(process.pid, bytes(status.rssanon) + bytes(status.rssshmem));
            virtual_bytes = bytes(status.vmsize).saturating_add(virtual_bytes);
            self.threads += status.threads;
            self.usage.mem_bytes = self.usage.mem_bytes.max(bytes(status.vmhwm));
            if let Some(Ok(stat)) = (!cgroup.has(Controller::Cpuacct)).then(|| process.stat()) {
                cpu += from_ticks(stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs());
            }
        }
        self.process_mem_bytes = resident.values().copied().fold(self.process_mem_bytes, u64::max);
        let watched = || match resident.values().sum::<u64>() + in_shm {
            sum if sum <= self.sampled_mem_bytes || resident.len() < 2 => sum,
            _ => {
                resident.iter().map(|(pid, whole)| proportional_bytes(*pid).unwrap_or(*whole)).sum::<u64>()
                    + in_shm
            }
        };
        self.usage.vmem_bytes = self.usage.vmem_bytes.max(virtual_bytes);
        self.note(cgroup, cpu, cgroup.mem_bytes().unwrap_or_else(watched));
    }

    /// Once its processes are gone. What it has left in shared memory is still there.
    pub fn settle(&mut self, cgroup: &Cgroup) {
        self.note(
            cgroup,
            self.reaped_cpu,
            cgroup.is_charged().then(|| cgroup.mem_bytes()).flatten().unwrap_or(0),
        );
    }

    fn note(&mut self, cgroup: &Cgroup, cpu: Duration, mem_bytes: u64) {
        self.sampled_mem_bytes = self.sampled_mem_bytes.max(mem_bytes);
        let usage = &mut self.usage;
        usage.cput_millis = usage.cput_millis.max(clock::millis(cgroup.cpu().unwrap_or_default().max(cpu)));
        (usage.mem_bytes, usage.present_mem_bytes) = (usage.mem_bytes.max(mem_bytes), mem_bytes);
        if cgroup.has(Controller::Memory) {
            // A process's own peak includes the files that it has mapped, which may be cached for others.
            usage.mem_bytes = usage.mem_bytes.min(cgroup.limits.mem_bytes);
        }
    }

    /// `vmem` is never shown below `mem`, which a short job's would be, since only samples see it.
    pub fn report(&self, walltime: Duration) -> Usage {
        let vmem_bytes = self.usage.vmem_bytes.max(self.usage.mem_bytes);
        Usage { walltime_millis: clock::millis(walltime), vmem_bytes, ..self.usage.clone() }
    }
}

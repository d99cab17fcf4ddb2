//! Giving a job its CPUs and GPUs, and a cgroup that holds it to them.

use std::{
    os::unix::fs::{FileTypeExt, MetadataExt},
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::fs::{major, minor};

use super::{Supervisor, job::Job};
use crate::{
    cgroup::{Cgroup, Controller, Limits},
    clock,
};

/// With less, not even a shell could start, to say what is wrong.
const LEAST_MEM_BYTES: u64 = 8 << 20;
const LEAST_PROCESSES: u32 = 4096;
const PROCESSES_PER_CPU: u32 = 512;
/// The server gives away what a job had once it is deleted by force, while it may still be dying here.
const GPU_PATIENCE: Duration = Duration::from_secs(60);
const CPU_PATIENCE: Duration = Duration::from_secs(1);
const CLAIM_PAUSE: Duration = Duration::from_millis(10);

impl Supervisor {
    pub(super) fn confine(&mut self, job: &mut Job) -> Result<()> {
        let (count, wanted) = (self.site.gpus.len(), job.share.ngpus);
        // With none found, `ngpus` is only a count that an administrator has set.
        if count > 0 && wanted > 0 {
            let claimed = self.keep_trying(job, GPU_PATIENCE, |this| this.claims.gpus(count, wanted));
            ensure!(claimed.is_some(), "it has {count} GPUs, and {wanted} of them did not come free");
            job.gpus = claimed.unwrap_or_default();
        }
        let is_pinned = self.claim_cpus(job);
        let (cgroups, ncpus) = (&self.site.cgroups, job.share.ncpus.max(1));
        let has_cpuset = is_pinned && cgroups.has(Controller::Cpuset);
        let is_less_than_all = (ncpus as usize) < self.site.cpus.len();
        job.needs_affinity = is_less_than_all && !has_cpuset && (is_pinned || !cgroups.has(Controller::Cpu));
        if job.needs_affinity && !is_pinned {
            // With no claim to go by, supervisors spread out by their process ids.
            let first = std::process::id() as usize % self.site.cpus.len();
            job.cpus =
                self.site.cpus.iter().cycle().skip(first).take(ncpus as usize).map(|cpu| cpu.id).collect();
        }
        let others = self.site.gpus.iter().enumerate().filter(|(at, _)| !job.gpus.contains(at));
        let devices = others.flat_map(|(_, gpu)| &gpu.devices).filter_map(|path| path.metadata().ok());
        let devices = devices.filter(|device| device.file_type().is_char_device());
        let limits = Limits {
            mem_bytes: job.share.mem_bytes.max(LEAST_MEM_BYTES),
            processes: self
                .site
                .config
                .max_processes
                .unwrap_or(ncpus.saturating_mul(PROCESSES_PER_CPU).clamp(LEAST_PROCESSES, 1 << 20)),
            is_pinned: has_cpuset,
            quota: (is_less_than_all && !has_cpuset).then_some(ncpus),
            denied: devices.map(|device| (major(device.rdev()), minor(device.rdev()))).collect(),
        };
        let cgroup = match self.cgroup.take().filter(|kept| kept.limits == limits) {
            Some(kept) => kept,
            None => Cgroup::new(cgroups, self.slot, limits)?,
        };
        self.cgroup.insert(cgroup).pin(&job.cpus)
    }

    /// Says whether the job has CPUs of its own. One that asked for none, or finds none free, gets a quota.
    fn claim_cpus(&mut self, job: &mut Job) -> bool {
        let (offered, wanted) = (job.share.node_ncpus, job.share.ncpus);
        if wanted == 0 || offered as usize > self.site.cpus.len() || self.site.config.pin_cpus == Some(false)
        {
            return false;
        }
        let claimed =
            self.keep_trying(job, CPU_PATIENCE, |this| this.claims.cpus(&this.site.cpus, offered, wanted));
        claimed.map(|cpus| job.cpus = cpus).is_some()
    }

    /// For a job that is resumed: its own CPUs may have gone to another. If none is free, it shares those.
    pub(super) fn pin_again(&mut self, job: &mut Job) {
        if self.cgroup.as_ref().is_some_and(|cgroup| cgroup.limits.is_pinned) && self.claim_cpus(job) {
            self.cgroup.iter_mut().for_each(|cgroup| _ = cgroup.pin(&job.cpus));
        }
    }

    fn keep_trying<T>(
        &mut self,
        job: &mut Job,
        patience: Duration,
        mut attempt: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let give_up_at = clock::since_boot() + patience;
        loop {
            let (outcome, now) = (attempt(self), clock::since_boot());
            if outcome.is_some() || now >= give_up_at || !job.kills.is_empty() {
                return outcome;
            }
            self.listen(job, Some(now + CLAIM_PAUSE));
        }
    }
}

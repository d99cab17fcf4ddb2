//! What a job has used, from a scan of its processes or from the kernel's count at their end.

use std::time::Duration;

use qorum_proto::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub cpu: Duration,
    pub mem_bytes: u64,
    pub vmem_bytes: u64,
}

impl Reading {
    /// Brings `usage` up to a reading taken `walltime` into the job. No total or peak goes down.
    pub(crate) fn update(self, usage: &mut Usage, walltime: Duration) {
        usage.walltime_seconds = walltime.as_secs();
        usage.cput_seconds = usage.cput_seconds.max(self.cpu.as_secs_f64().round() as u64);
        let percent = (100 * self.cpu.as_micros()).checked_div(walltime.as_micros());
        usage.cpu_percent = percent.unwrap_or(0).try_into().unwrap_or(u32::MAX);
        usage.mem_bytes = usage.mem_bytes.max(self.mem_bytes);
        usage.vmem_bytes = usage.vmem_bytes.max(self.vmem_bytes).max(usage.mem_bytes);
    }
}

/// A run's final usage: the supervisor's figures if there are any, with the peaks that samples caught.
pub fn settle(counted: Option<Usage>, sampled: &Usage) -> Usage {
    let counted = counted.unwrap_or_else(|| sampled.clone());
    Usage {
        mem_bytes: counted.mem_bytes.max(sampled.mem_bytes),
        vmem_bytes: counted.vmem_bytes.max(sampled.vmem_bytes),
        ..counted
    }
}

//! Whether a job wastes what it holds.

use crate::duration::Seconds;

const GIB: u64 = 1 << 30;
/// A job that has run for less may still be starting up.
pub const JUDGE_AFTER: Seconds = Seconds(600);

/// What is used is unknown until the job's node first reports.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub asked: Option<u64>,
    pub used: Option<u64>,
}

impl Amount {
    pub fn both(self) -> Option<(u64, u64)> {
        self.asked.zip(self.used)
    }

    pub fn percent(self) -> Option<f64> {
        self.both().and_then(|(asked, used)| percent(used as f64, asked as f64))
    }
}

pub fn percent(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| 100.0 * part / whole)
}

/// A job wastes a resource if it uses less than one part in `parts` and leaves more than `spare`.
struct Rule {
    parts: u64,
    spare: u64,
    /// A better request, as a percentage of what was used.
    margin: u64,
}

/// In hundredths. One CPU is the least that a job can ask for.
const CPU: Rule = Rule { parts: 2, spare: 100, margin: 110 };
const MEMORY: Rule = Rule { parts: 2, spare: GIB, margin: 125 };
/// Spare time is given back at the end, and running out of it loses the job, so this is lenient.
const TIME: Rule = Rule { parts: 4, spare: 3600, margin: 150 };
const TIME_STEP_SECONDS: u64 = 15 * 60;

impl Rule {
    /// What would have been enough, if the amount is wasted.
    fn enough(&self, amount: Amount) -> Option<u64> {
        let (asked, used) = amount.both()?;
        (used.saturating_mul(self.parts) < asked && asked - used > self.spare)
            .then(|| used.saturating_mul(self.margin).div_ceil(100).max(1))
    }
}

/// For each resource that is wasted, what the whole job needs of it.
#[derive(Default)]
pub struct Waste {
    pub ncpus: Option<u64>,
    pub mem_bytes: Option<u64>,
    pub walltime_seconds: Option<u64>,
}

impl Waste {
    /// CPUs are in hundredths, with the average as what is used.
    pub fn of(cpu: Amount, mem: Amount, walltime: Amount, exit_status: Option<i64>) -> Self {
        // A job that failed may not have reached its peak, and only one that succeeded shows its length.
        let has_failed = exit_status.is_some_and(|status| status != 0);
        let walltime = TIME.enough(walltime).filter(|_| exit_status == Some(0));
        Self {
            ncpus: CPU.enough(cpu).map(|hundredths| hundredths.div_ceil(100)),
            mem_bytes: MEMORY.enough(mem).filter(|_| !has_failed),
            walltime_seconds: walltime.map(|seconds| seconds.next_multiple_of(TIME_STEP_SECONDS)),
        }
    }

    pub fn is_any(&self) -> bool {
        self.ncpus.or(self.mem_bytes).or(self.walltime_seconds).is_some()
    }

    pub fn names(&self) -> String {
        let all = [(self.ncpus, "cpu"), (self.mem_bytes, "mem"), (self.walltime_seconds, "time")];
        all.iter().filter_map(|(enough, name)| enough.and(Some(*name))).collect::<Vec<_>>().join(",")
    }
}

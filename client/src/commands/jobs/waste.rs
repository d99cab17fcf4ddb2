//! Whether a job wastes what it holds, and what it could ask for instead.

use qorum_common::{
    duration::Seconds,
    resource::{MEM, MPIPROCS, NCPUS, OMPTHREADS},
    select::Select,
    size::Size,
};

use super::usage::{Amount, Usage};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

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
    ncpus: Option<u64>,
    mem_bytes: Option<u64>,
    walltime_seconds: Option<u64>,
}

impl Waste {
    pub fn of(usage: &Usage) -> Self {
        // A job that failed may not have reached its peak, and only one that succeeded shows its length.
        let has_failed = usage.exit_status.is_some_and(|status| status != 0);
        let walltime = TIME.enough(usage.walltime).filter(|_| usage.exit_status == Some(0));
        Self {
            ncpus: CPU.enough(usage.cpu).map(|hundredths| hundredths.div_ceil(100)),
            mem_bytes: MEMORY.enough(usage.mem).filter(|_| !has_failed),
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

    /// A value for `qsub -l`, with only what should change.
    pub fn better_request(&self, usage: &Usage) -> String {
        let select = self.better_select(usage).map(|select| format!("select={select}"));
        let walltime = self.walltime_seconds.map(|seconds| format!("walltime={}", Seconds(seconds)));
        select.into_iter().chain(walltime).collect::<Vec<_>>().join(",")
    }

    /// Usage is known only for the whole job, so every chunk shrinks by the same share.
    fn better_select(&self, usage: &Usage) -> Option<Select> {
        self.ncpus.or(self.mem_bytes)?;
        let asked: Select = usage.select.parse().ok()?;
        let mut better = asked.clone();
        for (resource, value) in better.0.iter_mut().flat_map(|chunk| &mut chunk.resources) {
            let shrunk = |enough: Option<u64>, total: Option<u64>| {
                let part = u128::from(resource.kind.number(value.as_bytes())?.unsigned_abs());
                u64::try_from((part * u128::from(enough?)).div_ceil(total?.into())).ok()
            };
            let smaller = match resource.name.as_str() {
                NCPUS | MPIPROCS | OMPTHREADS => {
                    shrunk(self.ncpus, usage.ncpus()).map(|count| count.to_string())
                }
                MEM => shrunk(self.mem_bytes, usage.mem.asked).map(|bytes| round_size(bytes).to_string()),
                _ => None,
            };
            if let Some(smaller) =
                smaller.filter(|smaller| resource.kind.compare(smaller.as_bytes(), value.as_bytes()).is_lt())
            {
                *value = smaller;
            }
        }
        (better != asked).then_some(better)
    }
}

fn round_size(bytes: u64) -> Size {
    Size::from_bytes(bytes.next_multiple_of(if bytes > 4 * GIB { GIB } else { 256 * MIB }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(asked: u64, used: u64) -> Amount {
        Amount { asked: Some(asked), used: Some(used) }
    }

    /// It asked for 16 CPUs, 64gb and a day.
    fn job(select: &str, cpu_hundredths: u64, mem_bytes: u64, seconds: u64) -> Usage {
        Usage {
            select: select.into(),
            cpu: amount(1600, cpu_hundredths),
            mem: amount(64 * GIB, mem_bytes),
            walltime: amount(86_400, seconds),
            exit_status: Some(0),
            ..Usage::default()
        }
    }

    fn verdict(usage: &Usage) -> [String; 2] {
        let waste = Waste::of(usage);
        [waste.names(), waste.better_request(usage)]
    }

    #[test]
    fn a_better_request_has_a_margin_and_round_numbers() {
        let usage = job("1:ncpus=16:mem=64gb:ngpus=1", 264, 5 * GIB, 5422);
        assert_eq!(verdict(&usage), ["cpu,mem,time", "select=1:ncpus=3:mem=7gb:ngpus=1,walltime=02:30:00"]);
        let idle = job("1:ncpus=16:mem=64gb", 0, 0, 0);
        assert_eq!(verdict(&idle)[1], "select=1:ncpus=1:mem=256mb,walltime=00:15:00");
    }

    #[test]
    fn chunks_shrink_alike() {
        let usage = job("2:ncpus=4:mpiprocs=4:mem=16gb+1:ncpus=8:mem=32gb", 350, 40 * GIB, 80_000);
        assert_eq!(verdict(&usage), ["cpu", "select=2:ncpus=1:mpiprocs=1:mem=16gb+1:ncpus=2:mem=32gb"]);
        assert_eq!(verdict(&job("16:ncpus=1:mem=4gb", 100, 40 * GIB, 80_000)), ["cpu", ""]);
    }

    #[test]
    fn half_used_or_little_spare_is_no_waste() {
        assert_eq!(verdict(&job("1:ncpus=16:mem=64gb", 800, 32 * GIB, 21_600)), ["", ""]);
        let small = Usage {
            cpu: amount(100, 0),
            mem: amount(GIB, MIB),
            walltime: amount(3600, 600),
            ..job("", 0, 0, 0)
        };
        assert_eq!(verdict(&small), ["", ""]);
    }

    #[test]
    fn only_a_success_shows_how_much_time_is_needed() {
        let ended = |exit_status| Usage { exit_status, ..job("1:ncpus=16:mem=64gb", 100, GIB, 900) };
        assert_eq!(verdict(&ended(None))[0], "cpu,mem");
        assert_eq!(verdict(&ended(Some(1)))[0], "cpu");
    }
}

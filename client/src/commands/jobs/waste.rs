//! What a job that wastes could ask for instead.

use qorum_common::{
    duration::Seconds,
    resource::{MEM, MPIPROCS, NCPUS, OMPTHREADS},
    select::Select,
    size::Size,
};

use super::usage::Usage;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

impl Usage {
    /// A value for `qsub -l`, with only what should change.
    pub fn better_request(&self) -> String {
        let select = self.better_select().map(|select| format!("select={select}"));
        let walltime = self.waste.walltime_seconds.map(|seconds| format!("walltime={}", Seconds(seconds)));
        select.into_iter().chain(walltime).collect::<Vec<_>>().join(",")
    }

    /// Usage is known only for the whole job, so every chunk shrinks by the same share.
    fn better_select(&self) -> Option<Select> {
        self.waste.ncpus.or(self.waste.mem_bytes)?;
        let asked: Select = self.select.parse().ok()?;
        let mut better = asked.clone();
        for (resource, value) in better.0.iter_mut().flat_map(|chunk| &mut chunk.resources) {
            let shrunk = |enough: Option<u64>, total: Option<u64>| {
                let part = u128::from(resource.kind.number(value.as_bytes())?.unsigned_abs());
                u64::try_from((part * u128::from(enough?)).div_ceil(total?.into())).ok()
            };
            let smaller = match resource.name.as_str() {
                NCPUS | MPIPROCS | OMPTHREADS => {
                    shrunk(self.waste.ncpus, self.ncpus()).map(|count| count.to_string())
                }
                MEM => {
                    shrunk(self.waste.mem_bytes, self.mem.asked).map(|bytes| round_size(bytes).to_string())
                }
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
    use qorum_common::waste::{Amount, Waste};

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
        let waste = Waste::of(usage.cpu, usage.mem, usage.walltime, usage.exit_status);
        [
            waste.names(),
            Usage { waste, select: usage.select.clone(), cpu: usage.cpu, mem: usage.mem, ..Usage::default() }
                .better_request(),
        ]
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

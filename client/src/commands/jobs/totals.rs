//! The sums of one user's jobs. Each job weighs as much as it ran long.

use qorum_common::waste::{Amount, percent};

use super::usage::Usage;

#[derive(Default)]
pub struct Totals {
    pub jobs: i64,
    pub wasteful_jobs: i64,
    pub cpu_hours: Sum,
    pub mem_gb_hours: Sum,
    /// Of jobs that have ended, since the others may yet use their time.
    pub hours: Sum,
}

#[derive(Default)]
pub struct Sum {
    pub asked: f64,
    pub used: f64,
}

impl Sum {
    /// Half of a pair would skew the ratio, so it is left out.
    fn add(&mut self, amount: Amount, scale: f64) {
        if let Some((asked, used)) = amount.both() {
            self.asked += asked as f64 * scale;
            self.used += used as f64 * scale;
        }
    }

    pub fn percent(&self) -> Option<f64> {
        percent(self.used, self.asked)
    }
}

impl Totals {
    pub fn add(&mut self, usage: &Usage) {
        const HOURS_PER_SECOND: f64 = 1.0 / 3600.0;
        let hours = usage.walltime.used.unwrap_or(0) as f64 * HOURS_PER_SECOND;
        self.jobs += 1;
        self.wasteful_jobs += i64::from(usage.waste.is_any());
        self.cpu_hours.add(usage.cpu, hours / 100.0);
        self.mem_gb_hours.add(usage.mem, hours / f64::from(1 << 30));
        if usage.ended.is_some() {
            self.hours.add(usage.walltime, HOURS_PER_SECOND);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_job_weighs_more_and_one_without_figures_only_counts() {
        let amount = |asked, used| Amount { asked: Some(asked), used: Some(used) };
        let job = |hours: u64, busy, ended| Usage {
            cpu: amount(400, busy),
            mem: amount(8 << 30, 2 << 30),
            walltime: amount(4 * 3600, hours * 3600),
            ended,
            ..Usage::default()
        };
        let mut totals = Totals::default();
        [job(3, 400, Some(1)), job(1, 0, None), Usage::default()].iter().for_each(|usage| totals.add(usage));
        let figures = |sum: Sum| [sum.asked, sum.used, sum.percent().unwrap()].map(f64::round);
        assert_eq!(totals.jobs, 3);
        assert_eq!(figures(totals.cpu_hours), [16.0, 12.0, 75.0]);
        assert_eq!(figures(totals.mem_gb_hours), [32.0, 8.0, 25.0]);
        assert_eq!(figures(totals.hours), [4.0, 3.0, 75.0]);
    }
}

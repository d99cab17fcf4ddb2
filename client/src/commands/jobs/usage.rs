//! What one job asked for and used.

use qorum_common::{
    attribute::{Attributes, Key, job},
    resource,
    waste::{Amount, Waste},
};
use qorum_proto::Row;

#[derive(Default)]
pub struct Usage {
    pub id: String,
    pub user: String,
    pub queue: String,
    pub name: String,
    pub state: String,
    pub select: String,
    pub started: Option<i64>,
    pub ended: Option<i64>,
    pub exit_status: Option<i64>,
    /// In hundredths of a CPU, with the average as what is used.
    pub cpu: Amount,
    pub cpu_seconds: Option<u64>,
    /// In bytes, with the peak as what is used.
    pub mem: Amount,
    /// In seconds.
    pub walltime: Amount,
    pub waste: Waste,
}

impl Usage {
    pub const FIELDS: &[Key] = &[
        job::USER,
        job::QUEUE,
        job::NAME,
        job::STATE,
        job::SCHEDSELECT,
        job::STIME,
        job::HISTORY_TIMESTAMP,
        job::EXIT_STATUS,
        job::RESOURCES,
        job::RESOURCES_USED,
    ];

    pub fn of(row: &Row, judge_after_seconds: u64) -> Self {
        let attributes = Attributes::from_packed(row.attributes.clone());
        let text = |key| String::from_utf8_lossy(attributes.get(key).unwrap_or_default()).into_owned();
        let asked = |name| attributes.amount(job::RESOURCES, name);
        let used = |name| attributes.amount(job::RESOURCES_USED, name);
        let amount = |name| Amount { asked: asked(name), used: used(name) };
        let usage = Self {
            id: row.name.clone(),
            user: text(job::USER),
            queue: text(job::QUEUE),
            name: text(job::NAME),
            state: text(job::STATE),
            select: text(job::SCHEDSELECT),
            started: attributes.integer(job::STIME),
            ended: attributes.integer(job::HISTORY_TIMESTAMP),
            exit_status: attributes.integer(job::EXIT_STATUS),
            cpu: Amount {
                asked: asked(resource::NCPUS).map(|ncpus| ncpus.saturating_mul(100)),
                used: used(resource::CPUPERCENT),
            },
            cpu_seconds: used(resource::CPUT),
            mem: amount(resource::MEM),
            walltime: amount(resource::WALLTIME),
            waste: Waste::default(),
        };
        let is_long_enough = usage.walltime.used.is_some_and(|seconds| seconds >= judge_after_seconds);
        let waste = Waste::of(usage.cpu, usage.mem, usage.walltime, usage.exit_status);
        if is_long_enough { Self { waste, ..usage } } else { usage }
    }

    pub fn ncpus(&self) -> Option<u64> {
        self.cpu.asked.map(|hundredths| hundredths / 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::row;

    #[test]
    fn efficiency_is_used_over_asked_and_a_short_job_is_not_judged() {
        let job = [
            (job::RESOURCES, "ncpus", "8"),
            (job::RESOURCES, "mem", "4gb"),
            (job::RESOURCES_USED, "cpupercent", "200"),
            (job::RESOURCES_USED, "mem", "3145728kb"),
            (job::RESOURCES_USED, "walltime", "00:10:00"),
        ];
        let usage = Usage::of(&row("7.head", &job), 600);
        assert_eq!(
            [usage.cpu, usage.mem, usage.walltime].map(Amount::percent),
            [Some(25.0), Some(75.0), None]
        );
        assert_eq!(usage.waste.names(), "cpu");
        assert!(!Usage::of(&row("7.head", &job), 601).waste.is_any());
        assert_eq!(Amount { asked: Some(0), used: Some(0) }.percent(), None);
    }
}

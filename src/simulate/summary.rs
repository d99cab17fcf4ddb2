//! The figures of a replay.

use std::{collections::BTreeMap, fmt};

use qorum_scheduler::replay::Fate;
use serde::Serialize;

use super::{Run, runs, trace::Trace};

/// Shorter runs count as this long in the bounded slowdown.
const BOUND_SECONDS: u64 = 10;
const USERS_PRINTED: usize = 10;
const REASONS_KEPT: usize = 10;

#[derive(Serialize)]
pub struct Summary {
    pub procs: u64,
    #[serde(flatten)]
    pub all: Service,
    /// Percent of the processors, from the first submission to the last end.
    pub utilisation: f64,
    /// How many jobs did not run, for each reason.
    pub left_out: BTreeMap<String, u64>,
    /// The largest share first.
    pub users: Vec<User>,
}

/// How some jobs fared. Waits are in seconds.
#[derive(Default, Serialize)]
pub struct Service {
    pub jobs: usize,
    pub proc_hours: f64,
    pub bounded_slowdown: f64,
    pub mean_wait: u64,
    pub median_wait: u64,
    pub p99_wait: u64,
    pub longest_wait: u64,
}

#[derive(Serialize)]
pub struct User {
    pub name: String,
    /// Percent of the processor-hours.
    pub share: f64,
    #[serde(flatten)]
    pub service: Service,
}

impl Service {
    fn of(runs: &[&Run]) -> Self {
        let mut waits: Vec<u64> = runs.iter().map(|run| run.wait()).collect();
        waits.sort_unstable();
        let Some(&longest_wait) = waits.last() else { return Self::default() };
        let slowdown =
            |run: &&Run| ((run.end - run.job.submit) as f64 / run.job.run.max(BOUND_SECONDS) as f64).max(1.0);
        Self {
            jobs: runs.len(),
            proc_hours: runs.iter().map(|run| run.job.procs as f64 * run.job.run as f64).sum::<f64>()
                / 3600.0,
            bounded_slowdown: runs.iter().map(slowdown).sum::<f64>() / runs.len() as f64,
            mean_wait: waits.iter().sum::<u64>() / runs.len() as u64,
            median_wait: waits[runs.len() / 2],
            p99_wait: waits[runs.len() * 99 / 100],
            longest_wait,
        }
    }
}

impl Summary {
    pub fn of(trace: &Trace, fates: &[Fate], procs: u64) -> Self {
        let runs: Vec<Run> = runs(&trace.jobs, fates).collect();
        let all = Service::of(&Vec::from_iter(&runs));
        let mut by_user: BTreeMap<&str, Vec<&Run>> = BTreeMap::new();
        runs.iter().for_each(|run| by_user.entry(&run.job.user).or_default().push(run));
        let user = |(name, runs): (&str, Vec<&Run>)| {
            let service = Service::of(&runs);
            User { name: name.into(), share: 100.0 * (service.proc_hours / all.proc_hours), service }
        };
        let mut users: Vec<User> = by_user.into_iter().map(user).collect();
        users.sort_by(|a, b| b.share.total_cmp(&a.share));

        let mut left_out: BTreeMap<String, u64> =
            trace.skipped.iter().map(|(why, count)| (format!("skipped {why}"), *count)).collect();
        for fate in fates {
            let why = match fate {
                Fate::Ran { .. } => continue,
                Fate::Refused(refusal) => {
                    format!("refused: {}: {}", refusal.message.trim_end(), refusal.advice)
                }
                Fate::NeverRan(why) => format!("never ran: {why}"),
            };
            let is_kept = left_out.len() < REASONS_KEPT || left_out.contains_key(&why);
            *left_out
                .entry(if is_kept { why } else { "were left out for other reasons".into() })
                .or_default() += 1;
        }
        let seconds = runs
            .iter()
            .map(|run| run.end)
            .max()
            .zip(runs.first())
            .map_or(0, |(end, first)| end - first.job.submit);
        Self {
            procs,
            utilisation: 100.0 * all.proc_hours * 3600.0 / (procs as f64 * seconds as f64),
            all,
            left_out,
            users,
        }
    }

    pub fn figures(&self) -> [(&'static str, String); 8] {
        let (all, seconds) = (&self.all, |wait| format!("{wait} s"));
        [
            ("Jobs", all.jobs.to_string()),
            ("Processors", self.procs.to_string()),
            ("Utilisation", format!("{:.1}%", self.utilisation)),
            ("Bounded slowdown", format!("{:.1}", all.bounded_slowdown)),
            ("Mean wait", seconds(all.mean_wait)),
            ("Median wait", seconds(all.median_wait)),
            ("99th percentile wait", seconds(all.p99_wait)),
            ("Longest wait", seconds(all.longest_wait)),
        ]
    }
}

impl User {
    pub const TITLES: [&str; 5] = ["Share", "Jobs", "Slowdown", "Mean wait", "Longest wait"];

    pub fn figures(&self) -> [String; 5] {
        let Service { jobs, bounded_slowdown, mean_wait, longest_wait, .. } = self.service;
        [
            format!("{:.1}%", self.share),
            jobs.to_string(),
            format!("{bounded_slowdown:.1}"),
            format!("{mean_wait} s"),
            format!("{longest_wait} s"),
        ]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.figures().iter().try_for_each(|(name, figure)| writeln!(f, "{name:22}{figure:>12}"))?;
        self.left_out
            .iter()
            .try_for_each(|(why, count)| writeln!(f, "{count} {}", why.replace(char::is_control, " ")))?;
        let row = |name: &str, cells: [String; 5]| {
            format!(
                "{:16}{}",
                name.escape_debug().to_string(),
                cells.map(|cell| format!("{cell:>13}")).concat()
            )
        };
        writeln!(f, "\n{}", row("User", User::TITLES.map(String::from)))?;
        self.users
            .iter()
            .take(USERS_PRINTED)
            .try_for_each(|user| writeln!(f, "{}", row(&user.name, user.figures())))?;
        match self.users.len().saturating_sub(USERS_PRINTED) {
            0 => Ok(()),
            more => writeln!(f, "and {more} more, whom --json and --html list"),
        }
    }
}

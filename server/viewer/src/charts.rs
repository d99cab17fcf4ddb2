//! Time series: what is free, and what each run uses. They are thinned with age, to a bounded size.
//!
//! Thinning keeps the last point of each span of time. So heads can pass points to each other in any
//! order and any number of times.

use std::collections::BTreeMap;

use qorum_common::job_id::Run;
use qorum_proto::Chart;

use crate::model::{Series, UsagePoint};

const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 366 * DAY;

/// These are shared out among all nodes, among the runs in progress, and among those that are over.
const NODE_POINTS: usize = 1_000_000;
const RUNNING_POINTS: usize = 500_000;
const FINISHED_POINTS: usize = 500_000;
const POINTS_OF_A_RUN: usize = 240;
const LEAST_POINTS: usize = 4;
const FINISHED_RUNS: usize = 10_000;
/// A run that has not been sampled for this long is taken to be over.
const SILENCE: i64 = 2 * MINUTE;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Cluster,
    Node(String),
    Run(Run),
}

/// As in a [`Chart`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub time: i64,
    pub cpus: u64,
    pub mem: u64,
}

/// Each curve is in order of time, and is never empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Charts(BTreeMap<Subject, Vec<Point>>);

/// Doubles the spans until the points are few enough.
fn thin(points: &mut Vec<Point>, most: usize, span_at: impl Fn(i64) -> i64) {
    for doublings in 0..32 {
        let slot = |point: &Point| (span_at(point.time), point.time / (span_at(point.time) << doublings));
        points.dedup_by(|later, kept| (slot(later) == slot(kept)).then(|| *kept = *later).is_some());
        if points.len() <= most.max(LEAST_POINTS) {
            break;
        }
    }
    points.shrink_to(2 * points.len());
}

impl Charts {
    pub fn add(&mut self, subject: Subject, point: Point) {
        let is_node = matches!(subject, Subject::Node(_));
        let points = self.0.entry(subject).or_default();
        // Most nodes are as they were a minute ago. One point a day outlasts the expiry of older ones.
        let repeats =
            |last: &Point| (last.cpus, last.mem) == (point.cpus, point.mem) && point.time - last.time < DAY;
        if !points.last().is_some_and(|last| point.time <= last.time || (is_node && repeats(last))) {
            points.push(point);
        }
    }

    pub fn tidy(&mut self, now: i64) {
        self.0.values_mut().for_each(|points| points.retain(|point| now - point.time < YEAR));
        self.0.retain(|_, points| !points.is_empty());
        let last = |points: &[Point]| points[points.len() - 1].time;
        let runs = || {
            self.0.iter().filter_map(|(subject, points)| match subject {
                Subject::Run(run) => Some((last(points), points.len(), *run)),
                _ => None,
            })
        };
        let (mut over, running): (Vec<_>, Vec<_>) = runs().partition(|(last, ..)| now - last > SILENCE);
        let nodes = self.0.keys().filter(|subject| matches!(subject, Subject::Node(_))).count();
        over.sort_unstable_by(|a, b| b.cmp(a));
        let mut points = 0;
        for (position, (_, length, run)) in over.into_iter().enumerate() {
            points += length;
            if position >= FINISHED_RUNS || points > FINISHED_POINTS {
                self.0.remove(&Subject::Run(run));
            }
        }
        let by_age = |time: i64| match now - time {
            age if age < DAY => MINUTE,
            age if age < 14 * DAY => 15 * MINUTE,
            _ => 3 * HOUR,
        };
        for (subject, points) in &mut self.0 {
            match subject {
                Subject::Cluster => thin(points, usize::MAX, by_age),
                Subject::Node(_) => thin(points, NODE_POINTS / nodes, by_age),
                Subject::Run(_) if now - last(points) > SILENCE => {}
                Subject::Run(_) => {
                    thin(points, POINTS_OF_A_RUN.min(RUNNING_POINTS / running.len()), |_| SECOND)
                }
            }
        }
    }

    pub fn export(&self, since: i64) -> impl Iterator<Item = Chart> {
        self.0.iter().filter_map(move |(subject, points)| {
            let points =
                Some(&points[points.partition_point(|it| it.time < since)..]).filter(|it| !it.is_empty())?;
            Some(Chart {
                run: if let Subject::Run(run) = subject { Some((*run).into()) } else { None },
                node: if let Subject::Node(name) = subject { name.clone() } else { String::new() },
                times: points.iter().map(|point| point.time).collect(),
                cpus: points.iter().map(|point| point.cpus).collect(),
                mem: points.iter().map(|point| point.mem).collect(),
            })
        })
    }

    pub fn import(&mut self, Chart { run, node, times, cpus, mem }: Chart) {
        let subject = match run {
            Some(run) => Subject::Run(run.into()),
            None if node.is_empty() => Subject::Cluster,
            None => Subject::Node(node),
        };
        let mut points = self.0.remove(&subject).unwrap_or_default();
        points.extend(times.into_iter().zip(cpus).zip(mem).map(|((time, cpus), mem)| Point {
            time,
            cpus,
            mem,
        }));
        points.sort();
        points.dedup_by_key(|point| point.time);
        self.0.extend((!points.is_empty()).then_some((subject, points)));
    }

    fn curve(&self, subject: &Subject) -> &[Point] {
        self.0.get(subject).map_or(&[], Vec::as_slice)
    }

    /// When any head last sampled the nodes.
    pub fn last_sample(&self) -> i64 {
        self.curve(&Subject::Cluster).last().map_or(0, |point| point.time)
    }

    /// The sum of some curves, from a time in seconds on.
    pub fn series(&self, subjects: &[Subject], since: i64) -> Series {
        let mut steps: BTreeMap<i64, (i128, i128)> = BTreeMap::new();
        for subject in subjects {
            let points = self.curve(subject);
            let first = points.partition_point(|point| point.time <= since * SECOND).saturating_sub(1);
            let mut before = Point::default();
            for point in &points[first..] {
                let step = steps.entry((point.time / SECOND).max(since)).or_default();
                step.0 += i128::from(point.cpus) - i128::from(before.cpus);
                step.1 += i128::from(point.mem) - i128::from(before.mem);
                before = *point;
            }
        }
        let (mut series, mut sum) = (Series::default(), (0, 0));
        for (time, step) in steps {
            sum = (sum.0 + step.0, sum.1 + step.1);
            series.push(time, sum.0 as u64, sum.1 as u64);
        }
        series
    }

    /// `started` is in seconds.
    pub fn usage(&self, run: Run, started: i64) -> Vec<UsagePoint> {
        let points = self.curve(&Subject::Run(run));
        let start = Point { time: started * SECOND, ..Point::default() };
        let pairs = [&start].into_iter().chain(points).zip(points);
        pairs
            .map(|(before, it)| UsagePoint { time: it.time / SECOND, cpus: rate(before, it), mem: it.mem })
            .collect()
    }

    /// Between the last two samples of a run.
    pub fn cpus_lately(&self, run: Run) -> Option<f64> {
        self.curve(&Subject::Run(run)).last_chunk().map(|[before, last]| rate(before, last))
    }
}

fn rate(before: &Point, after: &Point) -> f64 {
    after.cpus.saturating_sub(before.cpus) as f64 / (after.time - before.time).max(1) as f64
}

impl Series {
    pub fn push(&mut self, time: i64, free_cpus: u64, free_mem: u64) {
        self.times.push(time);
        self.free_cpus.push(free_cpus);
        self.free_mem.push(free_mem);
    }
}

#[cfg(test)]
mod tests {
    use qorum_common::job_id::JobId;

    use super::*;

    fn node(number: usize) -> Subject {
        Subject::Node(format!("n{number}"))
    }

    fn run(sequence: u64) -> Run {
        Run { job: JobId::whole(sequence), number: 1 }
    }

    #[test]
    fn a_year_is_kept_in_a_few_thousand_points_and_the_last_day_by_the_minute() {
        let mut charts = Charts::default();
        let minutes = 400 * 24 * 60;
        for minute in 1..=minutes {
            charts.add(Subject::Cluster, Point { time: minute * MINUTE, cpus: minute as u64, mem: 0 });
            if minute % 1440 == 0 {
                charts.tidy(minute * MINUTE);
            }
        }
        let (now, points) = (minutes * MINUTE, charts.curve(&Subject::Cluster));
        assert!((5400..5700).contains(&points.len()), "{}", points.len());
        assert!((YEAR - 3 * HOUR..YEAR).contains(&(now - points[0].time)));
        assert_eq!(points.iter().filter(|point| now - point.time < DAY).count(), 1440);
    }

    #[test]
    fn many_nodes_share_one_budget_and_keep_their_latest_values() {
        let mut charts = Charts::default();
        for (number, minute) in (0..2000).flat_map(|number| (1..=700).map(move |minute| (number, minute))) {
            charts.add(node(number), Point { time: minute * MINUTE, cpus: minute as u64, mem: 0 });
        }
        charts.tidy(700 * MINUTE);
        assert!(charts.0.values().map(Vec::len).sum::<usize>() <= NODE_POINTS);
        assert_eq!(charts.series(&[node(0), node(1)], 700 * 60).free_cpus, [1400]);
    }

    #[test]
    fn nodes_add_up_though_they_change_at_different_times() {
        let mut charts = Charts::default();
        for (number, minute, cpus) in [(0, 1, 8), (1, 1, 4), (0, 2, 8), (0, 3, 2), (1, 4, 0)] {
            charts.add(node(number), Point { time: minute * MINUTE, cpus, mem: 0 });
        }
        let series = charts.series(&[node(0), node(1)], 90);
        assert_eq!((series.times, series.free_cpus), (vec![90, 180, 240], vec![12, 6, 2]));
    }

    #[test]
    fn a_long_run_is_thinned_without_changing_its_rate() {
        let mut charts = Charts::default();
        for time in (1..=20_000).map(|tick| tick * 5 * SECOND) {
            charts.add(Subject::Run(run(1)), Point { time, cpus: 3 * time as u64, mem: 7 });
            if time % MINUTE == 0 {
                charts.tidy(time);
            }
        }
        let usage = charts.usage(run(1), 0);
        assert!((100..=POINTS_OF_A_RUN + 12).contains(&usage.len()), "{}", usage.len());
        assert!(usage.iter().all(|point| (point.cpus, point.mem) == (3.0, 7)));
    }

    #[test]
    fn two_heads_fill_each_others_gaps() {
        let (mut whole, mut halves) = (Charts::default(), [Charts::default(), Charts::default()]);
        for (minute, subject) in (1..20).zip([Subject::Cluster, node(1), Subject::Run(run(1))].iter().cycle())
        {
            let point = Point { time: minute * MINUTE, cpus: minute as u64, mem: 1 };
            whole.add(subject.clone(), point);
            halves[minute as usize / 4 % 2].add(subject.clone(), point);
        }
        let [mut first, second] = halves;
        second.export(0).chain(second.export(5 * MINUTE)).for_each(|chart| first.import(chart));
        assert_eq!(first, whole);
    }
}

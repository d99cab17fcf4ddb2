//! Sums the runs in the accounting files.

use std::{collections::BTreeMap, io::BufReader};

use anyhow::Result;
use bstr::{ByteSlice, io::BufReadExt};
use jiff::{Timestamp, tz::TimeZone};
use qorum_common::attribute::Kind;
use qorum_proto::{Report, Sums};

use super::Books;

pub const SUBJECTS: [&str; 5] = ["user", "group", "project", "queue", "account"];
/// A record's file may be of another day than its time here: heads differ in zone, and clocks are set back.
const SLACK_SECONDS: i64 = 2 * 86_400;
const LINES_BETWEEN_SIGNS: u64 = 1 << 18;

/// `goes_on` is asked now and then. With `only`, other users' runs are left out.
pub fn sum(
    books: &Books,
    index: u64,
    report: &Report,
    only: Option<&str>,
    mut goes_on: impl FnMut() -> bool,
) -> Result<Vec<Sums>> {
    let day = |time: i64| {
        let time = Timestamp::from_second(time.clamp(0, Timestamp::MAX.as_second() - SLACK_SECONDS))
            .unwrap_or_default();
        TimeZone::system().to_datetime(time).strftime("%Y%m%d").to_string()
    };
    let days =
        day(report.since.saturating_sub(SLACK_SECONDS))..=day(report.until.saturating_add(SLACK_SECONDS));
    let (mut all, mut lines) = (BTreeMap::<Vec<u8>, Sums>::new(), 0);
    for found in books.days(&books.settle(index)?)? {
        let (day, file) = found?;
        if days.contains(&day) {
            BufReader::new(file).for_byte_line(|line| {
                if let Some(run) = Run::of(line).filter(|run| run.is_in(report, only)) {
                    run.add_to(all.entry(run.text(&report.by).trim_with(|it| it == '"').into()).or_default());
                }
                lines += 1;
                Ok(lines % LINES_BETWEEN_SIGNS != 0 || goes_on())
            })?;
        }
    }
    Ok(all
        .into_iter()
        .map(|(name, sums)| Sums { name: qorum_common::from_one_word(&name), ..sums })
        .collect())
}

struct Run<'a> {
    is_last: bool,
    fields: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Run<'a> {
    /// An array's own record has no nodes, and is no run.
    fn of(line: &'a [u8]) -> Option<Self> {
        let mut parts = line.splitn(4, |byte| *byte == b';');
        let letter = parts.nth(1).filter(|letter| matches!(*letter, b"E" | b"R"))?;
        let words = parts.nth(1)?.split(|byte| *byte == b' ');
        let run = Self {
            is_last: letter == b"E",
            fields: words.filter_map(|word| qorum_common::split_at_byte(word, b'=')).collect(),
        };
        (!run.text("exec_host").is_empty()).then_some(run)
    }

    fn text(&self, name: &str) -> &'a [u8] {
        self.fields.iter().find(|(known, _)| *known == name.as_bytes()).map_or(b"", |(_, value)| value)
    }

    fn number(&self, name: &str, kind: Kind) -> Option<u64> {
        kind.number(self.text(name)).map(i64::unsigned_abs)
    }

    fn is_in(&self, report: &Report, only: Option<&str>) -> bool {
        self.number("end", Kind::Time)
            .is_some_and(|end| (report.since..report.until).contains(&end.cast_signed()))
            && only.is_none_or(|user| self.text("user") == user.as_bytes())
    }

    fn add_to(&self, sums: &mut Sums) {
        let [eligible, start, end] =
            ["etime", "start", "end"].map(|name| self.number(name, Kind::Time).unwrap_or(0));
        let seconds =
            self.number("resources_used.walltime", Kind::Duration).unwrap_or(end.saturating_sub(start));
        let held = |name| self.number(name, Kind::Count).unwrap_or(0).saturating_mul(seconds);
        sums.cpu_seconds = sums.cpu_seconds.saturating_add(held("Resource_List.ncpus"));
        sums.gpu_seconds = sums.gpu_seconds.saturating_add(held("Resource_List.ngpus"));
        sums.used_cpu_seconds += self.number("resources_used.cput", Kind::Duration).unwrap_or(0);
        if self.is_last {
            let wait = if eligible == 0 { 0 } else { start.saturating_sub(eligible) };
            sums.jobs += 1;
            sums.failed_jobs += u64::from(self.text("Exit_status") != b"0");
            (sums.wait_seconds, sums.longest_wait_seconds) =
                (sums.wait_seconds + wait, sums.longest_wait_seconds.max(wait));
        }
    }
}

//! `qorum report`.

use std::ffi::OsString;

use qorum_common::quoted;
use qorum_proto::{Report, Sums, request::Body};

use super::jobs::{column, format, period};
use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    date,
    failure::Failure,
    output::{
        records::{
            Cell::{self, Decimal, Duration, Integer, Percent, Text},
            Column, Format, Records,
            Width::{Left, Right},
        },
        table::Excess::Kept,
    },
};

pub const MANUAL: Manual = Manual {
    name: "qorum report",
    summary: "Sum what jobs have used, from the accounting files",
    usage: "qorum report [--by user|group|project|queue|account] [--since time] [--until time]
                    [--format table|csv|json]",
    help: "\
Counts each run that ended in the period, however long ago that was.
  --by WHAT         a row for each user, which is the default, group, project, queue or account
  --since, --until  2027-01-31, 2027-01-31T18:30, or 30m, 12h, 7d or 2w ago
  --format FORMAT   table, or csv or json

Example:
  qorum report --by project --since 2027-01-01 --until 2027-03-31 --format csv
",
};

fn hours(seconds: u64) -> Cell {
    Decimal(Some(seconds as f64 / 3600.0))
}

const COLUMNS: &[Column<Sums>] = &[
    column("name", "Name", Left(20, Kept), |sums| Text(sums.name.clone())),
    column("jobs", "Jobs", Right(8), |sums| Integer(Some(sums.jobs.cast_signed()))),
    column("failed_jobs", "Failed", Right(7), |sums| Integer(Some(sums.failed_jobs.cast_signed()))),
    column("cpu_hours", "CPU-hours", Right(12), |sums| hours(sums.cpu_seconds)),
    column("cpu_hours_used", "Used", Right(12), |sums| hours(sums.used_cpu_seconds)),
    column("cpu_percent", "Eff", Right(4), |sums| {
        Percent(
            (sums.cpu_seconds > 0).then(|| 100.0 * sums.used_cpu_seconds as f64 / sums.cpu_seconds as f64),
        )
    }),
    column("gpu_hours", "GPU-hours", Right(10), |sums| hours(sums.gpu_seconds)),
    column("mean_wait_seconds", "Mean wait", Right(10), |sums| {
        Duration(sums.wait_seconds.checked_div(sums.jobs))
    }),
    column("longest_wait_seconds", "Longest", Right(10), |sums| Duration(Some(sums.longest_wait_seconds))),
];

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "", &["by=", "since=", "until=", "format="])?;
    if let Some(operand) = arguments.take_names().first() {
        return Err(Failure::usage(
            "",
            format!("{} follows no option, and there are no operands", quoted(operand)),
        ));
    }
    let ended = period::chosen(&arguments, &date::now())?;
    let format = arguments.long_as("format", format)?.unwrap_or(Format::Table);
    let by = arguments.long_value("by").unwrap_or("user").to_ascii_lowercase();
    let reply = console.ask(Body::Report(Report { since: ended.start, until: ended.end, by }))?;
    let mut records = Records::new(format, COLUMNS);
    reply.sums.iter().for_each(|sums| records.write(&mut console.out, sums));
    records.finish(&mut console.out);
    if records.is_empty && format == Format::Table {
        console.note("no job has ended in that period");
    }
    Ok(())
}

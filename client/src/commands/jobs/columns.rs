//! The columns of the two reports. `docs/reports.md` explains them.

use super::{totals::Totals, usage::Usage};
use crate::output::{
    records::{
        Cell::{self, Bytes, Decimal, Duration, Integer, Moment, Percent, Text, Warning},
        Column,
        Width::{self, Left, Right},
    },
    table::Excess::{Kept, Marked},
};

pub const fn column<T>(
    name: &'static str,
    title: &'static str,
    width: Width,
    cell: fn(&T) -> Cell,
) -> Column<T> {
    Column { name, title, width, cell }
}

/// One that the table has no room for.
const fn extra<T>(name: &'static str, cell: fn(&T) -> Cell) -> Column<T> {
    column(name, "", Right(0), cell)
}

pub const JOB: &[Column<Usage>] = &[
    extra("id", |job| Text(job.id.clone())),
    column("", "Job", Left(12, Kept), |job| Text(job.id.split('.').next().unwrap_or_default().into())),
    column("user", "User", Left(8, Marked), |job| Text(job.user.clone())),
    column("queue", "Queue", Left(8, Marked), |job| Text(job.queue.clone())),
    column("name", "Name", Left(12, Marked), |job| Text(job.name.clone())),
    column("state", "S", Left(1, Kept), |job| Text(job.state.clone())),
    column("exit_status", "Exit", Right(4), |job| Integer(job.exit_status)),
    extra("started", |job| Moment(job.started)),
    extra("ended", |job| Moment(job.ended)),
    column("cpus_requested", "CPUs", Right(4), |job| Integer(job.ncpus().map(u64::cast_signed))),
    column("cpus_used", "Used", Right(5), |job| Decimal(job.cpu.used.map(|busy| busy as f64 / 100.0))),
    column("cpu_percent", "Eff", Right(4), |job| Percent(job.cpu.percent())),
    extra("cpu_seconds", |job| Duration(job.cpu_seconds)),
    column("mem_requested_bytes", "Memory", Right(7), |job| Bytes(job.mem.asked)),
    column("mem_used_bytes", "Used", Right(6), |job| Bytes(job.mem.used)),
    column("mem_percent", "Eff", Right(4), |job| Percent(job.mem.percent())),
    column("walltime_requested_seconds", "Walltime", Right(9), |job| Duration(job.walltime.asked)),
    column("walltime_used_seconds", "Used", Right(9), |job| Duration(job.walltime.used)),
    column("walltime_percent", "Eff", Right(4), |job| Percent(job.walltime.percent())),
    column("wastes", "Wastes", Left(12, Kept), |job| Warning(job.waste.names())),
    column("better_request", "Better -l", Left(0, Kept), |job| Text(job.better_request())),
];

pub const USER: &[Column<(String, Totals)>] = &[
    column("user", "User", Left(12, Kept), |(user, _)| Text(user.clone())),
    column("jobs", "Jobs", Right(7), |(_, all)| Integer(Some(all.jobs))),
    column("wasteful_jobs", "Wasteful", Right(8), |(_, all)| Integer(Some(all.wasteful_jobs))),
    column("cpu_hours_requested", "CPU-hours", Right(10), |(_, all)| Decimal(Some(all.cpu_hours.asked))),
    column("cpu_hours_used", "Used", Right(10), |(_, all)| Decimal(Some(all.cpu_hours.used))),
    column("cpu_percent", "Eff", Right(4), |(_, all)| Percent(all.cpu_hours.percent())),
    column("mem_gb_hours_requested", "GB-hours", Right(10), |(_, all)| Decimal(Some(all.mem_gb_hours.asked))),
    column("mem_gb_hours_used", "Used", Right(10), |(_, all)| Decimal(Some(all.mem_gb_hours.used))),
    column("mem_percent", "Eff", Right(4), |(_, all)| Percent(all.mem_gb_hours.percent())),
    column("walltime_hours_requested", "Hours", Right(9), |(_, all)| Decimal(Some(all.hours.asked))),
    column("walltime_hours_used", "Used", Right(9), |(_, all)| Decimal(Some(all.hours.used))),
    column("walltime_percent", "Eff", Right(4), |(_, all)| Percent(all.hours.percent())),
];

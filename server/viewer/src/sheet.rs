//! The lists as CSV.

use std::borrow::Borrow;

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use qorum_common::spreadsheet;
use serde_json::{Value, json};

use crate::model::{Job, Node, Resources, User};

type Column<T> = (&'static str, fn(&T) -> Value);

fn time(seconds: impl Into<Option<i64>>) -> Value {
    json!(
        seconds.into().and_then(|seconds| Timestamp::from_second(seconds).ok()).map(|time| time.to_string())
    )
}

fn rounded(number: impl Into<Option<f64>>) -> Value {
    json!(number.into().map(|number| (number * 1e4 + 0.5) as u64 as f64 / 1e4))
}

fn marked(Resources { cpu, mem, time }: Resources) -> Value {
    let names =
        [(cpu, "cpu"), (mem, "mem"), (time, "time")].map(|(is_marked, name)| is_marked.then_some(name));
    json!(names.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

pub const JOBS: &[Column<Job>] = &[
    ("id", |job| json!(job.id)),
    ("name", |job| json!(job.name)),
    ("user", |job| json!(job.user)),
    ("queue", |job| json!(job.queue)),
    ("account", |job| json!(job.account)),
    ("state", |job| json!(job.state)),
    ("submitted", |job| time(job.submitted)),
    ("started", |job| time(job.started)),
    ("ended", |job| time(job.ended)),
    ("exit_status", |job| json!(job.exit_status)),
    ("cpus", |job| json!(job.cpus)),
    ("cpus_used", |job| rounded(job.cpus_used.map(f64::from))),
    ("gpus", |job| json!(job.gpus)),
    ("mem_bytes", |job| json!(job.mem)),
    ("mem_used_bytes", |job| json!(job.mem_used)),
    ("walltime_seconds", |job| json!(job.walltime)),
    ("walltime_used_seconds", |job| json!(job.walltime_used)),
    ("wastes", |job| marked(job.wastes)),
    ("presses", |job| marked(job.presses)),
    ("nodes", |job| json!(job.nodes.join(" "))),
];

pub const USERS: &[Column<User>] = &[
    ("name", |user| json!(user.name)),
    ("running", |user| json!(user.running)),
    ("waiting", |user| json!(user.waiting)),
    ("finished", |user| json!(user.finished)),
    ("wasteful", |user| json!(user.wasteful)),
    ("pressing", |user| json!(user.pressing)),
    ("cpus", |user| json!(user.cpus)),
    ("cpus_used", |user| rounded(user.cpus_used)),
    ("mem_bytes", |user| json!(user.mem)),
    ("mem_used_bytes", |user| json!(user.mem_used)),
    ("cpu_hours", |user| rounded(user.cpu_hours)),
    ("cpu_hours_used", |user| rounded(user.cpu_hours_used)),
    ("cpu_hours_wasted", |user| rounded(user.cpu_hours_wasted)),
    ("gib_hours", |user| rounded(user.mem_hours)),
    ("gib_hours_used", |user| rounded(user.mem_hours_used)),
    ("gib_hours_wasted", |user| rounded(user.mem_hours_wasted)),
    ("share_percent", |user| rounded(user.share)),
    ("share_target_percent", |user| rounded(user.share_target)),
];

pub const NODES: &[Column<Node>] = &[
    ("name", |node| json!(node.name)),
    ("state", |node| json!(node.state)),
    ("jobs", |node| json!(node.jobs)),
    ("cpus", |node| json!(node.cpus.total)),
    ("cpus_allocated", |node| json!(node.cpus.allocated)),
    ("cpus_used", |node| rounded(node.cpus.used)),
    ("cpus_free", |node| json!(node.cpus.free)),
    ("mem_bytes", |node| json!(node.mem.total)),
    ("mem_allocated_bytes", |node| json!(node.mem.allocated)),
    ("mem_used_bytes", |node| json!(node.mem.used.map(|bytes| bytes as u64))),
    ("mem_free_bytes", |node| json!(node.mem.free)),
    ("gpus", |node| json!(node.gpus.total)),
    ("gpus_allocated", |node| json!(node.gpus.allocated)),
    ("gpus_free", |node| json!(node.gpus.free)),
    ("comment", |node| json!(node.comment)),
];

/// `Total-Count` tells a program whether there are more rows than it was given.
pub fn download<T>(name: &str, columns: &[Column<T>], total: usize, rows: &[impl Borrow<T>]) -> Response {
    let cell = |value| match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet::as_text(&text).into_owned(),
        number => number.to_string(),
    };
    // Quoted, since some spreadsheets also split at a semicolon, which could begin a formula inside a name.
    let mut sheet =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let mut write = |cells: Vec<String>| sheet.write_record(cells).expect("every row has every column");
    write(columns.iter().map(|(heading, _)| heading.to_string()).collect());
    rows.iter().for_each(|row| write(columns.iter().map(|(_, value)| cell(value(row.borrow()))).collect()));
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
        (header::HeaderName::from_static("total-count"), total.to_string()),
    ];
    (headers, sheet.into_inner().expect("it is in memory")).into_response()
}

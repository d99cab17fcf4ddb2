//! Which jobs a report covers, and its form.

use std::ops::Range;

use qorum_common::{BadValue, attribute::job, job_id::JobRef, waste::JUDGE_AFTER};
use qorum_proto::{Object, Query, filter::Test};

use super::{period, usage::Usage};
use crate::{
    arguments::Arguments,
    change_jobs::malformed_id,
    date,
    failure::Failure,
    output::records::Format,
    request::{self, having},
};

pub const NAMES: &[&str] = &[
    "user=",
    "queue=",
    "since=",
    "until=",
    "running",
    "finished",
    "wasteful",
    "judge-after=",
    "by=",
    "format=",
    "failed=",
];

pub struct Options {
    pub query: Query,
    pub needs_history: bool,
    pub judge_after_seconds: u64,
    pub by_user: bool,
    pub format: Format,
    only_wasteful: bool,
    ended: Range<i64>,
    now: i64,
}

impl Options {
    pub fn parse(arguments: &Arguments, ids: Vec<String>) -> Result<Self, Failure> {
        let now = date::now();
        let ended = period::chosen(arguments, &now)?;
        Ok(Self {
            query: query(arguments, ids)?,
            needs_history: arguments.has_long("finished"),
            judge_after_seconds: arguments.long_as("judge-after", str::parse)?.unwrap_or(JUDGE_AFTER).0,
            by_user: arguments.long_as("by", is_by_user)?.unwrap_or(false),
            format: arguments.long_as("format", format)?.unwrap_or(Format::Table),
            only_wasteful: arguments.has_long("wasteful"),
            ended,
            now: now.timestamp().as_second(),
        })
    }

    /// The tests that a query cannot express.
    pub fn admits(&self, usage: &Usage) -> bool {
        self.ended.contains(&usage.ended.unwrap_or(self.now)) && (!self.only_wasteful || usage.waste.is_any())
    }
}

fn query(arguments: &Arguments, ids: Vec<String>) -> Result<Query, Failure> {
    for id in &ids {
        JobRef::parse(id).map_err(|why| malformed_id(id, why))?;
    }
    let mut query = Query {
        subjobs: true,
        history: true,
        operands: ids,
        ..request::query(Object::Job, Some(Usage::FIELDS))
    };
    // An array's own row would count its subjobs again.
    query.filters = vec![having(job::ARRAY, Test::Absent), having(job::STIME, Test::Present)];
    query.filters.extend(arguments.long_value("user").and_then(request::owned_by_unless_all));
    match arguments.long_as("queue", request::queue_operand)? {
        // As an operand, a queue that does not exist is an error and not an empty report.
        Some(queue) if query.operands.is_empty() => query.operands.push(queue),
        Some(queue) => query.filters.push(request::filter(job::QUEUE, Test::Equal, [queue])),
        None => {}
    }
    match (arguments.has_long("running"), arguments.has_long("finished")) {
        (true, true) => {
            return Err(Failure::usage(
                "--running and --finished exclude each other",
                "give neither for both",
            ));
        }
        (true, false) => {
            query.history = false;
            query.filters.push(request::in_states("RSE"));
        }
        (false, true) => query.filters.push(request::in_states("FXM")),
        (false, false) => {}
    }
    Ok(query)
}

fn is_by_user(text: &str) -> Result<bool, BadValue> {
    match text {
        "job" | "user" => Ok(text == "user"),
        _ => Err(BadValue::new(text, "a grouping", "give job or user")),
    }
}

pub fn format(text: &str) -> Result<Format, BadValue> {
    match text.to_ascii_lowercase().as_str() {
        "table" => Ok(Format::Table),
        "csv" => Ok(Format::Csv),
        "json" => Ok(Format::Json),
        _ => Err(BadValue::new(text, "a format", "give table, csv or json")),
    }
}

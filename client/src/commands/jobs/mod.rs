//! `qorum jobs`: what jobs asked for, beside what they used.

mod columns;
mod failed;
mod options;
pub mod period;
mod totals;
mod usage;
mod waste;

use std::{collections::BTreeMap, ffi::OsString};

use qorum_common::error;
use qorum_proto::{Query, Reply};

pub use self::{columns::column, options::format};
use self::{options::Options, totals::Totals, usage::Usage};
use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    output::{
        Output,
        records::{Format, Records},
    },
    request,
};

pub const MANUAL: Manual = Manual {
    name: "qorum jobs",
    summary: "Compare what jobs asked for with what they used",
    usage: "qorum jobs [--user users] [--queue queue] [--since time] [--until time] [--running | --finished]
                  [--wasteful] [--judge-after duration] [--by job|user] [--format table|csv|json]
                  [job_identifier...]
       qorum jobs --failed array",
    help: "\
Shows every job and subjob that has started, and marks those that waste what they hold.
  --user USERS        of these users, joined by commas
  --queue QUEUE       in this queue
  --since, --until    that ended in this period: 2027-01-31, 2027-01-31T18:30, or 30m, 12h, 7d or 2w ago;
                      a running job counts as ending now
  --running           only jobs that have not ended
  --finished          only jobs that have
  --wasteful          only jobs that are marked
  --judge-after TIME  mark no job that has run for less than this; 10:00 by default
  --by user           one row of sums for each user
  --format FORMAT     table, or csv or json, in bytes and seconds
  --failed ARRAY      print the indices of its subjobs that failed or were deleted, as qsub -J takes them

Examples:
  qorum jobs --user $USER --since 7d
  qorum jobs --running --wasteful
  qorum jobs --by user --since 2027-01-01 --until 2027-01-31 --format csv > january.csv
  qsub -J \"$(qorum jobs --failed 12)\" align.sh
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "", options::NAMES)?;
    let ids = arguments.take_names();
    if let Some(array) = arguments.long_value("failed") {
        if arguments.long.len() > 1 || !ids.is_empty() {
            return Err(Failure::usage("option '--failed' stands alone", "give one array and nothing else"));
        }
        return failed::print(console, array);
    }
    let options = Options::parse(&arguments, ids)?;
    if options.by_user { by_user(console, &options) } else { by_job(console, &options) }
}

fn by_job(console: &mut Console, options: &Options) -> Result<(), Failure> {
    let mut records = Records::new(options.format, columns::JOB);
    let listed = each_job(console, options, |out, usage| records.write(out, &usage));
    finish(console, options, &records, listed)
}

fn by_user(console: &mut Console, options: &Options) -> Result<(), Failure> {
    let mut users = BTreeMap::<String, Totals>::new();
    // Sums of half a listing would mislead, so none are shown.
    let reply =
        each_job(console, options, |_, usage| users.entry(usage.user.clone()).or_default().add(&usage))?;
    let mut records = Records::new(options.format, columns::USER);
    users.into_iter().for_each(|user| records.write(&mut console.out, &user));
    finish(console, options, &records, Ok(reply))
}

fn each_job(
    console: &mut Console,
    options: &Options,
    mut each: impl FnMut(&mut Output, Usage),
) -> Result<Reply, Failure> {
    let mut list = |console: &mut Console, query| {
        console.list(query, |out, _, row| {
            let usage = Usage::of(row, options.judge_after_seconds);
            if options.admits(&usage) {
                each(out, usage);
            }
        })
    };
    let reply = list(console, options.query.clone())?;
    if options.needs_history || reply.refusals.iter().all(|refusal| refusal.code != error::NO_HISTORY.code) {
        return Ok(reply);
    }
    console.note("this server keeps no history, so finished jobs are missing");
    list(console, Query { history: false, ..options.query.clone() })
}

/// A document that was begun is ended, even if the listing broke off.
fn finish<T>(
    console: &mut Console,
    options: &Options,
    records: &Records<T>,
    listed: Result<Reply, Failure>,
) -> Result<(), Failure> {
    if listed.is_ok() || !records.is_empty {
        records.finish(&mut console.out);
    }
    let reply = listed?;
    for (operand, refusal) in request::refusals(&reply, &options.query.operands) {
        let message = format!("{} {}", refusal.message, operand.unwrap_or_default());
        console.report(Failure::refused(refusal, message.trim_end()));
    }
    if records.is_empty && reply.refusals.is_empty() && options.format == Format::Table {
        console.note("no job that has started matches");
    }
    Ok(())
}

//! `qextend`.

use std::ffi::OsString;

use bstr::ByteSlice;
use jiff::Timestamp;
use qorum_common::{
    attribute::{Attributes, job},
    duration::Seconds,
    resource,
};
use qorum_proto::{Object, Query, job_action::Kind, request::Body};

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
    output::{clock, visible},
    request,
};

pub const MANUAL: Manual = Manual {
    name: "qextend",
    summary: "Give a running job more walltime",
    usage: "qextend job_identifier time\n       qextend info [user]",
    help: "\
The time is seconds or hh:mm:ss. It counts, times the job's CPUs, against a quota for any 30 days.
  info  what you have used of that quota, and what is left

Example:
  qextend 12 01:00:00
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    match &Arguments::parse(words, "")?.take_names()[..] {
        [word, user @ ..] if word == "info" && user.len() < 2 => info(console, user.concat()),
        [id, time] if id != "-" => {
            extend(console, id, time.parse().map_err(|bad| Failure::usage("illegal time", bad))?)
        }
        _ => Err(Failure::usage("", "give a job and a time, or info")),
    }
}

fn extend(console: &mut Console, id: &str, time: Seconds) -> Result<(), Failure> {
    change_jobs::run(console, vec![id.into()], Kind::Extend(time.0))?;
    if console.status != 0 {
        return Ok(());
    }
    let query = Query { operands: vec![id.into()], ..request::query(Object::Job, Some(&[job::RESOURCES])) };
    // It may have ended since.
    let row = console.connection.ask(Body::Query(query))?.rows.pop();
    console.out.line(format!(
        "The walltime of the job {} has been extended.",
        row.as_ref().map_or(id, |row| &row.name)
    ));
    console.out.line(format!("Additional walltime:\t{time}"));
    let job = Attributes::from_packed(row.unwrap_or_default().attributes);
    if let Some(walltime) = job.resource(job::RESOURCES, resource::WALLTIME) {
        console.out.line(format!("New walltime:\t\t{}", walltime.as_bstr()));
    }
    Ok(())
}

fn info(console: &mut Console, user: String) -> Result<(), Failure> {
    let reply = console.ask(Body::QuotaOf(user))?;
    let (quota, out) = (reply.quota.unwrap_or_default(), &mut console.out);
    out.push(visible(quota.user.as_bytes()));
    out.line(format!("@{}'s info:", reply.server));
    let counts = [quota.most_count, quota.used_count, quota.most_count.saturating_sub(quota.used_count)];
    let times = [
        quota.most_cpu_seconds,
        quota.used_cpu_seconds,
        quota.most_cpu_seconds.saturating_sub(quota.used_cpu_seconds),
    ];
    for (what, figures) in [
        ("counter limit", counts.map(|count| count.to_string())),
        ("cputime fund", times.map(|time| Seconds(time).to_string())),
    ] {
        out.push("\n");
        ["30-days", "Used", "Avail."]
            .iter()
            .zip(figures)
            .for_each(|(which, figure)| out.line(format!("{which} {what}:\t{figure}")));
    }
    let expiry = quota.next_expiry.and_then(|time| Timestamp::from_second(time).ok());
    let expiry = expiry
        .map(|time| clock::local_zone().to_datetime(time).strftime("%Y-%m-%d %H:%M:%S.000000").to_string());
    out.line(format!("\nEarliest rec. timeout:\t{}", expiry.as_deref().unwrap_or("None")));
    Ok(())
}

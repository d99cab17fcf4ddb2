//! `tracejob`.

use std::ffi::OsString;

use bstr::ByteSlice;
use jiff::{Timestamp, tz::TimeZone};
use qorum_common::{
    attribute::{Attributes, Key, job},
    error,
};
use qorum_proto::{Object, Query, Row, request::Body};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    output::{Output, clock, visible},
    request,
};

pub const MANUAL: Manual = Manual {
    name: "tracejob",
    summary: "Tell what has happened to jobs",
    usage: "tracejob [-n days] job_identifier...",
    help: "\
It works on any host, for as long as a job is in history.
  -n, -a, -l, -m, -q, -s, -v, -z, -c, -f, -p, -w  no effect: they choose among PBS's log files

Example:
  tracejob 12 '13[4]'
",
};

const FIELDS: [Key; 15] = [
    job::NAME,
    job::OWNER,
    job::RESOURCES_USED,
    job::STATE,
    job::QUEUE,
    job::CTIME,
    job::DEPEND,
    job::EXEC_VNODE,
    job::QTIME,
    job::STIME,
    job::COMMENT,
    job::EXIT_STATUS,
    job::HISTORY_TIMESTAMP,
    job::FIRST_QUEUE,
    job::STORY,
];

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let ids = Arguments::parse(words, "ac:f:lmn:p:qsvw:z")?.take_names();
    if ids.is_empty() || !ids.iter().all(|id| id.starts_with(|first: char| first.is_ascii_digit())) {
        return Err(Failure::usage("", "name one job or more"));
    }
    let ask = |history| {
        console.connection.ask(Body::Query(Query {
            operands: ids.clone(),
            history,
            ..request::query(Object::Job, Some(&FIELDS))
        }))
    };
    let mut reply = ask(true)?;
    if reply.refusals.iter().any(|refusal| refusal.code == error::NO_HISTORY.code) {
        reply = ask(false)?;
    }
    let zone = clock::local_zone();
    reply.rows.iter().for_each(|row| tell(&mut console.out, row, &zone));
    for (id, refusal) in request::refusals_of_each(&reply, &ids) {
        console.report(Failure::refused(
            refusal,
            format!("{} {}", refusal.message, request::whole_id(id, &reply.server)),
        ));
    }
    Ok(())
}

fn tell(out: &mut Output, row: &Row, zone: &TimeZone) {
    let job = Attributes::from_packed(row.attributes.clone());
    let text = |key| job.get(key).unwrap_or_default().as_bstr();
    let queue = job.get(job::FIRST_QUEUE).map_or(text(job::QUEUE), |first| first.as_bstr());
    let owner = text(job::OWNER);
    let queued = format!(
        "Job Queued at request of {owner}, owner = {owner}, job name = {}, queue = {queue}",
        text(job::NAME)
    );
    let mut lines = vec![(job.integer(job::CTIME), queued)];
    lines.extend(
        job.get(job::DEPEND)
            .map(|jobs| (job.integer(job::CTIME), format!("Job depends: {}", jobs.as_bstr()))),
    );
    if job.get(job::FIRST_QUEUE).is_some() && job.get(job::QTIME) == job.get(job::CTIME) {
        lines.push((job.integer(job::QTIME), format!("enqueuing into {}", text(job::QUEUE))));
    }
    let story = job.text(job::STORY).unwrap_or_default().lines().filter_map(|line| line.split_once(' '));
    // Within a second, lines keep this order.
    let (of_a_run, others): (Vec<_>, Vec<_>) = story
        .map(|(time, what)| (time.parse().ok(), what.to_owned()))
        .partition(|(_, what)| what.starts_with("Job extended"));
    lines.extend(others);
    let start = job
        .get(job::EXEC_VNODE)
        .map_or("Job Array Began".into(), |nodes| format!("Job Run on exec_vnode {}", nodes.as_bstr()));
    lines.push((job.integer(job::STIME), start));
    lines.extend(of_a_run);
    let ended = job.integer(job::HISTORY_TIMESTAMP);
    if let Some(status) = job.integer(job::EXIT_STATUS) {
        let used = job.iter().filter(|entry| entry.key == job::RESOURCES_USED);
        let used: String = used
            .map(|entry| format!(" resources_used.{}={}", entry.resource, entry.value.as_bstr()))
            .collect();
        lines.push((ended, format!("Exit_status={status}{used}")));
    }
    lines.push((
        ended.or(Some(Timestamp::now().as_second())),
        format!("State {}: {}", text(job::STATE), text(job::COMMENT)),
    ));
    lines.sort_by_key(|(time, _)| *time);

    out.line(format!("\nJob: {}\n", row.name));
    for (time, what) in lines {
        let Some(time) = time.and_then(|time| Timestamp::from_second(time).ok()) else { continue };
        out.push(zone.to_datetime(time).strftime("%m/%d/%Y %H:%M:%S  S    ").to_string());
        out.line(visible(what.as_bytes()));
    }
}

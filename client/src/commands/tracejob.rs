//! `tracejob`.

use std::ffi::OsString;

use jiff::{Timestamp, tz::TimeZone};
use qorum_common::{attribute::Attributes, error, story};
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

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let ids = Arguments::parse(words, "ac:f:lmn:p:qsvw:z")?.take_names();
    if ids.is_empty() || !ids.iter().all(|id| id.starts_with(|first: char| first.is_ascii_digit())) {
        return Err(Failure::usage("", "name one job or more"));
    }
    let ask = |history| {
        console.connection.ask(Body::Query(Query {
            operands: ids.clone(),
            history,
            ..request::query(Object::Job, Some(&story::FIELDS))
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
    let lines =
        story::of(&Attributes::from_packed(row.attributes.clone()), Some(Timestamp::now().as_second()));
    out.line(format!("\nJob: {}\n", row.name));
    for (time, what) in lines {
        let Ok(time) = Timestamp::from_second(time) else { continue };
        out.push(zone.to_datetime(time).strftime("%m/%d/%Y %H:%M:%S  S    ").to_string());
        out.line(visible(what.as_bytes()));
    }
}

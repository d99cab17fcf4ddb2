//! `pbs_rstat`.

use std::ffi::OsString;

use qorum_common::{
    attribute::{Attributes, reservation},
    clock,
};
use qorum_proto::{Object, Query, Row};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    output::{
        Output,
        clock::Clock,
        details::{Details, Format},
        table::Excess::{Cut, Kept},
    },
    request,
};

pub const MANUAL: Manual = Manual {
    name: "pbs_rstat",
    summary: "Show reservations",
    usage: "pbs_rstat [-B | -f | -F | -S | --json] [reservation...]",
    help: "\
  -S      a line for each, which is the default. The states are CO confirmed, RN running, DG with a node
          out of service, IC with one under maintenance, and BD being deleted
  -B      only the ids
  -f, -F  every attribute
  --json  the same, as JSON

Example:
  pbs_rstat -f R12
",
};

const HEADER: &str = "Resv ID    Queue    User     State             Start / Duration / End
---------------------------------------------------------------------";

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "BfFS", &["json"])?;
    let operands = arguments.take_names();
    let format = if arguments.has_long("json") { Format::Json } else { Format::Text };
    let view = if format == Format::Json {
        'f'
    } else {
        arguments.options.last().map_or('S', |(letter, _)| *letter)
    };
    let (mut details, clock, mut is_first) =
        (Details::new(Object::Reservation, format, false), Clock::default(), true);
    let query = Query { operands: operands.clone(), ..request::query(Object::Reservation, None) };
    let reply = console.list(query, |out, reply, row| match view {
        'B' => out.line(format!("Resv ID: {}", row.name)),
        'S' => {
            if std::mem::take(&mut is_first) {
                out.line(HEADER);
            }
            summary(out, &clock, row);
        }
        _ => details.row(out, reply, row),
    })?;
    details.finish(&mut console.out, Some(&reply.server));
    for (operand, refusal) in request::refusals(&reply, &operands) {
        console.report(Failure::refused(
            refusal,
            format!("{} {}", refusal.message, operand.unwrap_or_default()),
        ));
    }
    Ok(())
}

fn summary(out: &mut Output, clock: &Clock, row: &Row) {
    let attributes = Attributes::from_packed(row.attributes.clone());
    let text = |key| attributes.text(key).unwrap_or_default();
    let state = match text(reservation::STATE) {
        "RESV_RUNNING" => "RN",
        "RESV_DEGRADED" => "DG",
        "RESV_IN_CONFLICT" => "IC",
        "RESV_BEING_DELETED" => "BD",
        _ => "CO",
    };
    let time = |key| {
        let Some(time) = attributes.integer(key) else { return "--".into() };
        let is_in_this = |period| clock.format(time, period) == clock.format(clock::now(), period);
        clock.format(
            time,
            if is_in_this("%F") {
                "Today %H:%M"
            } else if is_in_this("%Y") {
                "%a %b %d %H:%M"
            } else {
                "%b %d %Y %H:%M"
            },
        )
    };
    // A shortened id could not be given to another command.
    out.left(&row.name, 10, Kept);
    out.left(text(reservation::QUEUE), 8, Kept);
    out.left(attributes.text(reservation::USERS).unwrap_or(text(reservation::OWNER)), 8, Cut);
    out.left(state, 5, Kept);
    let (start, end) = (time(reservation::START), time(reservation::END));
    out.line(format!("{start:>17} / {} / {end}", attributes.integer(reservation::DURATION).unwrap_or(0)));
}

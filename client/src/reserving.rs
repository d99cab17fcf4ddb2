//! What `pbs_rsub` and `pbs_ralter` share.

use std::io::{self, IsTerminal};

use bstr::ByteSlice;
use jiff::{Timestamp, ZonedDateTime};
use qorum_common::{
    attribute::{Change, Key, reservation},
    catalogue::Catalogue,
    duration::Seconds,
    error, quoted,
};
use qorum_proto::{Object, Reserve, Setting, request::Body, setting::Operation};

use crate::{
    arguments::Arguments, console::Console, date, failure::Failure, job_options::JobOption, request,
};

const ATTRIBUTES: [(char, Key); 11] = [
    ('D', reservation::DURATION),
    ('E', reservation::END),
    ('G', reservation::GROUPS),
    ('H', reservation::HOSTS),
    ('l', reservation::RESOURCES),
    ('m', reservation::MAIL_POINTS),
    ('M', reservation::MAIL_USERS),
    ('N', reservation::NAME),
    ('r', reservation::RULE),
    ('R', reservation::START),
    ('U', reservation::USERS),
];

pub fn setting(key: Key, value: impl AsRef<[u8]>) -> Setting {
    request::setting_of(Object::Reservation, key, Operation::Set, value.as_ref())
}

/// The times of `-R` and `-E`, and the seconds of `-D`.
pub fn times(arguments: &Arguments) -> Result<[Option<i64>; 3], Failure> {
    let time = |letter, after: &ZonedDateTime| {
        let parsed = arguments.last(letter).map(|date| date::coming(date, after)).transpose();
        parsed.map_err(|bad| Failure::usage(format!("illegal -{letter} time value"), bad))
    };
    let now = date::now();
    let start = time('R', &now)?;
    // What the end leaves out is the next such after the start.
    let start_time = start.and_then(|start| Timestamp::from_second(start).ok());
    let end = time(
        'E',
        &start_time.map_or_else(|| now.clone(), |it| ZonedDateTime::new(it, now.time_zone().clone())),
    )?;
    let duration = arguments.last('D').map(|text| text.to_str_lossy().parse::<Seconds>()).transpose();
    Ok([start, end, duration.map_err(|bad| Failure::illegal_value('D', bad))?.map(|it| it.0.cast_signed())])
}

pub fn settings(
    arguments: &Arguments,
    [start, end, duration]: [Option<i64>; 3],
) -> Result<Vec<Setting>, Failure> {
    let mut settings = Vec::new();
    for (letter, value) in &arguments.options {
        let Some(&(letter, key)) = ATTRIBUTES.iter().find(|(known, _)| known == letter) else { continue };
        let number = |number: Option<i64>| vec![setting(key, number.unwrap_or(0).to_string())];
        let given = match letter {
            'R' => number(start),
            'E' => number(end),
            'D' => number(duration),
            'l' => {
                let resource = |option: JobOption| match option.letter {
                    'l' => Ok(Setting { resource: option.name, ..setting(key, option.value) }),
                    _ => Err(Failure::illegal_value('l', "place=excl books whole nodes")),
                };
                JobOption::parse(letter, value.clone())?
                    .into_iter()
                    .map(resource)
                    .collect::<Result<_, _>>()?
            }
            _ => vec![setting(key, value)],
        };
        for setting in &given {
            Change::check(Object::Reservation, setting, &Catalogue::OPEN).map_err(
                |refusal| match letter {
                    'l' => Failure::from(refusal),
                    _ => Failure::illegal_value(letter, refusal.advice),
                },
            )?;
        }
        settings.extend(given);
    }
    Ok(settings)
}

/// Gives its id and its outcome. Scripts expect `pending` without `-I`, since PBS has not decided by then.
pub fn request(
    console: &mut Console,
    arguments: &Arguments,
    request: Reserve,
    pending: &str,
) -> Result<String, Failure> {
    if let Some(wait) = arguments.last('I').filter(|wait| wait.to_str_lossy().parse::<i64>().is_err()) {
        return Err(Failure::usage(
            "illegal -I time value",
            format!("{} is not a number of seconds", quoted(wait)),
        ));
    }
    if arguments.last('q').is_some_and(|server| !server.starts_with(b"@")) {
        return Err(Failure::illegal_value('q', "give @server: a reservation has a queue of its own"));
    }
    console.require_server(arguments.last('q').unwrap_or_default().to_str_lossy().trim_start_matches('@'))?;
    let is_told =
        arguments.has('I') || !request.hosts.is_empty() || request.force || io::stdout().is_terminal();
    let mut reply = console.connection.ask(Body::Reserve(request))?;
    let (id, outcome) = match reply.refusals.pop() {
        None => (reply.job, "CONFIRMED"),
        Some(denial) if denial.code == error::DENIED.code => {
            if io::stderr().is_terminal() {
                console.note(format!("there is no room: {}", denial.advice));
            }
            (denial.message, "DENIED")
        }
        Some(refusal) => return Err(refusal.into()),
    };
    Ok(format!("{id} {}", if is_told { outcome } else { pending }))
}

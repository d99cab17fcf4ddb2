//! `qselect`.

use std::ffi::OsString;

use bstr::ByteSlice;
use jiff::{Timestamp, ZonedDateTime, civil::DateTime};
use qorum_common::{
    BadValue,
    attribute::{Change, Key, job},
    quoted,
};
use qorum_proto::{Filter, Object, Query, Setting, filter::Test};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    output::clock,
    request::{self, filter, having},
};

pub const MANUAL: Manual = Manual {
    name: "qselect",
    summary: "Print the ids of the jobs that match",
    usage: "qselect [-A account] [-h hold_list] [-H] [-J] [-l resource.op.value,...] [-N name]
               [-p [.op.]priority] [-P project] [-q destination] [-r y|n] [-s states]
               [-t c|e|m|q|s[.op.]time] [-T] [-u users] [-x]",
    help: "\
A job must match every option. OP is eq, ne, lt, le, gt or ge.
  -u USERS     owned by one of these
  -s STATES    in one of these states, such as QH
  -q QUEUE     in this queue
  -l LIST      resources, such as ncpus.ge.8,walltime.lt.1:00:00
  -t TIME      c created, e eligible, m modified, q queued or s started, at [[[[CC]YY]MM]DD]hhmm[.SS]
  -N -A -P -h -p -r  with this name, account, project, set of holds, priority or rerun setting
  -x, -H       finished jobs too, or only those
  -T, -J       subjobs in place of arrays, or only arrays; both give only subjobs

Examples:
  qselect -u $USER -s QH
  qselect -x -tc.ge.202701010000 -l ncpus.gt.16
",
};

const TESTS: [(&str, Test); 6] = [
    (".eq.", Test::Equal),
    (".ne.", Test::NotEqual),
    (".lt.", Test::Less),
    (".le.", Test::LessOrEqual),
    (".gt.", Test::Greater),
    (".ge.", Test::GreaterOrEqual),
];

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut reply = console.list(query(words)?, |out, _, row| out.line(&row.name))?;
    reply.refusals.pop().map_or(Ok(()), |refusal| Err(refusal.into()))
}

fn query(words: Vec<OsString>) -> Result<Query, Failure> {
    let mut arguments = Arguments::parse(words, "a:A:c:h:HJl:N:p:P:q:r:s:t:Tu:x")?;
    if let Some(operand) = arguments.take_names().first() {
        return Err(Failure::usage(
            "",
            format!("{} follows no option, and there are no operands", quoted(operand)),
        ));
    }
    let mut query = request::query(Object::Job, Some(&[]));
    for (letter, value) in &arguments.options {
        query.filters.extend(filters(*letter, value)?);
    }
    query.filters.extend(match (arguments.has('J'), arguments.has('T')) {
        (true, true) => Some(having(job::ARRAY_ID, Test::Present)),
        (true, false) => Some(having(job::ARRAY, Test::Present)),
        (false, true) => Some(having(job::ARRAY, Test::Absent)),
        (false, false) => None,
    });
    query.operands.extend(arguments.last('q').map(|destination| destination.to_str_lossy().into_owned()));
    query.subjobs = arguments.has('T');
    query.history = arguments.has('x') || arguments.has('H');
    Ok(query)
}

fn filters(letter: char, value: &[u8]) -> Result<Vec<Filter>, Failure> {
    let illegal = |why: BadValue| Failure::illegal_value(letter, why);
    let checked = |key, value| checked(key, "", value).map_err(|failure| illegal(BadValue(failure.advice)));
    let equal = |key, value: &[u8]| vec![filter(key, Test::Equal, [value])];
    let (test, compared) = comparison(value);
    Ok(match letter {
        'a' | 'c' => {
            let advice = "jobs have neither a time to wait for nor a checkpoint interval";
            return Err(Failure::unsupported(format!("option -{letter}"), advice));
        }
        'A' => equal(job::ACCOUNT, value),
        'N' => equal(job::NAME, value),
        'P' => equal(job::PROJECT, value),
        'r' => equal(job::RERUNNABLE, &checked(job::RERUNNABLE, value)?.value),
        'p' => vec![filter(job::PRIORITY, test, [checked(job::PRIORITY, compared)?.value])],
        'u' => vec![request::owned_by(value)],
        'H' => vec![request::in_states("F")],
        'h' => one_of(job::HOLDS, test, orders(&checked(job::HOLDS, compared)?.value)).map_err(illegal)?,
        's' => one_of(job::STATE, test, states(compared).map_err(illegal)?).map_err(illegal)?,
        't' => vec![
            time_filter(value, &ZonedDateTime::new(Timestamp::now(), clock::local_zone()))
                .map_err(illegal)?,
        ],
        'l' => value.split_str(",").map(resource_filter).collect::<Result<_, _>>()?,
        _ => Vec::new(),
    })
}

/// Splits off a leading `.op.`, which is `.eq.` if it is left out.
fn comparison(text: &[u8]) -> (Test, &[u8]) {
    let split = TESTS.iter().find_map(|(word, test)| Some((*test, text.strip_prefix(word.as_bytes())?)));
    split.unwrap_or((Test::Equal, text))
}

fn checked(key: Key, resource: &str, value: &[u8]) -> Result<Change, Failure> {
    let setting = request::set_on_job(key, value);
    Ok(Change::check(Object::Job, &Setting { resource: resource.into(), ..setting })?)
}

fn one_of(key: Key, test: Test, values: Vec<Vec<u8>>) -> Result<Vec<Filter>, BadValue> {
    match test {
        Test::Equal => Ok(vec![filter(key, test, values)]),
        Test::NotEqual => Ok(values.iter().map(|value| filter(key, test, [value])).collect()),
        _ => Err(BadValue("letters have no order: compare them with .eq. or .ne.".into())),
    }
}

fn states(letters: &[u8]) -> Result<Vec<Vec<u8>>, BadValue> {
    match !letters.is_empty() && letters.iter().all(|letter| b"BEFHMQRSTUWX".contains(letter)) {
        true => Ok(letters.chunks(1).map(Vec::from).collect()),
        false => Err(BadValue::new(letters, "a set of states", "give any of Q, H, R, E, B, X and F")),
    }
}

/// Every order of a few different letters, since a job keeps its holds in the order that they were put on.
fn orders(letters: &[u8]) -> Vec<Vec<u8>> {
    if letters.is_empty() {
        return vec![Vec::new()];
    }
    let starting_with = |first: &[u8]| {
        orders(&letters.replace(first, "")).iter().map(|rest| [first, rest].concat()).collect::<Vec<_>>()
    };
    letters.chunks(1).flat_map(starting_with).collect()
}

fn resource_filter(item: &[u8]) -> Result<Filter, Failure> {
    let (name, rest) = item.split_at(item.find_byteset(".=").unwrap_or(item.len()));
    let (test, value) = rest.strip_prefix(b"=").map_or(comparison(rest), |value| (Test::Equal, value));
    if name.is_empty() || value.is_empty() || value.len() == rest.len() {
        let why = BadValue::new(item, "a comparison", "give resource.op.value, such as ncpus.ge.8");
        return Err(Failure::illegal_value('l', why));
    }
    let change = checked(job::RESOURCES, &name.to_str_lossy(), value)?;
    Ok(Filter { resource: change.resource_name().into(), ..filter(job::RESOURCES, test, [&change.value]) })
}

fn time_filter(value: &[u8], now: &ZonedDateTime) -> Result<Filter, BadValue> {
    let key = match value.first() {
        Some(b'c') => job::CTIME,
        Some(b'e') => job::ETIME,
        Some(b'm') => job::MTIME,
        Some(b'q') => job::QTIME,
        Some(b's') => job::STIME,
        _ => return Err(BadValue::new(value, "a supported time", "start with c, e, m, q or s")),
    };
    let (test, date) = comparison(&value[1..]);
    let seconds = seconds(&date.to_str_lossy(), now).ok_or_else(|| {
        BadValue::new(date, "a time", "give [[[[CC]YY]MM]DD]hhmm[.SS], such as 202701311830")
    })?;
    Ok(filter(key, test, [seconds.max(0).to_string()]))
}

/// `[[[[CC]YY]MM]DD]hhmm[.SS]`, where what is left out is as it is now.
fn seconds(date: &str, now: &ZonedDateTime) -> Option<i64> {
    let (digits, second) = date.split_once('.').unwrap_or((date, "00"));
    let today = now.strftime("%Y%m%d").to_string();
    let left_out = today.get(..12usize.checked_sub(digits.len()).filter(|length| length % 2 == 0)?)?;
    let whole = format!("{left_out}{digits}{second}");
    let time = DateTime::strptime("%Y%m%d%H%M%S", &whole).ok().filter(|_| second.len() == 2)?;
    Some(now.time_zone().to_timestamp(time).ok()?.as_second())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::arguments::words;

    fn filters_of(line: &str) -> Vec<Filter> {
        query(words(line)).unwrap().filters
    }

    #[test]
    fn options_become_filters() {
        let walltime = filter(job::RESOURCES, Test::Greater, ["01:00:00"]);
        let expected = [
            filter(job::USER, Test::Equal, ["ana", "ben"]),
            filter(job::STATE, Test::Equal, ["Q", "H"]),
            Filter { resource: "walltime".into(), ..walltime },
            filter(job::PRIORITY, Test::Less, ["-5"]),
            filter(job::RERUNNABLE, Test::Equal, ["False"]),
            filter(job::HOLDS, Test::Equal, ["uo", "ou"]),
        ];
        assert_eq!(filters_of("-u ana,ben@login -s QH -l walltime.gt.3600 -p .lt.-5 -r n -h uo"), expected);
    }

    #[test]
    fn not_equal_excludes_every_state_named() {
        assert_eq!(
            filters_of("-s .ne.RE"),
            ["R", "E"].map(|state| filter(job::STATE, Test::NotEqual, [state]))
        );
    }

    #[test]
    fn mistakes_name_their_option() {
        for line in ["-s Z", "-l ncpus", "-l ncpus.is.2", "-tc.gt.9999", "-tz1200", "-r maybe", "-h .gt.u"] {
            assert_eq!(query(words(line)).unwrap_err().message, format!("illegal {} value", &line[..2]));
        }
        assert_eq!(query(words("-l nosuch.eq.1")).unwrap_err().status, 187);
    }

    #[test]
    fn what_a_date_leaves_out_is_as_it_is_now() {
        let now = ZonedDateTime::new(Timestamp::from_second(1_798_881_373).unwrap(), TimeZone::UTC);
        for date in ["202701020916.13", "2701020916.13", "01020916.13", "020916.13", "0916.13"] {
            assert_eq!(seconds(date, &now), Some(1_798_881_373), "{date}");
        }
        for date in ["", "16", "916", "2560", "02300000", "0916.1", "1202701020916"] {
            assert_eq!(seconds(date, &now), None, "{date}");
        }
    }
}

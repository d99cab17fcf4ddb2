//! `qselect`.

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_common::{
    BadValue,
    attribute::{Change, Key, job},
    catalogue::Catalogue,
    quoted,
};
use qorum_proto::{Filter, Object, Query, Setting, filter::Test};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    date,
    failure::Failure,
    request::{self, filter, having},
};

pub const MANUAL: Manual = Manual {
    name: "qselect",
    summary: "Print the ids of the jobs that match",
    usage: "qselect [-a [.op.]time] [-A account] [-c [.op.]checkpoint] [-h hold_list] [-H] [-J]
               [-l resource.op.value,...] [-N name] [-p [.op.]priority] [-P project]
               [-q destination] [-r y|n] [-s states] [-t a|c|e|m|q|s[.op.]time] [-T] [-u users] [-x]",
    help: "\
A job must match every option. OP is eq, ne, lt, le, gt or ge.
  -u USERS     owned by one of these
  -s STATES    in one of these states, such as QH
  -q QUEUE     in this queue
  -l LIST      resources, such as ncpus.ge.8,walltime.lt.1:00:00
  -t TIME      c created, e eligible, m modified, q queued or s started, at [[[[CC]YY]MM]DD]hhmm[.SS]
  -a TIME      with this time to start at, as -ta
  -N -A -P -h -p -r -c  with this name, account, project, set of holds, priority, rerun or checkpoint setting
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
        'a' => vec![time_filter(job::EXECUTION_TIME, value).map_err(illegal)?],
        'c' => {
            one_of(job::CHECKPOINT, test, vec![checked(job::CHECKPOINT, compared)?.value]).map_err(illegal)?
        }
        'A' => equal(job::ACCOUNT, value),
        'N' => equal(job::NAME, value),
        'P' => equal(job::PROJECT, value),
        'r' => equal(job::RERUNNABLE, &checked(job::RERUNNABLE, value)?.value),
        'p' => vec![filter(job::PRIORITY, test, [checked(job::PRIORITY, compared)?.value])],
        'u' => vec![request::owned_by(value)],
        'H' => vec![request::in_states("FM")],
        'h' => one_of(job::HOLDS, test, orders(&checked(job::HOLDS, compared)?.value)).map_err(illegal)?,
        's' => one_of(job::STATE, test, states(compared).map_err(illegal)?).map_err(illegal)?,
        't' => vec![time_key(value).and_then(|key| time_filter(key, &value[1..])).map_err(illegal)?],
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
    Ok(Change::check(Object::Job, &Setting { resource: resource.into(), ..setting }, &Catalogue::OPEN)?)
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
        false => Err(BadValue::new(letters, "a set of states", "give any of Q, H, W, R, E, B, X and F")),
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

fn time_filter(key: Key, value: &[u8]) -> Result<Filter, BadValue> {
    let (test, date) = comparison(value);
    Ok(filter(key, test, [date::current(date, &date::now())?.to_string()]))
}

fn time_key(value: &[u8]) -> Result<Key, BadValue> {
    match value.first() {
        Some(b'a') => Ok(job::EXECUTION_TIME),
        Some(b'c') => Ok(job::CTIME),
        Some(b'e') => Ok(job::ETIME),
        Some(b'm') => Ok(job::MTIME),
        Some(b'q') => Ok(job::QTIME),
        Some(b's') => Ok(job::STIME),
        _ => Err(BadValue::new(value, "a supported time", "start with a, c, e, m, q or s")),
    }
}

#[cfg(test)]
mod tests {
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
    }
}

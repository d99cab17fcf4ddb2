//! What `qstat`'s options choose: which rows, and how they are shown.

use std::ffi::OsString;

use qorum_common::attribute::job;
use qorum_proto::{Filter, Object, Query, filter::Test};

use super::{
    alternate::{Alternate, Unit},
    plain::Plain,
    summary,
};
use crate::{arguments::Arguments, failure::Failure, output::details::Format, request};

#[derive(Debug, PartialEq, Eq)]
pub enum View {
    Full,
    Plain(Plain),
    Alternate(Alternate),
    Queues,
    QueueLimits(Unit),
    Servers,
}

#[derive(Debug)]
pub struct Options {
    pub view: View,
    pub format: Format,
    pub wide: bool,
    /// Without its operands.
    pub query: Query,
}

/// No option of the first set goes with a different one of the second.
const CONFLICTS: [(&str, &str); 5] =
    [("BQq", "BQq"), ("BQq", "aiHnrsTu"), ("q", "f"), ("Hir", "Hir"), ("G", "M")];

impl Options {
    /// Also gives the operands.
    pub fn parse(words: Vec<OsString>) -> Result<(Self, Vec<String>), Failure> {
        // `-E` asks PBS for one request for all the ids, which is what happens anyway.
        let mut arguments = Arguments::parse(words, "1aBD:EfF:GHiJMnpqQrstTu:wx")?;
        let operands = arguments.take_names();
        let format = Format::chosen(&arguments)?;
        let view = view(&arguments);
        check(&arguments, &view, &format)?;
        let has = |letter| arguments.has(letter);
        let mut query = match &view {
            View::Full if has('Q') => request::query(Object::Queue, None),
            View::Full if has('B') => request::query(Object::Server, None),
            View::Full => request::query(Object::Job, None),
            View::Plain(plain) => request::query(Object::Job, Some(&plain.fields())),
            View::Alternate(alternate) => request::query(Object::Job, Some(&alternate.fields())),
            View::Queues | View::QueueLimits(_) => request::query(Object::Queue, Some(summary::QUEUE_FIELDS)),
            View::Servers => request::query(Object::Server, Some(summary::SERVER_FIELDS)),
        };
        if query.object() == Object::Job {
            query = Query {
                filters: filters(&arguments),
                history: has('x') || has('H'),
                subjobs: has('t'),
                ..query
            };
        }
        Ok((Self { view, format, wide: has('w') || has('1'), query }, operands))
    }
}

fn view(arguments: &Arguments) -> View {
    let has = |letter| arguments.has(letter);
    let unit = match (has('G'), has('M')) {
        (true, _) => Unit::Gigabytes,
        (_, true) => Unit::Megawords,
        _ => Unit::AsGiven,
    };
    if has('f') && !has('n') && !has('s') {
        View::Full
    } else if has('B') {
        View::Servers
    } else if has('Q') {
        View::Queues
    } else if has('q') {
        View::QueueLimits(unit)
    } else if "aGHiMnrsTu".chars().any(has) {
        View::Alternate(Alternate {
            wide: has('w'),
            nodes: has('n'),
            comment: has('s'),
            one_line: has('1'),
            start: has('T'),
            unit,
        })
    } else {
        View::Plain(Plain { wide: has('w'), percent: has('p') })
    }
}

fn check(arguments: &Arguments, view: &View, format: &Format) -> Result<(), Failure> {
    let conflict = |advice: &str| Err(Failure::usage("conflicting options.", advice));
    let given = |letters: &'static str| letters.chars().filter(|letter| arguments.has(*letter));
    for (these, those) in CONFLICTS {
        if let Some((this, that)) =
            given(these).find_map(|this| Some((this, given(those).find(|that| *that != this)?)))
        {
            return conflict(&format!("give -{this} or -{that}, not both"));
        }
    }
    if *format != Format::Text && *view != View::Full {
        return conflict("-F needs -f, and goes with neither -n nor -s");
    }
    if arguments.has('1') && given("fns").next().is_none() {
        return conflict("-1 goes with -n, -s or -f");
    }
    Ok(())
}

fn filters(arguments: &Arguments) -> Vec<Filter> {
    let states =
        [('r', "RS"), ('i', "EHQTW"), ('H', "FMX")].into_iter().filter(|(letter, _)| arguments.has(*letter));
    let mut filters: Vec<Filter> = states.map(|(_, states)| request::in_states(states)).collect();
    filters.extend(arguments.last('u').map(request::owned_by));
    if arguments.has('J') {
        filters.push(request::having(
            if arguments.has('t') { job::ARRAY_ID } else { job::ARRAY },
            Test::Present,
        ));
    }
    filters
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::words;

    #[test]
    fn options_may_repeat_and_follow_operands() {
        let (options, operands) = Options::parse(words("-f 1 -f 2 -F json -x")).unwrap();
        assert_eq!(
            (options.view, options.format, operands),
            (View::Full, Format::Json, vec!["1".into(), "2".into()])
        );
        assert!(options.query.history && options.query.all_fields);
    }

    #[test]
    fn a_full_listing_can_be_filtered_and_unfolded() {
        let (options, _) = Options::parse(words("-f -1 -u ana -Jt")).unwrap();
        assert_eq!((options.view, options.wide), (View::Full, true));
        assert_eq!(
            options.query.filters,
            [request::owned_by(b"ana"), request::having(job::ARRAY_ID, Test::Present)]
        );
    }

    #[test]
    fn options_that_make_no_sense_together_are_refused() {
        for line in ["-Q -B", "-r -i", "-q -f", "-Q -u ana", "-F json", "-fn -F json", "-1", "-G -M"] {
            let failure = Options::parse(words(line)).unwrap_err();
            assert_eq!((failure.status, failure.message.as_str()), (2, "conflicting options."), "{line}");
        }
    }
}

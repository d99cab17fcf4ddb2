//! The times that `--since` and `--until` take.

use std::ops::Range;

use jiff::{
    ZonedDateTime,
    civil::{Date, DateTime},
};
use qorum_common::BadValue;

use crate::{arguments::Arguments, failure::Failure};

const UNITS: [(char, i64); 4] = [('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];

/// From `--since` and `--until`.
pub fn chosen(arguments: &Arguments, now: &ZonedDateTime) -> Result<Range<i64>, Failure> {
    let since = arguments.long_as("since", |text| named(text, now))?;
    let until = arguments.long_as("until", |text| named(text, now))?;
    let period = since.map_or(i64::MIN, |since| since.start)..until.map_or(i64::MAX, |until| until.end);
    if period.is_empty() {
        return Err(Failure::usage("--since is after --until", "give the earlier time to --since"));
    }
    Ok(period)
}

/// In seconds since 1970. A date is the whole of that local day, and any other time has no length.
fn named(text: &str, now: &ZonedDateTime) -> Result<Range<i64>, BadValue> {
    let seconds = |time: DateTime| Some(now.time_zone().to_timestamp(time).ok()?.as_second());
    let day = || {
        let date = Date::strptime("%Y-%m-%d", text).ok()?;
        Some(seconds(date.into())?..seconds(date.tomorrow().ok()?.into())?)
    };
    let local_time = || {
        let text = text.replace(' ', "T");
        seconds(
            ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"]
                .iter()
                .find_map(|form| DateTime::strptime(form, &text).ok())?,
        )
    };
    let ago = |(unit, length): (char, i64)| {
        let count: u32 = text.strip_suffix(unit)?.parse().ok()?;
        Some(now.timestamp().as_second() - i64::from(count) * length)
    };
    let moment = || local_time().or_else(|| UNITS.into_iter().find_map(ago)).map(|moment| moment..moment);
    day().or_else(moment).ok_or_else(|| {
        BadValue::new(
            text,
            "a time",
            "give 2027-01-31, 2027-01-31T18:30, or an age such as 30m, 12h, 7d or 2w",
        )
    })
}

#[cfg(test)]
mod tests {
    use jiff::{
        Timestamp,
        tz::{TimeZone, offset},
    };

    use super::*;

    #[test]
    fn a_date_is_a_whole_local_day_and_other_times_are_moments() {
        const MIDNIGHT: i64 = 1_798_848_000 - 2 * 3600;
        let now =
            ZonedDateTime::new(Timestamp::from_second(MIDNIGHT + 9000).unwrap(), TimeZone::fixed(offset(2)));
        assert_eq!(named("2027-01-02", &now), Ok(MIDNIGHT..MIDNIGHT + 86_400));
        for text in ["2027-01-02T00:30", "2027-01-02 00:30:00", "2h", "120m"] {
            assert_eq!(named(text, &now), Ok(MIDNIGHT + 1800..MIDNIGHT + 1800), "{text}");
        }
        for text in ["2027-02-30", "01/02/2027", "7", "d", "-1d", "2027-01-02T25:00", "99999999999w"] {
            assert!(named(text, &now).is_err(), "{text}");
        }
    }
}

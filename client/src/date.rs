//! PBS's dates on a command line: `[[[[CC]YY]MM]DD]hhmm[.SS]`, in the local time zone.

use bstr::ByteSlice;
use jiff::{Span, Timestamp, ZonedDateTime, civil::DateTime};
use qorum_common::BadValue;

use crate::output::clock;

pub fn now() -> ZonedDateTime {
    ZonedDateTime::new(Timestamp::now(), clock::local_zone())
}

/// In seconds since 1970. What is left out is as it is now.
pub fn current(date: &[u8], now: &ZonedDateTime) -> Result<i64, BadValue> {
    seconds(date, now, 0).ok_or_else(|| malformed(date))
}

/// What is left out is chosen so that the time is the next such to come.
pub fn coming(date: &[u8], now: &ZonedDateTime) -> Result<i64, BadValue> {
    // Some years have no 29 February.
    let mut times = (0..=8).filter_map(|steps| seconds(date, now, steps)).peekable();
    let first = *times.peek().ok_or_else(|| malformed(date))?;
    // The present minute has not passed.
    Ok(times.find(|time| *time >= now.timestamp().as_second() - 59).unwrap_or(first))
}

fn malformed(date: &[u8]) -> BadValue {
    BadValue::new(date, "a time", "give [[[[CC]YY]MM]DD]hhmm[.SS], such as 202701311830")
}

/// With the least of the units that are left out moved on by so many.
fn seconds(date: &[u8], now: &ZonedDateTime, steps: i32) -> Option<i64> {
    let date = date.to_str().ok()?;
    let (digits, second) = date.split_once('.').unwrap_or((date, "00"));
    let later = match digits.len() {
        4 => Span::new().days(steps),
        6 => Span::new().months(steps),
        8 => Span::new().years(steps),
        10 | 12 => Span::new(),
        _ => return None,
    };
    let day = now.date().checked_add(later).ok()?.strftime("%Y%m%d").to_string();
    let whole = format!("{}{digits}{second}", day.get(..12 - digits.len())?);
    let time = DateTime::strptime("%Y%m%d%H%M%S", &whole).ok().filter(|_| second.len() == 2)?;
    Some(now.time_zone().to_timestamp(time).ok()?.as_second().max(0))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    /// 2 January 2027, 09:16:13.
    const NOW: i64 = 1_798_881_373;
    const DAY: i64 = 86_400;

    fn now() -> ZonedDateTime {
        ZonedDateTime::new(Timestamp::from_second(NOW).unwrap(), TimeZone::UTC)
    }

    #[test]
    fn what_a_date_leaves_out_is_as_it_is_now() {
        for date in ["202701020916.13", "2701020916.13", "01020916.13", "020916.13", "0916.13"] {
            assert_eq!(current(date.as_bytes(), &now()), Ok(NOW), "{date}");
        }
        for date in ["", "16", "916", "2560", "02300000", "0916.1", "1202701020916"] {
            assert!(
                current(date.as_bytes(), &now()).is_err() && coming(date.as_bytes(), &now()).is_err(),
                "{date}"
            );
        }
    }

    #[test]
    fn a_start_time_that_has_passed_means_the_next_one() {
        for (date, from_now) in [
            ("0916", -13),
            ("0816.13", DAY - 3600),
            ("010916.13", 30 * DAY),
            ("01010916.13", 364 * DAY),
            ("02290916.13", 423 * DAY),
            ("202701010916.13", -DAY),
        ] {
            assert_eq!(coming(date.as_bytes(), &now()), Ok(NOW + from_now), "{date}");
        }
    }
}

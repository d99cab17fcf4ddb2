//! The rules of standing reservations: the part of iCalendar's that PBS takes.

use jiff::{
    Span, Timestamp,
    civil::{Date, DateTime, Weekday},
    tz::TimeZone,
};

use crate::{BadValue, limits};

const DAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];
/// A rule that names no hour that comes, such as every second hour and an odd one, ends here.
const HOURS_SEARCHED: i64 = 50 * 366 * 24;

#[derive(Clone, Copy, PartialEq)]
enum Frequency {
    Hourly,
    Daily,
    Weekly,
}

struct Rule {
    frequency: Frequency,
    interval: i64,
    count: Option<usize>,
    until: Option<DateTime>,
    days: Vec<Weekday>,
    hours: Vec<i8>,
}

/// When each occurrence begins, by the clocks of a zone. `first` gives whatever the rule leaves out.
pub fn starts(rule: &str, first: i64, zone: &TimeZone) -> Result<Vec<i64>, BadValue> {
    let bad = |advice: &str| BadValue::new(rule, "a recurrence rule", advice);
    let rule = Rule::parse(&rule.to_ascii_uppercase(), zone).ok_or_else(|| {
        bad("give FREQ=HOURLY, DAILY or WEEKLY, and COUNT=N or UNTIL=YYYYMMDD[THHMMSS]; \
             BYDAY=MO,TU, BYHOUR=9,15 and INTERVAL=N may follow, all parted by semicolons")
    })?;
    let first = zone.to_datetime(Timestamp::from_second(first).map_err(|_| bad("it starts too late"))?);
    let times = (0..HOURS_SEARCHED)
        .map_while(|hours| Some((hours, first.checked_add(Span::new().hours(hours)).ok()?)));
    let times = times.take_while(|(_, time)| rule.until.is_none_or(|until| *time <= until));
    let mut last = None;
    let starts: Vec<i64> = times
        .filter(|(hours, time)| rule.names(first, *hours, *time))
        .filter_map(|(_, time)| Some(zone.to_timestamp(time).ok()?.as_second()))
        // An hour that the clocks skip is the same as the next.
        .filter(|start| last.replace(*start) != Some(*start))
        .take(rule.count.unwrap_or(usize::MAX).min(limits::OCCURRENCES + 1))
        .collect();
    match starts.len() {
        0 => Err(bad("it names no time to come")),
        1..=limits::OCCURRENCES => Ok(starts),
        _ => Err(bad(&format!("it may have {} occurrences at most", limits::OCCURRENCES))),
    }
}

impl Rule {
    fn parse(text: &str, zone: &TimeZone) -> Option<Self> {
        let (mut frequency, mut interval, mut count, mut until) = (None, 1, None, None);
        let (mut days, mut hours) = (Vec::new(), Vec::new());
        for part in text.split(';').map(str::trim).filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=')?;
            let (value, items) = (value.trim(), value.split(',').map(str::trim));
            match (name.trim(), value) {
                ("FREQ", "HOURLY") => frequency = Some(Frequency::Hourly),
                ("FREQ", "DAILY") => frequency = Some(Frequency::Daily),
                ("FREQ", "WEEKLY") => frequency = Some(Frequency::Weekly),
                ("INTERVAL", _) => interval = value.parse().ok().filter(|interval| *interval > 0)?,
                ("COUNT", _) => count = Some(value.parse().ok()?),
                ("UNTIL", _) => until = Some(last_moment(value, zone)?),
                ("BYDAY", _) => {
                    let day = |item| {
                        Weekday::from_monday_zero_offset(DAYS.iter().position(|it| *it == item)? as i8).ok()
                    };
                    days = items.map(day).collect::<Option<_>>()?;
                }
                ("BYHOUR", _) => {
                    let hour = |item: &str| item.parse().ok().filter(|hour| (0..24).contains(hour));
                    hours = items.map(hour).collect::<Option<_>>()?;
                }
                _ => return None,
            }
        }
        (count.is_some() != until.is_some()).then_some(Self {
            frequency: frequency?,
            interval,
            count,
            until,
            days,
            hours,
        })
    }

    /// `time` is so many hours after `first`.
    fn names(&self, first: DateTime, hours: i64, time: DateTime) -> bool {
        let days = (hours + i64::from(first.hour())) / 24;
        let period = match self.frequency {
            Frequency::Hourly => hours,
            Frequency::Daily => days,
            Frequency::Weekly => (days + i64::from(first.weekday().to_monday_zero_offset())) / 7,
        };
        let is_day = match self.days.is_empty() {
            true => self.frequency != Frequency::Weekly || time.weekday() == first.weekday(),
            false => self.days.contains(&time.weekday()),
        };
        let is_hour = match self.hours.is_empty() {
            true => self.frequency == Frequency::Hourly || time.hour() == first.hour(),
            false => self.hours.contains(&time.hour()),
        };
        period % self.interval == 0 && is_day && is_hour
    }
}

/// A day counts whole.
fn last_moment(text: &str, zone: &TimeZone) -> Option<DateTime> {
    let time = |text| DateTime::strptime("%Y%m%dT%H%M%S", text).ok();
    match text.strip_suffix('Z') {
        Some(universal) => Some(zone.to_datetime(TimeZone::UTC.to_timestamp(time(universal)?).ok()?)),
        None => time(text).or_else(|| Some(Date::strptime("%Y%m%d", text).ok()?.at(23, 59, 59, 0))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From Friday 26 March 2027, 07:30, two days before the clocks go forward.
    fn expanded(rule: &str) -> Result<String, BadValue> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let first = zone.to_timestamp(jiff::civil::datetime(2027, 3, 26, 7, 30, 0, 0)).unwrap();
        let show =
            |start| zone.to_datetime(Timestamp::from_second(start).unwrap()).strftime("%d %R").to_string();
        Ok(starts(rule, first.as_second(), &zone)?.into_iter().map(show).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn occurrences_keep_to_the_local_clock() {
        for (rule, expected) in [
            ("FREQ=DAILY;COUNT=3", "26 07:30, 27 07:30, 28 07:30"),
            ("freq=weekly; byday=mo,we; until=20270405", "29 07:30, 31 07:30, 05 07:30"),
            ("FREQ=WEEKLY;INTERVAL=2;BYHOUR=9;COUNT=2", "26 09:30, 09 09:30"),
            ("FREQ=HOURLY;BYDAY=SU;COUNT=4", "28 00:30, 28 01:30, 28 03:30, 28 04:30"),
            ("FREQ=HOURLY;INTERVAL=5;UNTIL=20270326T113000Z", "26 07:30, 26 12:30"),
        ] {
            assert_eq!(expanded(rule).as_deref(), Ok(expected), "{rule}");
        }
    }

    #[test]
    fn a_rule_must_end_and_name_some_time() {
        for rule in [
            "",
            "FREQ=DAILY",
            "FREQ=MONTHLY;COUNT=2",
            "FREQ=DAILY;COUNT=0",
            "FREQ=HOURLY;UNTIL=20400101",
            "FREQ=HOURLY;INTERVAL=2;BYHOUR=8;COUNT=1",
        ] {
            assert!(expanded(rule).is_err(), "{rule}");
        }
    }
}

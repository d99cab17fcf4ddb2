//! Times in the local zone, as `ctime` writes them.

use std::{cell::OnceCell, env, fs, path::Path};

use jiff::{Timestamp, tz::TimeZone};
use qorum_common::attribute::Kind;

/// The times of a job, and of its neighbours, are mostly within seconds of each other.
const REMEMBERED: usize = 32;

#[derive(Default)]
pub struct Clock {
    zone: OnceCell<TimeZone>,
    pads_days: bool,
    recent: [Option<(i64, String)>; REMEMBERED],
}

impl Clock {
    /// With a zero, as `pbs_rstat` has it.
    pub fn with_padded_days() -> Self {
        Self { pads_days: true, ..Self::default() }
    }

    /// Takes a format as `strftime` does.
    pub fn format(&self, seconds: i64, format: &str) -> String {
        let local = |time| self.zone.get_or_init(local_zone).to_datetime(time).strftime(format).to_string();
        Timestamp::from_second(seconds).map_or_else(|_| seconds.to_string(), local)
    }

    /// Takes seconds since 1970. Anything else comes back as it is.
    pub fn show<'a>(&'a mut self, value: &'a [u8]) -> &'a [u8] {
        let Some(seconds) = Kind::Time.number(value) else { return value };
        let slot = seconds as usize % REMEMBERED;
        if self.recent[slot].as_ref().is_none_or(|(known, _)| *known != seconds) {
            let format = if self.pads_days { "%a %b %d %H:%M:%S %Y" } else { "%a %b %e %H:%M:%S %Y" };
            self.recent[slot] = Some((seconds, self.format(seconds, format)));
        }
        self.recent[slot].as_ref().map_or(value, |(_, text)| text.as_bytes())
    }
}

/// jiff finds the zone by walking the whole database, which takes longer than the rest of a command.
/// So the usual places are tried first.
pub fn local_zone() -> TimeZone {
    let file = match env::var_os("TZ") {
        None => "/etc/localtime".into(),
        Some(name) => Path::new(&env::var_os("TZDIR").unwrap_or("/usr/share/zoneinfo".into())).join(name),
    };
    let rules = file.is_file().then(|| fs::read(file).ok()).flatten();
    rules.and_then(|rules| TimeZone::tzif("local", &rules).ok()).unwrap_or_else(TimeZone::system)
}

#[cfg(test)]
impl Clock {
    pub fn in_zone(zone: TimeZone) -> Self {
        Self { zone: zone.into(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_that_share_a_slot_are_each_shown_in_the_zone() {
        let mut clock = Clock::in_zone(TimeZone::fixed(jiff::tz::offset(2)));
        assert_eq!(clock.show(b"1798881373"), b"Sat Jan  2 11:16:13 2027");
        assert_eq!(clock.show(b"1798881405"), b"Sat Jan  2 11:16:45 2027");
        assert_eq!(clock.show(b"1798881373"), b"Sat Jan  2 11:16:13 2027");
        assert_eq!(clock.show(b"9223372036854775807"), b"9223372036854775807");
    }
}

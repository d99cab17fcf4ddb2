//! Lengths of time, as PBS writes them: `90`, `5:00`, `01:30:00`, and Torque's `1:00:00:00`.

use std::{fmt, str::FromStr};

use crate::{BadValue, whole_number};

/// About 68 years, so that adding one to a time cannot overflow.
const LONGEST: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Seconds(pub u64);

impl FromStr for Seconds {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let parse = || {
            let (fields, fraction) = text.split_once('.').unwrap_or((text, "0"));
            whole_number::<u64>(fraction)?;
            let mut total = u64::from(fraction.as_bytes()[0] >= b'5');
            let mut units = [1, 60, 3600, 86_400].into_iter();
            for field in fields.rsplit(':') {
                total = total.checked_add(whole_number::<u64>(field)?.checked_mul(units.next()?)?)?;
            }
            (total <= LONGEST).then_some(Self(total))
        };
        parse().ok_or_else(|| {
            BadValue::new(text, "a duration", "give seconds or hours:minutes:seconds, such as 01:30:00")
        })
    }
}

impl TryFrom<String> for Seconds {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        text.parse()
    }
}

impl From<Seconds> for String {
    fn from(seconds: Seconds) -> Self {
        seconds.to_string()
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02}:{:02}:{:02}", self.0 / 3600, self.0 / 60 % 60, self.0 % 60)
    }
}

//! What `qsig -s` takes.

use std::str::FromStr;

use crate::{BadValue, whole_number};

const LAST_SIGNAL: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Number(u32),
    Suspend,
    Resume,
}

impl FromStr for Signal {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let upper = text.to_ascii_uppercase();
        let named = |name| format!("SIG{name}").parse::<nix::sys::signal::Signal>().ok();
        let signal = match upper.strip_prefix("SIG").unwrap_or(&upper) {
            "SUSPEND" => Some(Self::Suspend),
            "RESUME" => Some(Self::Resume),
            "NULL" => Some(Self::Number(0)),
            name => whole_number(name)
                .filter(|number| *number <= LAST_SIGNAL)
                .or_else(|| named(name).map(|signal| signal as u32))
                .map(Self::Number),
        };
        let advice = "give a name such as USR1, a number up to 64, suspend or resume";
        signal.ok_or_else(|| BadValue::new(text, "a signal", advice))
    }
}

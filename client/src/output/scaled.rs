//! Sizes as narrow columns show them: rounded to a few digits.

use std::fmt;

use qorum_common::attribute::Kind;

const PREFIXES: [&str; 7] = ["", "k", "m", "g", "t", "p", "e"];

/// So many of a unit that is 1024 to the power `prefix` bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scaled {
    pub amount: u64,
    pub prefix: usize,
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Up,
    Nearest,
    Down,
}

impl Scaled {
    /// Takes a canonical size, and keeps its unit.
    pub fn parse(size: &[u8]) -> Option<Self> {
        let bytes = Kind::Size.number(size)?.unsigned_abs();
        let unit = size.strip_suffix(b"b")?;
        let prefix = PREFIXES.iter().rposition(|prefix| unit.ends_with(prefix.as_bytes()))?;
        Some(Self { amount: bytes >> (10 * prefix), prefix })
    }

    pub fn in_unit(self, prefix: usize, rounding: Rounding) -> Self {
        let (bytes, unit) = (self.amount << (10 * self.prefix), 1 << (10 * prefix));
        let amount = match rounding {
            Rounding::Up => bytes.div_ceil(unit),
            Rounding::Down => bytes / unit,
            Rounding::Nearest => bytes.saturating_add(unit / 2) / unit,
        };
        Self { amount, prefix }
    }

    /// Takes larger units until the amount is at most `most`.
    pub fn within(mut self, most: u64, rounding: Rounding) -> Self {
        while self.amount > most && self.prefix + 1 < PREFIXES.len() {
            self = self.in_unit(self.prefix + 1, rounding);
        }
        self
    }
}

impl fmt::Display for Scaled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}b", self.amount, PREFIXES[self.prefix])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_keeps_its_unit_until_it_has_too_many_digits() {
        let shown = |size: &str, most, rounding| {
            Scaled::parse(size.as_bytes()).unwrap().within(most, rounding).to_string()
        };
        assert_eq!(shown("4608mb", 9999, Rounding::Up), "4608mb");
        assert_eq!(shown("10241mb", 9999, Rounding::Up), "11gb");
        assert_eq!(shown("10241mb", 999, Rounding::Nearest), "10gb");
        assert_eq!(shown("100b", 999, Rounding::Nearest), "100b");
        assert_eq!(shown("9223372036854775807b", 999, Rounding::Up), "8eb");
    }
}

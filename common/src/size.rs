//! Amounts of memory or disk, as PBS writes them: `512mb`, `2GB`, `100kw`.

use std::{fmt, str::FromStr};

use crate::{BadValue, whole_number};

const PREFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];
const WORD_BYTES: u64 = 8;

/// A number of bytes, with the unit that it is shown in.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size {
    bytes: u64,
    /// An index into `PREFIXES`.
    prefix: usize,
}

impl Size {
    /// In the largest unit that holds it exactly.
    pub fn from_bytes(bytes: u64) -> Self {
        let prefix = if bytes == 0 { 1 } else { bytes.trailing_zeros() as usize / 10 };
        Self { bytes, prefix: prefix.min(PREFIXES.len() - 1) }
    }

    /// In kilobytes, rounded up, as PBS shows what is used or assigned.
    pub fn in_kb(bytes: u64) -> Self {
        Self { bytes, prefix: 1 }
    }

    pub fn bytes(self) -> u64 {
        self.bytes
    }

    /// A total keeps the smallest unit of its parts: twice `512mb` is `1024mb`.
    pub fn total(parts: impl IntoIterator<Item = (Self, u32)>) -> Option<Self> {
        parts.into_iter().try_fold(Self { bytes: 0, prefix: PREFIXES.len() - 1 }, |sum, (size, count)| {
            let bytes = sum.bytes.checked_add(size.bytes.checked_mul(count.into())?)?;
            (bytes <= i64::MAX as u64).then_some(Self { bytes, prefix: sum.prefix.min(size.prefix) })
        })
    }
}

impl FromStr for Size {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let parse = || {
            let (digits, unit) =
                text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
            let unit = unit.to_ascii_lowercase();
            let (prefix, scale) = match unit.strip_suffix('w') {
                Some(prefix) => (prefix, WORD_BYTES),
                None => (unit.strip_suffix('b').unwrap_or(&unit), 1),
            };
            let prefix = PREFIXES.iter().position(|known| *known == prefix)?;
            let bytes = whole_number::<u64>(digits)?.checked_mul(scale << (10 * prefix))?;
            (bytes <= i64::MAX as u64).then_some(Self { bytes, prefix })
        };
        parse().ok_or_else(|| {
            BadValue::new(text, "a size", "give a whole number and b, kb, mb, gb, tb or pb, such as 1500mb")
        })
    }
}

impl PartialEq for Size {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl TryFrom<String> for Size {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        text.parse()
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.to_string()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}b", self.bytes.div_ceil(1 << (10 * self.prefix)), PREFIXES[self.prefix])
    }
}

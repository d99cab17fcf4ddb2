//! The types of attribute and resource values.

use std::cmp::Ordering;

use bstr::ByteSlice;

use crate::{
    BadValue, duration::Seconds, indices::Indices, place::Place, select::Select, size::Size, split_at_byte,
};

const JOB_NAME_BYTES: usize = 236;
const PATH_BYTES: usize = 4096;
/// Labels, and lists of shells or addresses. Each subjob's launch and history gets a copy.
const LABEL_BYTES: usize = 4096;
const TEXT_BYTES: usize = 256 << 10;
/// A float is counted in millionths, so that sums are exact.
const FLOAT_SCALE: f64 = 1e6;
const LARGEST_FLOAT: f64 = 1e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// `True` or `False`.
    Boolean,
    /// A whole number that is not negative.
    Count,
    Between(i64, i64),
    /// Not negative, with six decimals at most.
    Float,
    Size,
    /// `HH:MM:SS`.
    Duration,
    /// Seconds since 1970. Commands show it in the local time zone.
    Time,
    /// Any bytes but zero.
    Text,
    /// A short text.
    Label,
    /// Letters, digits and `-_.`.
    Word,
    /// Text on one line.
    Phrase,
    /// Phrases joined by commas.
    Phrases,
    JobName,
    /// `[host:]/absolute/path`, or `host:path` from the home folder. The server fills in a missing host.
    Path,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// One of these words, or the start of just one.
    Shortened(&'static [&'static str]),
    /// Any of these letters, or `n` for none.
    Letters(&'static str),
    /// Of a site's resource.
    Flags,
    Checkpoint,
    /// As in [`crate::depend`].
    Dependencies,
    /// `user@host` items joined by commas; the host may be `*` or `*.domain`.
    Users,
    /// Mail addresses joined by commas.
    Addresses,
    /// `/path[@host]` items joined by commas.
    Shells,
    /// As in [`crate::staging`].
    Staging,
    /// Up to four octal digits.
    Umask,
    /// As in [`crate::environment`].
    Environment,
    Indices,
    Select,
    Place,
    /// Users, groups or hosts joined by commas. A `-` before one keeps it out.
    Access,
    /// Queues joined by commas.
    Destinations,
    /// As in [`crate::entity_limits`], with values of this kind, or of any.
    Limits(Option<&'static Kind>),
    /// As in [`crate::scores`], with these names or with any.
    Scores(&'static [&'static str]),
    /// As in [`crate::preemption`].
    PreemptionLevels,
    /// A value for each of several resources.
    Resources,
    /// Limits for each of several resources.
    ResourceLimits,
}

impl Kind {
    /// Whether JSON shows it as a number.
    pub fn is_bare_number(self) -> bool {
        matches!(self, Self::Count | Self::Between(..) | Self::Float)
    }

    pub fn is_number(self) -> bool {
        self.is_bare_number() || matches!(self, Self::Time | Self::Size | Self::Duration)
    }

    /// Whether it is items joined by commas, which `+=` and `-=` add and remove.
    pub fn is_list(self) -> bool {
        matches!(
            self,
            Self::Users
                | Self::Addresses
                | Self::Shells
                | Self::Phrases
                | Self::Access
                | Self::Destinations
                | Self::Limits(_)
                | Self::Scores(_)
        )
    }

    /// Whether it is a list in which an item replaces another with the same name.
    pub fn has_named_items(self) -> bool {
        matches!(self, Self::Limits(_) | Self::Scores(_))
    }

    pub fn lists_resources(self) -> bool {
        matches!(self, Self::Resources | Self::ResourceLimits)
    }

    /// Checks a value, and gives the form in which it is stored and shown.
    pub fn canonical(self, value: &[u8]) -> Result<Vec<u8>, BadValue> {
        let bad = |what, advice| Err(BadValue::new(value, what, advice));
        match self {
            Self::Text if value.len() > TEXT_BYTES || value.contains(&0) => {
                bad("usable text", "give at most 256 KiB, with no zero byte")
            }
            Self::Label | Self::Addresses | Self::Shells
                if value.len() > LABEL_BYTES || value.contains(&0) =>
            {
                bad("usable text", "give at most 4096 bytes, with no zero byte")
            }
            Self::Path if !is_path(value) => bad("a path", "give [host:]/path, of at most 4096 bytes"),
            Self::Staging if value.len() > TEXT_BYTES => bad("a usable list", "give at most 256 KiB"),
            Self::Staging => crate::staging::parse(value).map(|_| value.to_vec()),
            Self::Text | Self::Label | Self::Path | Self::Environment => Ok(value.to_vec()),
            _ => self.canonical_text(&value.to_str_lossy()).map(String::into_bytes),
        }
    }

    pub(crate) fn canonical_text(self, text: &str) -> Result<String, BadValue> {
        let check = |holds: bool, what: &str, advice: &str| match holds {
            true => Ok(text.to_owned()),
            false => Err(BadValue::new(text, what, advice)),
        };
        match self {
            Self::Boolean => match text.to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" => Ok("True".into()),
                "false" | "f" | "no" | "n" | "0" => Ok("False".into()),
                _ => Err(BadValue::new(text, "a boolean", "give True or False")),
            },
            Self::Count => integer(text, 0, i32::MAX.into()),
            Self::Between(least, most) => integer(text, least, most),
            Self::Time => integer(text, 0, i64::MAX),
            Self::Float => match self.number(text.as_bytes()) {
                Some(number) => Ok(self.show_number(number)),
                None => Err(BadValue::new(text, "allowed here", "give a number from 0 to 1e9, such as 4.8")),
            },
            Self::Phrase => {
                check(is_phrase(text, TEXT_BYTES), "usable text", "give one line that is not empty")
            }
            Self::Phrases => items(text, "usable text", "give one line that is not empty", |item| {
                is_phrase(item, LABEL_BYTES)
            }),
            Self::Flags => check(
                !text.is_empty() && text.chars().all(|flag| "fhimnqr".contains(flag)),
                "a set of flags",
                "give h, nh or q",
            ),
            Self::Checkpoint => {
                let is_interval = ["c=", "w="]
                    .iter()
                    .any(|start| text.strip_prefix(start).and_then(crate::whole_number::<u32>).is_some());
                let is_word = ["n", "s", "c", "w", "u", "none"].contains(&text);
                check(
                    is_interval || is_word,
                    "a checkpoint setting",
                    "give n, s, u, c[=minutes] or w[=minutes]",
                )
            }
            Self::Dependencies => crate::depend::parse(text).map(|_| text.to_owned()),
            Self::Size => Ok(text.parse::<Size>()?.to_string()),
            Self::Duration => Ok(text.parse::<Seconds>()?.to_string()),
            Self::Word => check(is_made_of(text, "-_.", 255), "a name", "use letters, digits and -_."),
            Self::JobName => check(
                is_made_of(text, "-_+.", JOB_NAME_BYTES),
                "a job name",
                "use at most 236 letters, digits and -_+.",
            ),
            Self::Choice(words) => choice(text, words, |word, typed| word == typed),
            Self::Shortened(words) => choice(text, words, |word, typed| word.starts_with(typed)),
            Self::Letters(allowed) => {
                let holds =
                    text == "n" || (!text.is_empty() && text.chars().all(|letter| allowed.contains(letter)));
                check(holds, "a set of letters", &format!("give any of {allowed}, or n for none"))?;
                Ok(text
                    .char_indices()
                    .filter(|(at, letter)| !text[..*at].contains(*letter))
                    .map(|(_, c)| c)
                    .collect())
            }
            Self::Users => items(text, "a user", "give user@host, user@*.domain or user@*", |item| {
                let (user, host) = item.split_once('@').unwrap_or((item, "*"));
                is_made_of(user, "-_.$", 255) && is_made_of(host, "-_.*", 255)
            }),
            Self::Addresses => items(text, "a mail address", "give user or user@host", |item| {
                is_made_of(item, "-_.+@%=", 320) && !item.starts_with(['-', '@'])
            }),
            Self::Shells => items(text, "a shell", "give an absolute path, such as /bin/bash", |item| {
                item.starts_with('/') && item.len() <= PATH_BYTES && !item.contains(char::is_control)
            }),
            Self::Indices => text.parse::<Indices>().map(|_| text.to_owned()),
            Self::Select => {
                text.parse::<Select>().map(|_| text.to_owned()).map_err(|bad| BadValue(bad.advice))
            }
            Self::Place => text.parse::<Place>().map(|_| text.to_ascii_lowercase()),
            Self::Access => {
                items(text, "a name", "give user, user@host, group or host; a host may be *.domain", |item| {
                    item.split('@').all(|part| is_made_of(part, "-+_.$*", 255))
                        && item.matches('@').count() < 2
                })
            }
            Self::Destinations => items(text, "a queue", "give queue or queue@server", |item| {
                item.split('@').all(|part| is_made_of(part, "-_.", 255)) && item.matches('@').count() < 2
            }),
            Self::Limits(values) => crate::entity_limits::canonical(text, values.copied()),
            Self::Scores(names) => crate::scores::canonical(text, names, true),
            Self::PreemptionLevels => crate::preemption::levels(text).map(|_| text.to_ascii_lowercase()),
            Self::Resources | Self::ResourceLimits => {
                check(false, "a value for a resource", "name the resource after a dot")
            }
            Self::Umask => {
                let is_octal =
                    is_made_of(text, "", 4) && u32::from_str_radix(text, 8).is_ok_and(|mask| mask <= 0o777);
                check(is_octal, "a umask", "give octal digits, such as 022")
            }
            Self::Text | Self::Label | Self::Path | Self::Environment | Self::Staging => Ok(text.to_owned()),
        }
    }

    /// The value of an integer or a time, a size in bytes, a duration in seconds, or a float in millionths.
    pub fn number(self, value: &[u8]) -> Option<i64> {
        let text = str::from_utf8(value).ok()?;
        match self {
            Self::Count | Self::Between(..) | Self::Time => text.parse().ok(),
            Self::Float => {
                let number = text.parse().ok().filter(|number| (0.0..=LARGEST_FLOAT).contains(number));
                number.map(|number: f64| (number * FLOAT_SCALE + 0.5) as i64)
            }
            Self::Size => text.parse::<Size>().ok().map(|size| size.bytes() as i64),
            Self::Duration => text.parse::<Seconds>().ok().map(|seconds| seconds.0 as i64),
            _ => None,
        }
    }

    /// The reverse of [`Self::number`].
    pub fn show_number(self, number: i64) -> String {
        match (self, u64::try_from(number)) {
            (Self::Size, Ok(bytes)) => Size::from_bytes(bytes).to_string(),
            (Self::Duration, Ok(seconds)) => Seconds(seconds).to_string(),
            (Self::Float, _) => (number as f64 / FLOAT_SCALE).to_string(),
            _ => number.to_string(),
        }
    }

    pub fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        if self.is_number() { self.number(left).cmp(&self.number(right)) } else { left.cmp(right) }
    }
}

fn integer(text: &str, least: i64, most: i64) -> Result<String, BadValue> {
    match text.parse::<i64>() {
        Ok(number) if (least..=most).contains(&number) => Ok(number.to_string()),
        _ => Err(BadValue::new(text, "allowed here", &format!("give a whole number from {least} to {most}"))),
    }
}

fn choice(text: &str, words: &[&str], means: fn(&str, &str) -> bool) -> Result<String, BadValue> {
    let lower = text.to_ascii_lowercase();
    let mut matching =
        words.iter().filter(|word| !text.is_empty() && means(&word.to_ascii_lowercase(), &lower));
    match (matching.next(), matching.next()) {
        (Some(word), None) => Ok((*word).to_owned()),
        _ => Err(BadValue::new(text, "allowed here", &format!("give {}", words.join(" or ")))),
    }
}

fn items(text: &str, what: &str, advice: &str, is_good: impl Fn(&str) -> bool) -> Result<String, BadValue> {
    let items: Vec<&str> = text.split(',').map(str::trim).collect();
    match items.iter().find(|item| !is_good(item)) {
        Some(item) => Err(BadValue::new(item, what, advice)),
        None => Ok(items.join(",")),
    }
}

fn is_made_of(text: &str, punctuation: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_phrase(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && !text.contains(char::is_control)
}

fn is_path(value: &[u8]) -> bool {
    let path = match split_at_byte(value, b':') {
        _ if value.starts_with(b"/") => value,
        Some((host, path)) if is_made_of(&host.to_str_lossy(), "-_.", 255) => path,
        _ => return false,
    };
    !path.is_empty() && path.len() <= PATH_BYTES && !path.contains(&0)
}

//! The vocabulary that Qorum's daemons and commands share.

pub mod attribute;
pub mod catalogue;
pub mod clock;
pub mod config;
pub mod connection;
pub mod depend;
pub mod duration;
pub mod entity_limits;
pub mod environment;
pub mod error;
pub mod exit_status;
pub mod files;
pub mod frame;
pub mod heads;
pub mod identity;
pub mod indices;
pub mod job_id;
pub mod limits;
pub mod link;
pub mod owner;
pub mod path_variables;
pub mod place;
pub mod preemption;
pub mod priority;
pub mod recurrence;
pub mod resource;
pub mod scores;
pub mod select;
pub mod signal;
pub mod size;
pub mod spreadsheet;
pub mod staging;
pub mod story;
pub mod torque;
pub mod transfer;
pub mod waste;
pub mod x11;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

/// The PBS release whose commands we speak. Tools parse it.
pub const PBS_VERSION: &str = "23.06.06";

/// A value that does not parse. The text repeats it and says what would work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(pub String);

impl BadValue {
    pub fn new(text: impl AsRef<[u8]>, what: &str, advice: &str) -> Self {
        Self(format!("{} is not {what}: {advice}", quoted(text)))
    }
}

/// How much of a user's text a message repeats.
const SHOWN_BYTES: usize = 120;

/// A user's text as it may appear in a message: short, in quotes, with control bytes made visible.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    match text.as_ref().split_at_checked(SHOWN_BYTES) {
        Some((start, [_, ..])) => format!("{:?}...", bstr::BStr::new(start)),
        _ => format!("{:?}", bstr::BStr::new(text.as_ref())),
    }
}

/// Like [`quoted`], for PBS's own line, which has no quotes.
pub fn unquoted(name: &str) -> impl std::fmt::Display {
    name[..name.floor_char_boundary(SHOWN_BYTES)].escape_debug()
}

/// For logs that tools split at blanks: those, quotes and control bytes become `%` and two digits.
pub fn one_word(text: &[u8]) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%').add(b';');
    percent_encode(text, ESCAPED)
}

/// Undoes [`one_word`].
pub fn from_one_word(word: &[u8]) -> String {
    percent_decode(word).decode_utf8_lossy().into()
}

/// The name that someone who mistyped most likely meant, if one is close.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed[..typed.floor_char_boundary(SHOWN_BYTES)].to_ascii_lowercase();
    let distance = |name: &str| match name.to_ascii_lowercase() {
        name if name.len().min(typed.len()) >= 3
            && (name.starts_with(&typed) || typed.starts_with(&name)) =>
        {
            strsim::osa_distance(&typed, &name).min(2)
        }
        name => strsim::osa_distance(&typed, &name),
    };
    let (distance, name) = names.map(|name| (distance(name), name)).min()?;
    (distance <= typed.len().div_ceil(2).min(2)).then_some(name)
}

/// At the first such byte. bstr's searches first ask the processor what it supports, which in a virtual
/// machine is a fiftieth of a whole command.
pub fn split_at_byte(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    text.iter().position(|byte| *byte == separator).map(|at| (&text[..at], &text[at + 1..]))
}

/// Differs from call to call, and is no secret.
pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// Digits only: `str::parse` would also take a sign.
fn whole_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

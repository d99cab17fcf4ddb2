//! Job ids, as the server keeps them and as people type them.

use std::{fmt, str::FromStr};

use qorum_proto::RunId;

use crate::{BadValue, indices::Indices, whole_number};

/// A job, an array, or with an index one subjob. An array sorts just before its subjobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    pub sequence: u64,
    pub index: Option<u32>,
}

impl JobId {
    pub const fn whole(sequence: u64) -> Self {
        Self { sequence, index: None }
    }

    pub const fn subjob(sequence: u64, index: u32) -> Self {
        Self { sequence, index: Some(index) }
    }

    /// The array that a subjob belongs to.
    pub const fn array(self) -> Self {
        Self::whole(self.sequence)
    }

    /// `7.head`, `7[].head` or `7[3].head`.
    pub fn text(self, is_array: bool, server: &str) -> String {
        let mut digits = itoa::Buffer::new();
        let mut text = String::with_capacity(server.len() + 20);
        text.push_str(digits.format(self.sequence));
        match self.index {
            Some(index) => text.extend(["[", digits.format(index), "]"]),
            None if is_array => text.push_str("[]"),
            None => {}
        }
        text.extend([".", server]);
        text
    }
}

/// One attempt to run a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Run {
    pub job: JobId,
    pub number: u32,
}

impl From<RunId> for Run {
    fn from(RunId { sequence, index, number }: RunId) -> Self {
        Self { job: JobId { sequence, index }, number }
    }
}

impl From<Run> for RunId {
    fn from(Run { job, number }: Run) -> Self {
        Self { sequence: job.sequence, index: job.index, number }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.job.index {
            Some(index) => write!(f, "{}[{index}]#{}", self.job.sequence, self.number),
            None => write!(f, "{}#{}", self.job.sequence, self.number),
        }
    }
}

/// A job id as typed: `7`, `7.head`, `7[].head`, `7[2-9]`, `7.head@head`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRef<'a> {
    pub sequence: u64,
    /// None for a whole job or array, with or without `[]`.
    pub subjobs: Option<Indices>,
    /// Empty where left out.
    pub server: &'a str,
    pub at_server: &'a str,
}

impl<'a> JobRef<'a> {
    pub fn parse(text: &'a str) -> Result<Self, BadValue> {
        let parse = || {
            let (digits, mut rest) =
                text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
            let mut subjobs = None;
            if let Some(bracketed) = rest.strip_prefix('[') {
                let inside;
                (inside, rest) = bracketed.split_once(']')?;
                subjobs = (!inside.is_empty()).then(|| Indices::from_str(inside)).transpose().ok()?;
            }
            let (server, at_server) = rest.split_once('@').unwrap_or((rest, ""));
            let server = if server.is_empty() { server } else { server.strip_prefix('.')? };
            let is_name =
                |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:".contains(&b));
            (is_name(server) && is_name(at_server)).then_some(Self {
                sequence: whole_number(digits)?,
                subjobs,
                server,
                at_server,
            })
        };
        parse().ok_or_else(|| BadValue::new(text, "a job id", "give one such as 12, 12.head, 12[] or 12[3]"))
    }

    pub fn is_on(&self, server: &str) -> bool {
        names_server(self.server, server) && names_server(self.at_server, server)
    }
}

/// Whether a typed name means this server: it is left out, or one name is the other less a domain.
pub fn names_server(typed: &str, server: &str) -> bool {
    let typed = typed.split_once(':').map_or(typed, |(name, _port)| name);
    typed.is_empty() || typed.split('.').zip(server.split('.')).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

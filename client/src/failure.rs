//! An error as a command reports it: PBS's first line and exit status, then our advice.

use std::io::{self, ErrorKind};

use qorum_common::{connection::CallError, error};
use qorum_proto::Refusal;

const USAGE_STATUS: u8 = 2;
const UNREACHABLE_STATUS: u8 = 255;
/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE_STATUS: u8 = 141;

#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    pub status: u8,
    /// What follows `COMMAND: `. If it is empty, there is no such line.
    pub message: String,
    pub advice: String,
    pub shows_usage: bool,
}

impl Failure {
    pub fn new(status: u8, message: impl ToString, advice: impl ToString) -> Self {
        Self { status, message: message.to_string(), advice: advice.to_string(), shows_usage: false }
    }

    pub fn usage(message: impl ToString, advice: impl ToString) -> Self {
        Self { shows_usage: true, ..Self::new(USAGE_STATUS, message, advice) }
    }

    pub fn illegal_value(letter: char, why: impl std::fmt::Display) -> Self {
        Self::usage(format!("illegal -{letter} value"), format!("-{letter}: {why}"))
    }

    pub fn illegal_long_value(name: &str, why: impl std::fmt::Display) -> Self {
        Self::usage(format!("illegal --{name} value"), why)
    }

    /// For something that PBS or Torque has and Qorum has not.
    pub fn unsupported(what: impl std::fmt::Display, advice: impl ToString) -> Self {
        Self::new(USAGE_STATUS, format!("{what} is not supported"), advice)
    }

    pub fn unreachable(error: impl ToString) -> Self {
        let text = error.to_string();
        let (message, advice) = text.split_once('\n').unwrap_or((&text, ""));
        Self::new(UNREACHABLE_STATUS, message, advice)
    }

    /// A refusal in a command's own wording.
    pub fn refused(refusal: &Refusal, message: impl ToString) -> Self {
        if refusal.code == error::NO_SERVER.code {
            return Self::new(UNREACHABLE_STATUS, &refusal.message, &refusal.advice);
        }
        Self::new((refusal.code as u8).max(1), message, &refusal.advice)
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    /// Starts the advice with where the fault is, such as a line of a script.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { advice: format!("{place}: {}", self.advice), shows_usage: false, ..self }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::refused(&refusal, &refusal.message)
    }
}

/// For errors of writing to standard output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Self::new(CLOSED_PIPE_STATUS, "", ""),
            _ => Self::new(1, format!("cannot write to standard output: {error}"), ""),
        }
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Output(error) => error.into(),
            unreachable => Self::unreachable(unreachable),
        }
    }
}

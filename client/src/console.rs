//! What every command has around it: `--help`, `--version`, its output, its errors and its exit status.

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use qorum_common::connection::Connection;

use crate::{
    failure::Failure,
    output::{Output, visible},
    version_text,
};

pub struct Manual {
    pub name: &'static str,
    pub summary: &'static str,
    pub usage: &'static str,
    /// The options and examples that `--help` adds to the usage.
    pub help: &'static str,
}

pub struct Console {
    pub out: Output,
    pub connection: Connection,
    /// Errors set the exit status and print nothing.
    pub quiet: bool,
    /// That of the last error.
    pub status: u8,
    manual: &'static Manual,
    last_advice: String,
}

type Body = fn(Vec<OsString>, &mut Console) -> Result<(), Failure>;

pub fn run(manual: &'static Manual, body: Body, arguments: Vec<OsString>) -> ExitCode {
    let mut console = Console::new(manual);
    let asks_for = |option| arguments.iter().take_while(|word| *word != "--").any(|word| word == option);
    if asks_for("--version") {
        console.out.push(version_text());
    } else if asks_for("--help") {
        console.out.push(format!("{}.\n\n{}\n{}", manual.summary, usage(manual), manual.help));
    } else if let Err(failure) = body(arguments, &mut console) {
        console.report(failure);
    }
    if let Err(error) = console.out.flush() {
        console.report(error.into());
    }
    ExitCode::from(console.status)
}

fn usage(Manual { name, usage, .. }: &Manual) -> String {
    format!("usage: {usage}\n       {name} --version | --help\n")
}

impl Console {
    pub fn new(manual: &'static Manual) -> Self {
        let connection = Connection::from_environment().with_default_server();
        Self {
            out: Output::default(),
            connection,
            quiet: false,
            status: 0,
            manual,
            last_advice: String::new(),
        }
    }

    pub fn report(&mut self, mut failure: Failure) {
        if !failure.message.is_empty() {
            failure.message = format!("{}: {}", self.manual.name, failure.message);
        }
        self.report_unnamed(failure);
    }

    /// A line on standard error that leaves the exit status as it is.
    pub fn note(&mut self, message: impl ToString) {
        self.report(Failure::new(self.status, message, ""));
    }

    /// For the messages that PBS does not start with the command's name.
    pub fn report_unnamed(&mut self, Failure { status, message, advice, shows_usage }: Failure) {
        self.status = status;
        let mut text = Vec::new();
        if !message.is_empty() {
            text.extend([&visible(message.as_bytes()), &b"\n"[..]].concat());
        }
        // The usage comes first only where PBS's first line is the usage.
        let usage = if shows_usage { usage(self.manual) } else { String::new() };
        let (before, after) = if message.is_empty() { (&*usage, "") } else { ("", &*usage) };
        text.extend(before.as_bytes());
        // Thousands of jobs may be refused for one cause. The indent keeps advice from tools that look for errors.
        if !advice.is_empty() && advice != self.last_advice {
            advice.lines().for_each(|line| text.extend([b"  ", &*visible(line.as_bytes()), b"\n"].concat()));
            self.last_advice = advice;
        }
        text.extend(after.as_bytes());
        if !self.quiet {
            // There is nowhere left to tell of a failure to write an error.
            let _ = io::stderr().write_all(&text);
        }
    }
}

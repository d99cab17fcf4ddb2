//! Reads a job's script.

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal, Read, Write},
    path::Path,
};

use bstr::ByteSlice;
use qorum_common::{attribute::Kind, error, limits, quoted};

use crate::{failure::Failure, input};

/// PBS's own limit, which leaves room for the suffix of an output file.
const JOB_NAME_CHARACTERS: usize = 230;

pub struct Script<'a> {
    pub text: Vec<u8>,
    /// None for standard input.
    pub file: Option<&'a Path>,
}

impl<'a> Script<'a> {
    pub fn from_stdin() -> Result<Self, Failure> {
        if io::stdin().is_terminal() {
            let _ = writeln!(io::stderr(), "Type the job's script, and end it with Ctrl-D.");
        }
        Self::read(io::stdin(), None)
    }

    pub fn from_file(path: &'a Path) -> Result<Self, Failure> {
        let file = File::open(path).map_err(|error| {
            let (status, what) = match error.kind() {
                ErrorKind::PermissionDenied => (8, "opening script file:"),
                _ => (1, "script file:"),
            };
            let cause = nix::errno::Errno::from_raw(error.raw_os_error().unwrap_or(0)).desc();
            let advice = format!(
                "cannot open {}; to run a program, put -- before it",
                quoted(path.as_os_str().as_encoded_bytes())
            );
            Failure::new(status, format!("{what}: {cause}"), advice)
        })?;
        Self::read(file, Some(path))
    }

    fn read(source: impl Read, file: Option<&'a Path>) -> Result<Self, Failure> {
        let text = input::read_at_most(source, limits::SCRIPT_BYTES).map_err(|error| match error.kind() {
            ErrorKind::IsADirectory => Failure::new(1, "script not a file", "it is a folder"),
            _ => Failure::new(1, "error reading script file", error),
        })?;
        let text = text.ok_or_else(|| {
            error::SCRIPT_TOO_LARGE
                .because(format!("a script may have {} MiB at most", limits::SCRIPT_BYTES >> 20))
        })?;
        Ok(Self { text: put_right(text)?, file })
    }

    /// The file's name, with `_` for whatever a job's name cannot hold.
    pub fn job_name(&self) -> Option<String> {
        let allowed =
            |character: char| Kind::JobName.canonical(character.encode_utf8(&mut [0; 4]).as_bytes()).is_ok();
        let name = self.file?.file_name()?.to_string_lossy();
        Some(name.chars().take(JOB_NAME_CHARACTERS).map(|it| if allowed(it) { it } else { '_' }).collect())
    }

    /// For messages.
    pub fn place(&self, line: usize) -> String {
        match self.file {
            Some(file) => format!("{}, line {line}", file.to_string_lossy().escape_debug()),
            None => format!("the script, line {line}"),
        }
    }
}

/// Undoes what Windows editors add, which no shell takes. A script with a binary payload is left alone.
fn put_right(mut text: Vec<u8>) -> Result<Vec<u8>, Failure> {
    let unreadable = |what, advice| Err(Failure::new(1, format!("script {what}"), advice));
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        return unreadable("is in UTF-16", "no shell reads that: save it as UTF-8");
    }
    if text.starts_with("\u{feff}".as_bytes()) {
        text.drain(..'\u{feff}'.len_utf8());
    }
    if !text.contains(&b'\r') || text.contains(&0) {
        return Ok(text);
    }
    if !text.contains(&b'\n') {
        return unreadable(
            "has CR line ends",
            "a shell would take it for one line: save it with LF line ends",
        );
    }
    Ok(text.replace("\r\n", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_script_is_put_right() {
        assert_eq!(
            put_right("\u{feff}#!/bin/sh\r\nprintf 'a\rb'\r\n".into()).unwrap(),
            b"#!/bin/sh\nprintf 'a\rb'\n"
        );
    }

    #[test]
    fn other_bytes_are_kept() {
        for text in [b"echo caf\xe9\n".as_slice(), b"tail -n +2 $0\n\0\r\n\xff", b"no line end", b""] {
            assert_eq!(put_right(text.to_vec()).unwrap(), text);
        }
    }

    #[test]
    fn what_no_shell_could_run_is_refused() {
        assert_eq!(put_right(b"\xff\xfe#\0!\0".into()).unwrap_err().message, "script is in UTF-16");
        assert_eq!(put_right(b"#!/bin/sh\rtrue\r".into()).unwrap_err().message, "script has CR line ends");
    }

    #[test]
    fn an_endless_script_is_refused() {
        let failure = Script::read(io::repeat(b'y'), None).err().unwrap();
        assert_eq!(failure.message, error::SCRIPT_TOO_LARGE.text);
    }

    #[test]
    fn any_file_name_gives_a_job_name() {
        let name = |path: &str| Script { text: Vec::new(), file: Some(Path::new(path)) }.job_name().unwrap();
        assert_eq!(name("work/.task.run"), ".task.run");
        assert_eq!(name("/my café (2).sh"), "my_caf___2_.sh");
        assert_eq!(name(&"x".repeat(255)), "x".repeat(JOB_NAME_CHARACTERS));
    }
}

//! Splits `qmgr`'s input into commands.

use std::io::{BufRead, Read};

use qorum_common::limits;

use crate::failure::Failure;

/// The commands of the next line and of those that continue it, without comments. None at the end.
pub fn read(input: &mut impl BufRead, lines_read: &mut usize) -> Result<Option<Vec<Vec<u8>>>, Failure> {
    let unreadable = |why: String| Failure::new(1, "cannot read commands", why);
    let mut splitter = Splitter::default();
    let mut room = limits::SETTINGS_BYTES;
    loop {
        let mut line = Vec::new();
        let length = input.by_ref().take(room as u64).read_until(b'\n', &mut line);
        room -= length.map_err(|error| unreadable(error.to_string()))?;
        *lines_read += 1;
        if room == 0 {
            return Err(unreadable(format!(
                "line {lines_read} is longer than {} MiB",
                limits::SETTINGS_BYTES >> 20
            )));
        }
        if line.is_empty() && room == limits::SETTINGS_BYTES {
            return Ok(None);
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        // A lone CR ends a line too, or a first comment would hide all the rest.
        let mut is_continued = false;
        for line in line.trim_ascii_end().split(|byte| *byte == b'\r') {
            is_continued = splitter.add(line.trim_ascii_end());
            if !is_continued {
                splitter.end_command();
            }
        }
        if !is_continued {
            return Ok(Some(splitter.commands));
        }
    }
}

#[derive(Default)]
struct Splitter {
    commands: Vec<Vec<u8>>,
    command: Vec<u8>,
    quote: Option<u8>,
}

impl Splitter {
    /// Says whether the line is continued.
    fn add(&mut self, line: &[u8]) -> bool {
        let continued = line.strip_suffix(b"\\");
        for &byte in continued.unwrap_or(line) {
            match (byte, self.quote) {
                (b'#', None) if self.command.last().is_none_or(u8::is_ascii_whitespace) => return false,
                (b';', None) => {
                    self.end_command();
                    continue;
                }
                (b'"' | b'\'', None) => self.quote = Some(byte),
                (_, Some(open)) if byte == open => self.quote = None,
                _ => {}
            }
            self.command.push(byte);
        }
        continued.is_some()
    }

    fn end_command(&mut self) {
        self.quote = None;
        let command = std::mem::take(&mut self.command);
        if !command.trim_ascii().is_empty() {
            self.commands.push(command.trim_ascii().to_vec());
        }
    }
}

#[cfg(test)]
pub fn commands(mut input: &[u8]) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| read(&mut input, &mut 0).unwrap()).flatten().collect()
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn semicolons_comments_and_continuations_count_only_outside_quotes() {
        let input = "\u{feff}# it's a note \\\r\nc q a; c q b;# two\n\ns q a x = 1, \\\r\n  y = rack#7\ns s comment = 'a; # b' \\";
        let expected = ["c q a", "c q b", "s q a x = 1,   y = rack#7", "s s comment = 'a; # b'"];
        assert_eq!(commands(input.as_bytes()), expected.map(Vec::from));
    }

    #[test]
    fn a_lone_cr_ends_a_line() {
        assert_eq!(commands(b"# note\rc q a \\\rx=1\rl s\r"), ["c q a x=1", "l s"].map(Vec::from));
    }

    #[test]
    fn an_endless_line_is_refused() {
        let failure = read(&mut io::BufReader::new(io::repeat(b'y')), &mut 0).unwrap_err();
        assert_eq!(failure.advice, "line 1 is longer than 2 MiB");
    }
}

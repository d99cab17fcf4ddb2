//! Standard output, and the forms that listings take on it.
//!
//! Rows are written straight into one buffer, which is emptied whenever it fills. So a listing of any
//! length takes the same memory, and few system calls.

pub mod clock;
pub mod details;
pub mod json;
pub mod records;
pub mod scaled;
pub mod table;

use std::{
    borrow::Cow,
    io::{self, Write},
};

use bstr::ByteVec;

const FULL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Output {
    buffer: Vec<u8>,
    /// For a person. A tool needs them whole.
    pub cuts_ids: bool,
}

impl Output {
    #[inline]
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        self.buffer.extend_from_slice(text.as_ref());
    }

    #[inline]
    pub fn repeat(&mut self, byte: u8, count: usize) {
        self.buffer.resize(self.buffer.len() + count, byte);
    }

    pub fn line(&mut self, text: impl AsRef<[u8]>) {
        self.push(text);
        self.push("\n");
    }

    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= FULL_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(&self.buffer).and_then(|()| stdout.flush());
        self.buffer.clear();
        written
    }

    #[cfg(test)]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.buffer).unwrap()
    }
}

/// A user's text as valid UTF-8 that can neither start a line nor command a terminal.
#[inline]
pub fn visible(text: &[u8]) -> Cow<'_, [u8]> {
    if all_bytes(text, is_printable_ascii) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(with_controls_spelled(text))
    }
}

fn with_controls_spelled(text: &[u8]) -> Vec<u8> {
    let mut shown = Vec::new();
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' => shown.push_str("\\n"),
                '\x0c' => shown.push_str("\\f"),
                _ if character.is_ascii_control() => shown.extend([b'^', character as u8 ^ 0x40]),
                _ if character.is_control() => shown.push_str(character.escape_unicode().to_string()),
                _ => shown.push_char(character),
            }
        }
        shown.extend(chunk.invalid().escape_ascii());
    }
    shown
}

#[inline]
fn is_printable_ascii(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte)
}

/// Without an early exit, so that it compiles to vector instructions.
#[inline]
fn all_bytes(text: &[u8], test: impl Fn(u8) -> bool) -> bool {
    text.iter().fold(true, |all, byte| all & test(*byte))
}

/// Whether a cut before this byte would split a character.
fn is_inside_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
pub fn row(name: &str, attributes: &[(qorum_common::attribute::Key, &str, &str)]) -> qorum_proto::Row {
    use qorum_common::attribute::{Entry, Packer};
    let mut packer = Packer::default();
    for &(key, resource, value) in attributes {
        packer.entry(Entry { key, resource, value: value.as_bytes() });
    }
    qorum_proto::Row { name: name.into(), attributes: packer.packed.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_bytes_are_spelled_out_and_other_text_is_kept() {
        let text = [b"\x1b[2J\n\t\x7f\xff".as_slice(), "\u{9b}é".as_bytes()].concat();
        assert_eq!(str::from_utf8(&visible(&text)), Ok("^[[2J\\n^I^?\\xff\\u{9b}é"));
    }
}

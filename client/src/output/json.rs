//! Writes PBS's JSON document piece by piece, so that a listing is never held in memory.

use std::time::SystemTime;

use bstr::ByteSlice;
use qorum_common::{PBS_VERSION, split_at_byte};

use super::{Output, all_bytes, is_printable_ascii};

/// `{"timestamp": ..., SECTION: {NAME: {...}, ...}}`. The section is left out if it has no items.
pub struct Document {
    section: &'static str,
    depth: usize,
    /// The innermost open object has no member yet.
    is_empty: bool,
}

const ITEM_DEPTH: usize = 2;

impl Document {
    pub fn new(section: &'static str) -> Self {
        Self { section, depth: 0, is_empty: true }
    }

    /// Ends the item before, and opens the next.
    pub fn item(&mut self, out: &mut Output, server: &str, name: &str) {
        if self.depth == 0 {
            self.begin(out, server);
            self.key(out, self.section);
            self.open(out);
        }
        self.close_to(out, ITEM_DEPTH);
        self.untrusted_key(out, name.as_bytes());
        self.open(out);
    }

    /// With no items and no server's name, nothing was answered, and there is no document.
    pub fn finish(&mut self, out: &mut Output, server: Option<&str>) {
        match server {
            _ if self.depth > 0 => {}
            Some(server) => self.begin(out, server),
            None => return,
        }
        self.close_to(out, 0);
        out.push("\n");
    }

    fn begin(&mut self, out: &mut Output, server: &str) {
        self.open(out);
        self.key(out, "timestamp");
        out.push(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string());
        self.key(out, "pbs_version");
        string(out, PBS_VERSION.as_bytes());
        self.key(out, "pbs_server");
        string(out, server.as_bytes());
    }

    /// For a name of ours, which needs no escapes.
    #[inline]
    pub fn key(&mut self, out: &mut Output, name: &'static str) {
        self.next_member(out);
        out.push("\"");
        out.push(name);
        out.push("\":\t");
    }

    #[inline]
    pub fn untrusted_key(&mut self, out: &mut Output, name: &[u8]) {
        self.next_member(out);
        string(out, name);
        out.push(":\t");
    }

    #[inline]
    fn next_member(&mut self, out: &mut Output) {
        if !std::mem::take(&mut self.is_empty) {
            out.push(",");
        }
        self.new_line(out);
    }

    /// A copy of a fixed length, then cut, is quicker than one whose length varies.
    #[inline]
    fn new_line(&self, out: &mut Output) {
        let end = out.buffer.len() + 1 + self.depth;
        out.push(b"\n\t\t\t\t\t\t\t");
        out.buffer.truncate(end);
    }

    pub fn open(&mut self, out: &mut Output) {
        out.push("{");
        (self.depth, self.is_empty) = (self.depth + 1, true);
    }

    pub fn close(&mut self, out: &mut Output) {
        (self.depth, self.is_empty) = (self.depth - 1, false);
        self.new_line(out);
        out.push("}");
    }

    fn close_to(&mut self, out: &mut Output, depth: usize) {
        while self.depth > depth {
            self.close(out);
        }
    }
}

/// Bytes that are not UTF-8 become U+FFFD. Every control character is escaped, for the sake of terminals.
#[inline]
pub fn string(out: &mut Output, text: &[u8]) {
    out.push("\"");
    if all_bytes(text, |byte| is_printable_ascii(byte) & (byte != b'"') & (byte != b'\\')) {
        out.push(text);
    } else {
        escaped(out, text);
    }
    out.push("\"");
}

fn escaped(out: &mut Output, text: &[u8]) {
    for character in text.chars() {
        match character {
            '"' | '\\' => out.push([b'\\', character as u8]),
            '\n' => out.push("\\n"),
            '\t' => out.push("\\t"),
            _ if character.is_control() => out.push(format!("\\u{:04x}", u32::from(character))),
            _ => out.push(character.encode_utf8(&mut [0; 4])),
        }
    }
}

/// What is not a canonical number becomes a string, so that the document stays valid.
#[inline]
pub fn number(out: &mut Output, text: &[u8]) {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, fraction) = split_at_byte(unsigned, b'.').unwrap_or((unsigned, b"0"));
    let are_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    match are_digits(whole) && are_digits(fraction) && (whole == b"0" || whole[0] != b'0') {
        true => out.push(text),
        false => string(out, text),
    }
}

pub fn strings(out: &mut Output, items: &[&[u8]]) {
    out.push("[");
    for (position, item) in items.iter().enumerate() {
        out.push(if position == 0 { "" } else { ", " });
        string(out, item);
    }
    out.push("]");
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_document_without_items_has_no_section() {
        let mut out = Output::default();
        Document::new("Jobs").finish(&mut out, Some("head"));
        let document: Value = serde_json::from_str(out.text()).unwrap();
        let keys: Vec<_> = document.as_object().unwrap().keys().collect();
        assert_eq!(keys, ["pbs_server", "pbs_version", "timestamp"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_decode_to_their_text(text in prop::collection::vec(any::<u8>(), 0..40)) {
            let mut out = Output::default();
            string(&mut out, &text);
            prop_assert!(!out.text().contains(char::is_control));
            prop_assert_eq!(serde_json::from_str::<String>(out.text()).unwrap(), String::from_utf8_lossy(&text));
        }

        #[test]
        fn a_supposed_number_is_always_valid(text in "[-+0-9.e]{0,4}") {
            let mut out = Output::default();
            number(&mut out, text.as_bytes());
            let value: Value = serde_json::from_str(out.text()).unwrap();
            let canonical = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
            prop_assert_eq!(value.as_i64(), canonical);
        }
    }
}

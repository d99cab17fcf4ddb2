//! Values as `qmgr` writes and reads them: bare, in either kind of quotes, or as `$'\x1b'`.
//!
//! PBS has no form for a value with control bytes or both kinds of quotes. The last is the shell's.

use bstr::{ByteSlice, ByteVec};

use crate::output::visible;

pub fn quote(value: &[u8]) -> Vec<u8> {
    let has = |byte| value.contains(&byte);
    if visible(value) != value || (has(b'"') && has(b'\'')) {
        let escaped = value.iter().map(|byte| match byte {
            b' '..=b'~' if !b"'\\".contains(byte) => char::from(*byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        });
        return format!("$'{}'", escaped.collect::<String>()).into();
    }
    let quote: &[u8] = match has(b'"') {
        true => b"'",
        false if value.is_empty() || value.find_byteset(b" ,;#'\\").is_some() => b"\"",
        false => b"",
    };
    [quote, value, quote].concat()
}

/// The value at the start of the text, and what follows it. None if there is none, or its quote is open.
pub fn unquote(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    match text {
        [b'$', b'\'', rest @ ..] => {
            rest.split_once_str("'").map(|(value, rest)| (Vec::unescape_bytes(value.to_str_lossy()), rest))
        }
        [quote @ (b'"' | b'\''), rest @ ..] => {
            rest.split_once_str(&[*quote]).map(|(value, rest)| (value.to_vec(), rest))
        }
        _ => {
            let (value, rest) = text.split_at(text.find_byteset(b" \t,\"'").unwrap_or(text.len()));
            (!value.is_empty()).then(|| (value.to_vec(), rest))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_quoted_only_as_much_as_it_needs() {
        for (value, quoted) in [
            ("01:00:00", "01:00:00"),
            ("café", "café"),
            ("Back on Monday, 9:00", "\"Back on Monday, 9:00\""),
            ("say \"hi\"", "'say \"hi\"'"),
            ("it's \"\n", "$'it\\x27s \"\\x0a'"),
        ] {
            assert_eq!(quote(value.as_bytes()).as_bstr(), quoted);
        }
    }
}

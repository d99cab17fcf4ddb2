//! `$NAME` and `${NAME}` in an output path.

use bstr::ByteSlice;

/// A name that has no value stays as it is written.
pub fn expand(path: &[u8], value_of: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let mut parts = path.split(|byte| *byte == b'$');
    let mut expanded = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let (name, rest) = match part.strip_prefix(b"{").and_then(|inside| inside.split_once_str("}")) {
            Some(braced) => braced,
            None => part.split_at(part.iter().take_while(is_in_name).count()),
        };
        match value_of(name) {
            Some(value) => expanded.extend([&value[..], rest].concat()),
            None => expanded.extend([b"$", part].concat()),
        }
    }
    expanded
}

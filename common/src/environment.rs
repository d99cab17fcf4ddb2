//! Environments as they travel and are stored: `NAME=value` items, each ended by a zero byte.

use bstr::ByteSlice;

pub fn push(packed: &mut Vec<u8>, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
    for part in [name.as_ref(), b"=", value.as_ref(), b"\0"] {
        packed.extend_from_slice(part);
    }
}

/// The names and values, in order.
pub fn variables(packed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    packed.split_str(b"\0").filter_map(|item| crate::split_at_byte(item, b'='))
}

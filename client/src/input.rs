//! Reading what may never end.

use std::io::{self, Read};

/// None if there is more than `limit`.
pub fn read_at_most(source: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    // Room for a usual script, so that it takes one read.
    let mut bytes = Vec::with_capacity(8 << 10);
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_source_is_given_up() {
        assert_eq!(read_at_most(io::repeat(b'y'), 100).unwrap(), None);
        assert_eq!(read_at_most(&b"four"[..], 4).unwrap(), Some(b"four".to_vec()));
    }
}

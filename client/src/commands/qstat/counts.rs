//! Counts of jobs by state, as in `state_count = Transit:0 Queued:2 ...`.

use bstr::ByteSlice;
use qorum_common::attribute::Kind;

#[derive(Clone, Copy)]
pub struct Counts<'a>(pub &'a [u8]);

impl<'a> Counts<'a> {
    fn iter(self) -> impl Iterator<Item = (&'a [u8], i64)> {
        self.0.split_str(" ").filter_map(|item| {
            let (state, count) = item.split_once_str(":")?;
            Some((state, Kind::Count.number(count)?))
        })
    }

    pub fn of(self, state: &str) -> i64 {
        self.iter().find(|(name, _)| *name == state.as_bytes()).map_or(0, |(_, count)| count)
    }

    pub fn total(self) -> i64 {
        self.iter().map(|(_, count)| count).sum()
    }
}

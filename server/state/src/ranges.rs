//! A set of numbers, kept as ranges, that is cheap to clone.

use std::ops::Range;

use imbl::OrdMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges {
    /// Each range's start and end. No two touch.
    ends: OrdMap<u32, u32>,
    count: u32,
}

impl Ranges {
    pub fn of(range: Range<u32>) -> Self {
        let mut ranges = Self::default();
        ranges.insert(range);
        ranges
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u32>> {
        self.ends.iter().map(|(start, end)| *start..*end)
    }

    pub fn contains(&self, number: u32) -> bool {
        self.ends.get_prev(&number).is_some_and(|(_, end)| number < *end)
    }

    pub fn insert(&mut self, Range { mut start, mut end }: Range<u32>) {
        if start >= end {
            return;
        }
        while let Some((&other_start, &other_end)) = self.ends.get_prev(&end)
            && other_end >= start
        {
            self.take(other_start..other_end);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        self.put(start..end);
    }

    pub fn remove(&mut self, range: Range<u32>) {
        while !range.is_empty()
            && let Some((&start, &end)) = self.ends.get_prev(&(range.end - 1))
            && end > range.start
        {
            self.take(start..end);
            self.put(start..range.start);
            self.put(range.end..end);
        }
    }

    fn put(&mut self, range: Range<u32>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.count += range.end - range.start;
        }
    }

    fn take(&mut self, range: Range<u32>) {
        self.ends.remove(&range.start);
        self.count -= range.end - range.start;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_holds_what_a_plain_set_holds(steps in prop::collection::vec((any::<bool>(), 0..40_u32, 0..8_u32), 0..40)) {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for (adding, start, length) in steps {
                let range = start..start + length;
                if adding {
                    ranges.insert(range.clone());
                    set.extend(range);
                } else {
                    ranges.remove(range.clone());
                    set.retain(|number| !range.contains(number));
                }
                prop_assert!(ranges.iter().flatten().eq(set.iter().copied()));
                prop_assert_eq!(ranges.count() as usize, set.len());
                prop_assert!((0..50).all(|number| ranges.contains(number) == set.contains(&number)));
                prop_assert!(ranges.iter().collect::<Vec<_>>().is_sorted_by(|a, b| a.end < b.start));
            }
        }
    }
}

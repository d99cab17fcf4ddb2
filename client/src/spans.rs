//! Gathers an array's indices into ranges, as they come.

use qorum_common::indices::Span;

/// Indices that ascend by one share a span.
pub fn push(spans: &mut Vec<Span>, index: u32) {
    match spans.last_mut() {
        Some(span) if span.last + 1 == index => span.last = index,
        _ => spans.push(Span { first: index, last: index, step: 1 }),
    }
}

/// As `qsub -J` takes them.
pub fn text(spans: &[Span]) -> String {
    spans.iter().map(Span::to_string).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use qorum_common::indices::Indices;

    use super::*;
    use crate::seeded;

    fn text_of(indices: impl IntoIterator<Item = u32>) -> String {
        let mut spans = Vec::new();
        indices.into_iter().for_each(|index| push(&mut spans, index));
        text(&spans)
    }

    #[test]
    fn neighbours_become_a_range() {
        assert_eq!(text_of([0, 3, 7, 8, 9, 11, 12]), "0,3,7-9,11-12");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_text_reads_back_as_the_same_indices(indices in prop::collection::btree_set(0..60u32, 1..40)) {
            let read: Indices = text_of(indices.clone()).parse().unwrap();
            prop_assert!(read.iter().eq(indices));
        }
    }
}

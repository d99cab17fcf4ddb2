//! The indices of a job array: `1-100`, `2-20:2`, `7`, `3,18,40-45`.

use std::{fmt, str::FromStr};

use crate::{BadValue, limits, whole_number};

const HIGHEST: u32 = i32::MAX as u32;

/// Evenly spaced indices, `last` among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u32,
    pub last: u32,
    pub step: u32,
}

impl Span {
    fn len(self) -> u32 {
        (self.last - self.first) / self.step + 1
    }

    fn iter(self) -> impl Iterator<Item = u32> {
        (self.first..=self.last).step_by(self.step as usize)
    }

    fn parse(text: &str) -> Option<Self> {
        let (range, step) = text.split_once(':').unwrap_or((text, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last, step): (u32, u32, u32) =
            (whole_number(first)?, whole_number(last)?, whole_number(step)?);
        (first <= last && last <= HIGHEST && (1..=HIGHEST).contains(&step)).then(|| Self {
            first,
            last: last - (last - first) % step,
            step,
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { first, last, .. } if first == last => write!(f, "{first}"),
            Self { first, last, step: 1 } => write!(f, "{first}-{last}"),
            Self { first, last, step } => write!(f, "{first}-{last}:{step}"),
        }
    }
}

/// A set of indices that is not empty. An index's *position* is the number of smaller ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Indices {
    /// Ascending and apart, each with the position of its first index.
    spans: Vec<(u32, Span)>,
}

impl Indices {
    fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut position = 0;
        let spans = spans.into_iter().map(|span| {
            position += span.len();
            (position - span.len(), span)
        });
        Self { spans: spans.collect() }
    }

    pub fn count(&self) -> u32 {
        self.spans.last().map_or(0, |(position, span)| position + span.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.spans.iter().flat_map(|(_, span)| span.iter())
    }

    pub fn position(&self, index: u32) -> Option<u32> {
        let (start, span) = self.spans.get(self.spans.partition_point(|(_, span)| span.last < index))?;
        let offset = index.checked_sub(span.first)?;
        offset.is_multiple_of(span.step).then(|| start + offset / span.step)
    }

    /// The indices that both have, found by walking the smaller.
    pub fn shared_with<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u32> {
        let (fewer, more) = if self.count() <= other.count() { (self, other) } else { (other, self) };
        fewer.iter().filter(|index| more.position(*index).is_some())
    }

    /// The index at a position below `count()`.
    pub fn at(&self, position: u32) -> u32 {
        let (start, span) = self.spans[self.spans.partition_point(|(start, _)| *start <= position) - 1];
        span.first + (position - start) * span.step
    }

    /// The indices at a range of positions.
    pub fn slice(&self, positions: std::ops::Range<u32>) -> impl Iterator<Item = Span> {
        let from = self.spans.partition_point(|(start, span)| start + span.len() <= positions.start);
        self.spans[from..].iter().take_while(move |(start, _)| *start < positions.end).map(
            move |(start, span)| Span {
                first: self.at(positions.start.max(*start)),
                last: self.at(positions.end.min(start + span.len()) - 1),
                step: span.step,
            },
        )
    }
}

impl FromStr for Indices {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let bad = |advice| BadValue::new(text, "a range of indices", advice);
        let mut spans: Vec<Span> =
            text.split(',').map(Span::parse).collect::<Option<_>>().ok_or_else(|| {
                bad("give first-last[:step] with first at most last, such as 1-100 or 2-20:2")
            })?;
        spans.sort_by_key(|span| span.first);
        if spans.is_sorted_by(|a, b| a.last < b.first) {
            return Ok(Self::new(spans));
        }
        if spans.iter().map(|span| u64::from(span.len())).sum::<u64>() > limits::OVERLAPPING_INDICES {
            return Err(bad("ranges that overlap may hold 10,000 indices at most"));
        }
        let mut all: Vec<u32> = spans.into_iter().flat_map(Span::iter).collect();
        all.sort_unstable();
        all.dedup();
        let runs = all.chunk_by(|a, b| a + 1 == *b);
        Ok(Self::new(runs.map(|run| Span { first: run[0], last: run[run.len() - 1], step: 1 })))
    }
}

impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut separator = "";
        self.spans
            .iter()
            .try_for_each(|(_, span)| write!(f, "{}{span}", std::mem::replace(&mut separator, ",")))
    }
}

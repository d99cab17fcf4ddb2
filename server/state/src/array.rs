//! A job array: one record and a set of ranges, however many subjobs are still to start.

use std::sync::Arc;

use qorum_common::indices::{Indices, Span};

use crate::ranges::Ranges;

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub indices: Arc<Indices>,
    /// The positions of the subjobs that have no record of their own yet.
    pub(crate) waiting: Ranges,
    pub began: Option<i64>,
    pub any_failed: bool,
    pub any_deleted: bool,
}

impl Array {
    pub(crate) fn new(indices: Indices) -> Self {
        let waiting = Ranges::of(0..indices.count());
        Self { indices: Arc::new(indices), waiting, began: None, any_failed: false, any_deleted: false }
    }

    pub fn waiting_count(&self) -> u32 {
        self.waiting.count()
    }

    pub fn is_waiting(&self, index: u32) -> bool {
        self.indices.position(index).is_some_and(|position| self.waiting.contains(position))
    }

    pub fn waiting_indices(&self) -> impl Iterator<Item = u32> {
        self.waiting.iter().flatten().map(|position| self.indices.at(position))
    }

    pub fn waiting_spans(&self) -> impl Iterator<Item = Span> {
        self.waiting.iter().flat_map(|positions| self.indices.slice(positions))
    }

    /// Stops waiting for these indices, which ascend. Says whether it was waiting for any.
    pub(crate) fn remove(&mut self, indices: impl Iterator<Item = u32>) -> bool {
        let before = self.waiting.count();
        let mut run = 0..0;
        for position in indices.filter_map(|index| self.indices.position(index)) {
            if position != run.end {
                self.waiting.remove(std::mem::replace(&mut run, position..position));
            }
            run.end += 1;
        }
        self.waiting.remove(run);
        self.waiting.count() < before
    }
}

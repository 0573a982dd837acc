//! What a consumer did with the events of one batch, counted without the queue's lock.

use super::item::{Item, Run};
use crate::observe::stats::ConsumerStats;

/// Counts that the consumer's thread keeps while it reads a batch, and hands to the queue afterwards.
///
/// An event that was set aside in an earlier batch is read like one that was just taken. So `seen` and
/// `aside` can be negative for a while, and all arithmetic on them wraps.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BatchCounts {
    /// How many of the batch's events the consumer has dealt with, in any way.
    pub seen: u64,
    pub filtered: u64,
    pub invalid: u64,
    pub expired: u64,
    pub conflated: u64,
    /// Events that wait on the consumer's thread, for their key's interval or for a batch to fill.
    /// They still count as queued.
    pub aside: u64,
}

impl BatchCounts {
    /// The events that reached the application. Deriving the number spares the reader a count for each event.
    pub fn delivered(self) -> u64 {
        self.seen
            .wrapping_sub(self.filtered)
            .wrapping_sub(self.invalid)
            .wrapping_sub(self.expired)
            .wrapping_sub(self.conflated)
            .wrapping_sub(self.aside)
    }

    /// Counts an event that starts to wait on the consumer's thread.
    pub fn set_aside(&mut self) {
        self.aside = self.aside.wrapping_add(1);
        self.seen = self.seen.wrapping_add(1);
    }

    /// Counts an event that takes the place of one that was set aside.
    pub fn replace_aside(&mut self) {
        self.conflated = self.conflated.wrapping_add(1);
        self.seen = self.seen.wrapping_add(1);
    }

    /// Undoes [`set_aside`](Self::set_aside) for `run`, and returns it as an item that is read and counted as
    /// usual.
    pub fn bring_back(&mut self, run: Run) -> Item {
        self.aside = self.aside.wrapping_sub(1);
        self.seen = self.seen.wrapping_sub(1);
        Item::Run(run)
    }

    pub(super) fn add_to(self, stats: &mut ConsumerStats) {
        stats.delivered = stats.delivered.wrapping_add(self.delivered());
        stats.queued = stats.queued.wrapping_add(self.aside);
        stats.expired += self.expired;
        stats.filtered += self.filtered;
        stats.invalid += self.invalid;
        stats.conflated += self.conflated;
    }
}

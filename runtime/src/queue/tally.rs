//! What a consumer did with the events that it took, until that is added to its counters.

use super::{Item, Run};
use crate::ConsumerStats;

/// An event that was set aside earlier is read like one that was just taken, so some of these differences
/// are negative for a while, and all wrap.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BatchCounts {
    /// Of the events that it took.
    pub seen: u64,
    pub filtered: u64,
    pub invalid: u64,
    pub expired: u64,
    pub conflated: u64,
    /// Those that wait on its own thread, and still count as queued.
    pub aside: u64,
}

impl BatchCounts {
    pub fn delivered(self) -> u64 {
        [self.filtered, self.invalid, self.expired, self.conflated, self.aside]
            .into_iter()
            .fold(self.seen, u64::wrapping_sub)
    }

    /// An event waits, and may have taken the place of another.
    pub fn set_aside(&mut self, replaces: bool) {
        let term = if replaces { &mut self.conflated } else { &mut self.aside };
        (*term, self.seen) = (term.wrapping_add(1), self.seen.wrapping_add(1));
    }

    /// An event that waited is about to be read.
    pub fn revive(&mut self, run: Run) -> Item {
        (self.aside, self.seen) = (self.aside.wrapping_sub(1), self.seen.wrapping_sub(1));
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

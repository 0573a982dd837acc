//! Knows whether a consumer has had a value of every key that its suppliers keep.
//!
//! A supplier leaves a value out of a history if a live event has replaced it meanwhile. That live event then
//! *stands in* for the value: the consumer has not caught up before it has come, and lacks a key if it is dropped.

use std::collections::BTreeMap;

use fanfare_multicast::{Sequence, StreamId};

use crate::observe::stats::ConsumerStats;

#[derive(Debug, Default)]
pub(super) struct CatchingUp {
    /// For each stream, where the live events end that stand in for values.
    awaited: BTreeMap<StreamId, Sequence>,
    /// If any have stood in since the consumer last caught up, how many live events it had dropped by then.
    drops_before: Option<u64>,
    /// What `history_lost` was when the consumer last caught up.
    known_history_lost: u64,
}

impl CatchingUp {
    /// Notes that live events of `stream` before `end` stand in for values.
    pub fn await_live_events(&mut self, stream: StreamId, end: Sequence, stats: &ConsumerStats) {
        self.awaited.insert(stream, end);
        self.drops_before.get_or_insert(drops(stats));
    }

    #[inline]
    pub fn awaits_live_events(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Stops awaiting the streams that have ended, or are `queued_to` far enough. Returns whether none is left.
    #[cold]
    pub fn review(&mut self, queued_to: impl Fn(StreamId) -> Option<Sequence>) -> bool {
        while let Some(first) = self.awaited.first_entry() {
            if queued_to(*first.key()).is_some_and(|reached| reached < *first.get()) {
                return false;
            }
            first.remove();
        }
        true
    }

    /// Whether live events have stood in for values, since the consumer last caught up.
    pub fn has_replaced_values(&self) -> bool {
        self.drops_before.is_some()
    }

    /// Whether the consumer has lost events that may have been a key's only value, since the last call.
    pub fn take_lost_values(&mut self, stats: &ConsumerStats) -> bool {
        let has_lost_history =
            std::mem::replace(&mut self.known_history_lost, stats.history_lost) != stats.history_lost;
        let has_lost_live = self.drops_before.take().is_some_and(|before| before != drops(stats));
        has_lost_history || has_lost_live
    }
}

fn drops(stats: &ConsumerStats) -> u64 {
    stats.lost.wrapping_add(stats.discarded)
}

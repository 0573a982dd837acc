//! What a stream's consumers want, and how its supplier's thread learns of that without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::filter::Filter;

/// The events that some consumer of a stream wants.
#[derive(Debug, Clone)]
pub(crate) enum Wanted {
    Everything,
    /// There are no consumers.
    Nothing,
    /// Those that match any of these filters, none of which uses the clock or the sequence.
    Matching(Vec<Filter>),
}

/// What a supplier's thread and the engine tell each other. The flags change under the outlet's lock.
#[derive(Debug, Default)]
pub(crate) struct Signals {
    /// Sends must leave the plain path.
    pub slow_path: AtomicBool,
    /// The outlet holds a [`Wanted`] that the supplier has not taken.
    pub changed: AtomicBool,
    /// The last one was [`Wanted::Nothing`].
    pub deserted: AtomicBool,
    /// The node knows who the consumers are.
    pub settled: AtomicBool,
    /// It keeps as much as it may that recorders have not synced.
    pub awaits_recorders: AtomicBool,
    pub withheld: Count,
    pub filtered: Count,
}

/// A counter that only the supplier's thread adds to.
#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, count: u64) {
        self.0.store(self.get() + count, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

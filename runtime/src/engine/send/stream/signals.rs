//! What a supplier's thread and the engine tell each other without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Flags that a send reads, and counters that it writes.
///
/// The flags change only under the stream's lock, and a supplier that sees one set takes that lock before it
/// acts on anything else. So they order no other memory, and relaxed loads are enough.
#[derive(Debug, Default)]
pub(crate) struct Signals {
    /// Sends must take the slow path. This is the one flag that a plain send reads. It stays set for a
    /// supplier on a pattern, whose sends on a subject read `wanted_changed` instead.
    pub slow_path: AtomicBool,
    /// The stream holds a [`Wanted`](super::Wanted) that the supplier has not taken.
    pub wanted_changed: AtomicBool,
    /// The latest `Wanted` was [`Nothing`](super::Wanted::Nothing).
    pub no_consumers: AtomicBool,
    /// The node has settled, so the stream knows its consumers.
    pub settled: AtomicBool,
    /// A persistent stream keeps as much as it may that recorders have not synced, so sends must wait.
    pub awaits_recorders: AtomicBool,
    /// Events that no consumer wanted.
    pub withheld: SupplierCounter,
    /// Events that the supplier's own filter dropped.
    pub filtered: SupplierCounter,
}

/// A counter that any thread may read, and only the supplier's thread adds to. So adding needs no atomic
/// operation.
#[derive(Debug, Default)]
pub(crate) struct SupplierCounter(AtomicU64);

impl SupplierCounter {
    pub fn add(&self, count: u64) {
        self.0.store(self.get() + count, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

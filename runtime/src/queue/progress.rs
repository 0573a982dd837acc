//! A consumer's sign of life, by which a slow consumer is told from a stalled one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A number that changes whenever the consumer gets on with its work. Only a change means anything.
///
/// It has a cache line of its own, because the consumer writes it for every event.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct Progress(AtomicU64);

impl Progress {
    /// Publishes how many events the consumer has read. A plain store is cheaper than an atomic addition.
    #[inline]
    pub fn set(&self, events_read: u64) {
        self.0.store(events_read, Relaxed);
    }

    /// Shows progress although no event was read. The step is large, so that the result differs from the
    /// counts that [`set`](Self::set) publishes next.
    pub(super) fn bump(&self) {
        self.0.fetch_add(1 << 32, Relaxed);
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

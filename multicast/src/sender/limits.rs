//! The atomics through which a stream's sender and its appender talk without a lock.
//!
//! Every access is `Relaxed`, because none of these values publishes memory: the records themselves are
//! published by their block's release store. So either side may act on a value that is slightly old.
//!
//! - With an old `full`, the appender stops a little late, or asks the sender once more whether it may go on.
//! - With an old `due`, the appender may fail to report a record. `Sender::poll` finds such a record.
//! - With an old `next_sequence`, the sender sees a record's bytes before it sees the record counted. Where
//!   that matters, `Sender::join` and `Sender::finish` count the records in the log instead.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::barrier::Barrier;
use crate::ids::{Position, Sequence};

/// A point in a stream, in records and in bytes. It is reached as soon as either count is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limit {
    pub sequence: Sequence,
    pub position: Position,
}

impl Limit {
    /// The limit that is reached from the start.
    pub const ZERO: Self = Self { sequence: Sequence::FIRST, position: Position::FIRST };
    /// The limit that is never reached.
    pub const NONE: Self = Self { sequence: Sequence::MAX, position: Position::MAX };

    /// The limit that is reached as soon as `self` or `other` is.
    #[inline]
    pub fn min(self, other: Self) -> Self {
        Self { sequence: self.sequence.min(other.sequence), position: self.position.min(other.position) }
    }

    /// The limit that is also reached at `position`.
    #[inline]
    pub fn at_most(self, position: Position) -> Self {
        Self { position: self.position.min(position), ..self }
    }

    #[inline]
    pub fn is_reached(self, sequence: Sequence, position: Position) -> bool {
        sequence >= self.sequence || position >= self.position
    }
}

/// A [`Limit`] that one thread sets and another checks. Each count is a limit by itself, so the two need not
/// change together.
#[derive(Debug, Default)]
pub(super) struct AtomicLimit {
    sequence: AtomicU64,
    position: AtomicU64,
}

impl AtomicLimit {
    #[inline]
    pub fn set(&self, limit: Limit) {
        self.sequence.store(limit.sequence.0, Relaxed);
        self.position.store(limit.position.0, Relaxed);
    }

    #[inline]
    pub fn is_reached(&self, sequence: Sequence, position: Position) -> bool {
        sequence.0 >= self.sequence.load(Relaxed) || position.0 >= self.position.load(Relaxed)
    }
}

/// What the two halves of a stream tell each other. It fills one cache line, which it shares with nothing
/// else.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct AppendLimits {
    /// No record may start at this limit or later. The sender sets it.
    pub full: AtomicLimit,
    /// From this limit on, the appender must call the sender after a commit. The sender sets it.
    pub due: AtomicLimit,
    /// The sequence of the next record. The appender sets it.
    next_sequence: AtomicU64,
    /// Lies between a commit and the look at `due`, and between a stop and the look at the log.
    pub barrier: Barrier,
}

impl AppendLimits {
    /// Lets no record start, and has the appender report every commit.
    pub fn stop(&self) {
        self.full.set(Limit::ZERO);
        self.due.set(Limit::ZERO);
    }

    /// Stops an appender that may be at work on another thread. Each record that it commits is then either in the log
    /// already, or will be reported.
    pub fn interrupt(&self) {
        self.stop();
        self.barrier.pass_rarely();
    }

    #[inline]
    pub fn next_sequence(&self) -> Sequence {
        Sequence(self.next_sequence.load(Relaxed))
    }

    #[inline]
    pub fn set_next_sequence(&self, sequence: Sequence) {
        self.next_sequence.store(sequence.0, Relaxed);
    }
}

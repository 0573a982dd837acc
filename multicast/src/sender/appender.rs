//! The supplying thread's half of a stream. It takes no lock and reads no clock.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::block::Writer;
use crate::{Position, Sequence};

/// A point in a stream that is reached when either of its counts is.
#[derive(Debug, Default)]
pub(super) struct Threshold {
    sequence: AtomicU64,
    position: AtomicU64,
}

impl Threshold {
    pub fn set(&self, sequence: Sequence, position: Position) {
        self.sequence.store(sequence.0, Relaxed);
        self.position.store(position.0, Relaxed);
    }

    #[inline]
    pub fn is_reached(&self, sequence: Sequence, position: Position) -> bool {
        sequence.0 >= self.sequence.load(Relaxed) || position.0 >= self.position.load(Relaxed)
    }
}

/// What the two halves of a stream tell each other.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct Gate {
    /// No record may start here or later.
    pub full: Threshold,
    /// From here on, the appender calls the sender after a commit.
    pub due: Threshold,
    /// The sequence of the next record.
    pub next: AtomicU64,
}

/// Appends records to a stream.
#[derive(Debug)]
pub struct Appender {
    pub(super) writer: Writer,
    gate: Arc<Gate>,
    sequence: Sequence,
    position: Position,
}

impl Appender {
    pub(super) fn new(writer: Writer, gate: Arc<Gate>) -> Self {
        gate.next.store(Sequence::FIRST.0, Relaxed);
        Self { writer, gate, sequence: Sequence::FIRST, position: Position::FIRST }
    }

    /// The sequence of the next record.
    pub fn sequence(&self) -> Sequence {
        self.sequence
    }

    /// Whether flow control allows one more record, of any size.
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.gate.full.is_reached(self.sequence, self.position)
    }

    /// Where the next record is written. [`Sender::reserve`](super::Sender::reserve) makes more room.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        self.writer.room()
    }

    /// Makes the first `len` bytes of the room, which must be one whole record, part of the stream.
    ///
    /// If it returns `true`, call [`Sender::appended`](super::Sender::appended).
    #[inline]
    #[must_use]
    pub fn commit(&mut self, len: usize) -> bool {
        self.writer.commit(len);
        self.sequence.0 += 1;
        self.position.0 += len as u64;
        self.gate.next.store(self.sequence.0, Relaxed);
        self.gate.due.is_reached(self.sequence, self.position)
    }
}

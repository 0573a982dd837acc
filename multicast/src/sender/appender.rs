//! The supplying thread's half of a stream. It takes no lock and reads no clock.

use std::sync::Arc;

use super::barrier::Barrier;
use super::block::BlockWriter;
use super::limits::AppendLimits;
use crate::ids::{Position, Sequence};
use crate::process::Process;

/// Appends records to a stream.
///
/// For each record, check [`is_open`](Self::is_open), write the record into [`room`](Self::room), and
/// [`commit`](Self::commit) it.
#[derive(Debug)]
pub struct Appender {
    writer: BlockWriter,
    limits: Arc<AppendLimits>,
    barrier: Barrier,
    process: Process,
    /// The sequence of the next record, and the position of its first byte.
    sequence: Sequence,
    position: Position,
}

impl Appender {
    pub(super) fn new(writer: BlockWriter, limits: Arc<AppendLimits>) -> Self {
        limits.set_next_sequence(Sequence::FIRST);
        Self {
            writer,
            barrier: limits.barrier,
            process: Process::current(),
            limits,
            sequence: Sequence::FIRST,
            position: Position::FIRST,
        }
    }

    /// The writer of the log's current block, for the log to move on to the next block.
    pub(super) fn writer_mut(&mut self) -> &mut BlockWriter {
        &mut self.writer
    }

    /// The sequence of the next record.
    pub fn sequence(&self) -> Sequence {
        self.sequence
    }

    /// Whether flow control allows one more record, of any size. The child of a fork may add none.
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.limits.full.is_reached(self.sequence, self.position) && !self.process.is_ancestor()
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
        // Plain additions, because the counters' own saturate, which this path need not pay for.
        self.sequence.0 += 1;
        self.position.0 += len as u64;
        // These are read first, so that they can stay in registers across the barrier.
        let (limits, sequence, position) = (&*self.limits, self.sequence, self.position);
        limits.set_next_sequence(sequence);
        self.barrier.pass_often();
        limits.due.is_reached(sequence, position)
    }
}

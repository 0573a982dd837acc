//! What a receiver hands on.

use std::time::Duration;

use crate::buffer::Bytes;
use crate::{PacketNumber, Sequence, Time, WallTime, record};

/// Consecutive whole records of one stream, in the buffer that they arrived in.
#[derive(Debug, Clone)]
pub struct Chunk {
    /// The records. They come from the network, so there may be fewer than `count` says.
    pub bytes: Bytes,
    /// The sequence of the first.
    pub sequence: Sequence,
    /// How many there are. It is not zero.
    pub count: u64,
    /// The packet that completed them.
    pub packet: PacketNumber,
    /// When they were first sent.
    pub sent: WallTime,
    /// The same moment on the sender's monotonic clock.
    pub cut: Time,
    /// How long after that the copy that completed them was sent.
    pub age: Duration,
    /// When that copy arrived, which may be well before its turn came.
    pub arrived: Time,
    /// Their share of the memory that they keep alive.
    pub footprint: usize,
}

impl Chunk {
    /// The sequence after the last record.
    #[inline]
    pub fn end(&self) -> Sequence {
        self.sequence + self.count
    }

    /// Splits off the first `count` records, which must not be all of them.
    #[inline]
    pub fn split_front(&mut self, count: u64) -> Self {
        let len = record::span(&self.bytes, count);
        let footprint = (self.footprint as u64 * count / self.count) as usize;
        let front = Self { bytes: self.bytes.slice(0..len), count, footprint, ..*self };
        self.bytes.advance(len);
        self.sequence += count;
        self.count -= count;
        self.footprint -= footprint;
        front
    }

    /// Drops the records before `sequence`, and says whether any are left.
    #[inline]
    pub fn skip_to(&mut self, sequence: Sequence) -> bool {
        let early = sequence.since(self.sequence);
        if early >= self.count {
            return false;
        }
        if early > 0 {
            self.split_front(early);
        }
        true
    }
}

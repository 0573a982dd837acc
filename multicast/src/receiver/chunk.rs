//! The unit in which a receiver hands on records, so that queues pay for each packet and not for each record.

use std::time::Duration;

use crate::buffer::Bytes;
use crate::ids::{PacketNumber, Sequence};
use crate::record;
use crate::time::{Time, WallTime};

/// Consecutive whole records of one stream, in the buffer that they arrived in.
#[derive(Debug, Clone)]
pub struct Chunk {
    /// The records. They come from the network, so there may be fewer than `count` says.
    pub bytes: Bytes,
    /// The sequence of the first record.
    pub sequence: Sequence,
    /// How many records there are. It is not zero.
    pub count: u64,
    /// The packet that completed the records.
    pub packet: PacketNumber,
    /// When the records were first sent.
    pub sent: WallTime,
    /// The same moment on the sender's monotonic clock.
    pub cut: Time,
    /// How long after `cut` the datagram that completed the records was sent. A repair makes this large.
    pub age: Duration,
    /// When that datagram arrived. It may then have waited for earlier packets.
    pub arrived: Time,
    /// The chunk's share, in bytes, of the buffer that it keeps alive. Queues count this towards their
    /// limits.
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

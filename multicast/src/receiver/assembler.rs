//! Turns packets, which it is given in order, into chunks of whole records.
//!
//! The whole records of a packet stay in the buffer that they arrived in. Only a record that spans packets is
//! copied, into a buffer of its own.

use super::chunk::Chunk;
use super::packet::Packet;
use crate::buffer::{Buffer, Pool};
use crate::ids::Sequence;
use crate::record::Header;
use crate::time::{Time, WallTime};
use crate::wire::Data;

/// A record that spans packets gets at most this much memory at first, and more only as its bytes arrive. So
/// a forged header cannot make the node allocate a large buffer.
const MAX_FIRST_ALLOCATION: usize = 64 * 1024;
/// The buffer of such a record grows to this multiple of what has arrived.
const GROWTH_FACTOR: usize = 4;

/// A record that spans packets, of which only the first part has arrived.
#[derive(Debug)]
struct PartialRecord {
    buffer: Buffer,
    /// How many bytes have arrived.
    filled: usize,
    /// The size of the whole record, according to its header.
    len: usize,
    sequence: Sequence,
    /// When the record's first packet was first sent, on the sender's two clocks.
    sent: WallTime,
    cut: Time,
}

impl PartialRecord {
    fn append(&mut self, bytes: &[u8], pool: &mut Pool) {
        let end = self.filled + bytes.len();
        debug_assert!(end <= self.len);
        if end > self.buffer.capacity() {
            let mut larger = pool.take(self.len.min(end * GROWTH_FACTOR));
            larger.bytes_mut()[..self.filled].copy_from_slice(&self.buffer.bytes_mut()[..self.filled]);
            pool.give_back(std::mem::replace(&mut self.buffer, larger));
        }
        self.buffer.bytes_mut()[self.filled..end].copy_from_slice(bytes);
        self.filled = end;
    }
}

/// Joins the records that span packets, and makes sure that no record is handed on twice.
#[derive(Debug)]
pub(super) struct Assembler {
    partial: Option<PartialRecord>,
    /// A larger record is dropped, and shows as a gap.
    max_record: usize,
    /// Every record before this one has been handed on or is lost.
    sequence: Sequence,
}

impl Assembler {
    pub fn new(sequence: Sequence, max_record: usize) -> Self {
        Self { partial: None, max_record, sequence }
    }

    /// Every record before this one has been handed on or is lost.
    #[inline]
    pub fn sequence(&self) -> Sequence {
        self.sequence
    }

    /// The memory that a partial record holds.
    pub fn buffered(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.buffer.capacity())
    }

    /// Drops the partial record, because the packet that would continue it is lost for good.
    pub fn abandon_partial(&mut self) {
        self.partial = None;
    }

    /// Counts the records before `sequence` as lost, unless they were handed on.
    pub fn skip_to(&mut self, sequence: Sequence) {
        self.sequence = self.sequence.max(sequence);
    }

    /// Like [`skip_to`](Self::skip_to), but stops at a partial record, whose other packets may yet come.
    pub fn skip_keeping_partial(&mut self, sequence: Sequence) {
        match &self.partial {
            Some(partial) => self.skip_to(partial.sequence.min(sequence)),
            None => self.skip_to(sequence),
        }
    }

    /// Takes in the next packet, and adds to `out` the record that it completes and the whole ones that it
    /// has.
    #[inline]
    pub fn push(&mut self, packet: Packet, arrived: Time, pool: &mut Pool, out: &mut Vec<Chunk>) {
        let Packet { data, mut bytes, footprint } = packet;
        let whole_start = usize::from(data.layout.lead);
        let whole_end = whole_start + usize::from(data.layout.whole);
        if self.partial.is_some() {
            self.continue_partial(&data, arrived, &bytes[..whole_start], pool, out);
        }
        let count = u64::from(data.layout.count);
        if data.layout.trail > 0 {
            self.begin_partial(&data, &bytes[whole_end..], pool);
            if count > 0 {
                bytes = bytes.slice(0..whole_end);
            }
        }
        if count > 0 {
            bytes.advance(whole_start);
            let Data { sequence, packet, sent, cut, age, .. } = data;
            self.emit(Chunk { bytes, sequence, count, packet, sent, cut, age, arrived, footprint }, out);
        } else {
            // This packet may end both the stream and a record that was dropped. No later chunk would then
            // show that record as a gap.
            self.skip_keeping_partial(data.sequence);
        }
    }

    /// Starts a partial record with `trail`, the end of a packet, unless its header is implausible or too
    /// large.
    fn begin_partial(&mut self, data: &Data, trail: &[u8], pool: &mut Pool) {
        let len = Header::read(trail).map_or(0, Header::record_len);
        if len <= trail.len() || len > self.max_record {
            self.partial = None;
            return;
        }
        let mut partial = PartialRecord {
            buffer: pool.take(len.min(MAX_FIRST_ALLOCATION)),
            filled: 0,
            len,
            sequence: data.sequence + u64::from(data.layout.count),
            sent: data.sent,
            cut: data.cut,
        };
        partial.append(trail, pool);
        self.partial = Some(partial);
    }

    /// Adds `lead`, the start of a packet, to the partial record, and hands the record on if that completes
    /// it.
    fn continue_partial(
        &mut self,
        data: &Data,
        arrived: Time,
        lead: &[u8],
        pool: &mut Pool,
        out: &mut Vec<Chunk>,
    ) {
        let Some(mut partial) = self.partial.take() else { return };
        let missing = partial.len - partial.filled;
        let is_continuation =
            !lead.is_empty() && data.sequence == partial.sequence + 1 && lead.len() <= missing;
        if !is_continuation {
            pool.give_back(partial.buffer);
            return;
        }
        partial.append(lead, pool);
        if partial.filled < partial.len {
            self.partial = Some(partial);
            return;
        }
        let PartialRecord { buffer, len, sequence, sent, cut, .. } = partial;
        // The record's age counts from its first packet, and `data.age` only from its last.
        let age = data.cut.since(cut) + data.age;
        let footprint = buffer.capacity();
        let bytes = pool.lend(buffer, len);
        let chunk =
            Chunk { bytes, sequence, count: 1, packet: data.packet, sent, cut, age, arrived, footprint };
        self.emit(chunk, out);
    }

    /// Hands on the records of `chunk` that are new. A receiver's first packet may have some from before its
    /// start.
    #[inline]
    fn emit(&mut self, mut chunk: Chunk, out: &mut Vec<Chunk>) {
        if chunk.skip_to(self.sequence) {
            self.sequence = chunk.end();
            out.push(chunk);
        }
    }
}

//! Turns packets, in order, into chunks of whole records.

use super::{Chunk, Packet};
use crate::buffer::{Buffer, Pool};
use crate::record::Header;
use crate::wire::Data;
use crate::{Sequence, Time, WallTime};

/// A split record gets at most this much memory on the word of its header alone.
const FIRST_ALLOCATION: usize = 64 * 1024;

/// A record that spans packets, so far.
#[derive(Debug)]
struct Partial {
    buffer: Buffer,
    filled: usize,
    len: usize,
    sequence: Sequence,
    sent: WallTime,
    cut: Time,
}

impl Partial {
    fn append(&mut self, bytes: &[u8], pool: &mut Pool) {
        let end = self.filled + bytes.len();
        if end > self.buffer.capacity() {
            let mut larger = pool.take(self.len.min(end * 4));
            larger.bytes_mut()[..self.filled].copy_from_slice(&self.buffer.bytes_mut()[..self.filled]);
            pool.give_back(std::mem::replace(&mut self.buffer, larger));
        }
        self.buffer.bytes_mut()[self.filled..end].copy_from_slice(bytes);
        self.filled = end;
    }
}

#[derive(Debug)]
pub(super) struct Assembler {
    partial: Option<Partial>,
    max_record: usize,
    /// Every record before this one has been handed on or is lost.
    pub sequence: Sequence,
}

impl Assembler {
    pub fn new(sequence: Sequence, max_record: usize) -> Self {
        Self { partial: None, max_record, sequence }
    }

    /// The memory that an unfinished record holds.
    pub fn buffered(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.buffer.capacity())
    }

    /// A packet is lost for good, and with it the record that was under way.
    pub fn abandon(&mut self) {
        self.partial = None;
    }

    /// No more packets will come for the records before `sequence`, but for one that is under way.
    pub fn pass(&mut self, sequence: Sequence) {
        let reached = self.partial.as_ref().map_or(sequence, |partial| partial.sequence.min(sequence));
        self.sequence = self.sequence.max(reached);
    }

    #[inline]
    pub fn push(&mut self, packet: Packet, arrived: Time, pool: &mut Pool, out: &mut Vec<Chunk>) {
        let Packet { data, mut bytes, footprint } = packet;
        let (lead, whole) = (usize::from(data.layout.lead), usize::from(data.layout.whole));
        if self.partial.is_some() {
            self.go_on(&data, arrived, &bytes[..lead], pool, out);
        }
        let count = u64::from(data.layout.count);
        if data.layout.trail > 0 {
            self.begin(&data, &bytes[lead + whole..], pool);
            if count > 0 {
                bytes = bytes.slice(0..lead + whole);
            }
        }
        if count > 0 {
            bytes.advance(lead);
            let Data { sequence, packet, sent, cut, age, .. } = data;
            self.emit(Chunk { bytes, sequence, count, packet, sent, cut, age, arrived, footprint }, out);
        } else {
            // These may be the last bytes of the stream, and of a record that was given up.
            self.pass(data.sequence);
        }
    }

    fn begin(&mut self, data: &Data, bytes: &[u8], pool: &mut Pool) {
        let (sequence, sent, cut) = (data.sequence + u64::from(data.layout.count), data.sent, data.cut);
        let len = Header::read(bytes).map_or(0, Header::record_len);
        self.partial = (len > bytes.len() && len <= self.max_record).then(|| {
            let mut partial =
                Partial { buffer: pool.take(len.min(FIRST_ALLOCATION)), filled: 0, len, sequence, sent, cut };
            partial.append(bytes, pool);
            partial
        });
    }

    fn go_on(&mut self, data: &Data, arrived: Time, lead: &[u8], pool: &mut Pool, out: &mut Vec<Chunk>) {
        let Some(mut partial) = self.partial.take() else { return };
        if lead.is_empty()
            || data.sequence != partial.sequence + 1
            || lead.len() > partial.len - partial.filled
        {
            return pool.give_back(partial.buffer);
        }
        partial.append(lead, pool);
        if partial.filled < partial.len {
            self.partial = Some(partial);
            return;
        }
        let Partial { buffer, len, sequence, sent, cut, .. } = partial;
        let age = data.cut.since(cut) + data.age;
        let (footprint, bytes) = (buffer.capacity(), pool.lend(buffer, len));
        self.emit(
            Chunk { bytes, sequence, count: 1, packet: data.packet, sent, cut, age, arrived, footprint },
            out,
        );
    }

    #[inline]
    fn emit(&mut self, mut chunk: Chunk, out: &mut Vec<Chunk>) {
        if chunk.skip_to(self.sequence) {
            self.sequence = chunk.end();
            out.push(chunk);
        }
    }
}

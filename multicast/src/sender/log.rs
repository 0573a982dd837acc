//! The send buffer, which is also the repair buffer: records in blocks, cut into numbered packets.

use std::collections::VecDeque;
use std::sync::Arc;

use super::block::{Block, Writer};
use crate::record::{HEADER, Header};
use crate::wire::Layout;
use crate::{Now, PacketNumber, Position, Sequence, Time};

/// Blocks double from the first size to the last, so that a quiet stream stays small.
const FIRST_BLOCK: usize = 1024;
const FULL_BLOCK: usize = 512 * 1024;

/// A record that would leave more than this share of a packet empty is split instead. So every
/// packet of a burst is nearly full, and small records are never split.
const PADDING_DIVISOR: usize = 8;

/// A part of the log that travels in one datagram.
#[derive(Debug, Clone, Copy)]
pub(super) struct Packet {
    pub position: Position,
    pub sequence: Sequence,
    pub layout: Layout,
    /// Whether its lead belongs to a record that goes on in the next packet too.
    pub unfinished: bool,
    pub revision: u32,
    pub cut_at: Now,
    /// When it was last repaired, and the next new packet at that time.
    pub repaired: Option<(Time, PacketNumber)>,
}

impl Packet {
    /// The first record that is not complete with this packet.
    pub fn next_incomplete(&self) -> Sequence {
        Sequence(self.sequence.0 + u64::from(self.layout.count) - u64::from(self.unfinished))
    }
}

#[derive(Debug)]
pub(super) struct Log {
    /// Oldest first, each with the position of its first byte. The last is being appended to.
    blocks: VecDeque<(Position, Arc<Block>)>,
    spare: Vec<Arc<Block>>,
    /// How many spare blocks outlast idleness.
    reserved: usize,
    packets: VecDeque<Packet>,
    oldest: PacketNumber,
    /// The first record that is not complete before `oldest`.
    oldest_sequence: Sequence,
    /// The first byte that is in no packet, the first record that starts there or later, and how
    /// many bytes lie between the two.
    uncut: Position,
    sequence: Sequence,
    carried: usize,
    /// Whatever is committed from here on is no part of the stream.
    sealed: Position,
}

impl Log {
    /// An empty log with `reserved` bytes of resident memory.
    pub fn new(reserved: usize) -> (Self, Writer) {
        let resident = |_| {
            let mut writer = Writer::new(Block::new(FULL_BLOCK));
            writer.room().fill(1);
            Arc::clone(writer.block())
        };
        let reserved = reserved.div_ceil(FULL_BLOCK);
        let mut spare: Vec<_> = (0..reserved).map(resident).collect();
        let writer = Writer::new(spare.pop().unwrap_or_else(|| Block::new(FIRST_BLOCK)));
        let log = Self {
            blocks: [(Position::FIRST, Arc::clone(writer.block()))].into(),
            spare,
            reserved,
            packets: VecDeque::new(),
            oldest: PacketNumber::FIRST,
            oldest_sequence: Sequence::FIRST,
            uncut: Position::FIRST,
            sequence: Sequence::FIRST,
            carried: 0,
            sealed: Position::MAX,
        };
        (log, writer)
    }

    /// Moves `writer` to a new block with room for `len` bytes.
    pub fn extend(&mut self, writer: &mut Writer, len: usize) {
        let size = (writer.block().capacity() * 2).min(FULL_BLOCK).max(len.next_power_of_two());
        let spare =
            self.spare.iter().rposition(|block| (size..=size.max(FULL_BLOCK)).contains(&block.capacity()));
        let end = self.end();
        *writer = Writer::new(spare.map_or_else(|| Block::new(size), |at| self.spare.remove(at)));
        self.blocks.push_back((end, Arc::clone(writer.block())));
    }

    /// The end of what has been committed.
    pub fn end(&self) -> Position {
        let end = |(start, block): &(Position, Arc<Block>)| *start + block.committed().len() as u64;
        self.blocks.back().map_or(self.uncut, end).min(self.sealed)
    }

    /// Ignores all later commits, and returns the sequence after the last record.
    pub fn seal(&mut self) -> Sequence {
        self.sealed = self.end();
        let (mut position, mut sequence) = (self.uncut + self.carried as u64, self.sequence);
        while let Some(header) = Header::read(self.bytes_from(position)) {
            position += header.record_len() as u64;
            sequence += 1;
        }
        sequence
    }

    pub fn uncut(&self) -> Position {
        self.uncut
    }

    /// The first record of which no byte is in a packet.
    pub fn uncut_sequence(&self) -> Sequence {
        self.sequence
    }

    /// The first packet that is still held.
    pub fn oldest(&self) -> PacketNumber {
        self.oldest
    }

    /// The first record that is not complete in the packets that were released.
    pub fn oldest_sequence(&self) -> Sequence {
        self.oldest_sequence
    }

    /// The first packet that is not cut.
    pub fn next(&self) -> PacketNumber {
        self.oldest + self.packets.len() as u64
    }

    pub fn packet(&self, number: PacketNumber) -> &Packet {
        &self.packets[number.since(self.oldest) as usize]
    }

    pub fn packet_mut(&mut self, number: PacketNumber) -> &mut Packet {
        &mut self.packets[number.since(self.oldest) as usize]
    }

    /// Where a packet starts, or the nearest one that is held.
    pub fn position_of(&self, number: PacketNumber) -> Position {
        self.packets.get(number.since(self.oldest) as usize).map_or(self.uncut, |packet| packet.position)
    }

    /// The committed bytes from `position` to the end of its block.
    pub fn bytes_from(&self, position: Position) -> &[u8] {
        let (start, block) = &self.blocks[self.blocks.partition_point(|(start, _)| *start <= position) - 1];
        let bytes = &block.committed()[position.since(*start) as usize..];
        &bytes[..(bytes.len() as u64).min(self.sealed.since(position)) as usize]
    }

    /// Cuts the next packet, of at most `room` bytes, and returns its size. There must be bytes left.
    pub fn cut(&mut self, room: usize, revision: u32, now: Now) -> usize {
        let bytes = self.bytes_from(self.uncut);
        let lead = self.carried.min(room);
        let mut carried = self.carried - lead;
        let unfinished = carried > 0;
        let (mut end, mut count, mut trail) = (lead, 0, 0);
        while end < room
            && let Some(header) = Header::read(&bytes[end..])
        {
            let (len, left) = (header.record_len(), room - end);
            if len > left {
                if left > room / PADDING_DIVISOR {
                    (trail, carried) = (left, len - left);
                }
                break;
            }
            // Records mostly repeat their size. Guessing so lets the processor run ahead of the loads.
            let first = bytes[end..].first_chunk::<HEADER>();
            loop {
                end += len;
                count += 1;
                if end + len > room || bytes[end..].first_chunk() != first {
                    break;
                }
            }
        }
        let layout = Layout { lead: lead as u16, whole: (end - lead) as u16, count, trail: trail as u16 };
        let (position, sequence) = (self.uncut, self.sequence);
        self.packets.push_back(Packet {
            position,
            sequence,
            layout,
            unfinished,
            revision,
            cut_at: now,
            repaired: None,
        });
        self.uncut += layout.size() as u64;
        self.sequence += u64::from(count) + u64::from(trail > 0);
        self.carried = carried;
        layout.size()
    }

    /// The first packet such that it and all later ones hold at most `bytes`, counting their entries.
    pub fn oldest_within(&self, bytes: u64) -> PacketNumber {
        let floor = Position(self.end().0.saturating_sub(bytes));
        let by_size = self.packets.partition_point(|packet| packet.position < floor);
        let by_count = self.packets.len().saturating_sub(bytes as usize / size_of::<Packet>());
        self.oldest + by_size.max(by_count) as u64
    }

    /// Forgets the packets before `number`.
    pub fn release(&mut self, number: PacketNumber) {
        let count = number.since(self.oldest);
        if let Some(last) = self.packets.drain(..count as usize).next_back() {
            self.oldest_sequence = last.next_incomplete();
        }
        self.oldest += count;
        let needed = self.position_of(self.oldest);
        while self.blocks.get(1).is_some_and(|(start, _)| *start <= needed) {
            let done = self.blocks.pop_front().map(|(_, block)| block);
            self.spare.extend(done.filter(|block| block.capacity() >= FULL_BLOCK));
        }
    }

    /// Whether [`trim`](Self::trim) would free anything.
    pub fn has_slack(&self) -> bool {
        self.spare.len() > self.reserved
    }

    /// Gives back the memory that a burst needed.
    pub fn trim(&mut self) {
        self.spare.sort_by_key(|block| block.capacity());
        self.spare.truncate(self.reserved);
        self.packets.shrink_to(64);
    }
}

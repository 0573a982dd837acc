//! The frames of streams (data, heartbeat and status) and of links (segment).

use std::ops::Range;
use std::time::Duration;

use super::frame::{FRAME_HEADER, NO_FLAGS, kind, solicit_flags};
use super::{DATA_HEADER, Encoded, MAX_CONTROL_FRAME, Malformed, Put, Reader};
use crate::ids::{NodeId, PacketNumber, Sequence, StreamId};
use crate::record;
use crate::time::{Time, WallTime};

/// How a packet's bytes divide: the end of an earlier record, whole records, the start of one more.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Layout {
    /// The bytes that continue a record from the previous packet.
    pub lead: u16,
    /// The bytes of whole records.
    pub whole: u16,
    /// How many whole records there are.
    pub count: u16,
    /// The bytes of a record that goes on in the next packet.
    pub trail: u16,
}

impl Layout {
    /// The size of all three parts.
    #[inline]
    pub fn size(self) -> usize {
        usize::from(self.lead) + usize::from(self.whole) + usize::from(self.trail)
    }
}

/// The header of a packet of records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Data {
    /// The stream that the records belong to.
    pub stream: StreamId,
    /// The packet's number.
    pub packet: PacketNumber,
    /// The first record that starts in this packet or later.
    pub sequence: Sequence,
    /// When the packet was cut from the send buffer, to be sent for the first time.
    pub sent: WallTime,
    /// The same moment on the sender's monotonic clock, which never jumps.
    pub cut: Time,
    /// How long after `cut` this copy of the packet was sent. It is large for a repair.
    pub age: Duration,
    /// The revision of the stream's description that a reader needs.
    pub revision: u16,
    /// How the bytes divide.
    pub layout: Layout,
    /// Whether the sender wants a status.
    pub solicit: bool,
}

impl Data {
    /// The bytes that precede the records.
    #[inline]
    pub fn encode(&self) -> [u8; DATA_HEADER] {
        // The size of the whole records is not sent, since it follows from the frame's length.
        let Layout { lead, whole: _, count, trail } = self.layout;
        let body = |out: &mut Encoded<DATA_HEADER>| {
            out.micros(self.age).u64(self.stream.0).u64(self.packet.0).u64(self.sequence.0);
            out.u64(self.sent.0).u64(self.cut.as_nanos());
            out.u16(self.revision).u16(lead).u16(count).u16(trail);
        };
        Encoded::new(kind::DATA, solicit_flags(self.solicit), self.layout.size(), body).into_array()
    }

    #[inline]
    pub(super) fn read(body: &mut Reader<'_>, solicit: bool) -> Result<Self, Malformed> {
        let mut data = Self {
            age: body.micros()?,
            stream: StreamId(body.u64()?),
            packet: PacketNumber(body.count()?),
            sequence: Sequence(body.count()?),
            sent: WallTime(body.u64()?),
            cut: Time::from_nanos(body.u64()?),
            revision: body.u16()?,
            layout: Layout { lead: body.u16()?, whole: 0, count: body.u16()?, trail: body.u16()? },
            solicit,
        };
        let whole = body.rest().len().checked_sub(data.layout.size()).ok_or(Malformed)?;
        data.layout.whole = whole as u16;
        let Layout { lead, whole, count, trail } = data.layout;
        let is_aligned = usize::from(lead | whole | trail) % record::ALIGN == 0;
        let has_room_for_count = usize::from(count) * record::HEADER <= usize::from(whole);
        if is_aligned && has_room_for_count { Ok(data) } else { Err(Malformed) }
    }
}

/// How far a stream has got, and how much of it can still be repaired.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Heartbeat {
    /// The stream.
    pub stream: StreamId,
    /// The first packet that the sender still holds. Earlier ones cannot be repaired.
    pub oldest: PacketNumber,
    /// Every packet before this one has been sent.
    pub next: PacketNumber,
    /// Every record before this one is complete in those packets.
    pub sequence: Sequence,
    /// Whether the sender wants a status.
    pub solicit: bool,
}

impl Heartbeat {
    /// Encodes the frame.
    pub fn encode(&self) -> Encoded {
        Encoded::new(kind::HEARTBEAT, solicit_flags(self.solicit), 0, |out| {
            out.u64(self.stream.0).u64(self.oldest.0).u64(self.next.0).u64(self.sequence.0);
        })
    }

    pub(super) fn read(body: &mut Reader<'_>, solicit: bool) -> Result<Self, Malformed> {
        let heartbeat = Self {
            stream: StreamId(body.u64()?),
            oldest: PacketNumber(body.count()?),
            next: PacketNumber(body.count()?),
            sequence: Sequence(body.count()?),
            solicit,
        };
        if heartbeat.oldest <= heartbeat.next { Ok(heartbeat) } else { Err(Malformed) }
    }
}

/// How much more a node's consumers have room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Credit {
    /// The first record that the sender may not accept from its supplier.
    pub sequence: Sequence,
    /// The sender may accept a record that starts within this many bytes after the acknowledged packets.
    pub bytes: u64,
}

impl Credit {
    /// The credit of a node that holds nobody back.
    pub const UNLIMITED: Self = Self { sequence: Sequence::MAX, bytes: u64::MAX };

    /// The credit that both `self` and `other` allow.
    pub fn min(self, other: Self) -> Self {
        Self { sequence: self.sequence.min(other.sequence), bytes: self.bytes.min(other.bytes) }
    }
}

/// A receiving node's report on one stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    /// The stream.
    pub stream: StreamId,
    /// The node that reports. It travels in the datagram's header.
    pub node: NodeId,
    /// Rises with each report, so that one that was overtaken is ignored.
    pub serial: u64,
    /// The node needs no packet before this one.
    pub acked: PacketNumber,
    /// The node has heard of every packet before this one.
    pub heard: PacketNumber,
    /// The first packet that the node has no room for.
    pub limit: PacketNumber,
    /// How many full packets may be on their way, over all streams of the sender's node: that node's share of
    /// the socket buffer.
    pub window: u32,
    /// How many packets the node has found missing so far, modulo 2^32. The congestion window follows it.
    pub missed: u32,
    /// How long a repair takes to arrive.
    pub round_trip: Duration,
    /// The room in the consumers' queues.
    pub credit: Credit,
}

/// Stands for unlimited credit in bytes. Any other credit is sent as at most one less.
const UNLIMITED_BYTES: u32 = u32::MAX;

impl Status {
    /// Encodes the frame, with a request for up to [`Naks::MAX`] ranges of packets.
    ///
    /// A node may report on thousands of streams at once, so what can be is sent in 32 bits.
    pub fn encode(&self, naks: &[Range<PacketNumber>]) -> Encoded {
        let offset_of = |packet: PacketNumber| u32::try_from(packet.since(self.acked)).unwrap_or(u32::MAX);
        let credit_bytes = match self.credit.bytes {
            u64::MAX => UNLIMITED_BYTES,
            bytes => bytes.min(u64::from(UNLIMITED_BYTES - 1)) as u32,
        };
        Encoded::new(kind::STATUS, NO_FLAGS, 0, |out| {
            out.u64(self.stream.0).u64(self.serial).u64(self.acked.0);
            out.u32(offset_of(self.heard)).u32(offset_of(self.limit));
            out.u32(self.window).u32(self.missed).micros(self.round_trip);
            out.u64(self.credit.sequence.0).u32(credit_bytes).u16(naks.len() as u16);
            for range in naks {
                out.u32(offset_of(range.start)).u16(range.end.since(range.start) as u16);
            }
        })
    }

    pub(super) fn read(body: &mut Reader<'_>, node: NodeId) -> Result<Self, Malformed> {
        let stream = StreamId(body.u64()?);
        let serial = body.u64()?;
        let acked = PacketNumber(body.count()?);
        Ok(Self {
            stream,
            node,
            serial,
            acked,
            heard: acked + u64::from(body.u32()?),
            limit: acked + u64::from(body.u32()?),
            window: body.u32()?,
            missed: body.u32()?,
            round_trip: body.micros()?,
            credit: Credit {
                sequence: Sequence(body.u64()?),
                bytes: match body.u32()? {
                    UNLIMITED_BYTES => u64::MAX,
                    bytes => bytes.into(),
                },
            },
        })
    }
}

/// The ranges of packets that a status asks for (negative acknowledgements), still encoded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Naks<'a>(&'a [u8]);

impl<'a> Naks<'a> {
    /// The most ranges in one status.
    pub const MAX: usize = 64;
    /// A range is its offset from `acked` as a `u32`, and its length as a `u16`.
    const RANGE_SIZE: usize = 6;

    pub(super) fn read(body: &mut Reader<'a>) -> Result<Self, Malformed> {
        let count = usize::from(body.u16()?);
        if count > Self::MAX {
            return Err(Malformed);
        }
        body.take(count * Self::RANGE_SIZE).map(Self)
    }

    /// Whether the status asks for nothing.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The ranges, given the `acked` of their status.
    pub fn ranges(self, acked: PacketNumber) -> impl Iterator<Item = Range<PacketNumber>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || {
            let start = acked + u64::from(reader.u32().ok()?);
            let len = u64::from(reader.u16().ok()?);
            Some(start..start + len)
        })
    }
}

/// A part of the byte stream from one node to another, and an acknowledgement of the reverse one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Segment<'a> {
    /// The sending node. It travels in the datagram's header.
    pub from: NodeId,
    /// The receiving node.
    pub to: NodeId,
    /// Rises whenever the sender has forgotten the receiver and met it again.
    pub session: u64,
    /// The receiver's session as the sender knows it, or zero.
    pub peer_session: u64,
    /// Where `bytes` belong in the stream.
    pub offset: u64,
    /// How much of the reverse stream has arrived.
    pub acked: u64,
    /// The bytes of the stream from `offset` on. There are none in a ping or a bare acknowledgement.
    pub bytes: &'a [u8],
    /// Whether the sender wants an acknowledgement.
    pub solicit: bool,
}

impl<'a> Segment<'a> {
    /// The most bytes in one segment: a control frame, less its header and the five fields before `bytes`.
    pub const MAX_BYTES: usize = MAX_CONTROL_FRAME - FRAME_HEADER - 5 * 8;

    /// Encodes the frame.
    pub fn encode(&self) -> Encoded {
        Encoded::new(kind::LINK, solicit_flags(self.solicit), 0, |out| {
            out.u64(self.to.0).u64(self.session).u64(self.peer_session);
            out.u64(self.offset).u64(self.acked).put(self.bytes);
        })
    }

    pub(super) fn read(body: &mut Reader<'a>, from: NodeId, solicit: bool) -> Result<Self, Malformed> {
        Ok(Self {
            from,
            to: NodeId(body.u64()?),
            session: body.u64()?,
            peer_session: body.u64()?,
            offset: body.count()?,
            acked: body.count()?,
            bytes: body.rest(),
            solicit,
        })
    }
}

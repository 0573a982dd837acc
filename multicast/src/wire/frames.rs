//! The frames of streams (data, heartbeat and status) and of links (segment).

use std::ops::Range;
use std::time::Duration;

use super::{
    DATA_HEADER, Encoded, HEADER, MAX_CONTROL_BYTES, Malformed, NO_FLAGS, Put, Reader, kind, solicit_flags,
};
use crate::ids::{Domain, NodeId, PacketNumber, Sequence, StreamId};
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
    pub revision: u32,
    /// How the bytes divide.
    pub layout: Layout,
    /// Whether the sender wants a status.
    pub solicit: bool,
}

impl Data {
    /// The bytes that precede the records.
    #[inline]
    pub fn encode(&self, domain: Domain) -> [u8; DATA_HEADER] {
        let Layout { lead, whole, count, trail } = self.layout;
        let body = |out: &mut Encoded<DATA_HEADER>| {
            out.u64(self.stream.0).u64(self.packet.0).u64(self.sequence.0).u64(self.sent.0);
            out.u64(self.cut.as_nanos());
            out.micros(self.age).u32(self.revision).u16(lead).u16(whole).u16(count).u16(trail);
        };
        Encoded::new(domain, kind::DATA, solicit_flags(self.solicit), self.layout.size(), body).bytes
    }

    #[inline]
    pub(super) fn read(body: &mut Reader<'_>, solicit: bool) -> Result<Self, Malformed> {
        let data = Self {
            stream: StreamId(body.u64()?),
            packet: PacketNumber(body.count()?),
            sequence: Sequence(body.count()?),
            sent: WallTime(body.u64()?),
            cut: Time::from_nanos(body.u64()?),
            age: body.micros()?,
            revision: body.u32()?,
            layout: Layout { lead: body.u16()?, whole: body.u16()?, count: body.u16()?, trail: body.u16()? },
            solicit,
        };
        let Layout { lead, whole, count, trail } = data.layout;
        let fills_body = data.layout.size() == body.rest().len();
        let is_aligned = usize::from(lead | whole | trail) % record::ALIGN == 0;
        let has_room_for_count = usize::from(count) * record::HEADER <= usize::from(whole);
        if fills_body && is_aligned && has_room_for_count { Ok(data) } else { Err(Malformed) }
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
    pub fn encode(&self, domain: Domain) -> Encoded {
        Encoded::new(domain, kind::HEARTBEAT, solicit_flags(self.solicit), 0, |out| {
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
    /// The node that reports.
    pub node: NodeId,
    /// Rises with each report, so that one that was overtaken is ignored.
    pub serial: u64,
    /// The node needs no packet before this one.
    pub acked: PacketNumber,
    /// The node has heard of every packet before this one.
    pub heard: PacketNumber,
    /// The first packet that the node has no room for.
    pub limit: PacketNumber,
    /// How many packets may be on their way: this stream's share of the socket buffer.
    pub window: u32,
    /// How many packets the node has found missing so far, modulo 2^32. The congestion window follows it.
    pub missed: u32,
    /// How long a repair takes to arrive.
    pub round_trip: Duration,
    /// The room in the consumers' queues.
    pub credit: Credit,
}

impl Status {
    /// Encodes the frame, with a request for up to [`Naks::MAX`] ranges of packets.
    pub fn encode(&self, domain: Domain, naks: &[Range<PacketNumber>]) -> Encoded {
        Encoded::new(domain, kind::STATUS, NO_FLAGS, 0, |out| {
            out.u64(self.stream.0).u64(self.node.0).u64(self.serial);
            out.u64(self.acked.0).u64(self.heard.0).u64(self.limit.0);
            out.u32(self.window).u32(self.missed).micros(self.round_trip);
            out.u64(self.credit.sequence.0).u64(self.credit.bytes).u16(naks.len() as u16);
            for range in naks {
                let offset = range.start.since(self.acked);
                let len = range.end.since(range.start);
                out.u32(offset as u32).u16(len as u16);
            }
        })
    }

    pub(super) fn read(body: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            stream: StreamId(body.u64()?),
            node: NodeId(body.u64()?),
            serial: body.u64()?,
            acked: PacketNumber(body.count()?),
            heard: PacketNumber(body.count()?),
            limit: PacketNumber(body.count()?),
            window: body.u32()?,
            missed: body.u32()?,
            round_trip: body.micros()?,
            credit: Credit { sequence: Sequence(body.u64()?), bytes: body.u64()? },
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
    /// The sending node.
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
    /// The most bytes in one segment: a control frame, less its header and the six fields before `bytes`.
    pub const MAX_BYTES: usize = MAX_CONTROL_BYTES - HEADER - 6 * 8;

    /// Encodes the frame.
    pub fn encode(&self, domain: Domain) -> Encoded {
        Encoded::new(domain, kind::LINK, solicit_flags(self.solicit), 0, |out| {
            out.u64(self.from.0).u64(self.to.0).u64(self.session).u64(self.peer_session);
            out.u64(self.offset).u64(self.acked).put(self.bytes);
        })
    }

    pub(super) fn read(body: &mut Reader<'a>, solicit: bool) -> Result<Self, Malformed> {
        Ok(Self {
            from: NodeId(body.u64()?),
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

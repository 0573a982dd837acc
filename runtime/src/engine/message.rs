//! What nodes tell each other over their links. `docs/wire-format.md` gives the layouts.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{PacketNumber, Sequence, StreamId};

use crate::ids::Seat;
use crate::inbox::Demand;
use crate::limits;
use crate::notice::printable;
use crate::sorter::Load;
use crate::subject::{Pattern, check_subject};

/// A consumer, as its node describes it to all others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Interest {
    pub seat: Seat,
    pub demand: Demand,
    /// The encoded filter that suppliers may apply for it.
    pub filter: Vec<u8>,
    /// How long ago it began to open.
    pub age: Duration,
    /// Whether its `open` has returned, and it is owed whatever is sent.
    pub open: bool,
}

/// A stream, as its node describes it to one that has consumers for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Offer {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub group: Ipv4Addr,
    pub datagram: u16,
    /// How long it waits for a consumer that makes no progress, or `None` if it never waits.
    pub stall: Option<Duration>,
    pub first_packet: PacketNumber,
    /// The consumers that are added, and where each starts.
    pub seats: Vec<(Seat, Sequence)>,
    pub layouts: Vec<Vec<u8>>,
    /// The key that its frames are sealed with, unless that is the domain's or there is none.
    pub key: Option<KeyId>,
}

/// Why a stream does not flow between two nodes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Denial {
    /// Otherwise it is by a limit.
    pub by_key: bool,
    pub subject: Arc<str>,
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Message {
    Interest(Interest),
    /// Every consumer that the node had when it met the receiver has been described.
    Synced,
    /// Every stream that matches this consumer has been offered, and later ones will be.
    Known(Seat),
    Withdraw(Seat),
    /// A consumer's encoded filter. With `true` it covers the old one and the new, and wants an answer.
    Refilter(Seat, Vec<u8>, bool),
    /// From this sequence on, the stream has all that the consumer's latest `Refilter` asked for.
    Switch(StreamId, Seat, Sequence),
    Offer(Offer),
    /// The consumers in an offer of the stream get all that arrives from now on.
    Attached(StreamId, Vec<Seat>),
    /// One more entry for a stream's table of layouts.
    Describe(StreamId, Vec<u8>),
    /// The stream ends before this sequence.
    End(StreamId, Sequence),
    /// The stream's node has stopped repairing it.
    Abandon(StreamId),
    /// The node has all of an ended stream that it will get, and these consumers lost some of it.
    Finished(StreamId, Vec<Seat>),
    /// The node cannot take the stream.
    Refuse(StreamId),
    /// The node will not take the stream, or with stream 0 will not offer one.
    Denied(StreamId, Denial),
    /// The node may now take a stream that it denied.
    Invite(StreamId),
    Stalled(StreamId, Seat),
    Mismatch(StreamId, Seat, String),
}

mod tag {
    pub const INTEREST: u8 = 1;
    pub const SYNCED: u8 = 2;
    pub const KNOWN: u8 = 3;
    pub const WITHDRAW: u8 = 4;
    pub const OFFER: u8 = 5;
    pub const DESCRIBE: u8 = 6;
    pub const END: u8 = 7;
    pub const ABANDON: u8 = 8;
    pub const FINISHED: u8 = 9;
    pub const REFUSE: u8 = 10;
    pub const STALLED: u8 = 11;
    pub const MISMATCH: u8 = 12;
    pub const ATTACHED: u8 = 13;
    pub const REFILTER: u8 = 14;
    pub const SWITCH: u8 = 15;
    pub const DENIED: u8 = 16;
    pub const INVITE: u8 = 17;
}

fn put_list<'a, T>(out: &'a mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) -> &'a mut Vec<u8> {
    out.u32(items.len() as u32);
    items.iter().for_each(|item| put(out, item));
    out
}

fn list<'a, T>(
    input: &mut Reader<'a>,
    most: usize,
    read: impl Fn(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let count = input.u32()? as usize;
    if count > most { Err(Malformed) } else { (0..count).map(|_| read(input)).collect() }
}

fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        match self {
            Self::Interest(Interest { seat, demand, filter, age, open }) => {
                let flags = [demand.passive, *open, demand.discards, demand.no_local];
                out.u8(tag::INTEREST)
                    .u64(seat.0)
                    .u8(flags.iter().rev().fold(0, |bits, set| bits << 1 | u8::from(*set)));
                out.u64(micros(*age)).u64(demand.capacity.events).u64(demand.capacity.bytes);
                put_list(out, &demand.patterns, |out, pattern| _ = out.blob(pattern.as_str().as_bytes()))
                    .blob(filter)
            }
            Self::Refilter(seat, filter, widens) => {
                out.u8(tag::REFILTER).u64(seat.0).u8(u8::from(*widens)).blob(filter)
            }
            Self::Switch(stream, seat, from) => out.u8(tag::SWITCH).u64(stream.0).u64(seat.0).u64(from.0),
            Self::Synced => out.u8(tag::SYNCED),
            Self::Known(seat) => out.u8(tag::KNOWN).u64(seat.0),
            Self::Withdraw(seat) => out.u8(tag::WITHDRAW).u64(seat.0),
            Self::Offer(offer) => {
                out.u8(tag::OFFER)
                    .u64(offer.stream.0)
                    .blob(offer.subject.as_bytes())
                    .blob(&offer.group.octets());
                out.u16(offer.datagram)
                    .u64(offer.stall.map_or(0, |stall| micros(stall).max(1)))
                    .u64(offer.first_packet.0);
                put_list(out, &offer.seats, |out, (seat, start)| _ = out.u64(seat.0).u64(start.0));
                put_list(out, &offer.layouts, |out, layout| _ = out.blob(layout))
                    .u64(offer.key.map_or(0, |key| key.0))
            }
            Self::Attached(stream, seats) => {
                put_list(out.u8(tag::ATTACHED).u64(stream.0), seats, |out, seat| _ = out.u64(seat.0))
            }
            Self::Describe(stream, layout) => out.u8(tag::DESCRIBE).u64(stream.0).blob(layout),
            Self::End(stream, end) => out.u8(tag::END).u64(stream.0).u64(end.0),
            Self::Abandon(stream) => out.u8(tag::ABANDON).u64(stream.0),
            Self::Finished(stream, seats) => {
                put_list(out.u8(tag::FINISHED).u64(stream.0), seats, |out, seat| _ = out.u64(seat.0))
            }
            Self::Denied(stream, Denial { by_key, subject, detail }) => out
                .u8(tag::DENIED)
                .u64(stream.0)
                .u8((*by_key).into())
                .blob(subject.as_bytes())
                .blob(detail.as_bytes()),
            Self::Invite(stream) => out.u8(tag::INVITE).u64(stream.0),
            Self::Refuse(stream) => out.u8(tag::REFUSE).u64(stream.0),
            Self::Stalled(stream, seat) => out.u8(tag::STALLED).u64(stream.0).u64(seat.0),
            Self::Mismatch(stream, seat, detail) => {
                out.u8(tag::MISMATCH).u64(stream.0).u64(seat.0).blob(detail.as_bytes())
            }
        };
        bytes
    }

    /// `None` is a message of a later version. Bytes after the known fields are skipped likewise.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let input = &mut Reader::new(bytes);
        let stream = |input: &mut Reader<'_>| input.u64().map(StreamId);
        let seat = |input: &mut Reader<'_>| input.u64().map(Seat);
        Ok(Some(match input.u8()? {
            tag::INTEREST => {
                let (seat, flags, age) = (seat(input)?, input.u8()?, Duration::from_micros(input.u64()?));
                let capacity = Load { events: input.u64()?, bytes: input.u64()? };
                let patterns = list(input, limits::PATTERNS, |input| {
                    Pattern::parse(input.text()?).map_err(|_| Malformed)
                })?;
                let [passive, open, discards, no_local] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
                let demand = Demand { patterns, passive, discards, no_local, capacity };
                Self::Interest(Interest { seat, demand, filter: input.blob()?.to_vec(), age, open })
            }
            tag::REFILTER => {
                let (seat, widens) = (seat(input)?, input.u8()? & 1 != 0);
                Self::Refilter(seat, input.blob()?.to_vec(), widens)
            }
            tag::SWITCH => Self::Switch(stream(input)?, seat(input)?, Sequence(input.count()?)),
            tag::SYNCED => Self::Synced,
            tag::KNOWN => Self::Known(seat(input)?),
            tag::WITHDRAW => Self::Withdraw(seat(input)?),
            tag::OFFER => {
                let offer = Offer {
                    stream: stream(input)?,
                    subject: input.text()?.into(),
                    group: <[u8; 4]>::try_from(input.blob()?).map_err(|_| Malformed)?.into(),
                    datagram: input.u16()?,
                    stall: Some(Duration::from_micros(input.u64()?)).filter(|stall| !stall.is_zero()),
                    first_packet: PacketNumber(input.count()?),
                    seats: list(input, usize::MAX, |input| Ok((seat(input)?, Sequence(input.count()?))))?,
                    layouts: list(input, u16::MAX.into(), |input| Ok(input.blob()?.to_vec()))?,
                    key: Some(KeyId(input.u64()?)).filter(|key| key.0 != 0),
                };
                let sound = check_subject(&offer.subject).is_ok()
                    && offer.group.is_multicast()
                    && offer.datagram >= 448;
                if sound { Self::Offer(offer) } else { return Err(Malformed) }
            }
            tag::ATTACHED => Self::Attached(stream(input)?, list(input, usize::MAX, seat)?),
            tag::DESCRIBE => Self::Describe(stream(input)?, input.blob()?.to_vec()),
            tag::END => Self::End(stream(input)?, Sequence(input.count()?)),
            tag::ABANDON => Self::Abandon(stream(input)?),
            tag::FINISHED => Self::Finished(stream(input)?, list(input, usize::MAX, seat)?),
            tag::DENIED => {
                let (stream, by_key) = (stream(input)?, input.u8()? & 1 != 0);
                Self::Denied(
                    stream,
                    Denial {
                        by_key,
                        subject: printable(input.text()?).into(),
                        detail: printable(input.text()?),
                    },
                )
            }
            tag::INVITE => Self::Invite(stream(input)?),
            tag::REFUSE => Self::Refuse(stream(input)?),
            tag::STALLED => Self::Stalled(stream(input)?, seat(input)?),
            tag::MISMATCH => Self::Mismatch(stream(input)?, seat(input)?, printable(input.text()?)),
            _ => return Ok(None),
        }))
    }
}

//! What nodes tell each other over their links. `docs/wire-format.md` gives the layouts.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId};

use super::calls::{Answer, CallId};
use super::survey::{Page, Place};
use crate::ConsumerId;
use crate::event::{EventType, Word};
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
    /// Its encoded filter.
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
    /// Whether it keeps its events until recorders have synced them.
    pub is_persistent: bool,
}

/// A stream, as its node describes it to one that watches the domain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Listed {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub layouts: Vec<Vec<u8>>,
    pub types: Vec<EventType>,
}

/// What a member that has gone was given, and did not acknowledge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Unhandled {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub group: Arc<str>,
    pub member: ConsumerId,
    pub range: Range<Sequence>,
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
    /// The consumer's live events start at this sequence, and it wants what was kept from before.
    WantHistory(StreamId, Seat, Sequence),
    /// That comes on the second stream, as so many records.
    History(StreamId, Seat, StreamId, u64),
    HistoryDone(StreamId),
    /// A member may have its events up to this epoch. With `true` those that name no owner are its own.
    Release(StreamId, Seat, u16, bool),
    /// A member has handled its events before this sequence.
    Handled(StreamId, Seat, Sequence),
    /// A member wants no more events. It is answered by `Dismissed` for each stream, and by `Known`.
    Leave(Seat),
    /// It was given nothing from this sequence on.
    Dismissed(StreamId, Seat, Sequence),
    Unhandled(Unhandled),
    Reply(CallId, Seat, Answer),
    /// What the recorder of the log with this id says of a persistent stream.
    Receipt(StreamId, Seat, u64, Word),
    /// The node wants to know all of the receiver's streams under this number, or with 0 no longer.
    Watch(u64),
    /// The answer to that watch begins, or with `true` has listed all the streams that there were.
    Listing(u64, bool),
    Listed(Listed),
    Unlisted(StreamId),
    /// The node wants one page of the receiver's counters, from this place on.
    Survey(Place),
    Report(Box<Page>),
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
    pub const WANT_HISTORY: u8 = 18;
    pub const HISTORY: u8 = 19;
    pub const HISTORY_DONE: u8 = 20;
    pub const RELEASE: u8 = 21;
    pub const HANDLED: u8 = 22;
    pub const LEAVE: u8 = 23;
    pub const DISMISSED: u8 = 24;
    pub const UNHANDLED: u8 = 25;
    pub const REPLY: u8 = 26;
    pub const WATCH: u8 = 27;
    pub const LISTING: u8 = 28;
    pub const LISTED: u8 = 29;
    pub const UNLISTED: u8 = 30;
    pub const SYNCED_RANGE: u8 = 31;
    pub const DECLINED: u8 = 32;
    pub const SURVEY: u8 = 33;
    pub const REPORT: u8 = 34;
}

pub(super) fn put_list<'a, T>(
    out: &'a mut Vec<u8>,
    items: &[T],
    put: impl Fn(&mut Vec<u8>, &T),
) -> &'a mut Vec<u8> {
    out.u32(items.len() as u32);
    items.iter().for_each(|item| put(out, item));
    out
}

pub(super) fn list<'a, T>(
    input: &mut Reader<'a>,
    most: usize,
    read: impl Fn(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let count = input.u32()? as usize;
    if count > most { Err(Malformed) } else { (0..count).map(|_| read(input)).collect() }
}

fn put_types<'a>(out: &'a mut Vec<u8>, types: &[EventType]) -> &'a mut Vec<u8> {
    put_list(out, types, |out, named| _ = out.blob(named.family.as_bytes()).blob(named.name.as_bytes()))
}

fn shown(input: &mut Reader<'_>) -> Result<Arc<str>, Malformed> {
    input.text().map(|text| printable(text).into())
}

fn types(input: &mut Reader<'_>) -> Result<Vec<EventType>, Malformed> {
    list(input, limits::EVENT_TYPES, |input| Ok(EventType { family: shown(input)?, name: shown(input)? }))
}

fn layouts(input: &mut Reader<'_>) -> Result<Vec<Vec<u8>>, Malformed> {
    list(input, u16::MAX.into(), |input| Ok(input.blob()?.to_vec()))
}

fn subject(input: &mut Reader<'_>) -> Result<Arc<str>, Malformed> {
    Some(input.text()?).filter(|subject| check_subject(subject).is_ok()).map(Arc::from).ok_or(Malformed)
}

pub(super) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        match self {
            Self::Interest(Interest { seat, demand, filter, age, open }) => {
                let flags =
                    [demand.passive, *open, demand.discards, demand.no_local, demand.history, demand.replies];
                out.u8(tag::INTEREST)
                    .u64(seat.0)
                    .u8(flags.iter().rev().fold(0, |bits, set| bits << 1 | u8::from(*set)));
                out.u64(micros(*age)).u64(demand.capacity.events).u64(demand.capacity.bytes);
                put_list(out, &demand.patterns, |out, pattern| _ = out.blob(pattern.as_str().as_bytes()))
                    .blob(filter);
                put_types(out.blob(demand.group.as_deref().unwrap_or_default().as_bytes()), &demand.types)
                    .u64(demand.recorder.unwrap_or(0));
                demand.purpose.write(out)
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
                    .u8(offer.is_persistent.into())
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
            Self::WantHistory(stream, seat, start) => {
                out.u8(tag::WANT_HISTORY).u64(stream.0).u64(seat.0).u64(start.0)
            }
            Self::History(stream, seat, id, count) => {
                out.u8(tag::HISTORY).u64(stream.0).u64(seat.0).u64(id.0).u64(*count)
            }
            Self::HistoryDone(id) => out.u8(tag::HISTORY_DONE).u64(id.0),
            Self::Release(stream, seat, epoch, heir) => {
                out.u8(tag::RELEASE).u64(stream.0).u64(seat.0).u16(*epoch).u8((*heir).into())
            }
            Self::Handled(stream, seat, end) => out.u8(tag::HANDLED).u64(stream.0).u64(seat.0).u64(end.0),
            Self::Leave(seat) => out.u8(tag::LEAVE).u64(seat.0),
            Self::Dismissed(stream, seat, end) => out.u8(tag::DISMISSED).u64(stream.0).u64(seat.0).u64(end.0),
            Self::Unhandled(Unhandled { stream, subject, group, member, range }) => {
                out.u8(tag::UNHANDLED).u64(stream.0).blob(subject.as_bytes()).blob(group.as_bytes());
                out.u64(member.node.0).u64(member.seat.0).u64(range.start.0).u64(range.end.0)
            }
            Self::Reply((stream, sequence), seat, answer) => {
                out.u8(tag::REPLY).u64(stream.0).u64(sequence.0).u64(seat.0).u8(answer.is_err().into());
                out.blob(answer.as_deref().unwrap_or_else(|cause| cause.as_bytes()))
            }
            Self::Receipt(stream, seat, log, Word::Synced(first, end)) => {
                out.u8(tag::SYNCED_RANGE).u64(stream.0).u64(seat.0).u64(*log).u64(*first).u64(*end)
            }
            Self::Receipt(stream, seat, log, Word::Declined(reason)) => {
                out.u8(tag::DECLINED).u64(stream.0).u64(seat.0).u64(*log).blob(reason.as_bytes())
            }
            Self::Watch(watch) => out.u8(tag::WATCH).u64(*watch),
            Self::Listing(watch, done) => out.u8(tag::LISTING).u64(*watch).u8((*done).into()),
            Self::Listed(Listed { stream, subject, layouts, types }) => {
                out.u8(tag::LISTED).u64(stream.0).blob(subject.as_bytes());
                put_types(put_list(out, layouts, |out, layout| _ = out.blob(layout)), types)
            }
            Self::Unlisted(stream) => out.u8(tag::UNLISTED).u64(stream.0),
            Self::Survey(place) => place.put(out.u8(tag::SURVEY)),
            Self::Report(page) => page.put(out.u8(tag::REPORT)),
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
        let sequence = |input: &mut Reader<'_>| input.count().map(Sequence);
        let flag = |input: &mut Reader<'_>| input.u8().map(|flags| flags & 1 != 0);
        Ok(Some(match input.u8()? {
            tag::INTEREST => {
                let (seat, flags, age) = (seat(input)?, input.u8()?, Duration::from_micros(input.u64()?));
                let capacity = Load { events: input.u64()?, bytes: input.u64()? };
                let patterns = list(input, limits::PATTERNS, |input| {
                    Pattern::parse(input.text()?).map_err(|_| Malformed)
                })?;
                let [passive, open, discards, no_local, history, replies] =
                    [1, 2, 4, 8, 16, 32].map(|bit| flags & bit != 0);
                let (filter, group, types) = (
                    input.blob()?.to_vec(),
                    Some(shown(input)?).filter(|name| !name.is_empty()),
                    types(input)?,
                );
                let demand = Demand {
                    patterns,
                    passive,
                    discards,
                    no_local,
                    capacity,
                    history,
                    group,
                    types,
                    replies,
                    recorder: Some(input.u64()?).filter(|log| *log != 0),
                    purpose: crate::inbox::Purpose::read(input)?,
                };
                Self::Interest(Interest { seat, demand, filter, age, open })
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
                    subject: subject(input)?,
                    group: <[u8; 4]>::try_from(input.blob()?).map_err(|_| Malformed)?.into(),
                    datagram: input.u16()?,
                    stall: Some(Duration::from_micros(input.u64()?)).filter(|stall| !stall.is_zero()),
                    first_packet: PacketNumber(input.count()?),
                    seats: list(input, usize::MAX, |input| Ok((seat(input)?, Sequence(input.count()?))))?,
                    layouts: layouts(input)?,
                    key: Some(KeyId(input.u64()?)).filter(|key| key.0 != 0),
                    is_persistent: flag(input)?,
                };
                let sound = offer.group.is_multicast() && offer.datagram >= 448;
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
                    Denial { by_key, subject: shown(input)?, detail: printable(input.text()?) },
                )
            }
            tag::WANT_HISTORY => Self::WantHistory(stream(input)?, seat(input)?, sequence(input)?),
            tag::HISTORY => Self::History(stream(input)?, seat(input)?, stream(input)?, input.count()?),
            tag::HISTORY_DONE => Self::HistoryDone(stream(input)?),
            tag::RELEASE => Self::Release(stream(input)?, seat(input)?, input.u16()?, flag(input)?),
            tag::HANDLED => Self::Handled(stream(input)?, seat(input)?, sequence(input)?),
            tag::LEAVE => Self::Leave(seat(input)?),
            tag::DISMISSED => Self::Dismissed(stream(input)?, seat(input)?, sequence(input)?),
            tag::UNHANDLED => Self::Unhandled(Unhandled {
                stream: stream(input)?,
                subject: subject(input)?,
                group: shown(input)?,
                member: ConsumerId { node: NodeId(input.u64()?), seat: seat(input)? },
                range: sequence(input)?..sequence(input)?,
            }),
            tag::REPLY => {
                let (call, seat) = ((stream(input)?, sequence(input)?), seat(input)?);
                Self::Reply(
                    call,
                    seat,
                    if flag(input)? { Err(printable(input.text()?)) } else { Ok(input.blob()?.to_vec()) },
                )
            }
            tag::SYNCED_RANGE => Self::Receipt(
                stream(input)?,
                seat(input)?,
                input.u64()?,
                Word::Synced(input.count()?, input.count()?),
            ),
            tag::DECLINED => {
                Self::Receipt(stream(input)?, seat(input)?, input.u64()?, Word::Declined(shown(input)?))
            }
            tag::WATCH => Self::Watch(input.u64()?),
            tag::LISTING => Self::Listing(input.u64()?, flag(input)?),
            tag::LISTED => Self::Listed(Listed {
                stream: stream(input)?,
                subject: subject(input)?,
                layouts: layouts(input)?,
                types: types(input)?,
            }),
            tag::UNLISTED => Self::Unlisted(stream(input)?),
            tag::SURVEY => Self::Survey(Place::read(input)?),
            tag::REPORT => Self::Report(Page::read(input)?.into()),
            tag::INVITE => Self::Invite(stream(input)?),
            tag::REFUSE => Self::Refuse(stream(input)?),
            tag::STALLED => Self::Stalled(stream(input)?, seat(input)?),
            tag::MISMATCH => Self::Mismatch(stream(input)?, seat(input)?, printable(input.text()?)),
            _ => return Ok(None),
        }))
    }
}

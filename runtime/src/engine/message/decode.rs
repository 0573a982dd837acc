//! Reads link messages, which may be anything.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::wire::{Malformed, Reader};
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId};

use super::{Denial, Interest, Listed, Message, Offer, Unhandled, tag};
use crate::base::ids::ConsumerIndex;
use crate::base::subject::{Pattern, check_subject};
use crate::base::text::printable;
use crate::engine::survey::{Page, Place};
use crate::event::{EventType, RecorderAck};
use crate::queue::ConsumerSpec;
use crate::queue::sorter::Load;
use crate::{ConsumerId, limits};

pub(in crate::engine) fn list<'a, T>(
    input: &mut Reader<'a>,
    most: usize,
    read: impl Fn(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let count = input.u32()? as usize;
    if count > most { Err(Malformed) } else { (0..count).map(|_| read(input)).collect() }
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

fn node(input: &mut Reader<'_>) -> Result<(NodeId, SocketAddr), Malformed> {
    let (node, host) = (NodeId(input.u64()?), input.blob()?);
    let host = <[u8; 4]>::try_from(host).map(IpAddr::from).or(<[u8; 16]>::try_from(host).map(IpAddr::from));
    Ok((node, SocketAddr::new(host.map_err(|_| Malformed)?, input.u16()?)))
}

impl Message {
    /// `None` is a message of a later version. Bytes after the known fields are skipped likewise.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let input = &mut Reader::new(bytes);
        let stream = |input: &mut Reader<'_>| input.u64().map(StreamId);
        let index = |input: &mut Reader<'_>| input.u64().map(ConsumerIndex);
        let sequence = |input: &mut Reader<'_>| input.count().map(Sequence);
        let flag = |input: &mut Reader<'_>| input.u8().map(|flags| flags & 1 != 0);
        Ok(Some(match input.u8()? {
            tag::INTEREST => {
                let (index, flags, age) = (index(input)?, input.u8()?, Duration::from_micros(input.u64()?));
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
                let spec = ConsumerSpec {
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
                    purpose: crate::queue::Purpose::read(input)?,
                };
                Self::Interest(Interest { index, spec, filter, age, open })
            }
            tag::REFILTER => {
                let (index, widens) = (index(input)?, input.u8()? & 1 != 0);
                Self::Refilter(index, input.blob()?.to_vec(), widens)
            }
            tag::SWITCH => Self::Switch(stream(input)?, index(input)?, Sequence(input.count()?)),
            tag::SYNCED => Self::Synced,
            tag::KNOWN => Self::Known(index(input)?),
            tag::WITHDRAW => Self::Withdraw(index(input)?),
            tag::OFFER => {
                let offer = Offer {
                    stream: stream(input)?,
                    subject: subject(input)?,
                    group: <[u8; 4]>::try_from(input.blob()?).map_err(|_| Malformed)?.into(),
                    datagram: input.u16()?,
                    stall: Some(Duration::from_micros(input.u64()?)).filter(|stall| !stall.is_zero()),
                    first_packet: PacketNumber(input.count()?),
                    indices: list(input, usize::MAX, |input| Ok((index(input)?, Sequence(input.count()?))))?,
                    layouts: layouts(input)?,
                    key: Some(KeyId(input.u64()?)).filter(|key| key.0 != 0),
                    is_persistent: flag(input)?,
                };
                let sound = offer.group.is_multicast() && offer.datagram >= 448;
                if sound { Self::Offer(offer) } else { return Err(Malformed) }
            }
            tag::ATTACHED => Self::Attached(stream(input)?, list(input, usize::MAX, index)?),
            tag::DESCRIBE => Self::Describe(stream(input)?, input.blob()?.to_vec()),
            tag::END => Self::End(stream(input)?, Sequence(input.count()?)),
            tag::ABANDON => Self::Abandon(stream(input)?),
            tag::FINISHED => Self::Finished(stream(input)?, list(input, usize::MAX, index)?),
            tag::DENIED => {
                let (stream, by_key) = (stream(input)?, input.u8()? & 1 != 0);
                Self::Denied(
                    stream,
                    Denial { by_key, subject: shown(input)?, detail: printable(input.text()?) },
                )
            }
            tag::WANT_HISTORY => Self::WantHistory(stream(input)?, index(input)?, sequence(input)?),
            tag::HISTORY => Self::History(stream(input)?, index(input)?, stream(input)?, input.count()?),
            tag::HISTORY_DONE => Self::HistoryDone(stream(input)?),
            tag::RELEASE => Self::Release(stream(input)?, index(input)?, input.u16()?, flag(input)?),
            tag::HANDLED => Self::Handled(stream(input)?, index(input)?, sequence(input)?),
            tag::LEAVE => Self::Leave(index(input)?),
            tag::DISMISSED => Self::Dismissed(stream(input)?, index(input)?, sequence(input)?),
            tag::UNHANDLED => Self::Unhandled(Unhandled {
                stream: stream(input)?,
                subject: subject(input)?,
                group: shown(input)?,
                member: ConsumerId { node: NodeId(input.u64()?), index: index(input)? },
                range: sequence(input)?..sequence(input)?,
            }),
            tag::REPLY => {
                let (call, index) = ((stream(input)?, sequence(input)?), index(input)?);
                Self::Reply(
                    call,
                    index,
                    if flag(input)? { Err(printable(input.text()?)) } else { Ok(input.blob()?.to_vec()) },
                )
            }
            tag::SYNCED_RANGE => Self::Receipt(
                stream(input)?,
                index(input)?,
                input.u64()?,
                RecorderAck::Synced { first: input.count()?, end: input.count()? },
            ),
            tag::DECLINED => Self::Receipt(
                stream(input)?,
                index(input)?,
                input.u64()?,
                RecorderAck::Declined(shown(input)?),
            ),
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
            tag::ASK => Self::Ask(input.u64()?),
            tag::ROSTER => Self::Roster(flag(input)?, list(input, limits::NODES, node)?),
            tag::INVITE => Self::Invite(stream(input)?),
            tag::REFUSE => Self::Refuse(stream(input)?),
            tag::STALLED => Self::Stalled(stream(input)?, index(input)?),
            tag::MISMATCH => Self::Mismatch(stream(input)?, index(input)?, printable(input.text()?)),
            _ => return Ok(None),
        }))
    }
}

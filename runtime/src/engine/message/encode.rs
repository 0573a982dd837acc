//! Writes link messages.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fanfare_multicast::NodeId;
use fanfare_multicast::wire::Put;

use super::{Denial, Interest, Listed, Message, Unhandled, tag};
use crate::event::{EventType, RecorderAck};

pub(in crate::engine) fn put_list<'a, T>(
    out: &'a mut Vec<u8>,
    items: &[T],
    put: impl Fn(&mut Vec<u8>, &T),
) -> &'a mut Vec<u8> {
    out.u32(items.len() as u32);
    items.iter().for_each(|item| put(out, item));
    out
}

fn put_types<'a>(out: &'a mut Vec<u8>, types: &[EventType]) -> &'a mut Vec<u8> {
    put_list(out, types, |out, named| _ = out.blob(named.family.as_bytes()).blob(named.name.as_bytes()))
}

fn put_node(out: &mut Vec<u8>, (node, address): &(NodeId, SocketAddr)) {
    match address.ip() {
        IpAddr::V4(host) => out.u64(node.0).blob(&host.octets()).u16(address.port()),
        IpAddr::V6(host) => out.u64(node.0).blob(&host.octets()).u16(address.port()),
    };
}

pub(in crate::engine) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        match self {
            Self::Interest(Interest { index, spec, filter, age, open }) => {
                let flags = [spec.passive, *open, spec.discards, spec.no_local, spec.history, spec.replies];
                out.u8(tag::INTEREST)
                    .u64(index.0)
                    .u8(flags.iter().rev().fold(0, |bits, set| bits << 1 | u8::from(*set)));
                out.u64(micros(*age)).u64(spec.capacity.events).u64(spec.capacity.bytes);
                put_list(out, &spec.patterns, |out, pattern| _ = out.blob(pattern.as_str().as_bytes()))
                    .blob(filter);
                put_types(out.blob(spec.group.as_deref().unwrap_or_default().as_bytes()), &spec.types)
                    .u64(spec.recorder.unwrap_or(0));
                spec.purpose.write(out)
            }
            Self::Refilter(index, filter, widens) => {
                out.u8(tag::REFILTER).u64(index.0).u8(u8::from(*widens)).blob(filter)
            }
            Self::Switch(stream, index, from) => out.u8(tag::SWITCH).u64(stream.0).u64(index.0).u64(from.0),
            Self::Synced => out.u8(tag::SYNCED),
            Self::Known(index) => out.u8(tag::KNOWN).u64(index.0),
            Self::Withdraw(index) => out.u8(tag::WITHDRAW).u64(index.0),
            Self::Offer(offer) => {
                out.u8(tag::OFFER)
                    .u64(offer.stream.0)
                    .blob(offer.subject.as_bytes())
                    .blob(&offer.group.octets());
                out.u16(offer.datagram)
                    .u64(offer.stall.map_or(0, |stall| micros(stall).max(1)))
                    .u64(offer.first_packet.0);
                put_list(out, &offer.indices, |out, (index, start)| _ = out.u64(index.0).u64(start.0));
                put_list(out, &offer.layouts, |out, layout| _ = out.blob(layout))
                    .u64(offer.key.map_or(0, |key| key.0))
                    .u8(offer.is_persistent.into())
            }
            Self::Attached(stream, indices) => {
                put_list(out.u8(tag::ATTACHED).u64(stream.0), indices, |out, index| _ = out.u64(index.0))
            }
            Self::Describe(stream, layout) => out.u8(tag::DESCRIBE).u64(stream.0).blob(layout),
            Self::End(stream, end) => out.u8(tag::END).u64(stream.0).u64(end.0),
            Self::Abandon(stream) => out.u8(tag::ABANDON).u64(stream.0),
            Self::Finished(stream, indices) => {
                put_list(out.u8(tag::FINISHED).u64(stream.0), indices, |out, index| _ = out.u64(index.0))
            }
            Self::Denied(stream, Denial { by_key, subject, detail }) => out
                .u8(tag::DENIED)
                .u64(stream.0)
                .u8((*by_key).into())
                .blob(subject.as_bytes())
                .blob(detail.as_bytes()),
            Self::WantHistory(stream, index, start) => {
                out.u8(tag::WANT_HISTORY).u64(stream.0).u64(index.0).u64(start.0)
            }
            Self::History(stream, index, id, count) => {
                out.u8(tag::HISTORY).u64(stream.0).u64(index.0).u64(id.0).u64(*count)
            }
            Self::HistoryDone(id) => out.u8(tag::HISTORY_DONE).u64(id.0),
            Self::Release(stream, index, epoch, heir) => {
                out.u8(tag::RELEASE).u64(stream.0).u64(index.0).u16(*epoch).u8((*heir).into())
            }
            Self::Handled(stream, index, end) => out.u8(tag::HANDLED).u64(stream.0).u64(index.0).u64(end.0),
            Self::Leave(index) => out.u8(tag::LEAVE).u64(index.0),
            Self::Dismissed(stream, index, end) => {
                out.u8(tag::DISMISSED).u64(stream.0).u64(index.0).u64(end.0)
            }
            Self::Unhandled(Unhandled { stream, subject, group, member, range }) => {
                out.u8(tag::UNHANDLED).u64(stream.0).blob(subject.as_bytes()).blob(group.as_bytes());
                out.u64(member.node.0).u64(member.index.0).u64(range.start.0).u64(range.end.0)
            }
            Self::Reply((stream, sequence), index, answer) => {
                out.u8(tag::REPLY).u64(stream.0).u64(sequence.0).u64(index.0).u8(answer.is_err().into());
                out.blob(answer.as_deref().unwrap_or_else(|cause| cause.as_bytes()))
            }
            Self::Receipt(stream, index, log, RecorderAck::Synced { first, end }) => {
                out.u8(tag::SYNCED_RANGE).u64(stream.0).u64(index.0).u64(*log).u64(*first).u64(*end)
            }
            Self::Receipt(stream, index, log, RecorderAck::Declined(reason)) => {
                out.u8(tag::DECLINED).u64(stream.0).u64(index.0).u64(*log).blob(reason.as_bytes())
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
            Self::Ask(sum) => out.u8(tag::ASK).u64(*sum),
            Self::Roster(settled, nodes) => {
                put_list(out.u8(tag::ROSTER).u8((*settled).into()), nodes, put_node)
            }
            Self::Invite(stream) => out.u8(tag::INVITE).u64(stream.0),
            Self::Refuse(stream) => out.u8(tag::REFUSE).u64(stream.0),
            Self::Stalled(stream, index) => out.u8(tag::STALLED).u64(stream.0).u64(index.0),
            Self::Mismatch(stream, index, detail) => {
                out.u8(tag::MISMATCH).u64(stream.0).u64(index.0).blob(detail.as_bytes())
            }
        };
        bytes
    }
}

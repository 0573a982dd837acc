//! The streams that this node receives, each on behalf of one or more of its consumers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::receiver::{self, Packet, Receiver, Room};
use fanfare_multicast::sender::Start;
use fanfare_multicast::wire::{Credit, Heartbeat};
use fanfare_multicast::{Network, NodeId, Now, Sequence, StreamId, Time};

use super::agenda::{Task, Timer};
use super::message::{Message, Offer};
use super::{Context, Engine, Membership};
use crate::event::Layout;
use crate::ids::Seat;
use crate::inbox::{Attachment, Ending, Grant, Inbox};
use crate::{Notice, SupplierId, limits};

/// A stream that has carried data this lately has a share of the socket buffer and of each queue.
const ACTIVE_FOR: Duration = Duration::from_secs(1);
/// A record's header, and the most extensions that it can have.
const RECORD_OVERHEAD: usize = 2048;
/// About what a decoded schema takes for each byte of its encoding.
const DECODED_PER_BYTE: usize = 32;

#[derive(Debug)]
struct Inlet {
    receiver: Receiver,
    node: NodeId,
    subject: Arc<str>,
    group: Ipv4Addr,
    /// What the kernel charges to a socket's buffer for one full datagram.
    datagram_cost: usize,
    layouts: Vec<Layout>,
    described_bytes: usize,
    inboxes: Vec<Arc<Inbox>>,
    end: Option<Sequence>,
    timer: Timer,
    dirty: bool,
    last_data: Option<Time>,
}

#[derive(Debug, Default)]
pub(super) struct Inlets {
    streams: BTreeMap<StreamId, Inlet>,
    /// Those that may have a status to send.
    dirty: Vec<StreamId>,
    /// The one whose chunks have not been delivered.
    current: Option<StreamId>,
    active: usize,
    /// How many use each group.
    groups: BTreeMap<Ipv4Addr, usize>,
    buffered: usize,
    described_bytes: usize,
    serial: u64,
}

impl Inlets {
    pub fn len(&self) -> usize {
        self.streams.len()
    }

    fn mark(&mut self, stream: StreamId) {
        if self.streams.get_mut(&stream).is_some_and(|inlet| !std::mem::replace(&mut inlet.dirty, true)) {
            self.dirty.push(stream);
        }
    }

    pub fn fire(&mut self, stream: StreamId, at: Time) {
        if self.streams.get_mut(&stream).is_some_and(|inlet| inlet.timer.fire(at)) {
            self.mark(stream);
        }
    }

    pub fn recount_active(&mut self, now: Time) {
        self.active = 0;
        for inlet in self.streams.values_mut() {
            inlet.last_data.take_if(|last| now.since(*last) > ACTIVE_FOR);
            self.active += usize::from(inlet.last_data.is_some());
        }
    }

    fn offered_by(&mut self, node: NodeId, stream: StreamId) -> Option<&mut Inlet> {
        self.streams.get_mut(&stream).filter(|inlet| inlet.node == node)
    }
}

impl Engine {
    #[inline]
    pub(super) fn handle_data(&mut self, packet: Packet, now: Now) {
        let stream = packet.data.stream;
        if self.inlets.current != Some(stream) {
            self.deliver(now);
        }
        let inlets = &mut self.inlets;
        let Some(inlet) = inlets.streams.get_mut(&stream) else { return self.stats.unwanted += 1 };
        let before = inlet.receiver.buffered();
        let makes_progress =
            || inlet.receiver.is_next(packet.data.packet) && (before > 0 || packet.data.layout.trail == 0);
        // A packet that has overtaken the description of its events is asked for again.
        if packet.data.revision as usize > inlet.layouts.len()
            || (inlets.buffered > limits::REORDER_BYTES && !makes_progress())
        {
            return self.counters.overruns += 1;
        }
        inlet.receiver.handle_data(packet, now.time, &mut self.pool, &mut self.chunks, &mut self.counters);
        inlets.buffered = inlets.buffered + inlet.receiver.buffered() - before;
        inlets.active += usize::from(inlet.last_data.replace(now.time).is_none());
        inlets.current = Some(stream);
    }

    pub(super) fn handle_heartbeat(&mut self, heartbeat: &Heartbeat, now: Now) {
        let Some(inlet) = self.inlets.streams.get_mut(&heartbeat.stream) else {
            return self.stats.unwanted += 1;
        };
        self.inlets.buffered -= inlet.receiver.buffered();
        inlet.receiver.handle_heartbeat(heartbeat, &mut self.pool, &mut self.chunks);
        self.inlets.buffered += inlet.receiver.buffered();
        self.inlets.current = Some(heartbeat.stream);
        self.deliver(now);
    }

    /// Hands the chunks that have gathered to the consumers of their stream.
    pub(super) fn deliver(&mut self, now: Now) {
        let Some(stream) = self.inlets.current.take() else { return };
        let Some(inlet) = self.inlets.streams.get_mut(&stream) else { return self.chunks.clear() };
        let (reached, effects) = (inlet.receiver.sequence(), &mut self.output.effects);
        let mut backed_up = false;
        if let Some((last, others)) = inlet.inboxes.split_last() {
            for inbox in others {
                backed_up |= inbox.push(stream, self.chunks.iter().cloned(), reached, now.wall, effects);
            }
            backed_up |= last.push(stream, self.chunks.drain(..), reached, now.wall, effects);
        }
        self.chunks.clear();
        if inlet.end.is_some_and(|end| reached >= end) {
            self.end_inlet(stream, now);
        } else if backed_up || inlet.receiver.wants_poll() {
            self.inlets.mark(stream);
        }
    }

    /// A consumer has made room, which the supplier of `stream` should hear of.
    pub fn report_room(&mut self, stream: StreamId) {
        if let Some(inlet) = self.inlets.streams.get_mut(&stream) {
            inlet.receiver.report();
            self.inlets.mark(stream);
        }
    }

    pub(super) fn poll_inlets(&mut self, cx: &Context<'_, impl Network>) {
        while let Some(stream) = self.inlets.dirty.pop() {
            let Some(inlet) = self.inlets.streams.get_mut(&stream) else { continue };
            inlet.dirty = false;
            let sharers = self.inlets.active + usize::from(inlet.last_data.is_none());
            // Linux holds twice what it grants. A quarter of that is left for repairs and control.
            let window =
                (self.host.socket_buffer * 3 / 2 / inlet.datagram_cost / sharers.max(1)).max(2) as u32;
            let mut room = Room { backed_up: None, window, credit: Credit::UNLIMITED };
            for inbox in &inlet.inboxes {
                match inbox.grant(stream, sharers, cx.now.time) {
                    Some(Grant::Room(credit, backed_up)) => {
                        room.credit = room.credit.min(credit);
                        room.backed_up = room.backed_up.into_iter().chain(backed_up).min();
                    }
                    Some(Grant::Stalled) => {
                        inlet.receiver.report();
                        self.peers.send(inlet.node, &Message::Stalled(stream, inbox.id.seat));
                        let (supplier, subject) = (SupplierId(stream), inlet.subject.to_string());
                        self.output.notices.push(Notice::SlowConsumer {
                            consumer: inbox.id,
                            supplier,
                            subject,
                        });
                    }
                    None => {}
                }
            }
            let retry = inlet.receiver.poll(
                cx.now.time,
                room,
                &mut self.inlets.serial,
                cx.network,
                &mut self.counters,
            );
            inlet.timer.set(retry, Task::Inlet(stream), &self.agenda);
        }
    }

    pub(super) fn handle_offer(&mut self, from: NodeId, offer: Offer, now: Now) {
        let stream = offer.stream;
        let wanted = |(seat, start): &(Seat, Sequence)| {
            let inbox = &self.subscribers.get(seat)?.inbox;
            inbox.demand.matches(&offer.subject).then(|| (Arc::clone(inbox), *start))
        };
        // A consumer that has gone was withdrawn, so the supplier needs no answer for it.
        let joining: Vec<_> = offer.seats.iter().filter_map(wanted).collect();
        let Some(first) = joining.iter().map(|(_, start)| *start).min() else { return };
        if !self.inlets.streams.contains_key(&stream) && !self.open_inlet(from, &offer, first) {
            return self.peers.send(from, &Message::Refuse(stream));
        }
        let Some(inlet) = self.inlets.offered_by(from, stream) else { return };
        for (inbox, start) in joining {
            if inlet.inboxes.iter().all(|present| present.id != inbox.id) {
                // What other consumers here were handed before this offer came was sent before this one was open.
                let start = start.max(inlet.receiver.sequence());
                let attachment =
                    Attachment { stream, subject: Arc::clone(&inlet.subject), start, stall: offer.stall };
                inbox.attach(attachment, &mut self.output.effects);
                inlet.inboxes.push(inbox);
            }
        }
        let known = inlet.layouts.len();
        self.handle_describe(from, stream, offer.layouts.get(known..).unwrap_or_default());
        self.report_room(stream);
        self.deliver(now);
    }

    fn open_inlet(&mut self, from: NodeId, offer: &Offer, first: Sequence) -> bool {
        let Some(source) = self.peers.known.get(&from).map(|peer| peer.address()) else { return false };
        if self.inlets.len() >= limits::STREAMS {
            self.refuse("STREAMS", limits::STREAMS);
            return false;
        }
        let datagram = usize::from(offer.datagram);
        let receiver = Receiver::new(receiver::Config {
            domain: self.settings.domain,
            stream: offer.stream,
            node: self.id,
            source,
            start: Start { packet: offer.first_packet, sequence: first },
            span: (limits::STREAM_BYTES / datagram.next_power_of_two()) as u64,
            max_record: limits::EVENT_BYTES + limits::EVENT_FIXED_BYTES + RECORD_OVERHEAD,
        });
        let inlet = Inlet {
            receiver,
            node: from,
            subject: Arc::clone(&offer.subject),
            group: offer.group,
            datagram_cost: (datagram + 384).next_power_of_two() + 256,
            layouts: Vec::new(),
            described_bytes: 0,
            inboxes: Vec::new(),
            end: None,
            timer: Timer::default(),
            dirty: false,
            last_data: None,
        };
        self.inlets.streams.insert(offer.stream, inlet);
        let users = self.inlets.groups.entry(offer.group).or_default();
        *users += 1;
        if *users == 1 && offer.group != self.settings.discovery_group {
            self.output.memberships.push(Membership::Join(offer.group));
        }
        true
    }

    /// Adds to a stream's table of layouts, and tells both sides of any that a consumer cannot read.
    pub(super) fn handle_describe(&mut self, from: NodeId, stream: StreamId, layouts: &[Vec<u8>]) {
        let size = layouts.iter().map(|layout| (layout.len() + 8) * DECODED_PER_BYTE).sum::<usize>();
        if self.inlets.described_bytes + size > limits::DESCRIPTION_BYTES
            && self.inlets.offered_by(from, stream).is_some()
        {
            self.refuse("DESCRIPTION_BYTES", limits::DESCRIPTION_BYTES);
            self.peers.send(from, &Message::Refuse(stream));
            return self.end_inlet(stream, Now::default());
        }
        let Some(inlet) = self.inlets.streams.get_mut(&stream).filter(|inlet| inlet.node == from) else {
            return;
        };
        inlet.layouts.extend(layouts.iter().map(|layout| Layout::decode(layout)));
        inlet.described_bytes += size;
        for inbox in &inlet.inboxes {
            for detail in inbox.describe(stream, &inlet.layouts) {
                let (supplier, subject, detail) =
                    (SupplierId(stream), inlet.subject.to_string(), detail.to_string());
                self.peers.send(from, &Message::Mismatch(stream, inbox.id.seat, detail.clone()));
                self.output.notices.push(Notice::SchemaMismatch {
                    consumer: inbox.id,
                    supplier,
                    subject,
                    detail,
                });
            }
        }
        self.inlets.described_bytes += size;
    }

    /// This may overtake the stream's last packets, so it is no reason to ask for them.
    pub(super) fn handle_end(&mut self, from: NodeId, stream: StreamId, end: Sequence, now: Now) {
        if let Some(inlet) = self.inlets.offered_by(from, stream) {
            inlet.end = Some(end);
            self.inlets.current = Some(stream);
            self.deliver(now);
        }
    }

    pub(super) fn handle_abandon(&mut self, from: NodeId, stream: StreamId, now: Now) {
        if self.inlets.offered_by(from, stream).is_some() {
            self.end_inlet(stream, now);
        }
    }

    pub(super) fn end_inlets_of(&mut self, node: NodeId, now: Now) {
        let streams =
            self.inlets.streams.iter().filter(|(_, inlet)| inlet.node == node).map(|(stream, _)| *stream);
        streams.collect::<Vec<_>>().into_iter().for_each(|stream| self.end_inlet(stream, now));
    }

    /// Hands on what is left of a stream, and reports the rest as lost or as unknown.
    fn end_inlet(&mut self, stream: StreamId, now: Now) {
        let Some(mut inlet) = self.remove_inlet(stream) else { return };
        inlet.receiver.give_up(&mut self.pool, &mut self.chunks);
        let reached = inlet.end.unwrap_or(inlet.receiver.sequence());
        let ending = if inlet.end.is_some() { Ending::Closed } else { Ending::Vanished };
        let effects = &mut self.output.effects;
        let lost_some = |inbox: &&Arc<Inbox>| {
            inbox.push(stream, self.chunks.iter().cloned(), reached, now.wall, effects);
            !inbox.detach(stream, ending, effects)
        };
        let incomplete = inlet.inboxes.iter().filter(lost_some).map(|inbox| inbox.id.seat).collect();
        self.chunks.clear();
        if let Some(end) = inlet.end {
            self.peers.send(inlet.node, &Message::Finished(stream, incomplete));
            let (supplier, subject) = (SupplierId(stream), inlet.subject.to_string());
            self.output.notices.push(Notice::SupplierClosed {
                supplier,
                subject,
                last: end.since(Sequence::FIRST),
            });
        }
    }

    fn remove_inlet(&mut self, stream: StreamId) -> Option<Inlet> {
        let inlet = self.inlets.streams.remove(&stream)?;
        self.inlets.buffered -= inlet.receiver.buffered();
        self.inlets.described_bytes -= inlet.described_bytes;
        self.inlets.active -= usize::from(inlet.last_data.is_some());
        if let Entry::Occupied(mut users) = self.inlets.groups.entry(inlet.group) {
            *users.get_mut() -= 1;
            if *users.get() == 0 && users.remove_entry().0 != self.settings.discovery_group {
                self.output.memberships.push(Membership::Leave(inlet.group));
            }
        }
        Some(inlet)
    }

    pub(super) fn detach_everywhere(&mut self, seat: Seat) {
        let mut affected = Vec::new();
        for (stream, inlet) in &mut self.inlets.streams {
            if let Some(at) = inlet.inboxes.iter().position(|inbox| inbox.id.seat == seat) {
                inlet.inboxes.remove(at).detach(*stream, Ending::Closed, &mut self.output.effects);
                affected.push((*stream, inlet.inboxes.is_empty()));
            }
        }
        for (stream, unwanted) in affected {
            if unwanted { drop(self.remove_inlet(stream)) } else { self.report_room(stream) }
        }
    }
}

//! Takes up the streams that peers offer to this node's consumers, and sees each to its end.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use fanfare_multicast::receiver::{self, Receiver};
use fanfare_multicast::sender::Start;
use fanfare_multicast::{NodeId, Now, Sequence, StreamId};

use super::inlet::Inlet;
use super::message::{Message, Offer};
use super::taps::Taps;
use super::timers::Timer;
use super::{Engine, Membership};
use crate::base::ids::ConsumerIndex;
use crate::data::Layout;
use crate::queue::{Attachment, Ending, Handled};
use crate::{Filter, Notice, SupplierId, limits};

/// A record's header, and the most extensions that it can have.
const RECORD_OVERHEAD: usize = 2048;
/// About what a decoded schema takes for each byte of its encoding.
const DECODED_PER_BYTE: usize = 32;

impl Engine {
    pub(super) fn handle_offer(&mut self, from: NodeId, offer: Offer, now: Now) {
        let stream = offer.stream;
        let wanted = |(index, start): &(ConsumerIndex, Sequence)| {
            let subscriber = self.subscribers.get(index)?;
            let (queue, filter) =
                (Arc::clone(&subscriber.queue), self.filter_agreed_with(from, subscriber).clone());
            queue.spec.matches(&offer.subject).then_some((queue, filter, *start))
        };
        // A consumer that has gone was withdrawn, so the supplier needs no answer for it.
        let joining: Vec<_> = offer.indices.iter().filter_map(wanted).collect();
        let Some(first) = joining.iter().map(|(.., start)| *start).min() else { return };
        let is_new = !self.inlets.streams.contains_key(&stream);
        if is_new && !self.admit_stream(from, &offer) {
            return;
        }
        if is_new && !self.open_inlet(from, &offer, first) {
            return self.peers.send(from, &Message::Refuse(stream));
        }
        let Some(inlet) = self.inlets.offered_by(from, stream) else { return };
        for (queue, filter, start) in joining {
            if inlet.taps.inboxes().all(|present| present.id != queue.id) {
                // What other consumers here were handed before this offer came was sent before this one was open.
                let start =
                    start.max(inlet.taps.kept_since(queue.id.index).unwrap_or(inlet.receiver.sequence()));
                let attachment = Attachment {
                    stream,
                    node: from,
                    subject: Arc::clone(&inlet.subject),
                    start,
                    stall_timeout: offer.stall,
                    is_persistent: offer.is_persistent,
                };
                queue.attach(attachment, &mut self.output.effects);
                let (index, wants_history) = (queue.id.index, queue.spec.history);
                // A recorder must account for each event of a persistent supplier, so it applies its filter itself.
                let is_recorder = offer.is_persistent && queue.spec.recorder.is_some();
                inlet.taps.add(queue, if is_recorder { Filter::all() } else { filter }, start);
                if wants_history || (is_recorder && inlet.taps.await_history(index, start)) {
                    self.peers.send(from, &Message::WantHistory(stream, index, start));
                }
            }
        }
        let known = inlet.layouts.len();
        self.peers
            .send(from, &Message::Attached(stream, offer.indices.iter().map(|(index, _)| *index).collect()));
        self.handle_describe(from, stream, offer.layouts.get(known..).unwrap_or_default());
        self.redeliver(stream, now);
    }

    fn open_inlet(&mut self, from: NodeId, offer: &Offer, first: Sequence) -> bool {
        let Some(source) = self.peers.known.get(&from).map(|peer| peer.address()) else { return false };
        if self.inlets.len() >= limits::STREAMS {
            self.refuse("STREAMS", limits::STREAMS);
            return false;
        }
        let (datagram, scope) = (usize::from(offer.datagram), self.settings.keyring.scope_of(&offer.subject));
        let receiver = Receiver::new(receiver::Config {
            domain: self.settings.domain,
            scope,
            stream: offer.stream,
            node: self.id,
            source,
            start: Start { packet: offer.first_packet, sequence: first },
            span: (limits::STREAM_BYTES / datagram.next_power_of_two()) as u64,
            max_record: limits::EVENT_BYTES + limits::EVENT_FIXED_BYTES + RECORD_OVERHEAD,
        });
        let mut taps = Taps::new(offer.stream, Arc::clone(&offer.subject));
        let opening =
            self.peers.known[&from].unconfirmed.iter().filter_map(|index| self.subscribers.get(index));
        opening.for_each(|subscriber| taps.expect(&subscriber.queue, first));
        let inlet = Inlet {
            receiver,
            node: from,
            subject: Arc::clone(&offer.subject),
            group: offer.group,
            scope,
            starvation: Default::default(),
            datagram_cost: (datagram + self.settings.overhead() + 384).next_power_of_two() + 256,
            layouts: Vec::new(),
            described_bytes: 0,
            taps,
            end: None,
            timer: Timer::default(),
            dirty: false,
            last_data: None,
        };
        self.inlets.streams.insert(offer.stream, inlet);
        if self.settings.uses_multicast() && offer.group != self.settings.discovery_group {
            let users = self.inlets.groups.entry(offer.group).or_default();
            *users += 1;
            self.output.memberships.extend((*users == 1).then_some(Membership::Join(offer.group)));
        }
        true
    }

    /// Adds to a stream's table of layouts, and tells both sides of any that a consumer cannot read.
    pub(super) fn handle_describe(&mut self, from: NodeId, stream: StreamId, layouts: &[Vec<u8>]) {
        let size = layouts.iter().map(|layout| (layout.len() + 8) * DECODED_PER_BYTE).sum::<usize>();
        let Some(own) = self.inlets.offered_by(from, stream).map(|inlet| inlet.described_bytes) else {
            return;
        };
        let exceeded = if own + size > limits::INTERFACE_BYTES * DECODED_PER_BYTE {
            Some(("INTERFACE_BYTES", limits::INTERFACE_BYTES))
        } else {
            (self.inlets.described_bytes + size > limits::DESCRIPTION_BYTES)
                .then_some(("DESCRIPTION_BYTES", limits::DESCRIPTION_BYTES))
        };
        if let Some((limit, value)) = exceeded {
            self.refuse(limit, value);
            self.peers.send(from, &Message::Refuse(stream));
            return self.end_inlet(stream, Now::default());
        }
        let Some(inlet) = self.inlets.streams.get_mut(&stream).filter(|inlet| inlet.node == from) else {
            return;
        };
        inlet.layouts.extend(layouts.iter().map(|layout| Layout::decode(layout)));
        inlet.described_bytes += size;
        for queue in inlet.taps.inboxes() {
            for detail in queue.bind_layouts(stream, &inlet.layouts) {
                let (supplier, subject, detail) =
                    (SupplierId(stream), inlet.subject.to_string(), detail.to_string());
                self.peers.send(from, &Message::Mismatch(stream, queue.id.index, detail.clone()));
                self.output.notices.push(Notice::SchemaMismatch {
                    consumer: queue.id,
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
    pub(super) fn end_inlet(&mut self, stream: StreamId, now: Now) {
        self.cut_downloads(|(of, _)| of == stream);
        let Some(mut inlet) = self.remove_inlet(stream) else { return };
        inlet.receiver.give_up(&mut self.pool, &mut self.chunks);
        let reached = inlet.end.unwrap_or(inlet.receiver.sequence());
        let ending = if inlet.end.is_some() { Ending::Closed } else { Ending::Vanished };
        let effects = &mut self.output.effects;
        inlet.taps.open_gates(effects);
        inlet.taps.push(&mut self.chunks, reached, &inlet.layouts, now, effects);
        let lost_some = inlet.taps.inboxes().filter(|queue| !queue.detach(stream, ending, effects));
        let incomplete = lost_some.map(|queue| queue.id.index).collect();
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
            if *users.get() == 0 {
                self.output.memberships.push(Membership::Leave(users.remove_entry().0));
            }
        }
        self.invite_waiting(&inlet.subject);
        Some(inlet)
    }

    pub(super) fn detach_everywhere(&mut self, index: ConsumerIndex, now: Now) {
        self.cut_downloads(|(_, of)| of == index);
        let mut affected = Vec::new();
        for (stream, inlet) in &mut self.inlets.streams {
            inlet.taps.stop_expecting(index);
            if let Some(queue) = inlet.taps.remove(index) {
                if let Some(Handled { until: handled, .. }) = queue.handled(*stream) {
                    self.peers.send(inlet.node, &Message::Handled(*stream, index, handled));
                }
                queue.detach(*stream, Ending::Closed, &mut self.output.effects);
                affected.push((*stream, inlet.taps.is_empty()));
            }
        }
        for (stream, unwanted) in affected {
            self.inlets.unattended.extend(unwanted.then_some(stream));
            self.redeliver(stream, now);
        }
        self.drop_unattended();
    }

    /// Removes the inlets that have no consumer, unless the offer for one may be on its way. A new inlet
    /// would start from that offer, and ask in vain for what this one has acknowledged since.
    pub(super) fn drop_unattended(&mut self) {
        for stream in std::mem::take(&mut self.inlets.unattended) {
            let Some(inlet) = self.inlets.streams.get(&stream).filter(|inlet| inlet.taps.is_empty()) else {
                continue;
            };
            let wants =
                |index| self.subscribers.get(index).is_some_and(|s| s.queue.spec.matches(&inlet.subject));
            if self.peers.known.get(&inlet.node).is_some_and(|peer| peer.unconfirmed.iter().any(wants)) {
                self.inlets.unattended.push(stream);
            } else {
                self.remove_inlet(stream);
            }
        }
    }
}

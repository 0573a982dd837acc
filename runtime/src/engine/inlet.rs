//! The streams that this node receives: their packets go to its consumers, and credit goes back.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::receiver::{Packet, Receiver, Room};
use fanfare_multicast::seal::{KeyScope, KeyScopes};
use fanfare_multicast::wire::{Credit, Heartbeat};
use fanfare_multicast::{Network, NodeId, Now, Sequence, StreamId, Time};

use super::gate::Share;
use super::health::Starvation;
use super::message::Message;
use super::taps::Taps;
use super::timers::{Task, Timer};
use super::{Context, Engine};
use crate::base::ids::ConsumerIndex;
use crate::data::Layout;
use crate::queue::Grant;
use crate::{Notice, SupplierId, limits};

/// A stream that has carried data this lately has a share of the socket buffer and of each queue.
const ACTIVE_FOR: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Inlet {
    pub receiver: Receiver,
    pub node: NodeId,
    pub subject: Arc<str>,
    pub group: Ipv4Addr,
    /// The keys that its frames must be sealed with.
    pub scope: KeyScope,
    pub starvation: Starvation,
    /// What the kernel charges to a socket's buffer for one full datagram.
    pub datagram_cost: usize,
    pub layouts: Vec<Layout>,
    pub described_bytes: usize,
    pub taps: Taps,
    pub end: Option<Sequence>,
    pub timer: Timer,
    pub dirty: bool,
    pub last_data: Option<Time>,
}

#[derive(Debug, Default)]
pub(super) struct Inlets {
    pub streams: BTreeMap<StreamId, Inlet>,
    /// Those that may have a status to send.
    dirty: Vec<StreamId>,
    /// The one whose chunks have not been delivered.
    pub current: Option<StreamId>,
    pub active: usize,
    /// Those whose last consumer has left.
    pub unattended: Vec<StreamId>,
    /// How many use each group.
    pub groups: BTreeMap<Ipv4Addr, usize>,
    pub buffered: usize,
    pub described_bytes: usize,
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

    pub fn offered_by(&mut self, node: NodeId, stream: StreamId) -> Option<&mut Inlet> {
        self.streams.get_mut(&stream).filter(|inlet| inlet.node == node)
    }
}

/// Whether `packet` is worth taking though the node keeps too much already.
pub(super) fn makes_progress(receiver: &Receiver, packet: &Packet) -> bool {
    receiver.is_next(packet.data.packet) && (receiver.buffered() > 0 || packet.data.layout.trail == 0)
}

impl Engine {
    #[inline]
    pub(super) fn handle_data(&mut self, packet: Packet, scopes: KeyScopes, now: Now) {
        let stream = packet.data.stream;
        if self.inlets.current != Some(stream) {
            self.deliver(now);
        }
        let inlets = &mut self.inlets;
        let Some(inlet) = inlets.streams.get_mut(&stream) else {
            let is_history = self.handle_transfer_data(packet, scopes, now);
            return self.stats.unwanted += u64::from(!is_history);
        };
        if !scopes.contains(inlet.scope) {
            return self.stats.unauthentic += 1;
        }
        let before = inlet.receiver.buffered();
        // A packet that has overtaken the description of its events is asked for again.
        if packet.data.revision as usize > inlet.layouts.len()
            || (inlets.buffered > limits::REORDER_BYTES && !makes_progress(&inlet.receiver, &packet))
        {
            return self.counters.overruns += 1;
        }
        inlet.receiver.handle_data(packet, now.time, &mut self.pool, &mut self.chunks, &mut self.counters);
        inlets.buffered = inlets.buffered + inlet.receiver.buffered() - before;
        inlets.active += usize::from(inlet.last_data.replace(now.time).is_none());
        inlets.current = Some(stream);
    }

    pub(super) fn handle_heartbeat(&mut self, heartbeat: &Heartbeat, scopes: KeyScopes, now: Now) {
        let Some(inlet) = self.inlets.streams.get_mut(&heartbeat.stream) else {
            let is_history = self.handle_transfer_heartbeat(heartbeat, scopes, now);
            return self.stats.unwanted += u64::from(!is_history);
        };
        if !scopes.contains(inlet.scope) {
            return self.stats.unauthentic += 1;
        }
        self.inlets.buffered -= inlet.receiver.buffered();
        inlet.receiver.handle_heartbeat(heartbeat, &mut self.pool, &mut self.chunks);
        self.inlets.buffered += inlet.receiver.buffered();
        self.inlets.current = Some(heartbeat.stream);
        self.deliver(now);
        self.check_stream(heartbeat.stream, now.time);
    }

    /// Hands the chunks that have gathered to the consumers of their stream.
    pub(super) fn deliver(&mut self, now: Now) {
        let Some(stream) = self.inlets.current.take() else { return };
        let Some(inlet) = self.inlets.streams.get_mut(&stream) else { return self.chunks.clear() };
        let reached = inlet.receiver.sequence();
        let backed_up =
            inlet.taps.push(&mut self.chunks, reached, &inlet.layouts, now, &mut self.output.effects);
        if inlet.end.is_some_and(|end| reached >= end) && !inlet.taps.is_holding() {
            self.end_inlet(stream, now);
        } else if backed_up || inlet.receiver.wants_poll() || inlet.taps.has_gates() {
            self.inlets.mark(stream);
        }
    }

    /// A gate of `stream` may have opened.
    pub(super) fn redeliver(&mut self, stream: StreamId, now: Now) {
        self.deliver(now);
        self.inlets.current = Some(stream);
        self.deliver(now);
        self.report_room(stream);
    }

    /// Takes in what a supplier says to one of this node's members.
    pub(super) fn update_share(
        &mut self,
        from: NodeId,
        stream: StreamId,
        index: ConsumerIndex,
        now: Now,
        change: impl FnOnce(&mut Share),
    ) {
        if let Some(share) = self.inlets.offered_by(from, stream).and_then(|inlet| inlet.taps.share(index)) {
            change(share);
            self.redeliver(stream, now);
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
        loop {
            while let Some(stream) = self.output.effects.freed.pop() {
                self.report_room(stream);
            }
            let Some(stream) = self.inlets.dirty.pop() else { break };
            let Some(inlet) = self.inlets.streams.get_mut(&stream) else { continue };
            inlet.dirty = false;
            let sharers = self.inlets.active + usize::from(inlet.last_data.is_none());
            // Linux holds twice what it grants. A quarter of that is left for repairs and control.
            let window =
                (self.host.socket_buffer * 3 / 2 / inlet.datagram_cost / sharers.max(1)).max(2) as u32;
            let mut room = Room { backed_up: None, window, credit: Credit::UNLIMITED };
            for queue in inlet.taps.granting() {
                match queue.grant(stream, sharers, cx.now.time, &mut self.output.effects) {
                    Some(Grant::Room { credit, backed_up }) => {
                        room.credit = room.credit.min(credit);
                        room.backed_up = room.backed_up.into_iter().chain(backed_up).min();
                    }
                    Some(Grant::Stalled) => {
                        inlet.receiver.report();
                        self.peers.send(inlet.node, &Message::Stalled(stream, queue.id.index));
                        let (supplier, subject) = (SupplierId(stream), inlet.subject.to_string());
                        self.output.notices.push(Notice::SlowConsumer {
                            consumer: queue.id,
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
            let report =
                |index, handled| self.peers.send(inlet.node, &Message::Handled(stream, index, handled));
            let retry = retry.min(inlet.taps.report_handled(cx.now.time, report));
            inlet.timer.set(retry, Task::Inlet(stream), &self.timers);
        }
    }
}

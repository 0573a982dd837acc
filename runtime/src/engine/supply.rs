//! Offers this node's streams to the consumers that want them, and sees each stream to its close.

use std::sync::{Arc, Mutex};

use fanfare_multicast::sender::{self, Appender, Batch, Joiner, Sender};
use fanfare_multicast::{Network, NodeId, StreamId, Time};

use super::discovery::{Departure, Remote};
use super::message::{Interest, Message, Offer};
use super::outlet::{Outlet, Phase, State};
use super::{Context, Engine};
use crate::config::Pacing;
use crate::event::Layout;
use crate::ids::Seat;
use crate::supplier::Unfinished;
use crate::{ConsumerId, Error, Flow, Notice, SupplierId, limits};

/// What a new supplier asks for.
#[derive(Debug)]
pub(crate) struct Supply {
    pub subject: Arc<str>,
    pub layouts: Vec<Layout>,
    pub pacing: Pacing,
    pub batch: Option<Batch>,
    pub reserved_bytes: usize,
}

fn check_table(layouts: &[Vec<u8>]) -> Result<(), usize> {
    let size = layouts.iter().map(|layout| layout.len() + 8).sum();
    if size <= limits::INTERFACE_BYTES { Ok(()) } else { Err(size) }
}

impl Engine {
    pub fn add_outlet(
        &mut self,
        supply: Supply,
        cx: &Context<'_, impl Network>,
    ) -> Result<(Arc<Outlet>, Appender), Error> {
        let Supply { subject, layouts, pacing, batch, reserved_bytes } = supply;
        if self.shutting_down {
            return Err(Error::Closed);
        }
        if self.outlets.len() >= limits::STREAMS {
            return Err(Error::invalid(format!(
                "the node has {} suppliers, which is the limit",
                limits::STREAMS
            )));
        }
        let layouts: Vec<_> = layouts.iter().map(Layout::encode).collect();
        check_table(&layouts).map_err(|size| {
            Error::invalid(format!(
                "the interface's schemas take {size} bytes, and the limit is {}",
                limits::INTERFACE_BYTES
            ))
        })?;
        let (stream, group) = (StreamId(self.random.u64(1..)), self.settings.group_of(&subject));
        let config = sender::Config {
            domain: self.settings.domain,
            stream,
            group: self.settings.address_of(group),
            datagram: self.host.datagram,
            repair_bytes: pacing.repair_buffer,
            reserved_bytes,
            stall: pacing.stall_timeout,
            batch,
        };
        let (sender, appender) = Sender::new(config, self.discovery.settled);
        let (agenda, state) = (Arc::clone(&self.agenda), Mutex::new(State::new(sender, layouts)));
        let outlet = Arc::new(Outlet { stream, subject, pacing, group, opened: cx.now.time, agenda, state });
        self.outlets.insert(stream, Arc::clone(&outlet));
        for node in
            self.peers.known.iter().filter(|(_, peer)| peer.synced).map(|(node, _)| *node).collect::<Vec<_>>()
        {
            self.offer(&outlet, node, None, cx);
        }
        Ok((outlet, appender))
    }

    /// Runs `change` on a stream, and then does whatever follows from its new state.
    pub(super) fn with_outlet(
        &mut self,
        stream: StreamId,
        cx: &Context<'_, impl Network>,
        change: impl FnOnce(&mut Self, &mut State),
    ) {
        let Some(outlet) = self.outlets.get(&stream).cloned() else { return };
        let state = &mut *outlet.lock();
        let audience = state.audience.len();
        change(self, state);
        if state.audience.len() < audience {
            state.sender.poll(cx.now, cx.network);
        }
        while let Some(node) = state.sender.take_left_behind() {
            for seat in state.audience.get(&node).into_iter().flat_map(|seats| seats.keys()) {
                state.left_behind += 1;
                let (consumer, subject) = (ConsumerId { node, seat: *seat }, outlet.subject.to_string());
                self.output.notices.push(Notice::SlowConsumer {
                    consumer,
                    supplier: SupplierId(stream),
                    subject,
                });
            }
        }
        if let Phase::Closing { deadline, .. } = state.phase {
            self.advance_close(stream, state, cx.now.time >= deadline);
        }
        let alarmed = cx.now.time >= state.wake_at;
        if alarmed {
            state.wake_at = Time::NEVER;
        }
        if state.waker.is_some()
            && (alarmed || !state.is_open() || state.sender.is_open() || state.audience.len() != audience)
        {
            self.output.effects.wakers.extend(state.waker.take());
        }
        outlet.schedule(state);
    }

    fn with_every_outlet(
        &mut self,
        cx: &Context<'_, impl Network>,
        mut change: impl FnMut(&Outlet, &mut State),
    ) {
        for outlet in self.outlets.values().cloned().collect::<Vec<_>>() {
            self.with_outlet(outlet.stream, cx, |_, state| change(&outlet, state));
        }
    }

    pub(super) fn run_outlet(&mut self, stream: StreamId, at: Time, cx: &Context<'_, impl Network>) {
        self.with_outlet(stream, cx, |_, state| {
            if state.timer.fire(at) {
                state.sender.poll(cx.now, cx.network);
            }
        });
    }

    pub(super) fn settle_outlets(&mut self, cx: &Context<'_, impl Network>) {
        self.with_every_outlet(cx, |_, state| {
            state.sender.settle();
            state.sender.poll(cx.now, cx.network);
        });
    }

    /// Offers a stream to the consumers of `node` that match it: all of them, or `only` one.
    fn offer(&mut self, outlet: &Outlet, node: NodeId, only: Option<Seat>, cx: &Context<'_, impl Network>) {
        let Some(peer) = self.peers.known.get(&node) else { return };
        let (address, settled) = (peer.address(), self.discovery.settled);
        let candidates = match only {
            Some(seat) => peer.consumers.range(seat..=seat),
            None => peer.consumers.range(..),
        };
        let joiner = |(seat, remote): (&Seat, &Remote)| {
            let from_start = !settled && remote.since.is_none_or(|since| since <= outlet.opened);
            let (passive, capacity) = (remote.demand.passive, remote.demand.capacity);
            let (records, bytes) =
                if passive { (u64::MAX, u64::MAX) } else { (capacity.events, capacity.bytes) };
            (*seat, passive, Joiner { node, address, from_start, records, bytes })
        };
        let mut joiners: Vec<_> =
            candidates.filter(|(_, remote)| remote.demand.matches(&outlet.subject)).map(joiner).collect();
        if joiners.is_empty() {
            return;
        }
        // The first to join sets the packet that the node starts from.
        joiners.sort_by_key(|(.., joiner)| !joiner.from_start);
        self.with_outlet(outlet.stream, cx, |engine, state| {
            joiners.retain(|(.., joiner)| joiner.from_start || state.is_open());
            let starts: Vec<_> = joiners
                .iter()
                .map(|(seat, _, joiner)| (*seat, state.sender.join(*joiner, cx.now.time)))
                .collect();
            let Some((_, first)) = starts.first() else { return };
            state
                .audience
                .entry(node)
                .or_default()
                .extend(joiners.iter().map(|(seat, passive, _)| (*seat, *passive)));
            update_waited(outlet, state, node);
            let offer = Offer {
                stream: outlet.stream,
                subject: Arc::clone(&outlet.subject),
                group: outlet.group,
                datagram: engine.host.datagram as u16,
                stall: (outlet.pacing.flow == Flow::Slowest).then_some(outlet.pacing.stall_timeout),
                first_packet: first.packet,
                seats: starts.iter().map(|(seat, start)| (*seat, start.sequence)).collect(),
                layouts: state.layouts.clone(),
            };
            engine.peers.send(node, &Message::Offer(offer));
            if let Phase::Closing { end, .. } = state.phase {
                engine.peers.send(node, &Message::End(outlet.stream, end));
            }
            engine.output.effects.wakers.extend(state.waker.take());
        });
    }

    fn offer_everything(&mut self, node: NodeId, only: Option<Seat>, cx: &Context<'_, impl Network>) {
        for outlet in self.outlets.values().cloned().collect::<Vec<_>>() {
            self.offer(&outlet, node, only, cx);
        }
    }

    pub(super) fn handle_interest(
        &mut self,
        from: NodeId,
        interest: Interest,
        cx: &Context<'_, impl Network>,
    ) {
        let Interest { seat, demand, age, open } = interest;
        let since =
            cx.now.time.since(Time::ZERO).checked_sub(age).filter(|_| !open).map(|since| Time::ZERO + since);
        let remote = Remote { demand, since };
        if self.peers.described_bytes + remote.size() > limits::DESCRIPTION_BYTES {
            return self.refuse("DESCRIPTION_BYTES", limits::DESCRIPTION_BYTES);
        }
        let Some(peer) = self.peers.known.get_mut(&from).filter(|peer| !peer.consumers.contains_key(&seat))
        else {
            return;
        };
        self.peers.described_bytes += remote.size();
        peer.consumers.insert(seat, remote);
        if peer.synced {
            self.offer_everything(from, Some(seat), cx);
            self.peers.send(from, &Message::Known(seat));
        }
    }

    pub(super) fn handle_synced(&mut self, from: NodeId, cx: &Context<'_, impl Network>) {
        let Some(peer) = self.peers.known.get_mut(&from).filter(|peer| !peer.synced) else { return };
        peer.synced = true;
        let (seats, address): (Vec<_>, _) = (peer.consumers.keys().copied().collect(), peer.address());
        if from != self.id {
            self.output.notices.push(Notice::PeerArrived { node: crate::NodeId(from), address });
        }
        if !seats.is_empty() {
            self.offer_everything(from, None, cx);
        }
        seats.into_iter().for_each(|seat| self.peers.send(from, &Message::Known(seat)));
        self.try_to_settle(cx);
    }

    pub(super) fn handle_withdraw(&mut self, from: NodeId, seat: Seat, cx: &Context<'_, impl Network>) {
        let Some(remote) = self.peers.known.get_mut(&from).and_then(|peer| peer.consumers.remove(&seat))
        else {
            return;
        };
        self.peers.described_bytes -= remote.size();
        self.with_every_outlet(cx, |outlet, state| {
            let Some(seats) = state.audience.get_mut(&from) else { return };
            if seats.remove(&seat).is_some() && !seats.is_empty() {
                update_waited(outlet, state, from);
                state.sender.poll(cx.now, cx.network);
            } else if seats.is_empty() {
                state.dismiss(from, |_| None);
            }
        });
    }

    pub(super) fn drop_audience(
        &mut self,
        node: NodeId,
        departure: Departure,
        cx: &Context<'_, impl Network>,
    ) {
        self.with_every_outlet(cx, |_, state| {
            if departure == Departure::Closed {
                state.audience.entry(node).and_modify(|seats| seats.clear());
            }
            state.dismiss(node, |_| Some(Unfinished::Died));
        });
    }

    /// A node is done with a stream: `incomplete` consumers lost some, or with `None` it took none.
    pub(super) fn handle_finished(
        &mut self,
        from: NodeId,
        stream: StreamId,
        incomplete: Option<&[Seat]>,
        cx: &Context<'_, impl Network>,
    ) {
        let fate =
            |seat| incomplete.is_none_or(|seats| seats.contains(&seat)).then_some(Unfinished::LeftBehind);
        self.with_outlet(stream, cx, |_, state| state.dismiss(from, fate));
    }

    /// A consumer has stalled, or cannot read a method for the reason in `mismatch`.
    pub(super) fn handle_complaint(
        &mut self,
        node: NodeId,
        stream: StreamId,
        seat: Seat,
        mismatch: Option<String>,
    ) {
        let Some(outlet) = self.outlets.get(&stream) else { return };
        outlet.lock().left_behind += u64::from(mismatch.is_none());
        let (consumer, supplier, subject) =
            (ConsumerId { node, seat }, SupplierId(stream), outlet.subject.to_string());
        // This node has had the notice already if the consumer is its own.
        if node != self.id {
            self.output.notices.push(match mismatch {
                Some(detail) => Notice::SchemaMismatch { consumer, supplier, subject, detail },
                None => Notice::SlowConsumer { consumer, supplier, subject },
            });
        }
    }

    /// Adds to a stream's table of layouts. Fails with the size of a table that is over the limit.
    pub fn describe(&mut self, outlet: &Outlet, layout: &Layout) -> Result<(), usize> {
        let (state, encoded) = (&mut *outlet.lock(), layout.encode());
        state.layouts.push(encoded.clone());
        check_table(&state.layouts).inspect_err(|_| drop(state.layouts.pop()))?;
        state.sender.set_revision(state.layouts.len() as u32);
        let message = Message::Describe(outlet.stream, encoded);
        state.audience.keys().for_each(|node| self.peers.send(*node, &message));
        Ok(())
    }

    /// Begins to close a stream. [`State::outcome`] tells how that ended.
    pub fn close_outlet(&mut self, stream: StreamId, cx: &Context<'_, impl Network>) {
        let Some(timeout) = self.outlets.get(&stream).map(|outlet| outlet.pacing.close_timeout) else {
            return;
        };
        self.with_outlet(stream, cx, |engine, state| {
            if state.is_open() {
                state.sender.finish(cx.now, cx.network);
                let end = state.sender.next_sequence();
                state.phase = Phase::Closing { end, deadline: cx.now.time + timeout };
                state.audience.keys().for_each(|node| engine.peers.send(*node, &Message::End(stream, end)));
            }
        });
    }

    /// Decides a close once nobody is left to wait for. The stream lingers for the others.
    fn advance_close(&mut self, stream: StreamId, state: &mut State, overdue: bool) {
        if !self.discovery.settled && !overdue {
            return;
        }
        let owed = |state: &State| {
            let seats = state
                .audience
                .iter()
                .flat_map(|(node, seats)| seats.iter().map(|(seat, passive)| (*node, *seat, *passive)));
            seats
                .filter(|(.., passive)| !passive)
                .map(|(node, seat, _)| ConsumerId { node, seat })
                .collect::<Vec<_>>()
        };
        let is_awaited = |(node, seats): (&NodeId, &super::outlet::Seats)| {
            !state.sender.is_behind(*node) && seats.values().any(|passive| !passive)
        };
        if !state.decided && (overdue || !state.audience.iter().any(is_awaited)) {
            for consumer in owed(state) {
                let behind = state.sender.is_behind(consumer.node);
                state.note_unfinished(
                    consumer,
                    if behind { Unfinished::LeftBehind } else { Unfinished::Unacknowledged },
                );
            }
            state.decided = true;
            self.wake_watchers();
        }
        if overdue || state.audience.is_empty() {
            state.audience.keys().for_each(|node| self.peers.send(*node, &Message::Abandon(stream)));
            state.phase = Phase::Done;
            self.outlets.remove(&stream);
            self.wake_watchers();
        }
    }

    /// Whether every close is decided.
    pub fn closes_are_decided(&self) -> bool {
        self.outlets.values().all(|outlet| outlet.lock().decided)
    }

    /// Whether no stream lingers for a consumer that its close did not wait for.
    pub fn has_no_outlets(&self) -> bool {
        self.outlets.is_empty()
    }
}

fn update_waited(outlet: &Outlet, state: &mut State, node: NodeId) {
    let any_active = state.audience.get(&node).is_some_and(|seats| seats.values().any(|passive| !passive));
    state.sender.set_waited(node, any_active && outlet.pacing.flow == Flow::Slowest);
}

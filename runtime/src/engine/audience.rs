//! Offers this node's streams to the consumers that want them, and follows those consumers until they go.

use std::sync::Arc;

use fanfare_multicast::sender::Joiner;
use fanfare_multicast::{Network, NodeId, StreamId, Time};

use super::discovery::Departure;
use super::message::{Denial, Interest, Message, Offer};
use super::outlet::{Outlet, Phase, Seats, State};
use super::peers::Remote;
use super::{Context, Engine};
use crate::ids::Seat;
use crate::inbox::Demand;
use crate::outcome::Unfinished;
use crate::{ConsumerId, Flow, Notice, SupplierId, limits};

impl Engine {
    /// Offers a stream to the consumers of `node` that match it: all of them, or `only` one.
    pub(super) fn offer(
        &mut self,
        outlet: &Outlet,
        node: NodeId,
        only: Option<Seat>,
        cx: &Context<'_, impl Network>,
    ) {
        let Some(peer) = self.peers.known.get(&node) else { return };
        let (address, settled) = (peer.address(), self.discovery.settled);
        let candidates = match only {
            Some(seat) => peer.consumers.range(seat..=seat),
            None => peer.consumers.range(..),
        };
        let wants =
            |demand: &Demand| demand.matches(&outlet.subject) && !(demand.no_local && node == self.id);
        let joiner = |(seat, remote): (&Seat, &Remote)| {
            let from_start = !settled && remote.since.is_none_or(|since| since <= outlet.opened);
            let (passive, capacity) = (remote.demand.passive, remote.demand.capacity);
            let (records, bytes) = if remote.demand.pushes_back() {
                (capacity.events, capacity.bytes)
            } else {
                (u64::MAX, u64::MAX)
            };
            (*seat, passive, Joiner { node, address, from_start, records, bytes })
        };
        let mut joiners: Vec<_> =
            candidates.filter(|(_, remote)| wants(&remote.demand) && !remote.leaving).map(joiner).collect();
        if joiners.is_empty() {
            return;
        }
        // The first to join sets the packet that the node starts from.
        joiners.sort_by_key(|(.., joiner)| !joiner.from_start);
        self.with_outlet(outlet.stream, cx, |engine, state| {
            let is_new = |seat| state.audience.get(&node).is_none_or(|seats| !seats.contains_key(&seat));
            joiners.retain(|&(seat, _, joiner)| (joiner.from_start || state.is_open()) && is_new(seat));
            if joiners
                .extract_if(.., |(seat, ..)| {
                    !engine.has_room_for_group(state, ConsumerId { node, seat: *seat })
                })
                .count()
                > 0
            {
                let detail = format!("the supplier has the limit of {} groups", limits::GROUPS);
                engine.deny(
                    node,
                    StreamId(0),
                    Denial { by_key: false, subject: Arc::clone(&outlet.subject), detail },
                );
            }
            if let Some(most) = outlet.max_consumers {
                let room =
                    most.saturating_sub(state.audience.values().map(Seats::len).sum()).min(joiners.len());
                for (seat, ..) in joiners.split_off(room) {
                    engine.turn_away(outlet, state, (node, seat));
                }
                state
                    .turned_away
                    .retain(|(of, seat)| *of != node || joiners.iter().all(|joiner| joiner.0 != *seat));
            }
            let starts: Vec<_> = joiners
                .iter()
                .map(|(seat, _, joiner)| (*seat, state.sender.join(*joiner, cx.now.time)))
                .collect();
            let Some((_, first)) = starts.first() else { return };
            if state.audience.contains_key(&node) {
                state.attaching.extend(starts.iter().map(|(seat, _)| (node, *seat)));
            }
            state
                .audience
                .entry(node)
                .or_default()
                .extend(joiners.iter().map(|(seat, passive, _)| (*seat, *passive)));
            for (seat, start) in &starts {
                engine.enrol(state, ConsumerId { node, seat: *seat }, start.sequence, cx.now.time);
                let is_recorder = engine.enrol_recorder(outlet, state, ConsumerId { node, seat: *seat });
                state.unserved.extend((state.history.is_some() || is_recorder).then_some((node, *seat)));
                if state.sender.is_behind(node) {
                    engine.note_left_behind(outlet, ConsumerId { node, seat: *seat });
                    state.left_behind += 1;
                }
            }
            engine.shared.extend((!state.groups.is_empty()).then_some(outlet.stream));
            update_waited(outlet, state, node);
            engine.review_wants(state);
            let offer = Offer {
                stream: outlet.stream,
                subject: Arc::clone(&outlet.subject),
                group: outlet.group,
                datagram: engine.host.datagram as u16,
                stall: (outlet.pacing.flow == Flow::Slowest).then_some(outlet.pacing.stall_timeout),
                first_packet: first.packet,
                seats: starts.iter().map(|(seat, start)| (*seat, start.sequence)).collect(),
                layouts: state.layouts.clone(),
                key: engine.door.subject_key(outlet.ring),
                is_persistent: state.persistence.is_some(),
            };
            engine.peers.send(node, &Message::Offer(offer));
            if let Phase::Closing { end, announced, .. } = state.phase
                && (announced || !state.has_members_on(node))
            {
                engine.peers.send(node, &Message::End(outlet.stream, end));
            }
            engine.output.effects.wakers.extend(state.waker.take());
        });
    }

    /// Says whether a consumer that has been added is a recorder of a persistent stream.
    fn enrol_recorder(&self, outlet: &Outlet, state: &mut State, id: ConsumerId) -> bool {
        let log = self.remote(id).and_then(|remote| remote.demand.recorder);
        let Some((persistence, log)) = state.persistence.as_mut().zip(log) else { return false };
        // A log has one recorder at a time, so the earlier one is not waited for until its node has expired.
        if let Some(ConsumerId { node, seat }) = persistence.enrol(log, id).filter(|earlier| *earlier != id) {
            state
                .audience
                .entry(node)
                .and_modify(|seats| _ = seats.entry(seat).and_modify(|passive| *passive = true));
            update_waited(outlet, state, node);
        }
        true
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
        let Interest { seat, demand, filter, age, open } = interest;
        let since =
            cx.now.time.since(Time::ZERO).checked_sub(age).filter(|_| !open).map(|since| Time::ZERO + since);
        let born = cx.now.time.since(Time::ZERO).as_micros() as i128 - age.as_micros() as i128;
        let mut remote = Remote { demand, filter: self.read_filter(&filter), since, born, leaving: false };
        if self.peers.described_bytes + remote.size() > limits::DESCRIPTION_BYTES {
            remote.filter = (crate::Filter::all(), 0);
        }
        if self.peers.described_bytes + remote.size() > limits::DESCRIPTION_BYTES {
            return self.refuse("DESCRIPTION_BYTES", limits::DESCRIPTION_BYTES);
        }
        if self.peers.known.get(&from).is_none_or(|peer| peer.consumers.contains_key(&seat)) {
            return;
        }
        self.note_demand(&remote, true);
        let Some(peer) = self.peers.known.get_mut(&from) else { return };
        self.peers.described_bytes += remote.size();
        peer.consumers.insert(seat, remote);
        if peer.synced {
            self.offer_everything(from, Some(seat), cx);
            self.confirm(from, seat);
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
        seats.into_iter().for_each(|seat| self.confirm(from, seat));
        self.try_to_settle(cx);
    }

    pub(super) fn handle_attached(
        &mut self,
        from: NodeId,
        stream: StreamId,
        seats: &[Seat],
        cx: &Context<'_, impl Network>,
    ) {
        self.with_outlet(stream, cx, |engine, state| {
            seats.iter().for_each(|seat| _ = state.attaching.remove(&(from, *seat)));
            engine.output.effects.wakers.extend(state.waker.take());
        });
    }

    pub(super) fn handle_withdraw(&mut self, from: NodeId, seat: Seat, cx: &Context<'_, impl Network>) {
        let Some(remote) = self.peers.known.get_mut(&from).and_then(|peer| peer.consumers.remove(&seat))
        else {
            return;
        };
        self.peers.described_bytes -= remote.size();
        self.note_demand(&remote, false);
        self.tell_relay_of_leaving(from, Some(seat));
        self.transfers.drop_requests(|(node, of, _)| (node, of) == (from, seat));
        self.calls.forget(
            |responder| *responder == ConsumerId { node: from, seat },
            &mut self.output.effects.wakers,
        );
        self.with_every_outlet(cx, |outlet, state| {
            let Some(seats) = state.audience.get_mut(&from) else { return };
            state.attaching.remove(&(from, seat));
            state.unserved.remove(&(from, seat));
            if seats.remove(&seat).is_some() && !seats.is_empty() {
                update_waited(outlet, state, from);
                state.sender.poll(cx.now, cx.network);
            } else if seats.is_empty() {
                state.dismiss(from, |_| None);
            }
        });
        self.admit_waiting_consumers(cx);
        self.review_all_wants();
    }

    pub(super) fn drop_audience(
        &mut self,
        node: NodeId,
        departure: Departure,
        cx: &Context<'_, impl Network>,
    ) {
        self.tell_relay_of_leaving(node, None);
        self.with_every_outlet(cx, |_, state| {
            if departure == Departure::Closed {
                state.audience.entry(node).and_modify(|seats| seats.clear());
            }
            state.dismiss(node, |_| Some(Unfinished::Died));
        });
        self.admit_waiting_consumers(cx);
        self.review_all_wants();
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
        self.with_outlet(stream, cx, |engine, state| {
            if incomplete.is_some() {
                // Its members have the whole stream, and go on handling it.
                state
                    .groups
                    .iter_mut()
                    .for_each(|group| group.members.retain(|member| member.id.node != from));
            }
            state.dismiss(from, fate);
            engine.review_wants(state);
        });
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
}

fn update_waited(outlet: &Outlet, state: &mut State, node: NodeId) {
    let any_active = state.audience.get(&node).is_some_and(|seats| seats.values().any(|passive| !passive));
    state.sender.set_waited(node, any_active && outlet.pacing.flow == Flow::Slowest);
}

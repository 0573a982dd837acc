//! Offers this node's streams to the consumers that want them, and follows those consumers until they go.

use std::sync::Arc;

use fanfare_multicast::sender::Joiner;
use fanfare_multicast::{Network, NodeId, StreamId, Time};

use super::discovery::Departure;
use super::message::{Denial, Interest, Message, Offer};
use super::outlet::{Phase, Seats, SendStream, State};
use super::peers::Remote;
use super::{Context, Engine};
use crate::base::ids::ConsumerIndex;
use crate::observe::outcome::Unfinished;
use crate::queue::ConsumerSpec;
use crate::{ConsumerId, Flow, Notice, SupplierId, limits};

impl Engine {
    /// Offers a stream to the consumers of `node` that match it: all of them, or `only` one.
    pub(super) fn offer(
        &mut self,
        outlet: &SendStream,
        node: NodeId,
        only: Option<ConsumerIndex>,
        cx: &Context<'_, impl Network>,
    ) {
        let Some(peer) = self.peers.known.get(&node) else { return };
        let (address, settled) = (peer.address(), self.discovery.settled);
        let candidates = match only {
            Some(index) => peer.consumers.range(index..=index),
            None => peer.consumers.range(..),
        };
        let wants =
            |spec: &ConsumerSpec| spec.matches(&outlet.subject) && !(spec.no_local && node == self.id);
        let joiner = |(index, remote): (&ConsumerIndex, &Remote)| {
            let from_start = !settled && remote.since.is_none_or(|since| since <= outlet.opened);
            let (passive, capacity) = (remote.spec.passive, remote.spec.capacity);
            let (records, bytes) = if remote.spec.pushes_back() {
                (capacity.events, capacity.bytes)
            } else {
                (u64::MAX, u64::MAX)
            };
            (*index, passive, Joiner { node, address, from_start, records, bytes })
        };
        let mut joiners: Vec<_> =
            candidates.filter(|(_, remote)| wants(&remote.spec) && !remote.leaving).map(joiner).collect();
        if joiners.is_empty() {
            return;
        }
        // The first to join sets the packet that the node starts from.
        joiners.sort_by_key(|(.., joiner)| !joiner.from_start);
        self.with_outlet(outlet.stream, cx, |engine, state| {
            let is_new =
                |index| state.audience.get(&node).is_none_or(|indices| !indices.contains_key(&index));
            joiners.retain(|&(index, _, joiner)| (joiner.from_start || state.is_open()) && is_new(index));
            if joiners
                .extract_if(.., |(index, ..)| {
                    !engine.has_room_for_group(state, ConsumerId { node, index: *index })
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
                for (index, ..) in joiners.split_off(room) {
                    engine.turn_away(outlet, state, (node, index));
                }
                state
                    .turned_away
                    .retain(|(of, index)| *of != node || joiners.iter().all(|joiner| joiner.0 != *index));
            }
            let starts: Vec<_> = joiners
                .iter()
                .map(|(index, _, joiner)| (*index, state.sender.join(*joiner, cx.now.time)))
                .collect();
            let Some((_, first)) = starts.first() else { return };
            if state.audience.contains_key(&node) {
                state.attaching.extend(starts.iter().map(|(index, _)| (node, *index)));
            }
            state
                .audience
                .entry(node)
                .or_default()
                .extend(joiners.iter().map(|(index, passive, _)| (*index, *passive)));
            for (index, start) in &starts {
                engine.enrol(state, ConsumerId { node, index: *index }, start.sequence, cx.now.time);
                let is_recorder = engine.enrol_recorder(outlet, state, ConsumerId { node, index: *index });
                state.unserved.extend((state.history.is_some() || is_recorder).then_some((node, *index)));
                if state.sender.is_behind(node) {
                    engine.note_left_behind(outlet, ConsumerId { node, index: *index });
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
                indices: starts.iter().map(|(index, start)| (*index, start.sequence)).collect(),
                layouts: state.layouts.clone(),
                key: engine.door.subject_key(outlet.scope),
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
    fn enrol_recorder(&self, outlet: &SendStream, state: &mut State, id: ConsumerId) -> bool {
        let log = self.remote(id).and_then(|remote| remote.spec.recorder);
        let Some((persistence, log)) = state.persistence.as_mut().zip(log) else { return false };
        // A log has one recorder at a time, so the earlier one is not waited for until its node has expired.
        if let Some(ConsumerId { node, index }) = persistence.enrol(log, id).filter(|earlier| *earlier != id)
        {
            state
                .audience
                .entry(node)
                .and_modify(|indices| _ = indices.entry(index).and_modify(|passive| *passive = true));
            update_waited(outlet, state, node);
        }
        true
    }

    fn offer_everything(
        &mut self,
        node: NodeId,
        only: Option<ConsumerIndex>,
        cx: &Context<'_, impl Network>,
    ) {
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
        let Interest { index, spec, filter, age, open } = interest;
        let since =
            cx.now.time.since(Time::ZERO).checked_sub(age).filter(|_| !open).map(|since| Time::ZERO + since);
        let born = cx.now.time.since(Time::ZERO).as_micros() as i128 - age.as_micros() as i128;
        let mut remote = Remote { spec, filter: self.read_filter(&filter), since, born, leaving: false };
        if self.peers.described_bytes + remote.size() > limits::DESCRIPTION_BYTES {
            remote.filter = (crate::Filter::all(), 0);
        }
        if self.peers.described_bytes + remote.size() > limits::DESCRIPTION_BYTES {
            return self.refuse("DESCRIPTION_BYTES", limits::DESCRIPTION_BYTES);
        }
        if self.peers.known.get(&from).is_none_or(|peer| peer.consumers.contains_key(&index)) {
            return;
        }
        self.note_demand(&remote, true);
        let Some(peer) = self.peers.known.get_mut(&from) else { return };
        self.peers.described_bytes += remote.size();
        peer.consumers.insert(index, remote);
        if peer.synced {
            self.offer_everything(from, Some(index), cx);
            self.confirm(from, index);
        }
    }

    pub(super) fn handle_synced(&mut self, from: NodeId, cx: &Context<'_, impl Network>) {
        let Some(peer) = self.peers.known.get_mut(&from).filter(|peer| !peer.synced) else { return };
        peer.synced = true;
        let (indices, address): (Vec<_>, _) = (peer.consumers.keys().copied().collect(), peer.address());
        if from != self.id {
            self.output.notices.push(Notice::PeerArrived { node: crate::NodeId(from), address });
        }
        if !indices.is_empty() {
            self.offer_everything(from, None, cx);
        }
        indices.into_iter().for_each(|index| self.confirm(from, index));
        self.try_to_settle(cx);
    }

    pub(super) fn handle_attached(
        &mut self,
        from: NodeId,
        stream: StreamId,
        indices: &[ConsumerIndex],
        cx: &Context<'_, impl Network>,
    ) {
        self.with_outlet(stream, cx, |engine, state| {
            indices.iter().for_each(|index| _ = state.attaching.remove(&(from, *index)));
            engine.output.effects.wakers.extend(state.waker.take());
        });
    }

    pub(super) fn handle_withdraw(
        &mut self,
        from: NodeId,
        index: ConsumerIndex,
        cx: &Context<'_, impl Network>,
    ) {
        let Some(remote) = self.peers.known.get_mut(&from).and_then(|peer| peer.consumers.remove(&index))
        else {
            return;
        };
        self.peers.described_bytes -= remote.size();
        self.note_demand(&remote, false);
        self.tell_relay_of_leaving(from, Some(index));
        self.transfers.drop_requests(|(node, of, _)| (node, of) == (from, index));
        self.calls.forget(
            |responder| *responder == ConsumerId { node: from, index },
            &mut self.output.effects.wakers,
        );
        self.with_every_outlet(cx, |outlet, state| {
            let Some(indices) = state.audience.get_mut(&from) else { return };
            state.attaching.remove(&(from, index));
            state.unserved.remove(&(from, index));
            if indices.remove(&index).is_some() && !indices.is_empty() {
                update_waited(outlet, state, from);
                state.sender.poll(cx.now, cx.network);
            } else if indices.is_empty() {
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
                state.audience.entry(node).and_modify(|indices| indices.clear());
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
        incomplete: Option<&[ConsumerIndex]>,
        cx: &Context<'_, impl Network>,
    ) {
        let fate = |index| {
            incomplete.is_none_or(|indices| indices.contains(&index)).then_some(Unfinished::LeftBehind)
        };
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
        index: ConsumerIndex,
        mismatch: Option<String>,
    ) {
        let Some(outlet) = self.outlets.get(&stream) else { return };
        outlet.lock().left_behind += u64::from(mismatch.is_none());
        let (consumer, supplier, subject) =
            (ConsumerId { node, index }, SupplierId(stream), outlet.subject.to_string());
        // This node has had the notice already if the consumer is its own.
        if node != self.id {
            self.output.notices.push(match mismatch {
                Some(detail) => Notice::SchemaMismatch { consumer, supplier, subject, detail },
                None => Notice::SlowConsumer { consumer, supplier, subject },
            });
        }
    }
}

fn update_waited(outlet: &SendStream, state: &mut State, node: NodeId) {
    let any_active =
        state.audience.get(&node).is_some_and(|indices| indices.values().any(|passive| !passive));
    state.sender.set_waited(node, any_active && outlet.pacing.flow == Flow::Slowest);
}

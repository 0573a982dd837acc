//! Carries consumers' filters to their suppliers, so that what nobody wants is not sent.
//!
//! A filter changes in two steps. Suppliers first send what the old or the new filter wants, and name
//! the sequence from which they do. The consumer's node switches there, so each event is judged by
//! exactly one of the two. Only then are suppliers told to drop the old one.

use fanfare_multicast::{NodeId, Sequence, StreamId, Time};

use super::Engine;
use super::demand::Subscriber;
use super::discovery::PATIENCE;
use super::message::Message;
use super::outlet::{Responder, State};
use super::peers::Remote;
use super::wanted::Wanted;
use crate::base::ids::ConsumerIndex;
use crate::{ConsumerId, Error, Filter, limits};

/// The consumer's side.
impl Engine {
    /// Begins to change a consumer's filter, and returns when to stop waiting for peers.
    pub fn widen_filter(&mut self, index: ConsumerIndex, filter: Filter, now: Time) -> Result<Time, Error> {
        let subscriber = self.subscribers.get_mut(&index).ok_or(Error::Closed)?;
        let both = subscriber.announced.clone().or(filter.clone());
        subscriber.announced = if both.check_limits().is_ok() { both } else { Filter::all() };
        subscriber.previous = Some(std::mem::replace(&mut subscriber.filter, filter));
        self.peers.send_to_all(&Message::Refilter(index, subscriber.announced.to_bytes(), true));
        self.peers.known.values_mut().for_each(|peer| _ = peer.unconfirmed.insert(index));
        Ok(now + PATIENCE)
    }

    /// Ends the change of a consumer's filter.
    pub fn narrow_filter(&mut self, index: ConsumerIndex) -> Result<(), Error> {
        let subscriber = self.subscribers.get_mut(&index).ok_or(Error::Closed)?;
        subscriber.announced = subscriber.filter.clone();
        self.peers.send_to_all(&Message::Refilter(index, subscriber.announced.to_bytes(), false));
        self.mark_open(index)
    }

    /// The filter that a stream starts with if `node` offers it now.
    pub(super) fn filter_agreed_with<'a>(&self, node: NodeId, subscriber: &'a Subscriber) -> &'a Filter {
        let changing = self
            .peers
            .known
            .get(&node)
            .is_some_and(|peer| peer.unconfirmed.contains(&subscriber.queue.id.index));
        subscriber.previous.as_ref().filter(|_| changing).unwrap_or(&subscriber.filter)
    }

    pub(super) fn handle_switch(
        &mut self,
        from: NodeId,
        stream: StreamId,
        index: ConsumerIndex,
        at: Sequence,
    ) {
        if let Some((inlet, subscriber)) =
            self.inlets.offered_by(from, stream).zip(self.subscribers.get(&index))
        {
            inlet.taps.switch(index, at, &subscriber.filter);
        }
    }

    /// A peer that was met during a change, or after one, names no sequence. Its streams switch now.
    pub(super) fn switch_the_rest(&mut self, node: NodeId, index: ConsumerIndex) {
        let Some(subscriber) =
            self.subscribers.get(&index).filter(|subscriber| subscriber.previous.is_some())
        else {
            return;
        };
        for inlet in self.inlets.streams.values_mut().filter(|inlet| inlet.node == node) {
            inlet.taps.switch(index, inlet.receiver.sequence(), &subscriber.filter);
        }
    }
}

/// The supplier's side.
impl Engine {
    /// A peer's filter, and its size. One that is refused withholds nothing, so no event is lost by it.
    pub(super) fn read_filter(&mut self, bytes: &[u8]) -> (Filter, usize) {
        let decoded = Filter::from_bytes(bytes).inspect_err(|_| self.stats.malformed += 1);
        decoded.map_or((Filter::all(), 0), |filter| (filter, bytes.len()))
    }

    pub(super) fn handle_refilter(
        &mut self,
        from: NodeId,
        index: ConsumerIndex,
        filter: &[u8],
        widens: bool,
    ) {
        let filter = self.read_filter(filter);
        let Some(remote) = self.peers.known.get_mut(&from).and_then(|peer| peer.consumers.get_mut(&index))
        else {
            return;
        };
        self.peers.described_bytes -= remote.size();
        remote.filter = filter;
        if self.peers.described_bytes + remote.size() > limits::DESCRIPTION_BYTES {
            remote.filter = (Filter::all(), 0);
        }
        self.peers.described_bytes += remote.size();
        for outlet in self.outlets.values().cloned().collect::<Vec<_>>() {
            let state = &mut *outlet.lock();
            if state.audience.get(&from).is_some_and(|indices| indices.contains_key(&index)) {
                self.review_wants(state);
                if widens {
                    self.peers
                        .send(from, &Message::Switch(outlet.stream, index, state.sender.next_sequence()));
                }
            }
        }
        if widens {
            self.peers.send(from, &Message::Known(index));
        }
    }

    /// Tells a stream's supplier what its audience wants.
    pub(super) fn review_wants(&self, state: &mut State) {
        let (mut filters, mut everything) =
            (Vec::new(), !self.discovery.settled || state.persistence.is_some());
        state.signals.settled.store(self.discovery.settled, std::sync::atomic::Ordering::Relaxed);
        state.responders.clear();
        for id in state
            .audience
            .iter()
            .flat_map(|(node, indices)| indices.keys().map(|index| ConsumerId { node: *node, index: *index }))
        {
            let remote = self.remote(id);
            let filter = remote.map_or_else(Filter::all, |remote| remote.filter.0.at_source());
            if let Some(Remote { spec, .. }) = remote.filter(|remote| remote.spec.replies) {
                state.responders.push(Responder {
                    id,
                    types: spec.types.clone(),
                    filter: filter.clone(),
                    group: spec.group.clone(),
                });
            }
            if !everything && !filters.contains(&filter) {
                everything = filter.is_all() || filters.len() == limits::SOURCE_FILTERS;
                filters.push(filter);
            }
        }
        state.want(match filters {
            _ if everything => Wanted::Everything,
            none if none.is_empty() => Wanted::Nothing,
            filters => Wanted::Matching(filters),
        });
    }

    pub(super) fn review_all_wants(&self) {
        self.outlets.values().for_each(|outlet| self.review_wants(&mut outlet.lock()));
    }
}

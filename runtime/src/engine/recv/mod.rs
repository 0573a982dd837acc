//! This node's consumers, and the streams that it receives for them.
//!
//! [`Receiving`] tells the peers of its consumers, takes up the streams that they offer, turns packets into
//! chunks of events, hands those to the consumers' queues, and sends the queues' credit back. It follows the
//! peers' events, and knows nothing of sent streams.
//!
//! Every method here finishes what it begins. No chunk is left half-way between two calls, so callers need no
//! order.
//!
//! - `consumers` has this node's consumers, and knows which peers have confirmed each.
//! - `streams` has the received streams, and `stream` is one of them. `admission` keeps streams out.
//! - `memberships` has the multicast groups that they arrive on, and `sources` the nodes that they come from.
//! - `udp` is a stream's source: packets in, chunks out. `starvation` notices when its repairs never arrive.
//! - `fanout` hands a stream's chunks to each of its consumers, which is a `target`, through their `filters`.
//! - `patterns` says how a consumer's patterns change, and `repattern` leads a change through the streams.
//! - `subjects` reads the subjects of a stream on a pattern, and says which of them a consumer wants.
//! - `holdback` keeps chunks from a consumer that must wait, and `member` is a group member's state.
//! - `missed` works out what was sent before a supplier found a consumer, and `settled` keeps an ended stream
//!   from being delivered or reported twice.
//! - `downloads` receives a history or a redelivery, and `transfers` leads it from its announcement to its end.

mod admission;
mod consumers;
mod downloads;
mod fanout;
mod filters;
mod holdback;
mod member;
mod memberships;
mod missed;
mod patterns;
mod repattern;
mod settled;
mod sources;
mod starvation;
mod stream;
mod streams;
mod subjects;
mod target;
mod transfers;
mod udp;

use std::net::SocketAddr;
use std::sync::Arc;

use fanfare_multicast::receiver::{self, Chunk};
use fanfare_multicast::seal::KeyScopes;
use fanfare_multicast::wire::Heartbeat;
use fanfare_multicast::{NodeId, StreamId, Time, WallTime};

use self::admission::Admission;
pub(super) use self::consumers::LocalConsumers;
pub(crate) use self::consumers::Subscription;
use self::downloads::Downloads;
pub(crate) use self::patterns::PatternChange;
use self::settled::SettledStreams;
use self::starvation::Suspects;
use self::stream::{AfterDelivery, RecvStream};
use self::streams::RecvStreams;
use self::udp::UdpTotals;
use super::context::Context;
use super::ingress::IncomingPacket;
use super::message::{self, CallId, ConsumerRow, MAX_CROWDING_STREAMS};
use super::peers::PeerView;
use crate::base::ids::{ConsumerId, ConsumerIndex, SupplierId};
use crate::base::limits;
use crate::observe::notice::{Names, Notice};
use crate::queue::{BatchCounts, ConsumerQueue, EndedCopy, Unanswered};

/// Something that has happened on the receiving side, which the directory must follow.
#[cfg(feature = "metrics")]
#[derive(Debug)]
pub(super) enum RecvEvent {
    /// A consumer has been removed, so its counters are final.
    ConsumerRemoved(Arc<ConsumerQueue>),
}

#[derive(Debug, Default)]
pub(super) struct Receiving {
    consumers: LocalConsumers,
    streams: RecvStreams,
    /// The streams with a consumer whose patterns have stopped matching, and that is still attached.
    ending: Vec<StreamId>,
    admission: Admission,
    settled: SettledStreams,
    suspects: Suspects,
    downloads: Downloads,
    totals: UdpTotals,
    /// The chunks of one stream on their way to its consumers. It is empty between calls, and kept for its
    /// memory.
    chunks: Vec<Chunk>,
    #[cfg(feature = "metrics")]
    events: std::collections::VecDeque<RecvEvent>,
}

/// What others may read.
impl Receiving {
    pub fn consumers(&self) -> &LocalConsumers {
        &self.consumers
    }

    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    pub fn count_through_rings(&self) -> usize {
        self.streams.count_through_rings()
    }

    /// Whether no stream has had a packet lately.
    pub fn is_idle(&self) -> bool {
        self.streams.active_count() == 0
    }

    /// When the last packet of each active stream came, and from which node.
    pub fn last_packets(&self) -> impl Iterator<Item = (NodeId, Time)> {
        self.streams.last_packets()
    }

    pub fn counters(&self) -> receiver::Counters {
        self.totals.counters()
    }

    #[cfg(feature = "metrics")]
    #[inline]
    pub fn next_event(&mut self) -> Option<RecvEvent> {
        self.events.pop_front()
    }

    /// The counters of the consumer with this `queue`, for a survey.
    pub fn survey_row(&self, queue: &ConsumerQueue) -> ConsumerRow {
        let stats = queue.stats(BatchCounts::default());
        let mut row = ConsumerRow { index: queue.id.index, stats, lag: stats.queued, crowding: Vec::new() };
        queue.for_each_stream(|status| {
            // The lag includes the events that the node has heard of, and has not queued yet.
            if let Some(stream) = self.streams.get(status.stream) {
                row.lag = row.lag.saturating_add(stream.heard_of().since(status.queued_to));
            }
            if status.is_crowded && row.crowding.len() < MAX_CROWDING_STREAMS {
                row.crowding.push(status.stream);
            }
        });
        row
    }

    /// The memory of the packets that cannot be handed on yet.
    #[cfg(test)]
    pub fn reordered_bytes(&self) -> usize {
        self.totals.buffered()
    }

    /// Whether no history is arriving, no member is leaving, and no event is held back.
    #[cfg(test)]
    pub fn is_at_rest(&self) -> bool {
        self.downloads.is_empty()
            && !self.consumers.has_leaving()
            && self.ending.is_empty()
            && self.streams.iter().all(|stream| !stream.fanout().is_holding_back())
            && self.consumers.queues_from(ConsumerIndex(0)).all(|queue| queue.holdback_bytes() == 0)
    }
}

/// The path of events: packets in, chunks to the queues, and credit out.
impl Receiving {
    /// Takes in packets, and delivers their events.
    ///
    /// A run of packets of one stream is delivered at once, so that each consumer's queue is locked once for
    /// the run.
    #[inline]
    pub fn handle_packets(
        &mut self,
        packets: impl Iterator<Item = IncomingPacket>,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        // The stream that `self.chunks` belong to.
        let mut undelivered: Option<StreamId> = None;
        for incoming in packets {
            let id = incoming.packet.data.stream;
            if let Some(other) = undelivered.take_if(|undelivered| *undelivered != id) {
                self.deliver(other, peers, cx);
            }
            match self.streams.handle_packet(incoming, &mut self.totals, &mut self.chunks, cx) {
                Ok(true) => undelivered = Some(id),
                Ok(false) => {}
                Err(of_no_stream) => self.handle_history_packet(of_no_stream, peers, cx),
            }
        }
        if let Some(id) = undelivered {
            self.deliver(id, peers, cx);
        }
    }

    /// Notes that datagrams of `size` bytes have come `from` an address.
    #[inline]
    pub fn note_arrival(&mut self, from: SocketAddr, size: usize) {
        self.suspects.note_arrival(from, size);
    }

    /// Takes in a heartbeat, which says how far a stream has got and what its sender can still repair.
    pub fn handle_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        scopes: KeyScopes,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let id = heartbeat.stream;
        let Some(stream) = self.streams.get_mut(id) else {
            self.handle_history_heartbeat(heartbeat, scopes, peers, cx);
            return;
        };
        if stream.handle_heartbeat(heartbeat, scopes, &mut self.totals, &mut self.chunks, cx) {
            if heartbeat.solicit {
                let node = stream.node();
                self.streams.request_sweep(node);
            }
            self.deliver(id, peers, cx);
            if let Some(stream) = self.streams.get_mut(id) {
                stream.check_for_starvation(&mut self.suspects, cx);
            }
        }
    }

    /// Hands `self.chunks`, and whatever a holdback lets go, to the consumers of the stream `id`.
    #[inline]
    fn deliver(&mut self, id: StreamId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        let Some(stream) = self.streams.get_mut(id) else {
            debug_assert!(self.chunks.is_empty(), "chunks have outlived their stream");
            return;
        };
        match stream.deliver(&mut self.chunks, cx) {
            AfterDelivery::Nothing => {}
            AfterDelivery::Poll => self.streams.mark_for_polling(id),
            AfterDelivery::End => self.end_stream(id, peers, cx),
        }
        debug_assert!(self.chunks.is_empty(), "chunks were left undelivered");
    }

    /// Follows up on a change in the consumers of a stream or in their holdbacks: events may go on, and
    /// credit differs.
    fn review_stream(&mut self, id: StreamId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        self.deliver(id, peers, cx);
        self.streams.request_status(id);
    }

    /// Sends the statuses that are owed, and does what calls on the consumers' queues have left to do.
    #[inline]
    pub fn flush(&mut self, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        if !self.ending.is_empty() {
            self.detach_finished(peers, cx);
        }
        self.streams.poll(&mut self.totals, peers, cx);
        if self.consumers.has_leaving() {
            let streams = &self.streams;
            let has_everything = |index| streams.iter().all(|stream| stream.fanout().has_all_for(index));
            self.consumers.close_departed_members(has_everything, peers.table(), cx);
        }
        self.consumers.set_requested_timers(cx);
        while let Some(Unanswered { binding, range }) = cx.out.effects.unanswered.pop() {
            peers.send(
                binding.node,
                &message::Unanswered { consumer: binding.index, stream: binding.stream, range },
            );
        }
    }
}

/// What this node's consumers ask for.
impl Receiving {
    /// For what concerns only the consumer itself, and none of its streams.
    pub fn consumers_mut(&mut self) -> &mut LocalConsumers {
        &mut self.consumers
    }

    /// Begins to open a consumer, by describing it to every peer.
    pub fn add_consumer(
        &mut self,
        subscription: Subscription,
        peers: &mut PeerView<'_>,
        cx: &Context<'_>,
    ) -> Arc<ConsumerQueue> {
        let queue = self.consumers.add(subscription, peers, cx);
        for stream in self.streams.iter_mut().filter(|stream| queue.spec.matches(stream.subject())) {
            stream.expect_consumer(&queue);
        }
        queue
    }

    /// Asks the suppliers to give a consumer no more. The queue of a group's member closes only once it has
    /// all that the member was given, because nobody else will handle those events. Any other consumer is
    /// removed at once.
    pub fn leave(&mut self, index: ConsumerIndex, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        let Some(queue) = self.consumers.queue(index) else { return };
        if queue.spec.group.is_some() {
            self.consumers.begin_leaving(index, peers);
        } else {
            self.remove_consumer(index, peers, cx);
        }
    }

    /// Detaches a consumer from its streams, closes its queue, and withdraws it from the peers.
    pub fn remove_consumer(&mut self, index: ConsumerIndex, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        let Some(queue) = self.consumers.remove(index) else { return };
        self.end_downloads(|target| target.consumer == index, peers, cx);
        if queue.spec.replies {
            queue.for_each_stream(|status| {
                let before = CallId { stream: status.stream, sequence: status.arrived };
                peers.send(status.node, &message::Answering { consumer: index, before });
            });
        }
        for id in self.streams.detach_consumer(index, peers, cx) {
            self.review_stream(id, peers, cx);
        }
        self.drop_unattended_streams(peers, cx);
        queue.close(&mut cx.out.effects);
        peers.send_to_all(&message::Withdraw { consumer: index });
        #[cfg(feature = "metrics")]
        self.events.push_back(RecvEvent::ConsumerRemoved(queue));
    }

    pub fn remove_all_consumers(&mut self, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        while let Some(index) = self.consumers.first_index() {
            self.remove_consumer(index, peers, cx);
        }
    }

    /// Asks a consumer's suppliers of last values for those again. Returns the streams that will send them.
    pub fn reload_last_values(&mut self, queue: &ConsumerQueue, peers: &mut PeerView<'_>) -> Vec<StreamId> {
        let mut ids = Vec::new();
        queue.for_each_stream(|status| {
            ids.extend(status.keeps_last_values.then_some((status.stream, status.source)))
        });
        ids.retain(|(id, _)| {
            self.streams
                .get_mut(*id)
                .is_some_and(|stream| stream.ask_for_history_again(queue.id.index, peers))
        });
        ids.into_iter().map(|(_, source)| source).collect()
    }

    /// Has a recorder's live events wait, until the events that their supplier has kept have come again.
    pub fn ask_for_resend(&mut self, id: StreamId, recorder: ConsumerIndex, peers: &mut PeerView<'_>) {
        if let Some(stream) = self.streams.get_mut(id) {
            stream.ask_for_resend(recorder, peers);
        }
    }
}

/// The peers' events, and timers.
impl Receiving {
    pub fn on_peer_met(&mut self, node: NodeId, peers: &mut PeerView<'_>, cx: &Context<'_>) {
        self.consumers.introduce_to(node, peers, cx.now.time);
    }

    pub fn on_peer_gone(&mut self, node: NodeId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        self.consumers.forget_peer(node);
        self.admission.forget_peer(node);
        for id in self.streams.ids_from(node) {
            self.end_stream(id, peers, cx);
        }
        self.set_has_ring(node, false, cx);
    }

    /// Notes whether the datagrams of `node` come through a ring.
    pub fn set_has_ring(&mut self, node: NodeId, has_ring: bool, cx: &mut Context<'_>) {
        self.streams.set_has_ring(node, has_ring, cx);
    }

    pub fn tick(&mut self, cx: &mut Context<'_>) {
        self.streams.tick(cx);
        if self.is_idle() {
            self.chunks.shrink_to(0);
        }
    }

    pub fn handle_stream_timer(&mut self, id: StreamId, deadline: Time) {
        self.streams.handle_timer(id, deadline);
    }

    pub fn handle_download_timer(&mut self, transfer: StreamId, deadline: Time, cx: &Context<'_>) {
        self.downloads.handle_timer(transfer, deadline, &mut self.totals, cx);
    }

    pub fn handle_lease_timer(
        &mut self,
        index: ConsumerIndex,
        deadline: Time,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        if self.consumers.has_lease_expired(index, deadline, cx) {
            cx.out.post(Notice::LeaseExpired {
                consumer: ConsumerId { node: cx.local.id, index },
                names: Names::default(),
            });
            self.leave(index, peers, cx);
        }
    }
}

/// Streams begin and end. Only the node that offered a stream can say anything about it.
impl Receiving {
    pub fn handle_offer(
        &mut self,
        from: NodeId,
        offer: message::Offer,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        // A consumer that is gone has been withdrawn, so the supplier needs no answer for it.
        let mut joiners = self.consumers.joiners_for(from, &offer, cx.now.time);
        // The supplier offers a stream again if the link has started anew before it heard that the node had all.
        if self.streams.get(offer.stream).is_none() && !joiners.is_empty() {
            joiners.retain(|joiner| !self.settled.includes(offer.stream, joiner.queue.id.index));
            if joiners.is_empty() {
                peers.send(from, &message::Refuse { stream: offer.stream });
            }
        }
        let Some(start) = joiners.iter().map(|joiner| joiner.start).min() else { return };

        if self.streams.get(offer.stream).is_none() {
            let Some(peer) = peers.table().get(from) else { return };
            if !self.admission.admit(from, &offer, &self.streams, peers, cx) {
                return;
            }
            if self.streams.len() >= limits::STREAMS {
                cx.out.count_refusal("STREAMS", limits::STREAMS);
                peers.send(from, &message::Refuse { stream: offer.stream });
                return;
            }
            let mut stream = RecvStream::new(from, peer.address(), &offer, start, cx.local);
            for queue in self.consumers.awaiting_offer(from, &offer.subject) {
                stream.expect_consumer(queue);
            }
            self.streams.insert(stream, offer.multicast_group, cx);
        }
        self.streams.follow_offer(from, &offer, cx);

        let Some(stream) = self.streams.offered_by(from, offer.stream) else { return };
        for joiner in joiners {
            stream.attach(joiner, &offer, peers, cx);
        }
        let new_layouts = offer.layouts.get(stream.layout_count()..).unwrap_or_default();
        let consumers = offer.consumers.iter().map(|offered| offered.consumer).collect();
        peers.send(from, &message::Attached { stream: offer.stream, consumers });
        self.add_layouts(from, offer.stream, new_layouts, peers, cx);
        self.review_stream(offer.stream, peers, cx);
    }

    /// Takes the end of a stream from the farewell of its node, which may have given this one up meanwhile.
    pub fn note_last_end(&mut self, from: NodeId, sent: &message::Sent) {
        if let Some(stream) = self.streams.offered_by(from, sent.stream)
            && let Some(last) = sent.marks.last().filter(|last| last.withheld == 0)
        {
            stream.set_end(last.sequence, sent.last_position);
        }
    }

    /// Reports what consumers have missed of a stream of `from` that has ended.
    pub fn handle_sent(
        &mut self,
        from: NodeId,
        sent: message::Sent,
        signed: Option<WallTime>,
        cx: &mut Context<'_>,
    ) {
        let fanout = self.streams.get(sent.stream).map(|stream| stream.fanout());
        let copy = sent.run.map(|run| EndedCopy { run, last_position: sent.last_position });
        let mut has_reported = false;
        for (queue, missed) in self.consumers.owed_by(from, &sent, signed, cx.now.time) {
            let index = queue.id.index;
            if !self.settled.includes(sent.stream, index)
                && !fanout.is_some_and(|fanout| fanout.contains(index))
            {
                has_reported |=
                    queue.report_missed(sent.stream, &sent.subject, copy, missed, &mut cx.out.effects);
            }
        }
        if has_reported {
            self.settled.add(sent.stream, self.consumers.last_index());
        }
    }

    /// Follows a redundant supplier that has moved to another run.
    pub fn handle_feed_copy(&mut self, from: NodeId, copy: &message::FeedCopy, cx: &mut Context<'_>) {
        if let (Some(stream), Some(run)) = (self.streams.offered_by(from, copy.stream), copy.run) {
            stream.move_to_run(run.id, cx);
        }
    }

    pub fn handle_move(
        &mut self,
        from: NodeId,
        next: message::Move,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        self.streams.prepare_move(from, &next, cx);
        // The node joins before it sends this. If it does not have the stream, the move need not wait for it.
        peers.send(from, &message::Joined { stream: next.stream, multicast_group: next.multicast_group });
    }

    pub fn handle_moved(&mut self, from: NodeId, moved: message::Moved, cx: &mut Context<'_>) {
        self.streams.complete_move(from, &moved, cx);
    }

    pub fn handle_describe(
        &mut self,
        from: NodeId,
        describe: message::Describe,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        self.add_layouts(from, describe.stream, &[describe.layout], peers, cx);
    }

    /// Adds to a stream's table of layouts. A stream whose table would pass a limit is refused, and ends.
    fn add_layouts(
        &mut self,
        from: NodeId,
        id: StreamId,
        layouts: &[Vec<u8>],
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        if let Err(limit) = self.streams.add_layouts(from, id, layouts, peers, cx) {
            cx.out.count_refusal(limit.name, limit.value);
            peers.send(from, &message::Refuse { stream: id });
            self.end_stream(id, peers, cx);
        }
    }

    pub fn handle_known(
        &mut self,
        from: NodeId,
        known: message::Known,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let index = known.consumer;
        if !self.consumers.confirm(index, from, known.changes) {
            return;
        }
        if self.consumers.is_changing_patterns(index) {
            self.settle_patterns(index, |node| node == from, peers, cx);
        }
        if let Some(queue) = self.consumers.queue(index) {
            let changed_filter = self.consumers.changed_filter(index);
            if queue.spec.is_counted_on() || changed_filter.is_some() {
                for stream in self.streams.iter_mut().filter(|stream| stream.node() == from) {
                    stream.note_confirmed(index, changed_filter);
                }
            }
        }
        self.drop_unattended_streams(peers, cx);
    }

    pub fn handle_switch(&mut self, from: NodeId, switch: message::Switch) {
        if let Some(stream) = self.streams.offered_by(from, switch.stream)
            && let Some(filter) = self.consumers.filter(switch.consumer)
        {
            stream.fanout_mut().switch_filter(switch.consumer, switch.from, filter);
        }
    }

    pub fn handle_end(
        &mut self,
        from: NodeId,
        end: message::End,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        if let Some(stream) = self.streams.offered_by(from, end.stream) {
            // The message may have overtaken the stream's last packets, so it is no reason to ask for them
            // again.
            stream.set_end(end.end, end.last_position);
            self.deliver(end.stream, peers, cx);
        }
    }

    pub fn handle_abandon(
        &mut self,
        from: NodeId,
        abandon: message::Abandon,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        if self.streams.offered_by(from, abandon.stream).is_some() {
            self.end_stream(abandon.stream, peers, cx);
        }
    }

    /// Hands on what is left of a stream, reports the rest as lost or as unknown, and removes the stream.
    fn end_stream(&mut self, id: StreamId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        self.end_downloads(|target| target.stream == id, peers, cx);
        let Some(stream) = self.streams.remove(id, &mut self.totals, cx) else { return };
        if stream.has_end()
            && let Some(last) = stream.fanout().queues().map(|queue| queue.id.index).max()
        {
            self.settled.add(id, last);
        }
        self.admission.invite_waiting(stream.subject(), peers);
        stream.finish(&mut self.chunks, peers, cx);
    }

    /// Removes the streams whose last consumer has left, unless an offer for another may be on its way.
    ///
    /// A new stream would start from that offer, and ask in vain for packets that this one has acknowledged
    /// since.
    fn drop_unattended_streams(&mut self, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        let consumers = &self.consumers;
        let may_be_offered =
            |stream: &RecvStream| consumers.awaiting_offer(stream.node(), stream.subject()).next().is_some();
        for id in self.streams.take_unattended(may_be_offered) {
            if let Some(stream) = self.streams.remove(id, &mut self.totals, cx) {
                self.admission.invite_waiting(stream.subject(), peers);
            }
        }
    }
}

/// What a supplier says to the members of a consumer group.
impl Receiving {
    pub fn handle_release(
        &mut self,
        from: NodeId,
        release: message::Release,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let Some(stream) = self.streams.offered_by(from, release.stream) else { return };
        if stream.fanout_mut().release(&release) {
            self.review_stream(release.stream, peers, cx);
        }
    }

    pub fn handle_dismissed(
        &mut self,
        from: NodeId,
        dismissed: message::Dismissed,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let Some(stream) = self.streams.offered_by(from, dismissed.stream) else { return };
        if stream.fanout_mut().dismiss(dismissed.consumer, dismissed.end) {
            self.review_stream(dismissed.stream, peers, cx);
        }
    }

    pub fn handle_unhandled(&self, unhandled: message::Unhandled, cx: &mut Context<'_>) {
        let message::Unhandled { stream, subject, group, member, range } = unhandled;
        cx.out.post(Notice::PossiblyUnhandled {
            group: group.to_string(),
            member,
            supplier: SupplierId(stream),
            subject: subject.to_string(),
            range: range.start.0..range.end.0,
            names: Names::default(),
        });
    }
}

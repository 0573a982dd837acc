//! Leads a transfer from its announcement to its end. It carries a history, or what a group's member has left.

use fanfare_multicast::seal::KeyScopes;
use fanfare_multicast::wire::Heartbeat;
use fanfare_multicast::{NodeId, Sequence, StreamId};

use super::Receiving;
use super::downloads::{Announced, HistoryTarget};
use crate::engine::context::Context;
use crate::engine::ingress::IncomingPacket;
use crate::engine::message;
use crate::engine::peers::PeerView;

impl Receiving {
    pub fn handle_history(
        &mut self,
        from: NodeId,
        history: message::History,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let message::History { stream: id, consumer, transfer, records, evicted, replaced_before } = history;
        let stream =
            self.streams.offered_by(from, id).filter(|stream| stream.fanout().awaits_history(consumer));
        let (Some(_), Some(queue)) = (stream, self.consumers.queue(consumer)) else {
            peers.send(from, &message::HistoryDone { transfer });
            return;
        };
        if let Some(end) = replaced_before {
            queue.await_live_events(id, end, &mut cx.out.effects);
        }
        self.download(id, Announced { consumer, transfer, records, evicted }, peers, cx);
    }

    pub fn handle_redeliver(
        &mut self,
        from: NodeId,
        redeliver: message::Redeliver,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let message::Redeliver { stream: id, consumer, transfer, records, round } = redeliver;
        let is_attached =
            self.streams.offered_by(from, id).is_some_and(|stream| stream.fanout().contains(consumer));
        let Some(queue) =
            self.consumers.queue(consumer).filter(|queue| is_attached && queue.spec.group.is_some()).cloned()
        else {
            peers.send(from, &message::HistoryDone { transfer });
            peers.send(
                from,
                &message::Redelivered {
                    stream: id,
                    consumer,
                    round,
                    end: Some(Sequence::FIRST),
                    is_over: true,
                },
            );
            return;
        };
        self.end_downloads(|target| target == HistoryTarget { stream: id, consumer }, peers, cx);
        queue.begin_redelivery(id, round);
        self.download(id, Announced { consumer, transfer, records, evicted: 0 }, peers, cx);
    }

    fn download(
        &mut self,
        id: StreamId,
        announced: Announced,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let Announced { consumer, transfer, records, evicted } = announced;
        let Some(stream) = self.streams.get_mut(id) else { return };
        if records > 0 {
            if self.downloads.start(announced, stream, &mut self.totals, cx) {
                return;
            }
            peers.send(stream.node(), &message::HistoryDone { transfer });
        }
        // The transfer is empty, or cannot be received. In that case all its events count as missing.
        stream.fanout_mut().end_history(consumer, records.saturating_add(evicted), &mut cx.out.effects);
        self.review_stream(id, peers, cx);
    }

    /// A packet of no received stream may belong to a history transfer.
    #[cold]
    pub(super) fn handle_history_packet(
        &mut self,
        incoming: IncomingPacket,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let transfer = incoming.packet.data.stream;
        let Some(source) = self.downloads.source(transfer, incoming.scopes) else {
            cx.out.stats.unwanted += 1;
            return;
        };
        if source.handle_packet(incoming.packet, &mut self.totals, &mut self.chunks, cx) {
            self.deliver_history(transfer, peers, cx);
        }
    }

    pub(super) fn handle_history_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        scopes: KeyScopes,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let Some(source) = self.downloads.source(heartbeat.stream, scopes) else {
            cx.out.stats.unwanted += 1;
            return;
        };
        source.handle_heartbeat(heartbeat, &mut self.totals, &mut self.chunks, cx);
        self.deliver_history(heartbeat.stream, peers, cx);
    }

    /// Hands `self.chunks`, which came on `transfer`, to the consumer that the history is for.
    fn deliver_history(&mut self, transfer: StreamId, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        let is_over = self.downloads.deliver(transfer, &mut self.chunks, &mut self.streams, cx);
        if is_over
            && let Some(target) = self.downloads.end(transfer, &mut self.streams, &mut self.totals, peers, cx)
        {
            self.review_stream(target.stream, peers, cx);
        }
    }

    /// Ends the downloads whose stream or consumer is ending.
    pub(super) fn end_downloads(
        &mut self,
        is_ending: impl Fn(HistoryTarget) -> bool,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        for transfer in self.downloads.find(is_ending) {
            self.downloads.end(transfer, &mut self.streams, &mut self.totals, peers, cx);
        }
    }
}

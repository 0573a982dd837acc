//! Receives the history of a stream for one consumer, on a unicast stream of its own that is called a
//! *transfer*.
//!
//! The consumer's live events wait in its holdback until the transfer has ended. `send/uploads.rs` is the
//! other end.

use std::collections::BTreeMap;

use fanfare_multicast::receiver::{self, Chunk, Room};
use fanfare_multicast::seal::KeyScopes;
use fanfare_multicast::sender::Start;
use fanfare_multicast::wire::Credit;
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId, Time};

use super::stream::RecvStream;
use super::streams::RecvStreams;
use super::udp::{UdpSource, UdpTotals};
use crate::base::ids::ConsumerIndex;
use crate::engine::context::Context;
use crate::engine::message;
use crate::engine::message::history::{MAX_TRANSFERS_PER_PEER, unwrap_all};
use crate::engine::peers::PeerView;
use crate::engine::timers::{Timer, TimerKey};

/// How many packets of a transfer may be in flight. It is small, because transfers share a socket with the
/// links.
const WINDOW: u32 = 48;
/// The most packets of a transfer that are kept out of order.
const MAX_REORDERED_PACKETS: u64 = 16 * WINDOW as u64;

/// Whose history a transfer carries, and for whom.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct HistoryTarget {
    pub stream: StreamId,
    pub consumer: ConsumerIndex,
}

/// A transfer as its sender has announced it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Announced {
    pub consumer: ConsumerIndex,
    pub transfer: StreamId,
    pub records: u64,
    /// How many events it lacks from the start.
    pub evicted: u64,
}

#[derive(Debug)]
struct Download {
    id: StreamId,
    node: NodeId,
    target: HistoryTarget,
    source: UdpSource,
    /// The transfer's own sequence after its last record.
    end: Sequence,
    /// How many of the announced events have not come.
    missing: u64,
    evicted: u64,
    timer: Timer,
}

impl Download {
    fn poll(&mut self, totals: &mut UdpTotals, cx: &Context<'_>) {
        // A queue limits history by its own rule, and counts what it has no room for. So credit has no limit.
        let room = Room { backed_up: None, window: WINDOW, credit: Credit::UNLIMITED };
        let deadline = self.source.poll(room, totals, cx);
        cx.set_timer(&mut self.timer, deadline, TimerKey::Download(self.id));
    }
}

#[derive(Debug, Default)]
pub(super) struct Downloads {
    /// By the id of the transfer.
    running: BTreeMap<StreamId, Download>,
}

impl Downloads {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Starts to receive a transfer for `stream`. Returns false if its node has too many transfers under
    /// way already, or has one with the same id. A sound node never does.
    pub fn start(
        &mut self,
        announced: Announced,
        stream: &RecvStream,
        totals: &mut UdpTotals,
        cx: &Context<'_>,
    ) -> bool {
        let Announced { consumer, transfer: id, records, evicted } = announced;
        let node = stream.node();
        let from_same_node = self.running.values().filter(|download| download.node == node).count();
        if from_same_node >= MAX_TRANSFERS_PER_PEER || self.running.contains_key(&id) {
            return false;
        }
        // A history comes from the same address, and under the same keys, as its stream.
        let source = UdpSource::new(receiver::Config {
            stream: id,
            start: Start { packet: PacketNumber::FIRST, sequence: Sequence::FIRST },
            span: MAX_REORDERED_PACKETS,
            ..stream.receiver_config().clone()
        });
        let mut download = Download {
            id,
            node,
            target: HistoryTarget { stream: stream.id(), consumer },
            source,
            end: Sequence::FIRST + records,
            missing: records,
            evicted,
            timer: Timer::default(),
        };
        download.poll(totals, cx);
        self.running.insert(id, download);
        true
    }

    /// The source of `transfer`, if there is one and a frame that came under `scopes` is authentic for it.
    pub fn source(&mut self, transfer: StreamId, scopes: KeyScopes) -> Option<&mut UdpSource> {
        let source = &mut self.running.get_mut(&transfer)?.source;
        source.is_authentic(scopes).then_some(source)
    }

    /// Hands the events in `chunks`, which came on `transfer`, to their consumer, and leaves `chunks` empty.
    ///
    /// Returns whether the transfer is over, because it is complete or the consumer does not wait for it any
    /// more.
    pub fn deliver(
        &mut self,
        transfer: StreamId,
        chunks: &mut Vec<Chunk>,
        streams: &mut RecvStreams,
        cx: &mut Context<'_>,
    ) -> bool {
        let wrapped = chunks.drain(..);
        let Some(download) = self.running.get_mut(&transfer) else { return true };
        let HistoryTarget { stream, consumer } = download.target;
        let Some(stream) = streams.get_mut(stream).filter(|stream| stream.fanout().awaits_transfer(consumer))
        else {
            return true;
        };
        let events: Vec<Chunk> = wrapped.flat_map(unwrap_all).collect();
        download.missing = download.missing.saturating_sub(events.len() as u64);
        stream.add_history(consumer, &events, cx);
        if download.source.reached() >= download.end {
            return true;
        }
        if download.source.receiver().wants_poll() {
            cx.set_timer(&mut download.timer, cx.now.time, TimerKey::Download(transfer));
        }
        false
    }

    pub fn handle_timer(
        &mut self,
        transfer: StreamId,
        deadline: Time,
        totals: &mut UdpTotals,
        cx: &Context<'_>,
    ) {
        if let Some(download) = self.running.get_mut(&transfer)
            && download.timer.fire(deadline)
        {
            download.poll(totals, cx);
        }
    }

    /// The transfers whose target `matches`.
    pub fn find(&self, matches: impl Fn(HistoryTarget) -> bool) -> Vec<StreamId> {
        self.running
            .values()
            .filter(|download| matches(download.target))
            .map(|download| download.id)
            .collect()
    }

    /// Ends `transfer`, complete or not, and tells its sender and its consumer. Returns whom it was for.
    pub fn end(
        &mut self,
        transfer: StreamId,
        streams: &mut RecvStreams,
        totals: &mut UdpTotals,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) -> Option<HistoryTarget> {
        let Download { node, target, mut source, missing, evicted, .. } = self.running.remove(&transfer)?;
        source.close(totals);
        peers.send(node, &message::HistoryDone { transfer });
        if let Some(stream) = streams.get_mut(target.stream) {
            stream.fanout_mut().end_history(
                target.consumer,
                missing.saturating_add(evicted),
                &mut cx.out.effects,
            );
        }
        Some(target)
    }
}

//! Sends a supplier's history to one consumer, on a unicast stream of its own that is called a *transfer*.
//!
//! The consumer's live events start where it joined, and its node holds them back meanwhile. It asks for what
//! was kept from before that point, so there is neither a gap nor a repeat. No other consumer sees a transfer
//! or waits for it. `recv/downloads.rs` is the other end.
//!
//! The events that a group's member has left go to another member in the same way.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::{KeyScope, KeyScopes};
use fanfare_multicast::sender::{self, Appender, Joiner, Path, Sender, WaitingCount};
use fanfare_multicast::wire::{Naks, Status};
use fanfare_multicast::{NodeId, Sequence, StreamId, Time};

use super::stream::{HistoryScope, SendStream, Snapshot, sender_config};
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::engine::context::Context;
use crate::engine::message::history::MAX_TRANSFERS_PER_PEER;
use crate::engine::message::{self, NO_STREAM};
use crate::engine::peers::PeerView;
use crate::engine::timers::{Timer, TimerKey};

/// The size of a transfer's repair buffer. Records are copied into it only as it has room.
const REPAIR_BYTES: usize = 1 << 20;

/// One transfer that is under way.
#[derive(Debug)]
struct Upload {
    id: StreamId,
    node: NodeId,
    /// A history travels under the same keys as its stream.
    key_scope: KeyScope,
    sender: Sender,
    appender: Appender,
    /// The records that have not been appended yet. They are shared with the stream's history.
    records: std::vec::IntoIter<Arc<[u8]>>,
    timer: Timer,
}

impl Upload {
    fn new(
        id: StreamId,
        stream: &SendStream,
        records: Vec<Arc<[u8]>>,
        node: NodeId,
        address: SocketAddr,
        cx: &Context<'_>,
    ) -> Self {
        let key_scope = stream.key_scope();
        let config = sender::Config {
            repair_bytes: REPAIR_BYTES,
            // The transfer has one receiver, so there is nobody to go on for. It ends when that node is gone.
            stall: Duration::MAX,
            ..sender_config(id, Some(address), key_scope, stream.pacing(), cx.local)
        };
        let (mut sender, appender) = Sender::new(config, true);
        // A transfer has a small window of its own, so it neither waits for live streams nor holds them up.
        let path = Path::new(cx.local.host.datagram, WaitingCount::default());
        let joiner = Joiner { node, address, from_start: false, records: u64::MAX, bytes: u64::MAX };
        sender.join(joiner, &path, cx.now.time);
        Self { id, node, key_scope, sender, appender, records: records.into_iter(), timer: Timer::default() }
    }

    /// Appends and sends as many records as there is room for.
    fn advance(&mut self, cx: &Context<'_>) {
        self.sender.poll(cx.now, cx.egress());
        while self.appender.is_open() && self.records.len() > 0 {
            while self.appender.is_open()
                && let Some(record) = self.records.next()
            {
                self.sender.reserve(&mut self.appender, record.len());
                self.appender.room()[..record.len()].copy_from_slice(&record);
                // The flush below sends whatever is due.
                let _is_due = self.appender.commit(record.len());
            }
            self.sender.flush(cx.now, cx.egress());
        }
        cx.set_timer(&mut self.timer, self.sender.deadline(), TimerKey::Upload(self.id));
    }
}

/// Names a consumer that waits for the history of one stream. Requests are ordered by node first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    consumer: ConsumerId,
    stream: StreamId,
}

/// What one transfer is to hold.
#[derive(Debug)]
pub(super) enum Wish {
    /// The history from before `live_start`, at which the consumer's live events start.
    History { live_start: Sequence, scope: HistoryScope },
    /// Events that another member of the consumer's group has left. A member has no history.
    Redelivery { round: u64, records: Vec<Arc<[u8]>> },
}

#[derive(Debug, Default)]
pub(super) struct Uploads {
    /// By the id of the transfer.
    running: BTreeMap<StreamId, Upload>,
    /// The requests that wait for their turn. A consumer asks for more history of a stream only once it has
    /// had the earlier.
    waiting: BTreeMap<Request, Wish>,
}

impl Uploads {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    pub fn add_request(&mut self, consumer: ConsumerId, stream: StreamId, wish: Wish) {
        self.waiting.insert(Request { consumer, stream }, wish);
    }

    /// Starts as many of the requests from `node` as may run at once.
    pub fn start_waiting(
        &mut self,
        node: NodeId,
        streams: &BTreeMap<StreamId, Arc<SendStream>>,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        while self.running.values().filter(|upload| upload.node == node).count() < MAX_TRANSFERS_PER_PEER
            && let Some((Request { consumer, stream }, wish)) = self.take_request_from(node)
        {
            let Some(stream) = streams.get(&stream) else { continue };
            let Some(peer) = peers.table().get(node) else { continue };
            let transfer = StreamId(cx.resources.random.u64(1..));
            let (id, index) = (stream.id(), consumer.index);
            let records = match wish {
                Wish::History { live_start, scope } => {
                    let Snapshot { records, evicted, replaced_before } =
                        stream.history_for(consumer, live_start, &scope, peers.table());
                    let count = records.len() as u64;
                    peers.send(
                        node,
                        &message::History {
                            stream: id,
                            consumer: index,
                            transfer,
                            records: count,
                            evicted,
                            replaced_before,
                        },
                    );
                    records
                }
                Wish::Redelivery { round, records } => {
                    let count = records.len() as u64;
                    peers.send(
                        node,
                        &message::Redeliver { stream: id, consumer: index, transfer, records: count, round },
                    );
                    records
                }
            };
            if !records.is_empty() {
                let mut upload = Upload::new(transfer, stream, records, node, peer.address(), cx);
                upload.advance(cx);
                self.running.insert(transfer, upload);
            }
        }
    }

    fn take_request_from(&mut self, node: NodeId) -> Option<(Request, Wish)> {
        let lowest = Request { consumer: ConsumerId { node, index: ConsumerIndex(0) }, stream: NO_STREAM };
        let (&request, _) = self.waiting.range(lowest..).next()?;
        if request.consumer.node != node {
            return None;
        }
        self.waiting.remove_entry(&request)
    }

    pub fn handle_status(&mut self, status: &Status, naks: Naks<'_>, scopes: KeyScopes, cx: &Context<'_>) {
        if let Some(upload) = self.running.get_mut(&status.stream)
            && scopes.contains(upload.key_scope)
        {
            upload.sender.handle_status(status, naks, cx.now, cx.egress());
            upload.advance(cx);
        }
    }

    pub fn handle_timer(
        &mut self,
        transfer: StreamId,
        deadline: Time,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        if let Some(upload) = self.running.get_mut(&transfer)
            && upload.timer.fire(deadline)
        {
            upload.advance(cx);
            while let Some((node, alarm)) = upload.sender.take_alarm() {
                peers.handle_alarm(node, alarm, cx);
            }
        }
    }

    pub fn set_datagram(&mut self, datagram: usize) {
        for upload in self.running.values_mut() {
            upload.sender.set_datagram(datagram);
        }
    }

    /// Ends `transfer`, if it goes to `node`. No other node may end it.
    pub fn end(&mut self, transfer: StreamId, node: NodeId) {
        if self.running.get(&transfer).is_some_and(|upload| upload.node == node) {
            self.running.remove(&transfer);
        }
    }

    pub fn drop_all_for(&mut self, node: NodeId) {
        self.running.retain(|_, upload| upload.node != node);
        self.waiting.retain(|request, _| request.consumer.node != node);
    }

    /// A transfer to `consumer` that is running already is ended by the consumer's node.
    pub fn drop_requests_of(&mut self, consumer: ConsumerId) {
        self.waiting.retain(|request, _| request.consumer != consumer);
    }

    pub fn drop_request(&mut self, consumer: ConsumerId, stream: StreamId) {
        self.waiting.remove(&Request { consumer, stream });
    }

    pub fn drop_requests_for_gone_streams(&mut self, streams: &BTreeMap<StreamId, Arc<SendStream>>) {
        self.waiting.retain(|request, _| streams.contains_key(&request.stream));
    }
}

//! Imports from core NATS, which waits for nobody and keeps nothing. So messages wait in a queue here.

use std::sync::Arc;
use std::time::Instant;

use async_nats::{Message, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::decode::StoredAt;
use super::suppliers::Interrupted;
use super::unpacker::{Arrival, Unpacker};
use crate::bridge::nats::context::Context;
use crate::bridge::nats::reporter::Reporter;
use crate::exit::Failure;
use crate::signals::STOP_CHECK_INTERVAL;

/// The most memory in messages that wait for the domain's consumers. Further ones count as `dropped`.
const MAX_QUEUED_BYTES: usize = 256 << 20;

/// About the memory that a message takes beside its bytes, and that each of its headers does.
const MESSAGE_OVERHEAD_BYTES: usize = 512;
const HEADER_OVERHEAD_BYTES: usize = 256;

struct QueuedMessage {
    message: Message,
    arrived_at: Instant,
    /// The message's part of [`MAX_QUEUED_BYTES`], which is given back when the message is dropped.
    _room: OwnedSemaphorePermit,
}

pub struct Subscription<'a> {
    bridge: &'a Context<'a>,
    unpacker: Unpacker<'a>,
    queue: mpsc::UnboundedReceiver<QueuedMessage>,
    /// One task for each filter, which runs [`fill_queue`] on the connection's thread.
    queue_fillers: JoinSet<()>,
    /// When the server was known to have all the subscriptions.
    subscribed_at: Instant,
}

impl<'a> Subscription<'a> {
    pub async fn open(bridge: &'a Context<'a>, unpacker: Unpacker<'a>) -> Result<Self, Failure> {
        let (sender, queue) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(MAX_QUEUED_BYTES));
        let mut queue_fillers = JoinSet::new();
        for filter in bridge.subjects.subscriptions(&bridge.args.import) {
            let subscriber = bridge.connection.client().subscribe(filter).await.map_err(Failure::failed)?;
            let filler =
                fill_queue(subscriber, sender.clone(), Arc::clone(&room), Arc::clone(&bridge.reporter));
            // The task must take all that the connection has read before the connection reads more, or the
            // client's own queue could overflow. So tokio must not make it yield.
            queue_fillers.spawn(tokio::task::coop::unconstrained(filler));
        }
        bridge.connection.round_trip().await;
        Ok(Self { bridge, unpacker, queue, queue_fillers, subscribed_at: Instant::now() })
    }

    /// Runs until the bridge stops, and then passes on what is queued.
    pub async fn run(mut self) -> Result<(), Failure> {
        let bridge = self.bridge;
        let mut unpacker = self.unpacker;
        // Without the tasks that fill it, the queue closes once it is empty.
        let mut is_draining = false;
        let outcome = loop {
            if !is_draining && bridge.is_stopping() {
                self.queue_fillers.shutdown().await;
                is_draining = true;
            }
            if let Err(Interrupted::Failed(failure)) = unpacker.report_dead_exporters() {
                break Err(failure);
            }
            let next = tokio::select! {
                biased;
                next = self.queue.recv() => next,
                () = tokio::time::sleep(STOP_CHECK_INTERVAL) => continue,
            };
            let Some(queued) = next else { break Ok(()) };
            let arrival = Arrival {
                waited: queued.arrived_at.elapsed(),
                subscribed_for: queued.arrived_at.saturating_duration_since(self.subscribed_at),
                stored_at: StoredAt::default(),
                removed_messages: 0,
                is_new: true,
            };
            match unpacker.handle(&queued.message, &arrival) {
                Ok(()) => {}
                Err(Interrupted::Failed(failure)) => break Err(failure),
                Err(Interrupted::Stopped) => {
                    bridge.reporter.count(|counters| counters.dropped += 1 + self.queue.len() as u64);
                    break Ok(());
                }
            }
        };
        if unpacker.has_partial_event() {
            bridge.reporter.note_possible_loss("an event had come only in part");
        }
        let closed = unpacker.close();
        outcome.and(closed)
    }
}

/// Moves messages from the client's queue, which is bounded only in number, to one that is bounded in bytes.
async fn fill_queue(
    mut subscriber: Subscriber,
    queue: mpsc::UnboundedSender<QueuedMessage>,
    room: Arc<Semaphore>,
    reporter: Arc<Reporter>,
) {
    while let Some(mut message) = subscriber.next().await {
        let bytes = memory_of(&message).min(MAX_QUEUED_BYTES);
        let Ok(permit) = Arc::clone(&room).try_acquire_many_owned(bytes as u32) else {
            reporter.count(|counters| counters.dropped += 1);
            reporter
                .warn("the domain's consumers are slower than NATS, so messages are dropped; use --stream");
            continue;
        };
        // Without this copy a small payload would keep the connection's whole buffer alive.
        message.payload = Bytes::copy_from_slice(&message.payload);
        let _ = queue.send(QueuedMessage { message, arrived_at: Instant::now(), _room: permit });
    }
}

/// About how many bytes of memory `message` takes.
fn memory_of(message: &Message) -> usize {
    let headers: usize =
        message.headers.iter().flat_map(|map| map.iter()).map(|(_, values)| values.len()).sum();
    message.length + MESSAGE_OVERHEAD_BYTES + headers * HEADER_OVERHEAD_BYTES
}

//! Imports from core NATS, which waits for nobody and keeps nothing.

use std::sync::Arc;
use std::time::Instant;

use async_nats::{Message, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::intake::{Arrival, Intake};
use super::suppliers::Stuck;
use crate::bridge::nats::Bridge;
use crate::bridge::nats::tally::Tally;
use crate::exit::Failure;

/// The most memory in messages that wait for the domain's consumers. Further ones count as `dropped`.
const QUEUE_BYTES: usize = 256 << 20;

/// About the memory that a message takes beside its bytes, and that each of its headers does.
const MESSAGE_OVERHEAD: usize = 512;
const HEADER_OVERHEAD: usize = 256;

/// A message, when it came, and its share of the queue.
type Queued = (Message, Instant, OwnedSemaphorePermit);

pub struct Subscription<'a> {
    bridge: &'a Bridge<'a>,
    queue: mpsc::UnboundedReceiver<Queued>,
    /// One for each filter.
    pumps: JoinSet<()>,
    since: Instant,
}

impl<'a> Subscription<'a> {
    pub async fn open(bridge: &'a Bridge<'a>) -> Result<Self, Failure> {
        let ((sender, queue), room) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(QUEUE_BYTES)));
        let mut pumps = JoinSet::new();
        for filter in bridge.subjects.filters(&bridge.args.import) {
            let subscriber = bridge.link.client.subscribe(filter).await.map_err(Failure::failed)?;
            let pump = pump(subscriber, sender.clone(), Arc::clone(&room), Arc::clone(&bridge.tally));
            // It must take all that the connection has read before that reads more.
            pumps.spawn(tokio::task::coop::unconstrained(pump));
        }
        bridge.link.round_trip().await;
        Ok(Self { bridge, queue, pumps, since: Instant::now() })
    }

    /// Runs until a stop, and then passes on what is queued.
    pub async fn run(mut self) -> Result<(), Failure> {
        let (bridge, mut intake, mut is_stopping) = (self.bridge, Intake::new(self.bridge), false);
        let outcome = loop {
            if !is_stopping && bridge.is_stopping() {
                self.pumps.shutdown().await;
                is_stopping = true;
            }
            let next = tokio::select! {
                biased;
                next = self.queue.recv() => next,
                () = bridge.stopping(), if !is_stopping => continue,
            };
            let Some((message, came, _room)) = next else { break Ok(()) };
            let listened = came.saturating_duration_since(self.since);
            let arrival =
                Arrival { waited: came.elapsed(), listened, sequence: None, removed: 0, is_new: true };
            match intake.take(&message, &arrival) {
                Ok(()) => {}
                Err(Stuck::Failed(failure)) => break Err(failure),
                Err(Stuck::Stopped) => {
                    bridge.tally.count(|counters| counters.dropped += 1 + self.queue.len() as u64);
                    break Ok(());
                }
            }
        };
        if !intake.is_between_events() {
            bridge.tally.doubt("an event had come only in part");
        }
        outcome.and(intake.suppliers.close())
    }
}

/// Moves messages from the client's queue, which is bounded only in number, to one that is bounded in bytes.
async fn pump(
    mut subscriber: Subscriber,
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    tally: Arc<Tally>,
) {
    while let Some(mut message) = subscriber.next().await {
        let headers: usize =
            message.headers.iter().flat_map(|map| map.iter()).map(|(_, all)| all.len()).sum();
        let bytes = (message.length + MESSAGE_OVERHEAD + headers * HEADER_OVERHEAD).min(QUEUE_BYTES);
        if let Ok(share) = Arc::clone(&room).try_acquire_many_owned(bytes as u32) {
            // Otherwise a small payload would keep the connection's whole buffer alive.
            message.payload = Bytes::copy_from_slice(&message.payload);
            let _ = queue.send((message, Instant::now(), share));
        } else {
            tally.count(|counters| counters.dropped += 1);
            tally.warn("the domain's consumers are slower than NATS, so messages are dropped; use --stream");
        }
    }
}

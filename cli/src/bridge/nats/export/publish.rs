//! Sends a round's messages to core NATS, or has JetStream store each one once and in order.
//!
//! A subject has one message under way at a time. With more, JetStream could refuse one and store the next,
//! and no resend would mend that order. Batches make up for the round trips.
//!
//! Different subjects are under way together. They are written in order, and ordered lanes are sent again in
//! order too.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::response::Response;
use async_nats::{HeaderMap, Request, RequestErrorKind};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::watch;

use super::round::{Lane, Message, Round};
use crate::bridge::nats::context::Context;
use crate::bridge::nats::headers::{Headers, MAX_HEADER_BYTES};
use crate::bridge::nats::jetstream::{JetStream, NatsError, RETRY_DELAY};
use crate::bridge::nats::reporter::printable;
use crate::bridge::nats::subjects;
use crate::exit::Failure;

/// How long to wait for JetStream to acknowledge a message. The wait doubles each time that it runs out,
/// because the path may only be slow.
const FIRST_STORE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STORE_TIMEOUT: Duration = Duration::from_secs(160);

/// The smallest limit on a message that leaves useful room beside the headers.
const MIN_MESSAGE_BYTES: usize = 2 * MAX_HEADER_BYTES;

/// The errors by which a stream says that it will never store a message.
const TOO_LARGE: [ErrorCode; 2] =
    [ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM, ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM];

/// The bridge is stopping and NATS takes nothing, so messages were left unsent.
pub struct Abandoned;

/// A lane's place in its wave.
#[derive(Clone, Copy)]
struct Turn<'a> {
    index: usize,
    /// The indices of the wave's ordered lanes that are not yet published.
    unpublished: &'a watch::Sender<BTreeSet<usize>>,
}

impl Turn<'_> {
    /// If the lane is ordered, waits until all ordered lanes before it are published.
    async fn wait(self) {
        let is_due =
            |lanes: &BTreeSet<usize>| !lanes.contains(&self.index) || lanes.first() == Some(&self.index);
        if is_due(&self.unpublished.borrow()) {
            return;
        }
        // The wait fails only without a sender, and this borrows one.
        let _ = self.unpublished.subscribe().wait_for(is_due).await;
    }

    fn end(self) {
        self.unpublished.send_if_modified(|lanes| lanes.remove(&self.index));
    }
}

/// What a stream takes.
struct StreamLimits {
    /// The limit on a message, or `usize::MAX` if there is none.
    max_message_bytes: usize,
    stores_losses: bool,
}

pub struct Publisher<'a> {
    bridge: &'a Context<'a>,
    stream_limits: StreamLimits,
    /// Makes each message's id, by which JetStream knows a message that is sent again.
    next_id: AtomicU64,
}

impl<'a> Publisher<'a> {
    /// Fails if the server or the stream could not take what is exported.
    pub async fn open(bridge: &'a Context<'a>) -> Result<Self, Failure> {
        let stream_limits = match &bridge.stream {
            Some(stream) => check_stream(bridge, stream).await?,
            None => StreamLimits { max_message_bytes: usize::MAX, stores_losses: true },
        };
        let publisher = Self { bridge, stream_limits, next_id: AtomicU64::new(0) };
        let max_bytes = publisher.max_message_bytes();
        if max_bytes < MIN_MESSAGE_BYTES {
            return Err(Failure::invalid(format_args!(
                "NATS takes messages of {max_bytes} bytes, and the bridge needs {MIN_MESSAGE_BYTES}; \
                 raise the server's max_payload or the stream's max_msg_size"
            )));
        }
        Ok(publisher)
    }

    /// The limit on headers and payload together. It can change when the client reconnects.
    fn max_message_bytes(&self) -> usize {
        self.bridge.connection.client().max_payload().min(self.stream_limits.max_message_bytes)
    }

    pub fn max_payload_bytes(&self) -> usize {
        self.max_message_bytes().max(MIN_MESSAGE_BYTES) - MAX_HEADER_BYTES
    }

    /// Whether reports of loss can be published on the bridge's own subjects.
    pub fn carries_losses(&self) -> bool {
        self.stream_limits.stores_losses
    }

    /// Publishes `round` wave by wave, and waits for all of it.
    pub async fn publish(&self, round: Round<'_>) -> Result<(), Abandoned> {
        let packed_at = Instant::now();
        let mut waves = round.into_waves().into_iter();
        while let Some(wave) = waves.next() {
            if self.publish_wave(&wave, packed_at).await.is_err() {
                let unsent: u64 =
                    waves.flatten().flat_map(|lane| lane.finished).map(|message| message.events()).sum();
                self.bridge.reporter.count(|counters| counters.unsent += unsent);
                return Err(Abandoned);
            }
        }
        Ok(())
    }

    async fn publish_wave(&self, wave: &[Lane], packed_at: Instant) -> Result<(), Abandoned> {
        let ordered = (0..wave.len()).filter(|index| wave[*index].is_ordered);
        let unpublished = &watch::Sender::new(ordered.collect());
        let lanes = wave.iter().enumerate().map(|(index, lane)| async move {
            let turn = Turn { index, unpublished };
            let published = self.publish_lane(lane, turn, packed_at).await;
            // Once a lane is abandoned, no later one may take its turn.
            if published.is_ok() {
                turn.end();
            }
            published
        });
        // The lanes are first polled in order. If tokio made one yield, the next could be written before it.
        tokio::task::coop::unconstrained(join_all(lanes)).await.into_iter().collect()
    }

    /// Publishes one lane's messages in order, and counts their events as exported, refused or unsent.
    async fn publish_lane(&self, lane: &Lane, turn: Turn<'_>, packed_at: Instant) -> Result<(), Abandoned> {
        let Lane { subject, finished: messages, .. } = lane;
        let bridge = self.bridge;
        let reporter = &bridge.reporter;
        let nats_subject = bridge.subjects.of_series(subject);
        let mut was_refused = false;
        for (index, message) in messages.iter().enumerate() {
            // Once a part of an event is refused, the later parts are of no use.
            if was_refused && message.continues_event() {
                reporter.count(|counters| counters.refused += message.events());
                continue;
            }
            let sending = async {
                match &bridge.stream {
                    Some(stream) => self.store(stream, &nats_subject, message, turn, packed_at).await,
                    None => self.send_to_core(&nats_subject, message, turn, packed_at).await,
                }
            };
            let Some(sent) = bridge.with_close_timeout(sending).await else {
                let unsent: u64 = messages[index..].iter().map(Message::events).sum();
                reporter.count(|counters| counters.unsent += unsent);
                return Err(Abandoned);
            };
            was_refused = sent.is_err();
            match sent {
                Ok(()) => reporter.count(|counters| counters.exported += message.events()),
                Err(cause) => {
                    reporter.warn(format_args!("events of {subject} are not exported: {cause}"));
                    reporter.count(|counters| counters.refused += message.events());
                }
            }
        }
        Ok(())
    }

    async fn send_to_core(
        &self,
        subject: &str,
        message: &Message,
        turn: Turn<'_>,
        packed_at: Instant,
    ) -> Result<(), NatsError> {
        let connection = &self.bridge.connection;
        turn.wait().await;
        connection.up().await;
        let headers = encode_headers(message, packed_at);
        let sending =
            connection.client().publish_with_headers(subject.to_owned(), headers, message.payload.clone());
        sending.await.map_err(NatsError::new)
    }

    /// Tries until the stream has stored `message`. It fails only for a message that never could be stored.
    ///
    /// This makes a plain request, and not a JetStream publish of async-nats. The client remembers each
    /// unanswered publish for ever, so resending through a long outage would grow its memory without bound.
    async fn store(
        &self,
        stream: &JetStream,
        subject: &str,
        message: &Message,
        turn: Turn<'_>,
        packed_at: Instant,
    ) -> Result<(), NatsError> {
        let Context { connection, reporter, run_id, .. } = self.bridge;
        let id = format!("{run_id:x}-{:x}", self.next_id.fetch_add(1, Ordering::Relaxed));
        let mut timeout = FIRST_STORE_TIMEOUT;
        let mut is_resend = false;
        loop {
            // Lanes that have waited for the connection or for an answer wake in any order.
            if is_resend || connection.up().now_or_never().is_none() {
                turn.wait().await;
            }
            let epoch = connection.up().await;
            let mut headers = encode_headers(message, packed_at);
            headers.insert(NATS_MESSAGE_ID, id.as_str());
            let mut request =
                Request::new().headers(headers).payload(message.payload.clone()).timeout(Some(timeout));
            if is_resend {
                reporter.count(|counters| counters.resent += 1);
                // A request with an inbox of its own is forgotten when it is dropped.
                request = request.inbox(connection.client().new_inbox());
            }
            is_resend = true;

            let reply = tokio::select! {
                biased;
                reply = connection.client().send_request(subject.to_owned(), request) => reply,
                () = connection.broken(epoch) => continue,
            };
            let cause = match reply {
                Ok(reply) => match serde_json::from_slice::<Response<PublishAck>>(&reply.payload) {
                    Ok(Response::Ok(_)) => return Ok(()),
                    Ok(Response::Err { error }) if TOO_LARGE.contains(&error.error_code()) => {
                        return Err(NatsError::new(error));
                    }
                    Ok(Response::Err { error }) => NatsError::new(error),
                    Err(error) => NatsError::new(format_args!("the reply is not JetStream's: {error}")),
                },
                Err(error) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                    return Err(NatsError::new(error));
                }
                Err(error) => {
                    if error.kind() == RequestErrorKind::TimedOut {
                        timeout = MAX_STORE_TIMEOUT.min(timeout * 2);
                    }
                    // The stream may be gone. Asking for it creates it again, or finds a better cause.
                    stream.get_or_create().await.err().unwrap_or(NatsError::new(error))
                }
            };
            reporter.warn(format_args!("the stream {} stores nothing for now: {cause}", stream.name()));
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}

/// The headers of `message`, with how long it has waited by now.
fn encode_headers(message: &Message, packed_at: Instant) -> HeaderMap {
    Headers { waited: packed_at.elapsed(), ..message.headers.clone() }.encode()
}

/// Refuses a stream that would not take what is exported, and returns what the stream takes.
async fn check_stream(bridge: &Context<'_>, stream: &JetStream) -> Result<StreamLimits, Failure> {
    let name = stream.name();
    let config = stream.wait_for_leader().await.map_err(|error| stream.failure(error))?.config;
    // Each pattern is checked alone, because merged filters can match more than is exported.
    for pattern in &bridge.args.export {
        for filter in bridge.subjects.filters(std::slice::from_ref(pattern)) {
            if !config.subjects.iter().any(|stored| subjects::covers(stored, &filter)) {
                let stored = printable(format_args!("{:?}", config.subjects));
                return Err(Failure::invalid(format_args!(
                    "the stream {name} stores {stored} and not {filter}; change its subjects, or --prefix"
                )));
            }
        }
    }
    if config.no_ack {
        return Err(Failure::invalid(format_args!(
            "the stream {name} has no_ack set, so it would never say what it has stored"
        )));
    }
    // A size that is not positive stands for no limit.
    let max_message_bytes = match usize::try_from(config.max_message_size) {
        Ok(0) | Err(_) => usize::MAX,
        Ok(max_bytes) => max_bytes,
    };
    let losses = bridge.subjects.losses();
    let stores_losses = config.subjects.iter().any(|stored| subjects::covers(stored, &losses));
    Ok(StreamLimits { max_message_bytes, stores_losses })
}

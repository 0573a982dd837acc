//! Sends a round's messages to core NATS, or has JetStream store each one once and in order.
//!
//! A subject has one message under way at a time. With more, JetStream could refuse one and store the next,
//! and no resend would mend that order. Batches make up for the round trips.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::response::Response;
use async_nats::{HeaderMap, Request, RequestErrorKind};
use futures_util::future::join_all;

use super::round::{Message, Round};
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

pub struct Publisher<'a> {
    bridge: &'a Context<'a>,
    /// The stream's own limit on a message, or `usize::MAX` if there is none.
    max_stream_message_bytes: usize,
    /// Makes each message's id, by which JetStream knows a message that is sent again.
    next_id: AtomicU64,
}

impl<'a> Publisher<'a> {
    /// Fails if the server or the stream could not take what is exported.
    pub async fn open(bridge: &'a Context<'a>) -> Result<Self, Failure> {
        let max_stream_message_bytes = match &bridge.stream {
            Some(stream) => check_stream(bridge, stream).await?,
            None => usize::MAX,
        };
        let publisher = Self { bridge, max_stream_message_bytes, next_id: AtomicU64::new(0) };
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
        self.bridge.connection.client().max_payload().min(self.max_stream_message_bytes)
    }

    pub fn max_payload_bytes(&self) -> usize {
        self.max_message_bytes().max(MIN_MESSAGE_BYTES) - MAX_HEADER_BYTES
    }

    /// Publishes the subjects of `round` side by side, and waits for all of them.
    pub async fn publish(&self, round: Round<'_>) -> Result<(), Abandoned> {
        let packed_at = Instant::now();
        let subjects = round
            .into_messages()
            .map(|(subject, messages)| self.publish_subject(subject, messages, packed_at));
        join_all(subjects).await.into_iter().collect()
    }

    /// Publishes one subject's messages in order, and counts their events as exported, refused or unsent.
    async fn publish_subject(
        &self,
        subject: String,
        messages: Vec<Message>,
        packed_at: Instant,
    ) -> Result<(), Abandoned> {
        let bridge = self.bridge;
        let reporter = &bridge.reporter;
        let nats_subject = bridge.subjects.to_nats(&subject);
        let mut was_refused = false;
        for (index, message) in messages.iter().enumerate() {
            // Once a part of an event is refused, the later parts are of no use.
            if was_refused && message.continues_event() {
                reporter.count(|counters| counters.refused += message.events());
                continue;
            }
            let sending = async {
                match &bridge.stream {
                    Some(stream) => self.store(stream, &nats_subject, message, packed_at).await,
                    None => self.send_to_core(&nats_subject, message, packed_at).await,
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
        packed_at: Instant,
    ) -> Result<(), NatsError> {
        let connection = &self.bridge.connection;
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
        packed_at: Instant,
    ) -> Result<(), NatsError> {
        let Context { connection, reporter, run_id, .. } = self.bridge;
        let id = format!("{run_id:x}-{:x}", self.next_id.fetch_add(1, Ordering::Relaxed));
        let mut timeout = FIRST_STORE_TIMEOUT;
        let mut is_resend = false;
        loop {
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

/// Refuses a stream that would not take what is exported, and returns the stream's limit on a message.
async fn check_stream(bridge: &Context<'_>, stream: &JetStream) -> Result<usize, Failure> {
    let name = stream.name();
    let config = stream.get_or_create().await.map_err(|error| stream.failure(error))?.config;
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
    Ok(match usize::try_from(config.max_message_size) {
        Ok(0) | Err(_) => usize::MAX,
        Ok(max_bytes) => max_bytes,
    })
}

//! Sends a round's messages to core NATS, or has JetStream store each one once and in order.
//!
//! A subject has one message under way at a time. With more, JetStream could refuse one and store the next,
//! and no resend would mend that order. Batches make up for the round trips.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{HeaderMap, Request, RequestErrorKind};
use futures_util::future::join_all;
use serde::Deserialize;

use super::round::{Line, Message, Round};
use crate::bridge::nats::label::{HEADER_BYTES, Label};
use crate::bridge::nats::stream::{self, Refusal, Stream, TOO_LARGE};
use crate::bridge::nats::tally::printable;
use crate::bridge::nats::{Bridge, RETRY, subjects};
use crate::exit::Failure;

/// How long to wait for JetStream's answer. It doubles each time, because the path may only be slow.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const LAST_PATIENCE: Duration = Duration::from_secs(160);

/// The least room for a message that is of any use.
const LEAST_BYTES: usize = 2 * HEADER_BYTES;

pub struct Publisher<'a> {
    bridge: &'a Bridge<'a>,
    /// The stream's own limit on a message.
    stream_bytes: usize,
    ids: AtomicU64,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(rename = "seq")]
    _sequence: u64,
}

impl<'a> Publisher<'a> {
    pub async fn open(bridge: &'a Bridge<'a>) -> Result<Self, Failure> {
        let stream_bytes = match &bridge.stream {
            Some(stream) => check(bridge, stream).await?,
            None => usize::MAX,
        };
        match bridge.link.client.max_payload().min(stream_bytes) {
            LEAST_BYTES.. => Ok(Self { bridge, stream_bytes, ids: AtomicU64::new(0) }),
            most => Err(Failure::invalid(format_args!(
                "NATS takes messages of {most} bytes, and the bridge needs {LEAST_BYTES}; \
                 raise the server's max_payload or the stream's max_msg_size"
            ))),
        }
    }

    /// The most bytes in a payload.
    pub fn most(&self) -> usize {
        self.bridge.link.client.max_payload().min(self.stream_bytes).max(LEAST_BYTES) - HEADER_BYTES
    }

    /// Returns false if it gave up, which it does only after a stop.
    pub async fn publish(&self, round: Round<'_>) -> bool {
        let packed = Instant::now();
        let lines = round.into_lines().into_iter().map(|(subject, line)| self.line(subject, line, packed));
        join_all(lines).await.into_iter().all(|is_done| is_done)
    }

    async fn line(&self, subject: String, line: Line, packed: Instant) -> bool {
        let (bridge, outside) = (self.bridge, self.bridge.subjects.outside(&subject));
        // Whether an earlier part of this event was refused.
        let mut is_broken = false;
        for (at, message) in line.messages.iter().enumerate() {
            is_broken &= message.label.part.is_some_and(|part| part.offset > 0);
            let sending = async {
                match &bridge.stream {
                    Some(stream) => self.store(stream, &outside, message, packed).await,
                    None => self.send(&outside, message, packed).await,
                }
            };
            match if is_broken { Some(Ok(())) } else { bridge.patiently(sending).await } {
                Some(Ok(())) => {}
                Some(Err(cause)) => {
                    is_broken = true;
                    bridge.tally.warn(format_args!("events of {subject} are not exported: {cause}"));
                }
                None => {
                    let unsent: u64 = line.messages[at..].iter().map(Message::events).sum();
                    bridge.tally.count(|counters| counters.unsent += unsent);
                    return false;
                }
            }
            bridge.tally.count(|counters| {
                *if is_broken { &mut counters.refused } else { &mut counters.exported } += message.events();
            });
        }
        true
    }

    async fn send(&self, subject: &str, message: &Message, packed: Instant) -> Result<(), Refusal> {
        let link = &self.bridge.link;
        link.connection().await;
        let (headers, payload) = (headers(message, packed), message.payload.clone());
        link.client.publish_with_headers(subject.to_owned(), headers, payload).await.map_err(Refusal::new)
    }

    /// Tries until the message is stored. It fails only for one that never could be.
    async fn store(
        &self,
        stream: &Stream,
        subject: &str,
        message: &Message,
        packed: Instant,
    ) -> Result<(), Refusal> {
        let Bridge { link, tally, run, .. } = self.bridge;
        let id = format!("{run:x}-{:x}", self.ids.fetch_add(1, Relaxed));
        let (mut patience, mut is_resend) = (FIRST_PATIENCE, false);
        loop {
            let connection = link.connection().await;
            let mut headers = headers(message, packed);
            headers.insert(NATS_MESSAGE_ID, id.as_str());
            let mut request =
                Request::new().headers(headers).payload(message.payload.clone()).timeout(Some(patience));
            if std::mem::replace(&mut is_resend, true) {
                tally.count(|counters| counters.resent += 1);
                // The client remembers an unanswered request for ever, unless it has an inbox of its own.
                request = request.inbox(link.client.new_inbox());
            }
            let reply = tokio::select! {
                biased;
                reply = link.client.send_request(subject.to_owned(), request) => reply,
                () = link.broken(connection) => continue,
            };
            let refusal = match reply.map(|reply| stream::answer::<Stored>(&reply.payload)) {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(refusal)) if TOO_LARGE.contains(&refusal.err_code) => return Err(refusal),
                Ok(Err(refusal)) => refusal,
                Err(error) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                    return Err(Refusal::new(error));
                }
                Err(error) => {
                    if error.kind() == RequestErrorKind::TimedOut {
                        patience = LAST_PATIENCE.min(patience * 2);
                    }
                    // The stream may be gone.
                    stream.open().await.err().unwrap_or(Refusal::new(error))
                }
            };
            tally.warn(format_args!("the stream {} stores nothing for now: {refusal}", stream.name));
            tokio::time::sleep(RETRY).await;
        }
    }
}

fn headers(message: &Message, packed: Instant) -> HeaderMap {
    Label { waited: packed.elapsed(), ..message.label.clone() }.to_headers()
}

/// Refuses a stream that would not take what is exported, and returns its limit on a message.
async fn check(bridge: &Bridge<'_>, stream: &Stream) -> Result<usize, Failure> {
    let config = stream.open().await.map_err(|refusal| stream.failure(refusal))?.config;
    let is_stored = |filter: &String| config.subjects.iter().any(|stored| subjects::covers(stored, filter));
    let filters = bridge.args.export.chunks(1).flat_map(|pattern| bridge.subjects.filters(pattern));
    let fault = match filters.into_iter().find(|filter| !is_stored(filter)) {
        Some(filter) => format!(
            "stores {} and not {filter}; change its subjects, or --prefix",
            printable(format_args!("{:?}", config.subjects))
        ),
        None if config.no_ack => "has no_ack set, so it would never say what it has stored".to_owned(),
        None => {
            return Ok(usize::try_from(config.max_msg_size)
                .ok()
                .filter(|most| *most > 0)
                .unwrap_or(usize::MAX));
        }
    };
    Err(Failure::invalid(format_args!("the stream {} {fault}", stream.name)))
}

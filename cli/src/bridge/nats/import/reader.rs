//! Imports from a stream: each message once and in order, and acknowledged when the domain holds its events.
//!
//! It reads the whole stream, with no filter. So a sequence that is skipped is a message that was removed.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use async_nats::{Message, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use serde_json::json;

use super::bookmark::Bookmark;
use super::intake::{Arrival, Intake};
use super::suppliers::Stuck;
use crate::bridge::nats::stream::{Refusal, Stream, StreamInfo};
use crate::bridge::nats::{Bridge, CLOSING, RETRY};
use crate::exit::Failure;
use crate::notices::say;

/// What one request asks for, which bounds the messages in memory.
const PULL_MESSAGES: usize = 1024;
const PULL_BYTES: usize = 8 << 20;

/// How long the server keeps a request open.
const PULL_TIME: Duration = Duration::from_secs(3);

/// After this long with no word of a request, the consumer is taken to be gone.
const SILENCE: Duration = Duration::from_secs(20);

/// How long after a message it is acknowledged, with those that follow it.
const ACK_DELAY: Duration = Duration::from_millis(100);

pub struct Reader<'a> {
    bridge: &'a Bridge<'a>,
    stream: &'a Stream,
    bookmark: Bookmark<'a>,
    intake: Intake<'a>,
    /// When the stream was created, which tells it from a later one of the same name.
    created: String,
    /// The last sequence that was there before this run.
    backlog: u64,
    /// The last sequence that has been passed on, or reported as removed.
    taken: u64,
    /// The last one at which no event was half joined.
    whole: u64,
    /// The last of those whose events the domain's consumers hold. A restart goes on from here.
    held: u64,
    removed: u64,
}

/// The reading of one consumer, on one connection.
struct Reading {
    inbox: String,
    messages: Subscriber,
    /// The server's time when it made the consumer, and this host's.
    clock: (SystemTime, Instant),
    /// The sequence that the consumer starts after, and how many messages it has delivered.
    start: u64,
    delivered: u64,
    /// How many messages the open request may still bring.
    awaited: usize,
    heard: Instant,
    /// Where to acknowledge the message at `whole`, and when.
    ack: Option<(Subject, Instant)>,
    has_gap: bool,
}

/// Why a reading ended.
enum End {
    /// It needs a new consumer.
    Stale,
    Refused(Refusal),
    Stuck(Stuck),
}

impl From<Refusal> for End {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// What the subject for a message's acknowledgement says of it.
#[derive(Debug, PartialEq)]
struct Delivery {
    in_stream: u64,
    in_consumer: u64,
    stored: SystemTime,
}

impl Delivery {
    fn parse(reply: &str) -> Option<Self> {
        let levels: Vec<_> = reply.strip_prefix("$JS.ACK.")?.split('.').collect();
        // The longer form starts with a domain and an account.
        let number = |at: usize| levels.get(if levels.len() == 7 { at } else { at + 2 })?.parse::<u64>().ok();
        let stored = UNIX_EPOCH.checked_add(Duration::from_nanos(number(5)?))?;
        Some(Self { in_stream: number(3)?, in_consumer: number(4)?, stored })
    }
}

impl<'a> Reader<'a> {
    /// Finds the site's place. A site that has none starts with the next message.
    pub async fn open(bridge: &'a Bridge<'a>, stream: &'a Stream) -> Result<Self, Failure> {
        let (site, failure) = (&bridge.args.site, |refusal| stream.failure(refusal));
        let StreamInfo { created, state, .. } = stream.open().await.map_err(failure)?;
        let (mut bookmark, began) = (Bookmark::new(stream, site), Instant::now());
        let held = loop {
            match bookmark.find().await.map_err(failure)? {
                None if state.last_seq == 0 => break 0,
                None => {
                    say(format_args!(
                        "{site} is new to the stream {}, and starts with its next message",
                        stream.name
                    ));
                    break state.last_seq;
                }
                Some(consumer) if consumer.num_waiting == 0 => break consumer.position(),
                // The request of a bridge whose host has crashed runs out.
                Some(_) if began.elapsed() < PULL_TIME + 2 * RETRY => tokio::time::sleep(RETRY).await,
                Some(_) => {
                    return Err(Failure::invalid(format_args!(
                        "another bridge is importing from the stream {} as {site}; give each site its own --site",
                        stream.name
                    )));
                }
            }
        };
        bookmark.set(held).await.map_err(failure)?;
        let (intake, backlog) = (Intake::new(bridge), state.last_seq);
        Ok(Self {
            bridge,
            stream,
            bookmark,
            intake,
            created,
            backlog,
            taken: held,
            whole: held,
            held,
            removed: 0,
        })
    }

    /// Runs until a stop, and leaves the rest in the stream.
    pub async fn run(mut self) -> Result<(), Failure> {
        let (bridge, name) = (self.bridge, &self.stream.name);
        let outcome = loop {
            let Err(end) = tokio::select! {
                biased;
                () = bridge.stopping() => break Ok(()),
                ended = self.read() => ended,
            };
            match end {
                End::Stale => {}
                End::Stuck(Stuck::Stopped) => break Ok(()),
                End::Stuck(Stuck::Failed(failure)) => break Err(failure),
                End::Refused(refusal) => {
                    bridge.tally.warn(format_args!("cannot read the stream {name} for now: {refusal}"));
                    tokio::time::sleep(RETRY).await;
                }
            }
        };
        self.hold();
        let closed = self.intake.suppliers.close();
        let place = if closed.is_ok() { self.whole } else { self.held };
        let saved = tokio::time::timeout(CLOSING, self.bookmark.set(place)).await;
        if !matches!(saved, Ok(Ok(_))) {
            bridge
                .tally
                .warn(format_args!("cannot save the place in the stream {name}; some events may come again"));
        }
        outcome.and(closed)
    }

    async fn read(&mut self) -> Result<std::convert::Infallible, End> {
        let link = &self.bridge.link;
        let connection = link.connection().await;
        let mut reading = tokio::select! {
            biased;
            () = link.broken(connection) => return Err(End::Stale),
            reading = self.begin() => reading?,
        };
        let mut batch = PULL_MESSAGES;
        loop {
            if self.bridge.is_stopping() {
                return Err(End::Stuck(Stuck::Stopped));
            }
            if reading.awaited == 0 {
                self.pull(&mut reading, std::mem::replace(&mut batch, PULL_MESSAGES)).await?;
            }
            let ack_due = reading.ack.as_ref().map(|(_, due)| *due);
            if ack_due.is_some_and(|due| Instant::now() >= due) {
                self.acknowledge(&mut reading).await?;
                continue;
            }
            let message = tokio::select! {
                biased;
                message = reading.messages.next() => message.ok_or(End::Stale)?,
                () = link.broken(connection) => return Err(End::Stale),
                () = tokio::time::sleep_until(ack_due.unwrap_or(reading.heard + SILENCE).into()) => match ack_due {
                    Some(_) => continue,
                    None => return Err(Refusal::new("the server does not answer").into()),
                },
            };
            let cause = message.description.as_deref().unwrap_or("the consumer is gone");
            // A stored message has a reply subject, and may have any status.
            match message.status.filter(|_| message.reply.is_none()) {
                None => self.take(&message, &mut reading)?,
                Some(StatusCode::TIMEOUT) => {
                    // Nothing would show a removal that no message follows.
                    if std::mem::take(&mut reading.awaited) == PULL_MESSAGES && self.inspect().await? {
                        return Err(End::Stale);
                    }
                }
                Some(_) if cause.contains("MaxBytes") => {
                    // If nothing came, the next message is over the limit by itself.
                    batch = if std::mem::take(&mut reading.awaited) == PULL_MESSAGES { 1 } else { batch };
                }
                Some(_) if cause.contains("Batch Completed") => {}
                Some(_) => return Err(Refusal::new(cause).into()),
            }
            reading.heard = Instant::now();
        }
    }

    async fn begin(&mut self) -> Result<Reading, End> {
        self.inspect().await?;
        self.hold();
        let consumer = self.bookmark.set(self.held).await?;
        let created = humantime::parse_rfc3339(&consumer.created).map_err(Refusal::new)?;
        let (client, now) = (&self.bridge.link.client, Instant::now());
        let inbox = client.new_inbox();
        let messages = client.subscribe(inbox.clone()).await.map_err(Refusal::new)?;
        let (clock, start) = ((created, now), self.held);
        Ok(Reading {
            inbox,
            messages,
            clock,
            start,
            delivered: 0,
            awaited: 0,
            heard: now,
            ack: None,
            has_gap: false,
        })
    }

    /// Looks for what the stream has lost, and returns whether that moved the place.
    async fn inspect(&mut self) -> Result<bool, Refusal> {
        let StreamInfo { created, state, .. } = self.stream.open().await?;
        let is_new = created != self.created;
        let is_reset = is_new || state.last_seq < self.taken;
        if is_reset {
            let fate = if is_new { "was made anew" } else { "has lost its newest messages" };
            let cause = format!("the stream {} {fate}, so events may be missing", self.stream.name);
            self.bridge.tally.warn(&cause);
            self.bridge.tally.doubt(cause);
            let place = if is_new { 0 } else { state.last_seq };
            (self.created, self.backlog, self.taken) = (created, 0, place);
            (self.whole, self.held) = (self.whole.min(place), self.held.min(place));
        }
        Ok(self.skip_to(state.first_seq) || is_reset)
    }

    /// Reports any messages that are missing before `sequence`.
    fn skip_to(&mut self, sequence: u64) -> bool {
        let removed = sequence.saturating_sub(1).saturating_sub(self.taken);
        if removed > 0 {
            let (tally, name) = (&self.bridge.tally, &self.stream.name);
            tally.warn(format_args!("the stream {name} removed {removed} messages before they were read"));
            tally.count(|counters| counters.removed = counters.removed.saturating_add(removed));
            self.removed = self.removed.saturating_add(removed);
            self.advance(sequence - 1);
        }
        removed > 0
    }

    fn advance(&mut self, sequence: u64) {
        self.taken = sequence;
        if self.intake.is_between_events() {
            self.whole = sequence;
        }
    }

    async fn pull(&self, reading: &mut Reading, batch: usize) -> Result<(), Refusal> {
        let max_bytes = if batch > 1 { PULL_BYTES } else { 0 };
        let request = json!({"batch": batch, "max_bytes": max_bytes, "expires": PULL_TIME.as_nanos() as u64});
        let (subject, inbox) = (self.stream.next_subject(self.bookmark.name()), reading.inbox.clone());
        (reading.awaited, reading.heard) = (batch, Instant::now());
        let client = &self.bridge.link.client;
        client.publish_with_reply(subject, inbox, request.to_string().into()).await.map_err(Refusal::new)
    }

    fn take(&mut self, message: &Message, reading: &mut Reading) -> Result<(), End> {
        let reply = message.reply.as_ref();
        let Some((reply, delivery)) = reply.zip(reply.and_then(|reply| Delivery::parse(reply))) else {
            return Err(Refusal::new("a message came that is not from the stream").into());
        };
        (reading.delivered, reading.awaited) = (reading.delivered + 1, reading.awaited.saturating_sub(1));
        if delivery.in_consumer != reading.delivered {
            return Err(Refusal::new("a message went astray").into());
        }
        reading.has_gap |= delivery.in_stream != reading.start.saturating_add(reading.delivered);
        if delivery.in_stream > self.taken {
            self.skip_to(delivery.in_stream);
            let now = reading.clock.0 + reading.clock.1.elapsed();
            let arrival = Arrival {
                waited: now.duration_since(delivery.stored).unwrap_or_default(),
                listened: Duration::ZERO,
                sequence: Some((&self.created, delivery.in_stream)),
                removed: self.removed,
                is_new: delivery.in_stream > self.backlog,
            };
            self.intake.take(message, &arrival).map_err(End::Stuck)?;
            self.advance(delivery.in_stream);
        }
        if delivery.in_stream == self.whole {
            let due = reading.ack.take().map_or_else(|| Instant::now() + ACK_DELAY, |(_, due)| due);
            reading.ack = Some((reply.clone(), due));
        }
        Ok(())
    }

    /// Waits briefly until the domain holds what was sent, and returns whether it does.
    fn hold(&mut self) -> bool {
        let is_held = self.intake.suppliers.hold();
        if is_held {
            self.held = self.whole;
        }
        is_held
    }

    async fn acknowledge(&mut self, reading: &mut Reading) -> Result<(), End> {
        let Some((reply, _)) = reading.ack.take() else { return Ok(()) };
        if !self.hold() {
            reading.ack = Some((reply, Instant::now() + ACK_DELAY));
            return Ok(());
        }
        // A consumer's position is counted in messages, so after a gap only a new one is exact.
        if reading.has_gap {
            return Err(End::Stale);
        }
        Ok(self.bridge.link.client.publish(reply, Bytes::new()).await.map_err(Refusal::new)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_acknowledgements_subject_are_read_and_nothing_else() {
        let expected =
            Delivery { in_stream: 20, in_consumer: 3, stored: UNIX_EPOCH + Duration::from_nanos(99) };
        for reply in
            ["$JS.ACK.S.C.1.20.3.99.0", "$JS.ACK._.HASH.S.C.1.20.3.99.0", "$JS.ACK.D.H.S.C.1.20.3.99.0.x"]
        {
            assert_eq!(Delivery::parse(reply).as_ref(), Some(&expected), "{reply}");
        }
        for reply in ["_INBOX.a", "$JS.ACK.", "$JS.ACK.S.C.1.20.3", "$JS.ACK.S.C.1.x.3.99.0"] {
            assert_eq!(Delivery::parse(reply), None, "{reply}");
        }
    }
}

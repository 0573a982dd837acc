//! Imports from a stream: each message once and in order, and acknowledged when the domain holds its events.
//!
//! The reader takes the whole stream, with no filter. So a stream sequence that is skipped is a message that
//! was removed. Whenever the order of deliveries is in doubt, the reader starts over with a new consumer.
//!
//! It makes each pull request itself. The message streams of async-nats would hide the status that ends a
//! request, which shows both an idle stream and a message that is larger than a whole request.

use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::jetstream::message::Acker;
use async_nats::{Message, StatusCode, Subject, Subscriber};
use futures_util::StreamExt;

use super::checkpoint::Checkpoint;
use super::continuity::{self, Landmark};
use super::decode::StoredAt;
use super::suppliers::Interrupted;
use super::unpacker::{Arrival, Unpacker};
use crate::bridge::nats::context::{CLOSE_TIMEOUT, Context};
use crate::bridge::nats::jetstream::{JetStream, NatsError, RETRY_DELAY};
use crate::exit::Failure;
use crate::notices::say;

/// The most that one pull request asks for, which bounds the messages in memory.
const MAX_PULL_MESSAGES: usize = 1024;
const MAX_PULL_BYTES: usize = 8 << 20;

/// How long the server keeps a pull request open.
const PULL_TIMEOUT: Duration = Duration::from_secs(3);

/// After this long with no answer to a pull request, the consumer is taken to be gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);

/// How often an import that has no consumer looks for one.
const CONSUMER_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// How long after a message it is acknowledged, together with those that have followed it.
const ACK_DELAY: Duration = Duration::from_millis(100);

pub struct Reader<'a> {
    bridge: &'a Context<'a>,
    stream: &'a JetStream,
    checkpoint: Checkpoint<'a>,
    unpacker: Unpacker<'a>,
    /// See [`stream_identity`].
    stream_identity: String,
    /// The last stream sequence that was there before this run.
    backlog_end: u64,
    progress: Progress,
    /// `None` until a message has been read.
    landmark: Option<Landmark>,
    /// Whether the connection broke while the last consumer was read.
    has_broken: bool,
    /// Whether events have been imported since the last bookmark.
    needs_bookmark: bool,
    /// How many messages have left the stream unread during this run.
    removed_messages: u64,
}

/// How far the import has come, in stream sequences. Each field is at most the one before it.
struct Progress {
    /// The last message that has been passed on, or reported as removed.
    handled: u64,
    /// The last message after which no event was half joined.
    complete: u64,
    /// The last such message whose events the consumers' nodes hold. A new consumer goes on from here.
    held: u64,
}

/// The reading of one consumer, within one epoch of the connection.
struct Subscription {
    consumer: PullConsumer,
    /// Where the server sends the answers to pull requests, and the subscriber that gets them.
    inbox: Subject,
    messages: Subscriber,
    clock: ServerClock,
    /// The stream sequence that the consumer starts after.
    start: u64,
    /// How many messages the consumer has delivered.
    delivered: u64,
    /// How many messages the open pull request may still bring. It is zero if none is open.
    awaited: usize,
    /// How many messages the last pull request asked for.
    requested: usize,
    /// When a request was last sent, or the server last heard.
    active_at: Instant,
    pending_ack: Option<PendingAck>,
    /// Whether the consumer has skipped a stream sequence.
    has_gap: bool,
}

/// The acknowledgement of the message at [`Progress::complete`], which covers all earlier ones too.
struct PendingAck {
    acker: Acker,
    due: Instant,
}

/// The server's time, by which a message's age is right even if this host's clock differs.
struct ServerClock {
    /// The server's time when it created the consumer.
    created: SystemTime,
    /// When this host heard of that.
    heard_at: Instant,
}

impl ServerClock {
    fn age_of(&self, stored: SystemTime) -> Duration {
        let now = self.created + self.heard_at.elapsed();
        now.duration_since(stored).unwrap_or_default()
    }
}

/// What the next pull request asks for.
#[derive(Clone, Copy)]
enum PullSize {
    /// Up to [`MAX_PULL_MESSAGES`] and [`MAX_PULL_BYTES`].
    Batch,
    /// One message of any size.
    OneLargeMessage,
}

/// Why a [`Subscription`] ended.
enum Ended {
    /// The reader needs a new consumer, at once and without a warning.
    Stale,
    /// The reader warns, and tries a new consumer after a pause.
    Failed(NatsError),
    Interrupted(Interrupted),
}

impl From<NatsError> for Ended {
    fn from(error: NatsError) -> Self {
        Self::Failed(error)
    }
}

impl<'a> Reader<'a> {
    /// Finds the site's position. A site that has none starts with the next message.
    pub async fn open(
        bridge: &'a Context<'a>,
        stream: &'a JetStream,
        unpacker: Unpacker<'a>,
    ) -> Result<Self, Failure> {
        let site = &bridge.args.site;
        let info = stream.wait_for_leader().await.map_err(|error| stream.failure(error))?;
        let backlog_end = info.state.last_sequence;
        let mut checkpoint = Checkpoint::new(bridge, stream);
        let position = match load_position(&mut checkpoint, stream, site).await? {
            Some(position) => position,
            None if backlog_end == 0 => 0,
            None => {
                say(format_args!(
                    "{site} is new to the stream {}, and starts with its next message",
                    stream.name()
                ));
                backlog_end
            }
        };
        checkpoint.save(position).await.map_err(|error| stream.failure(error))?;
        Ok(Self {
            bridge,
            stream,
            checkpoint,
            unpacker,
            landmark: None,
            has_broken: false,
            needs_bookmark: false,
            stream_identity: stream_identity(info.created.into()),
            backlog_end,
            progress: Progress { handled: position, complete: position, held: position },
            removed_messages: 0,
        })
    }

    /// Runs until the bridge stops, and leaves the rest in the stream.
    pub async fn run(mut self) -> Result<(), Failure> {
        let bridge = self.bridge;
        let name = self.stream.name();
        let outcome = loop {
            let Err(ended) = tokio::select! {
                biased;
                () = bridge.stopping() => break Ok(()),
                ended = self.read_one_consumer() => ended,
            };
            match ended {
                Ended::Stale => {}
                Ended::Interrupted(Interrupted::Stopped) => break Ok(()),
                Ended::Interrupted(Interrupted::Failed(failure)) => break Err(failure),
                Ended::Failed(error) => {
                    bridge.reporter.warn(format_args!("cannot read the stream {name} for now: {error}"));
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
        };

        self.wait_until_held();
        let closed = self.unpacker.close();
        // Suppliers that closed cleanly have delivered everything.
        let position = if closed.is_ok() { self.progress.complete } else { self.progress.held };
        let saved = tokio::time::timeout(CLOSE_TIMEOUT, self.checkpoint.save(position)).await;
        if !matches!(saved, Ok(Ok(_))) {
            bridge
                .reporter
                .warn(format_args!("cannot save the place in the stream {name}; some events may come again"));
        }
        outcome.and(closed)
    }

    /// Creates a consumer, and imports from it for as long as its deliveries can be trusted.
    async fn read_one_consumer(&mut self) -> Result<Infallible, Ended> {
        let connection = &self.bridge.connection;
        let epoch = connection.up().await;
        let mut subscription = tokio::select! {
            biased;
            () = connection.broken(epoch) => return Err(Ended::Stale),
            subscription = self.subscribe() => subscription?,
        };
        let mut next_pull = PullSize::Batch;
        loop {
            if self.bridge.is_stopping() {
                return Err(Ended::Interrupted(Interrupted::Stopped));
            }
            self.unpacker.report_dead_exporters().map_err(Ended::Interrupted)?;
            if subscription.awaited == 0 {
                subscription.pull(next_pull).await?;
                next_pull = PullSize::Batch;
            }
            let ack_due = subscription.pending_ack.as_ref().map(|ack| ack.due);
            if ack_due.is_some_and(|due| Instant::now() >= due) {
                self.acknowledge(&mut subscription).await?;
                continue;
            }
            let wake_at = ack_due.unwrap_or(subscription.active_at + SILENCE_TIMEOUT);
            let message = tokio::select! {
                            biased;
                            message = subscription.messages.next() => message.ok_or(Ended::Stale)?,
                            () = connection.broken(epoch) => {
            self.has_broken = true;
            return Err(Ended::Stale);
            }
            () = tokio::time::sleep_until(wake_at.into()) => match ack_due {
                                Some(_) => continue,
                                None => return Err(NatsError::new("the server does not answer").into()),
                            },
                        };
            // A stored message may carry any status, but only a stored message has a reply subject.
            if message.status.is_some() && message.reply.is_none() {
                next_pull = self.handle_status(&message, &mut subscription).await?;
            } else {
                self.wait_for_consumers(&message).await?;
                self.handle_delivery(message, &mut subscription)?;
            }
            subscription.active_at = Instant::now();
        }
    }

    /// Replaces the site's consumer with one that starts after what the domain holds, and listens for it.
    async fn subscribe(&mut self) -> Result<Subscription, Ended> {
        self.check_stream().await?;
        self.check_continuity().await?;
        if self.has_broken {
            self.import_next_by_request().await?;
            self.has_broken = false;
        }
        self.wait_until_held();
        let start = self.progress.held;
        let consumer = self.checkpoint.save(start).await?;
        let now = Instant::now();
        let clock = ServerClock { created: consumer.cached_info().created.into(), heard_at: now };
        let client = self.bridge.connection.client();
        let inbox = Subject::from(client.new_inbox());
        let messages = client.subscribe(inbox.clone()).await.map_err(NatsError::new)?;
        Ok(Subscription {
            consumer,
            inbox,
            messages,
            clock,
            start,
            delivered: 0,
            awaited: 0,
            requested: 0,
            active_at: now,
            pending_ack: None,
            has_gap: false,
        })
    }

    /// Handles a notice from the server about a pull request, and returns what to ask for next.
    async fn handle_status(
        &mut self,
        notice: &Message,
        subscription: &mut Subscription,
    ) -> Result<PullSize, Ended> {
        let description = notice.description.as_deref().unwrap_or("the consumer is gone");
        let has_brought_nothing = subscription.awaited == subscription.requested;
        if notice.status == Some(StatusCode::TIMEOUT) {
            subscription.awaited = 0;
            self.bookmark_if_needed().await?;
            // Nothing else would show a removal that no message follows.
            if has_brought_nothing && self.check_stream().await? {
                return Err(Ended::Stale);
            }
        } else if description.contains("MaxBytes") {
            subscription.awaited = 0;
            if has_brought_nothing {
                // The next message is over the limit by itself.
                return Ok(PullSize::OneLargeMessage);
            }
        } else if !description.contains("Batch Completed") {
            return Err(NatsError::new(description).into());
        }
        Ok(PullSize::Batch)
    }

    /// Passes on a stored message, unless an earlier consumer has delivered it, and plans its
    /// acknowledgement.
    fn handle_delivery(&mut self, message: Message, subscription: &mut Subscription) -> Result<(), Ended> {
        let message = self.stream.delivered(message);
        let info =
            message.info().map_err(|_| NatsError::new("a message came that is not from the stream"))?;
        let stream_sequence = info.stream_sequence;
        subscription.delivered += 1;
        subscription.awaited = subscription.awaited.saturating_sub(1);
        if info.consumer_sequence != subscription.delivered {
            return Err(NatsError::new("a message went astray").into());
        }
        if stream_sequence != subscription.start.saturating_add(subscription.delivered) {
            subscription.has_gap = true;
        }

        if stream_sequence > self.progress.handled {
            let time = info.published.into();
            self.import(
                &message,
                Landmark { sequence: stream_sequence, time },
                subscription.clock.age_of(time),
            )?;
        }

        if stream_sequence == self.progress.complete {
            // This acknowledgement replaces one that is pending, and must not put it off.
            let due = match &subscription.pending_ack {
                Some(pending) => pending.due,
                None => Instant::now() + ACK_DELAY,
            };
            let (_, acker) = message.split();
            subscription.pending_ack = Some(PendingAck { acker, due });
        }
        Ok(())
    }

    /// Passes on the message that is `at` this place in the stream, and has `waited` there for so long.
    fn import(&mut self, message: &Message, at: Landmark, waited: Duration) -> Result<(), Ended> {
        self.skip_removed_before(at.sequence);
        let arrival = Arrival {
            waited,
            subscribed_for: Duration::ZERO,
            stored_at: StoredAt { stream_identity: &self.stream_identity, stream_sequence: at.sequence },
            removed_messages: self.removed_messages,
            is_new: at.sequence > self.backlog_end,
        };
        self.unpacker.handle(message, &arrival).map_err(Ended::Interrupted)?;
        self.advance_to(at.sequence);
        self.landmark = Some(at);
        self.needs_bookmark |= !self.bridge.subjects.is_position(&message.subject);
        Ok(())
    }

    /// Imports the next message without a consumer. It may be what has broken the connection, and would do so again.
    async fn import_next_by_request(&mut self) -> Result<(), Ended> {
        let Some(stored) = self.stream.message_from(self.progress.handled + 1).await? else { return Ok(()) };
        let message = stored.to_message();
        self.wait_for_consumers(&message).await?;
        let at = Landmark { sequence: stored.sequence, time: stored.time() };
        self.import(&message, at, at.time.elapsed().unwrap_or_default())
    }

    /// Leaves `message` and those after it in the stream for as long as the domain has nobody to take it.
    async fn wait_for_consumers(&mut self, message: &Message) -> Result<(), Ended> {
        let mut is_first_look = true;
        while self.unpacker.lacks_consumers_for(message).map_err(Ended::Interrupted)? {
            if std::mem::take(&mut is_first_look) {
                say("waiting for a consumer of the imported subjects");
            }
            tokio::time::sleep(CONSUMER_CHECK_INTERVAL).await;
        }
        Ok(())
    }

    /// Sends the pending acknowledgement if the domain holds its events, and otherwise puts it off.
    async fn acknowledge(&mut self, subscription: &mut Subscription) -> Result<(), Ended> {
        let Some(PendingAck { acker, .. }) = subscription.pending_ack.take() else { return Ok(()) };
        if !self.wait_until_held() {
            subscription.pending_ack = Some(PendingAck { acker, due: Instant::now() + ACK_DELAY });
            return Ok(());
        }
        // A consumer's position is counted in messages, so after a gap only a new consumer is exact.
        if subscription.has_gap {
            return Err(Ended::Stale);
        }
        acker.ack().await.map_err(NatsError::new)?;
        Ok(self.bookmark_if_needed().await?)
    }

    async fn bookmark_if_needed(&mut self) -> Result<(), NatsError> {
        if self.needs_bookmark {
            self.needs_bookmark = self.checkpoint.bookmark(self.progress.held).await?;
        }
        Ok(())
    }

    /// Asks the server what the stream has lost, and returns whether that has moved the reader's position.
    async fn check_stream(&mut self) -> Result<bool, NatsError> {
        let info = self.stream.get_or_create().await?;
        let identity = stream_identity(info.created.into());
        let mut has_rewound = false;
        if identity != self.stream_identity {
            // A restart of the server can change the time of creation, but keeps the consumers and the messages.
            let first_time = SystemTime::from(info.state.first_timestamp);
            let has_old_message =
                info.state.messages > 0 && self.landmark.is_some_and(|read| first_time <= read.time);
            if !has_old_message && !self.checkpoint.has_consumer().await? {
                self.stream_identity = identity;
                self.rewind_to(0, "was made anew");
                has_rewound = true;
            }
        }
        if info.state.last_sequence < self.progress.handled {
            has_rewound |= self.check_continuity().await?;
        }
        Ok(self.skip_removed_before(info.state.first_sequence) || has_rewound)
    }

    /// Goes back if the stream has lost messages that were read, and returns whether it has.
    async fn check_continuity(&mut self) -> Result<bool, NatsError> {
        let kept = match self.landmark {
            Some(landmark) => continuity::find_break(self.stream, landmark).await?,
            None => continuity::find_shortfall(self.stream, self.progress.handled).await?,
        };
        if let Some(kept) = kept {
            self.rewind_to(kept, "has lost its newest messages");
        }
        Ok(kept.is_some())
    }

    /// Goes back to `position`, because the stream will give the later stream sequences to other messages.
    fn rewind_to(&mut self, position: u64, what_happened: &str) {
        let name = self.stream.name();
        self.bridge.reporter.warn_of_possible_loss(format_args!(
            "the stream {name} {what_happened}, so events may be missing"
        ));
        self.backlog_end = 0;
        self.progress.handled = position;
        self.landmark = None;
        self.progress.complete = self.progress.complete.min(position);
        self.progress.held = self.progress.held.min(position);
    }

    /// Reports the unread messages before `stream_sequence` as removed, and returns whether there were any.
    fn skip_removed_before(&mut self, stream_sequence: u64) -> bool {
        let last_removed = stream_sequence.saturating_sub(1);
        let removed = last_removed.saturating_sub(self.progress.handled);
        if removed == 0 {
            return false;
        }
        let reporter = &self.bridge.reporter;
        let name = self.stream.name();
        reporter.warn(format_args!("the stream {name} removed {removed} messages before they were read"));
        reporter.count(|counters| counters.removed = counters.removed.saturating_add(removed));
        self.removed_messages = self.removed_messages.saturating_add(removed);
        self.advance_to(last_removed);
        true
    }

    fn advance_to(&mut self, stream_sequence: u64) {
        debug_assert!(stream_sequence > self.progress.handled);
        self.progress.handled = stream_sequence;
        if !self.unpacker.has_partial_event() {
            self.progress.complete = stream_sequence;
        }
    }

    /// Waits briefly until the domain holds what was sent, and returns whether it does.
    fn wait_until_held(&mut self) -> bool {
        let progress = &mut self.progress;
        debug_assert!(progress.held <= progress.complete && progress.complete <= progress.handled);
        let is_held = self.unpacker.wait_until_held();
        if is_held {
            progress.held = progress.complete;
        }
        is_held
    }
}

impl Subscription {
    /// Opens a pull request. Its messages and the status that ends it arrive in `self.messages`.
    async fn pull(&mut self, size: PullSize) -> Result<(), NatsError> {
        // The server may impose limits on a request. Zero stands for none, there and in the request.
        let limits = &self.consumer.cached_info().config;
        let within = |own: usize, limit: i64| {
            usize::try_from(limit).ok().filter(|limit| *limit > 0).map_or(own, |limit| own.min(limit))
        };
        let (batch, max_bytes) = match size {
            PullSize::Batch => {
                (within(MAX_PULL_MESSAGES, limits.max_batch), within(MAX_PULL_BYTES, limits.max_bytes))
            }
            PullSize::OneLargeMessage => (1, 0),
        };
        let expires =
            if limits.max_expires.is_zero() { PULL_TIMEOUT } else { PULL_TIMEOUT.min(limits.max_expires) };
        self.awaited = batch;
        self.requested = batch;
        self.active_at = Instant::now();
        let request = BatchConfig { batch, max_bytes, expires: Some(expires), ..BatchConfig::default() };
        self.consumer.request_batch(request, self.inbox.clone()).await.map_err(NatsError::new)
    }
}

/// The position that an earlier run of `site` saved, if any. Fails if another bridge is reading from there.
async fn load_position(
    checkpoint: &mut Checkpoint<'_>,
    stream: &JetStream,
    site: &str,
) -> Result<Option<u64>, Failure> {
    // The pull request of a bridge whose host has crashed stays open until it times out.
    let deadline = Instant::now() + PULL_TIMEOUT + 2 * RETRY_DELAY;
    loop {
        let Some(saved) = checkpoint.load().await.map_err(|error| stream.failure(error))? else {
            return Ok(None);
        };
        if !saved.is_in_use {
            return Ok(Some(saved.position));
        }
        if Instant::now() >= deadline {
            return Err(Failure::invalid(format_args!(
                "another bridge is importing from the stream {} as {site}; give each site its own --site",
                stream.name()
            )));
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Text that tells a stream from a later one of the same name: its time of creation, as the server spells it.
///
/// The origins of other programs' messages are derived from this text, so all versions must spell it alike.
fn stream_identity(created: SystemTime) -> String {
    jiff::Timestamp::try_from(created).unwrap_or_default().to_string()
}

#[cfg(test)]
mod tests {
    use async_nats::datetime::parse_rfc3339;

    use super::*;

    #[test]
    fn a_streams_identity_is_its_time_of_creation_as_the_server_spells_it() {
        for created in
            ["2026-01-02T03:04:05.123456789Z", "2026-01-02T03:04:05.01234Z", "2026-01-02T03:04:05Z"]
        {
            assert_eq!(stream_identity(parse_rfc3339(created).unwrap().into()), created);
        }
    }
}

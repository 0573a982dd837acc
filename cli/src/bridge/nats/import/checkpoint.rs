//! A site's position in a stream, which the server keeps as a durable consumer.
//!
//! After a break the server would send new messages first and the unacknowledged ones later. So the bridge
//! replaces the consumer with one that starts at the right position. Two names take turns, and the old
//! consumer is deleted only once the new one exists, so a crash never loses the position.
//!
//! A stream can have the server delete consumers that are idle for a while. The position is then also kept as a message in
//! the stream, a *bookmark*.

use std::time::{Duration, Instant};

use async_nats::Client;
use async_nats::jetstream::consumer::{self, DeliverPolicy, PullConsumer};

use crate::bridge::nats::context::Context;
use crate::bridge::nats::jetstream::{JetStream, NatsError};

/// The least time between two bookmarks of a running import.
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Checkpoint<'a> {
    stream: &'a JetStream,
    /// The name of the consumer that holds the position.
    current_name: String,
    /// The name that the next consumer gets.
    spare_name: String,
    client: &'a Client,
    bookmark_subject: String,
    /// Whether the server deletes an idle consumer.
    needs_bookmarks: bool,
    /// When the last bookmark was sent.
    bookmarked_at: Option<Instant>,
}

/// What an earlier run has left on the server.
pub struct Saved {
    /// The last stream sequence that was acknowledged.
    pub position: u64,
    /// Whether a pull request is open, which means that another bridge is reading, or was just now.
    pub is_in_use: bool,
}

impl<'a> Checkpoint<'a> {
    pub fn new(bridge: &'a Context<'a>, stream: &'a JetStream) -> Self {
        let site = &bridge.args.site;
        Self {
            stream,
            current_name: format!("fanfare-{site}-a"),
            spare_name: format!("fanfare-{site}-b"),
            client: bridge.connection.client(),
            bookmark_subject: bridge.subjects.position_of(site),
            needs_bookmarks: false,
            bookmarked_at: None,
        }
    }

    /// Finds the consumer that an earlier run left. If a crash left two, the one that is further on counts.
    pub async fn load(&mut self) -> Result<Option<Saved>, NatsError> {
        let mut found = self.stream.consumer_info(&self.current_name).await?;
        let spare = self.stream.consumer_info(&self.spare_name).await?;
        if spare.as_ref().map(position_of) > found.as_ref().map(position_of) {
            self.swap_names();
            found = spare;
        }
        if let Some(info) = found {
            return Ok(Some(Saved { position: position_of(&info), is_in_use: info.num_waiting > 0 }));
        }
        let bookmark = self.stream.last_message_on(&self.bookmark_subject).await?;
        let position = bookmark.and_then(|bookmark| serde_json::from_slice(&bookmark.payload()).ok());
        Ok(position.map(|position| Saved { position, is_in_use: false }))
    }

    /// Whether the server still has the consumer. It goes with its stream.
    pub async fn has_consumer(&self) -> Result<bool, NatsError> {
        Ok(self.stream.consumer_info(&self.current_name).await?.is_some())
    }

    /// Notes `position` in the stream, if that is needed and has not been done just now. Returns whether it is needed later.
    pub async fn bookmark(&mut self, position: u64) -> Result<bool, NatsError> {
        if !self.needs_bookmarks {
            return Ok(false);
        }
        if self.bookmarked_at.is_some_and(|time| time.elapsed() < BOOKMARK_INTERVAL) {
            return Ok(true);
        }
        self.client
            .request(self.bookmark_subject.clone(), position.to_string().into())
            .await
            .map_err(NatsError::new)?;
        self.bookmarked_at = Some(Instant::now());
        Ok(false)
    }

    /// Replaces the consumer with one that delivers every message after `position`, and returns the new one.
    pub async fn save(&mut self, position: u64) -> Result<PullConsumer, NatsError> {
        self.stream.delete_consumer(&self.spare_name).await?;
        let consumer = self.stream.create_consumer(&self.spare_name, position).await?;
        self.swap_names();
        self.stream.delete_consumer(&self.spare_name).await?;
        self.needs_bookmarks = !consumer.cached_info().config.inactive_threshold.is_zero();
        self.bookmarked_at = None;
        self.bookmark(position).await?;
        Ok(consumer)
    }

    fn swap_names(&mut self) {
        std::mem::swap(&mut self.current_name, &mut self.spare_name);
    }
}

/// The last stream sequence that a consumer has acknowledged: its start, plus its acknowledged messages.
///
/// The server's own figure, `ack_floor.stream_sequence`, also moves past messages that are removed, which
/// would hide their loss. This one is exact as long as nothing after a gap is acknowledged, and otherwise too
/// low.
fn position_of(consumer: &consumer::Info) -> u64 {
    let start = match consumer.config.deliver_policy {
        DeliverPolicy::ByStartSequence { start_sequence } => start_sequence.saturating_sub(1),
        _ => 0,
    };
    start.saturating_add(consumer.ack_floor.consumer_sequence)
}

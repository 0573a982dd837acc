//! A site's position in a stream, which the server keeps as a durable consumer.
//!
//! After a break the server would send new messages first and the unacknowledged ones later. So the bridge
//! replaces the consumer with one that starts at the right position. Two names take turns, and the old
//! consumer is deleted only once the new one exists, so a crash never loses the position.

use async_nats::jetstream::consumer::{self, DeliverPolicy, PullConsumer};

use crate::bridge::nats::jetstream::{JetStream, NatsError};

#[derive(Debug)]
pub struct Checkpoint<'a> {
    stream: &'a JetStream,
    /// The name of the consumer that holds the position.
    current_name: String,
    /// The name that the next consumer gets.
    spare_name: String,
}

/// What an earlier run has left on the server.
pub struct Saved {
    /// The last stream sequence that was acknowledged.
    pub position: u64,
    /// Whether a pull request is open, which means that another bridge is reading, or was just now.
    pub is_in_use: bool,
}

impl<'a> Checkpoint<'a> {
    pub fn new(stream: &'a JetStream, site: &str) -> Self {
        Self { stream, current_name: format!("fanfare-{site}-a"), spare_name: format!("fanfare-{site}-b") }
    }

    /// Finds the consumer that an earlier run left. If a crash left two, the one that is further on counts.
    pub async fn load(&mut self) -> Result<Option<Saved>, NatsError> {
        let mut found = self.stream.consumer_info(&self.current_name).await?;
        let spare = self.stream.consumer_info(&self.spare_name).await?;
        if spare.as_ref().map(position_of) > found.as_ref().map(position_of) {
            self.swap_names();
            found = spare;
        }
        Ok(found.map(|info| Saved { position: position_of(&info), is_in_use: info.num_waiting > 0 }))
    }

    /// Replaces the consumer with one that delivers every message after `position`, and returns the new one.
    pub async fn save(&mut self, position: u64) -> Result<PullConsumer, NatsError> {
        self.stream.delete_consumer(&self.spare_name).await?;
        let consumer = self.stream.create_consumer(&self.spare_name, position).await?;
        self.swap_names();
        self.stream.delete_consumer(&self.spare_name).await?;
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

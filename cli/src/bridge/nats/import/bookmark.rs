//! A site's place in a stream, which the server keeps as a durable consumer.
//!
//! After a break the server would send new messages first and the unacknowledged ones later. So the bridge
//! replaces the consumer with one that starts in the right place. Two names take turns, and the old
//! consumer goes only once the new one exists, so a crash never loses the place.

use crate::bridge::nats::stream::{ConsumerInfo, Refusal, Stream};

#[derive(Debug)]
pub struct Bookmark<'a> {
    stream: &'a Stream,
    /// The one in use comes first.
    names: [String; 2],
}

impl<'a> Bookmark<'a> {
    pub fn new(stream: &'a Stream, site: &str) -> Self {
        Self { stream, names: ["a", "b"].map(|turn| format!("fanfare-{site}-{turn}")) }
    }

    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// The consumer that an earlier run left, or the further on of two.
    pub async fn find(&mut self) -> Result<Option<ConsumerInfo>, Refusal> {
        let one = self.stream.consumer(&self.names[0]).await?;
        let other = self.stream.consumer(&self.names[1]).await?;
        if other.as_ref().map(ConsumerInfo::position) > one.as_ref().map(ConsumerInfo::position) {
            self.names.reverse();
            return Ok(other);
        }
        Ok(one)
    }

    /// Replaces the consumer with one that delivers every message after `position`.
    pub async fn set(&mut self, position: u64) -> Result<ConsumerInfo, Refusal> {
        self.stream.delete_consumer(&self.names[1]).await?;
        let consumer = self.stream.create_consumer(&self.names[1], position).await?;
        self.names.reverse();
        self.stream.delete_consumer(&self.names[1]).await?;
        Ok(consumer)
    }
}

//! A sign on the server that an exporter is running, by which its next run knows that it did not stop cleanly.
//!
//! Heartbeats tell only the importers that are listening. The next run also tells those that read the stream later. The sign
//! is a durable consumer that nobody reads from, because a bridge may create those anyway.

use fanfare::{Pattern, relay};

use crate::bridge::nats::context::{CLOSE_TIMEOUT, Context};
use crate::bridge::nats::jetstream::{JetStream, NatsError};

pub struct RunFlag<'a> {
    stream: &'a JetStream,
    name: String,
}

impl<'a> RunFlag<'a> {
    pub fn new(bridge: &Context<'_>, stream: &'a JetStream) -> Self {
        let mut patterns: Vec<_> = bridge.args.export.iter().map(Pattern::as_str).collect();
        patterns.sort_unstable();
        let name =
            format!("fanfare-{}-exports-{:x}", bridge.args.site, relay::network_id(&patterns.join(" ")));
        Self { stream, name }
    }

    /// Raises the flag, and returns whether an earlier run has left it so.
    pub async fn raise(&self) -> Result<bool, NatsError> {
        let was_raised = self.stream.consumer_info(&self.name).await?.is_some();
        if !was_raised {
            self.stream.create_idle_consumer(&self.name).await?;
        }
        Ok(was_raised)
    }

    /// If this fails, the next run reports a loss that may not have been, which is the safe side.
    pub async fn lower(self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.stream.delete_consumer(&self.name)).await;
    }
}

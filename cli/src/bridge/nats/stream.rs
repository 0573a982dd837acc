//! JetStream's API, as far as the bridge needs it: one stream and its consumers.

use std::fmt;
use std::time::Duration;

use async_nats::{Client, RequestErrorKind};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::link::Link;
use super::tally::printable;
use crate::exit::Failure;

/// How long a stream that the bridge creates keeps a message.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// Long, because the bridge starts a new consumer rather than wait for a redelivery.
const ACK_WAIT: Duration = Duration::from_secs(60 * 60);

const NO_CONSUMER: u32 = 10014;
const NO_STREAM: u32 = 10059;

/// The message, or its header, is over the stream's limit.
pub const TOO_LARGE: [u32; 2] = [10054, 10097];

#[derive(Debug)]
pub struct Stream {
    client: Client,
    pub name: String,
    /// What it is to store, if it has to be created.
    subjects: String,
}

/// Why JetStream did not do something.
#[derive(Debug, Deserialize)]
pub struct Refusal {
    /// 0 if it did not say.
    #[serde(default)]
    pub err_code: u32,
    #[serde(default)]
    description: String,
}

#[derive(Debug, Deserialize)]
pub struct StreamInfo {
    pub created: String,
    pub config: StreamConfig,
    pub state: StreamState,
}

#[derive(Debug, Deserialize)]
pub struct StreamConfig {
    #[serde(default)]
    pub subjects: Vec<String>,
    /// Not positive if there is no limit.
    #[serde(default)]
    pub max_msg_size: i64,
    #[serde(default)]
    pub no_ack: bool,
}

#[derive(Debug, Deserialize)]
pub struct StreamState {
    pub first_seq: u64,
    pub last_seq: u64,
}

#[derive(Debug, Deserialize)]
pub struct ConsumerInfo {
    /// By the server's clock.
    pub created: String,
    /// How many requests for messages are open.
    #[serde(default)]
    pub num_waiting: u64,
    config: ConsumerConfig,
    ack_floor: AckFloor,
}

#[derive(Debug, Deserialize)]
struct ConsumerConfig {
    #[serde(default)]
    opt_start_seq: u64,
}

#[derive(Debug, Deserialize)]
struct AckFloor {
    consumer_seq: u64,
}

impl ConsumerInfo {
    /// The last sequence of the stream that was acknowledged.
    ///
    /// The server's own figure also moves past messages that are removed, which would hide their loss.
    /// This one is exact as long as nothing after a gap is acknowledged, and otherwise too low.
    pub fn position(&self) -> u64 {
        self.config.opt_start_seq.saturating_sub(1).saturating_add(self.ack_floor.consumer_seq)
    }
}

impl Stream {
    pub fn new(link: &Link, name: &str, subjects: String) -> Self {
        Self { client: link.client.clone(), name: name.to_owned(), subjects }
    }

    async fn ask<T: DeserializeOwned>(&self, action: &str, name: &str, request: Value) -> Result<T, Refusal> {
        let dot = if name.is_empty() { "" } else { "." };
        let subject = format!("$JS.API.{action}.{}{dot}{name}", self.name);
        let payload = if request.is_null() { String::new() } else { request.to_string() };
        match self.client.request(subject, payload.into()).await {
            Ok(reply) => answer(&reply.payload),
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                Err(Refusal::new("JetStream is not running; start the server with --jetstream"))
            }
            Err(error) => Err(Refusal::new(error)),
        }
    }

    /// Describes the stream, which it creates if there is none.
    pub async fn open(&self) -> Result<StreamInfo, Refusal> {
        match self.ask("STREAM.INFO", "", Value::Null).await {
            Err(Refusal { err_code: NO_STREAM, .. }) => {
                let (name, subjects, max_age) = (&self.name, [&self.subjects], MAX_AGE.as_nanos() as u64);
                let config =
                    json!({"name": name, "subjects": subjects, "storage": "file", "max_age": max_age});
                self.ask("STREAM.CREATE", "", config).await
            }
            described => described,
        }
    }

    pub async fn consumer(&self, name: &str) -> Result<Option<ConsumerInfo>, Refusal> {
        match self.ask("CONSUMER.INFO", name, Value::Null).await {
            Err(Refusal { err_code: NO_CONSUMER, .. }) => Ok(None),
            described => described.map(Some),
        }
    }

    /// Creates a durable consumer of every message after `position`.
    pub async fn create_consumer(&self, name: &str, position: u64) -> Result<ConsumerInfo, Refusal> {
        let config = json!({
            "durable_name": name,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": position.saturating_add(1),
            "ack_policy": "all",
            "ack_wait": ACK_WAIT.as_nanos() as u64,
            "max_ack_pending": -1,
        });
        self.ask("CONSUMER.DURABLE.CREATE", name, json!({"stream_name": self.name, "config": config})).await
    }

    pub async fn delete_consumer(&self, name: &str) -> Result<(), Refusal> {
        match self.ask::<IgnoredAny>("CONSUMER.DELETE", name, Value::Null).await {
            Err(Refusal { err_code: NO_CONSUMER, .. }) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    /// Where to ask for the consumer's next messages.
    pub fn next_subject(&self, consumer: &str) -> String {
        format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", self.name)
    }

    pub fn failure(&self, refusal: Refusal) -> Failure {
        Failure::failed(format_args!("cannot use the stream {}: {refusal}", self.name))
    }
}

/// Reads a reply of JetStream's.
pub fn answer<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Refusal> {
    #[derive(Deserialize)]
    struct Refused {
        error: Refusal,
    }
    match serde_json::from_slice(payload) {
        Ok(Refused { error }) => Err(error),
        Err(_) => serde_json::from_slice(payload)
            .map_err(|error| Refusal::new(format_args!("the reply is not JetStream's: {error}"))),
    }
}

impl Refusal {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { err_code: 0, description: cause.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.description))
    }
}

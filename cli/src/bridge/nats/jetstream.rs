//! The bridge's one stream and its consumers, managed through the `jetstream` module of async-nats.
//!
//! This file chooses their settings, and words the library's errors for a user.

use std::fmt;
use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::consumer::{self, AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{ConsumerInfoErrorKind, CreateStreamErrorKind};
use async_nats::jetstream::stream::{self, ConsumerError, ConsumerErrorKind, StorageType};
use async_nats::jetstream::{self, ErrorCode};

use super::reporter::printable;
use crate::exit::Failure;

/// The pause before JetStream is asked again after a failure.
pub const RETRY_DELAY: Duration = Duration::from_millis(250);

/// How long a stream that the bridge creates keeps a message.
const MAX_MESSAGE_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// How long the server waits for an acknowledgement before it delivers a message again. It is long, because
/// the bridge starts a new consumer rather than wait for a redelivery.
const ACK_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// The stream that `--stream` names. It need not exist yet.
#[derive(Debug)]
pub struct JetStream {
    context: jetstream::Context,
    name: String,
    /// The filter of subjects that the stream is to store, if it has to be created.
    subjects: String,
}

impl JetStream {
    pub fn new(client: &Client, name: &str, subjects: String) -> Self {
        Self { context: jetstream::new(client.clone()), name: name.to_owned(), subjects }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Asks the server about the stream, and creates the stream if there is none.
    pub async fn get_or_create(&self) -> Result<stream::Info, NatsError> {
        let config = stream::Config {
            name: self.name.clone(),
            subjects: vec![self.subjects.clone()],
            storage: StorageType::File,
            max_age: MAX_MESSAGE_AGE,
            ..stream::Config::default()
        };
        match self.context.get_or_create_stream(config).await {
            Ok(stream) => Ok(stream.cached_info().clone()),
            Err(error) => Err(match error.kind() {
                CreateStreamErrorKind::JetStreamUnavailable => NatsError::not_running(),
                CreateStreamErrorKind::JetStream(answer) => NatsError::new(answer),
                _ => NatsError::new(error),
            }),
        }
    }

    /// Asks the server about a consumer. Returns `None` if there is none of that name.
    pub async fn consumer_info(&self, name: &str) -> Result<Option<consumer::Info>, NatsError> {
        let stream = self.context.get_stream_no_info(&self.name).await.map_err(NatsError::new)?;
        match stream.consumer_info(name).await {
            Ok(info) => Ok(Some(info)),
            Err(error) => match error.kind() {
                ConsumerInfoErrorKind::NotFound => Ok(None),
                ConsumerInfoErrorKind::NoResponders => Err(NatsError::not_running()),
                ConsumerInfoErrorKind::JetStream(answer) => Err(NatsError::new(answer)),
                _ => Err(NatsError::new(error)),
            },
        }
    }

    /// Creates a durable consumer of every message after the stream sequence `position`.
    pub async fn create_consumer(&self, name: &str, position: u64) -> Result<PullConsumer, NatsError> {
        let config = pull::Config {
            durable_name: Some(name.to_owned()),
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: position.saturating_add(1) },
            ack_policy: AckPolicy::All,
            ack_wait: ACK_TIMEOUT,
            // No limit. The size of each pull request bounds the messages in memory.
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        Ok(self.context.create_consumer_on_stream(config, &self.name).await?)
    }

    /// Deletes a consumer, if there is one of that name.
    pub async fn delete_consumer(&self, name: &str) -> Result<(), NatsError> {
        let Err(error) = self.context.delete_consumer_from_stream(name, &self.name).await else {
            return Ok(());
        };
        match error.kind() {
            ConsumerErrorKind::JetStream(answer) if answer.error_code() == ErrorCode::CONSUMER_NOT_FOUND => {
                Ok(())
            }
            _ => Err(error.into()),
        }
    }

    /// Wraps a message that a pull request brought, so that the library can describe and acknowledge it.
    pub fn delivered(&self, message: async_nats::Message) -> jetstream::Message {
        jetstream::Message { message, context: self.context.clone() }
    }

    /// How the command ends if the stream cannot be used at the start.
    pub fn failure(&self, error: NatsError) -> Failure {
        Failure::failed(format_args!("cannot use the stream {}: {error}", self.name))
    }
}

/// Why NATS did not do something. The text may come from the server, so it is made safe when it is printed.
#[derive(Debug)]
pub struct NatsError(String);

impl NatsError {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }

    fn not_running() -> Self {
        Self::new("JetStream is not running; start the server with --jetstream")
    }
}

impl From<ConsumerError> for NatsError {
    fn from(error: ConsumerError) -> Self {
        let request = std::error::Error::source(&error)
            .and_then(|source| source.downcast_ref::<jetstream::context::RequestError>());
        if request.is_some_and(|request| request.kind() == jetstream::context::RequestErrorKind::NoResponders)
        {
            return Self::not_running();
        }
        match error.kind() {
            ConsumerErrorKind::JetStream(answer) => Self::new(answer),
            _ => Self::new(error),
        }
    }
}

impl fmt::Display for NatsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

//! The bridge's one stream and its consumers, managed through the `jetstream` module of async-nats.
//!
//! This file chooses their settings, and words the library's errors for a user.

use std::fmt;
use std::time::{Duration, Instant};

use async_nats::Client;
use async_nats::jetstream::consumer::{self, AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{ConsumerInfoErrorKind, CreateStreamErrorKind};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{self, ConsumerError, ConsumerErrorKind, StorageType};
use async_nats::jetstream::{self, ErrorCode};
use serde::Deserialize;
use serde_json::json;

use super::reporter::printable;
use super::stored::StoredMessage;
use crate::exit::Failure;

/// The pause before JetStream is asked again after a failure.
pub const RETRY_DELAY: Duration = Duration::from_millis(250);

/// How long a bridge that starts waits for its stream to have a leader.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(30);
const NO_LEADER: &str = "it has no leader";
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
            // While a stream has no leader, any replica answers, however far behind it is.
            Ok(stream)
                if stream.cached_info().cluster.as_ref().is_some_and(|cluster| cluster.leader.is_none()) =>
            {
                Err(NatsError::new(NO_LEADER))
            }
            Ok(stream) => Ok(stream.cached_info().clone()),
            Err(error) => Err(match error.kind() {
                CreateStreamErrorKind::JetStreamUnavailable => NatsError::not_running(),
                CreateStreamErrorKind::JetStream(answer) => NatsError::new(answer),
                _ => NatsError::new(error),
            }),
        }
    }

    /// Like [`get_or_create`](Self::get_or_create). It waits while a cluster elects a leader.
    pub async fn wait_for_leader(&self) -> Result<stream::Info, NatsError> {
        let deadline = Instant::now() + ELECTION_TIMEOUT;
        loop {
            match self.get_or_create().await {
                Err(NatsError(cause)) if cause == NO_LEADER && Instant::now() < deadline => {
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                answer => return answer,
            }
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

    /// Creates a durable consumer that is never read from.
    pub async fn create_idle_consumer(&self, name: &str) -> Result<(), NatsError> {
        let config = pull::Config {
            durable_name: Some(name.to_owned()),
            deliver_policy: DeliverPolicy::New,
            ..pull::Config::default()
        };
        self.context.create_consumer_on_stream(config, &self.name).await?;
        Ok(())
    }

    /// The first message from the stream sequence `sequence` on, if there is one.
    pub async fn message_from(&self, sequence: u64) -> Result<Option<StoredMessage>, NatsError> {
        self.get_message(json!({ "seq": sequence.max(1), "next_by_subj": ">" })).await
    }

    /// The last message on `subject`, if there is one.
    pub async fn last_message_on(&self, subject: &str) -> Result<Option<StoredMessage>, NatsError> {
        self.get_message(json!({ "last_by_subj": subject })).await
    }

    /// The library has a call for this, which fails for a header that it does not like.
    async fn get_message(&self, request: serde_json::Value) -> Result<Option<StoredMessage>, NatsError> {
        #[derive(Deserialize)]
        struct Found {
            message: StoredMessage,
        }
        let answer = self.context.request(format!("STREAM.MSG.GET.{}", self.name), &request).await;
        match answer.map_err(NatsError::new)? {
            Response::Ok(Found { message }) => Ok(Some(message)),
            Response::Err { error } if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => Ok(None),
            Response::Err { error } => Err(NatsError::new(error)),
        }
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

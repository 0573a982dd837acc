//! The connection to NATS. The client reconnects by itself, and this file lets others wait for its breaks.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, Event};
use bytes::Bytes;
use tokio::sync::watch;

use super::access::{Access, CREDENTIAL_SOURCES};
use super::reporter::{Reporter, printable};
use crate::bridge::args::Nats;
use crate::exit::Failure;
use crate::notices::{self, say};

/// How often the client pings the server. After three intervals of silence it reconnects.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// The most messages that wait for the socket. Beyond it, publishing waits.
const MAX_OUTGOING_MESSAGES: usize = 64;

/// How long a round trip may take when nothing is wrong.
const ROUND_TRIP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Connection {
    client: Client,
    state: watch::Receiver<State>,
}

/// One unbroken stretch of the connection. Whatever was under way when an epoch ended may be lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Epoch(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Up(Epoch),
    /// The client is reconnecting, after this epoch.
    Down(Epoch),
}

impl Connection {
    /// Connects, and fails if no server can be reached now.
    pub async fn open(access: Access, args: &Nats, reporter: &Arc<Reporter>) -> Result<Self, Failure> {
        let (state_sender, state) = watch::channel(State::Up(Epoch(0)));
        let handler = EventHandler {
            state: state_sender,
            reporter: Arc::clone(reporter),
            is_core: args.stream.is_none(),
        };
        let options = access
            .options
            .name(format!("fanfare-{}", args.site))
            .no_echo()
            .ping_interval(PING_INTERVAL)
            .client_capacity(MAX_OUTGOING_MESSAGES)
            .event_callback(move |event| {
                handler.handle(event);
                std::future::ready(())
            });
        let servers = args.servers.join(" ");
        let client = options.connect(access.servers).await.map_err(|error| {
            Failure::failed(match error.kind() {
                ConnectErrorKind::AuthorizationViolation => {
                    format!("NATS at {servers} refused the credentials; check {CREDENTIAL_SOURCES}")
                }
                _ => format!("cannot connect to NATS at {servers}: {}", printable(error)),
            })
        })?;
        Ok(Self { client, state })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Waits until the connection is up, and returns its epoch.
    pub async fn up(&self) -> Epoch {
        let (State::Up(epoch) | State::Down(epoch)) =
            self.wait_for(|state| matches!(state, State::Up(_))).await;
        epoch
    }

    /// Waits until `epoch` has ended.
    pub async fn broken(&self, epoch: Epoch) {
        self.wait_for(|state| *state != State::Up(epoch)).await;
    }

    async fn wait_for(&self, condition: impl Fn(&State) -> bool) -> State {
        let reached = self.state.clone().wait_for(condition).await.map(|state| *state);
        match reached {
            Ok(state) => state,
            // The client has shut down, so the state never changes again.
            Err(_) => std::future::pending().await,
        }
    }

    /// Waits briefly until the server has read all that was sent. A flush only writes it to the socket.
    pub async fn round_trip(&self) {
        // Nobody listens on a new inbox, and the server answers that there are no responders.
        let request = self.client.request(self.client.new_inbox(), Bytes::new());
        let _ = tokio::time::timeout(ROUND_TRIP_TIMEOUT, request).await;
    }

    /// Lets the last messages reach the server before the process ends.
    pub async fn close(&self) {
        let state = *self.state.borrow();
        if let State::Up(_) = state {
            self.round_trip().await;
        }
    }
}

/// Turns the client's events into changes of [`State`], counters and warnings.
struct EventHandler {
    state: watch::Sender<State>,
    reporter: Arc<Reporter>,
    /// Whether events go through core NATS, where trouble can lose them. JetStream would send them again.
    is_core: bool,
}

impl EventHandler {
    fn handle(&self, event: Event) {
        let reporter = &self.reporter;
        let state = *self.state.borrow();
        match (event, state) {
            (Event::Disconnected, State::Up(epoch)) => {
                self.state.send_replace(State::Down(epoch));
                reporter.count(|counters| counters.disconnections += 1);
                if self.is_core {
                    reporter
                        .note_possible_loss("the connection to core NATS broke, so events may be missing");
                }
                notices::warn("lost the connection to NATS; reconnecting");
            }
            (Event::Connected, State::Down(Epoch(previous))) => {
                self.state.send_replace(State::Up(Epoch(previous + 1)));
                say("reconnected to NATS");
            }
            (Event::SlowConsumer(_), _) => {
                reporter.note_possible_loss(
                    "messages came from NATS faster than they could be read, so events may be missing",
                );
                reporter.warn("messages come from NATS faster than they can be read, and some are dropped");
            }
            (Event::ServerError(error), _) => {
                if self.is_core {
                    reporter.note_possible_loss("NATS reported an error, so events may be missing");
                }
                reporter.warn(error);
            }
            (Event::ClientError(error), _) => reporter.warn(format_args!("cannot reconnect yet: {error}")),
            _ => {}
        }
    }
}

//! The connection to NATS, which mends itself, and news of its breaks.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, Event};
use bytes::Bytes;
use tokio::sync::watch;

use super::access::{Access, CREDENTIALS};
use super::tally::{Tally, printable};
use crate::bridge::args::Nats;
use crate::exit::Failure;
use crate::notices::say;

/// The third of these in silence breaks the connection.
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// The most messages that wait for the socket. Publishing waits beyond it.
const OUTGOING_MESSAGES: usize = 64;

/// How long a round trip may take when nothing is wrong.
const ROUND_TRIP: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub struct Link {
    pub client: Client,
    /// How often it has gone down or up, which is even while it is up.
    changes: watch::Receiver<u64>,
}

/// One unbroken stretch of a link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Connection(u64);

impl Link {
    pub async fn connect(access: Access, args: &Nats, tally: &Arc<Tally>) -> Result<Self, Failure> {
        let (report, changes) = watch::channel(0);
        let (tally, is_core) = (Arc::clone(tally), args.stream.is_none());
        let options = access
            .options
            .name(format!("fanfare-{}", args.site))
            .no_echo()
            .ping_interval(PING_INTERVAL)
            .client_capacity(OUTGOING_MESSAGES)
            .event_callback(move |event| {
                note(event, &report, &tally, is_core);
                std::future::ready(())
            });
        let servers = args.servers.join(" ");
        let client = options.connect(access.servers).await.map_err(|error| {
            Failure::failed(match error.kind() {
                ConnectErrorKind::AuthorizationViolation => {
                    format!("NATS at {servers} refused the credentials; check {CREDENTIALS}")
                }
                _ => format!("cannot connect to NATS at {servers}: {}", printable(error)),
            })
        })?;
        Ok(Self { client, changes })
    }

    /// Waits until the link is up.
    pub async fn connection(&self) -> Connection {
        Connection(self.wait_for(|changes| changes.is_multiple_of(2)).await)
    }

    /// Waits until `connection` has broken.
    pub async fn broken(&self, connection: Connection) {
        self.wait_for(|changes| *changes != connection.0).await;
    }

    async fn wait_for(&self, condition: impl Fn(&u64) -> bool) -> u64 {
        match self.changes.clone().wait_for(condition).await.map(|changes| *changes) {
            Ok(changes) => changes,
            Err(_) => std::future::pending().await,
        }
    }

    /// Waits briefly until the server has read all that was sent, which a flush alone does not.
    pub async fn round_trip(&self) {
        // Nobody listens there, and the server says so.
        let request = self.client.request(self.client.new_inbox(), Bytes::new());
        let _ = tokio::time::timeout(ROUND_TRIP, request).await;
    }

    pub async fn close(&self) {
        if self.changes.borrow().is_multiple_of(2) {
            self.round_trip().await;
        }
    }
}

fn note(event: Event, changes: &watch::Sender<u64>, tally: &Tally, is_core: bool) {
    let is_up = changes.borrow().is_multiple_of(2);
    match event {
        Event::Disconnected if is_up => {
            changes.send_modify(|changes| *changes += 1);
            tally.count(|counters| counters.disconnections += 1);
            if is_core {
                tally.doubt("the connection to core NATS broke, so events may be missing");
            }
            crate::notices::warn("lost the connection to NATS; reconnecting");
        }
        Event::Connected if !is_up => {
            changes.send_modify(|changes| *changes += 1);
            say("reconnected to NATS");
        }
        Event::SlowConsumer(_) => {
            tally.doubt("messages came from NATS faster than they could be read, so events may be missing");
            tally.warn("messages come from NATS faster than they can be read, and some are dropped");
        }
        Event::ServerError(error) => {
            if is_core {
                tally.doubt("NATS reported an error, so events may be missing");
            }
            tally.warn(error);
        }
        Event::ClientError(error) => tally.warn(format_args!("cannot reconnect yet: {error}")),
        _ => {}
    }
}

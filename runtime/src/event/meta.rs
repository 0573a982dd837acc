//! The facts that come with every event.

use std::fmt;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use fanfare_multicast::WallTime;

use super::extensions::EventFlags;
use super::{Origin, StreamBinding};
use crate::base::ids::SupplierId;

/// How an event came to be handed over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Arrival {
    #[default]
    Live,
    History,
    Refresh,
    Redelivery,
}

/// What few events have.
#[derive(Debug, Default)]
pub(crate) struct Extra {
    pub id: Option<[u8; 16]>,
    pub origin: Option<Origin>,
}

/// Where an event came from, and when.
///
/// `Meta::default()` is blank, for calling a handler in a unit test.
#[derive(Clone, Default)]
pub struct Meta {
    pub(crate) binding: Arc<StreamBinding>,
    pub(crate) sequence: u64,
    pub(crate) sent: WallTime,
    pub(crate) received: WallTime,
    pub(crate) priority: i16,
    pub(crate) missed: u64,
    pub(crate) expires: Option<Instant>,
    pub(crate) flags: EventFlags,
    pub(crate) arrival: Arrival,
    pub(crate) extra: Option<Arc<Extra>>,
}

impl Meta {
    /// The subject that it was sent on.
    pub fn subject(&self) -> &str {
        &self.binding.subject
    }

    /// Its supplier.
    pub fn source(&self) -> SupplierId {
        SupplierId(self.binding.stream)
    }

    /// Its number among its supplier's events, from 1. An event of history that was never sent live has 0.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// When it left the supplier, by that host's clock. Events that left together share a time.
    pub fn sent(&self) -> SystemTime {
        self.sent.into()
    }

    /// When this node had it in order, by this host's clock.
    pub fn received(&self) -> SystemTime {
        self.received.into()
    }

    /// Its priority. The default is 0.
    #[inline]
    pub fn priority(&self) -> i16 {
        self.priority
    }

    /// When its lifetime ends, if it has one.
    pub fn expires(&self) -> Option<Instant> {
        self.expires
    }

    /// Whether it was sent before the consumer joined, and comes from its supplier's history.
    pub fn is_history(&self) -> bool {
        self.arrival == Arrival::History
    }

    /// Whether it is a key's last value, handed over again because of `max_interval`.
    pub fn is_refresh(&self) -> bool {
        self.arrival == Arrival::Refresh
    }

    /// Whether a log has handed it to this durable consumer's name before, with no acknowledgement.
    pub fn is_redelivered(&self) -> bool {
        self.arrival == Arrival::Redelivery
    }

    /// The digest of the [id](crate::EventOptions::with_id) that its supplier gave it.
    #[inline]
    pub fn id(&self) -> Option<u128> {
        self.extra.as_ref()?.id.map(u128::from_le_bytes)
    }

    /// Where it was first sent, if it came through a [relay](crate::relay). Its source, its sequence and the
    /// time when it was sent are then the last relay's.
    #[inline]
    pub fn origin(&self) -> Option<&Origin> {
        self.extra.as_ref()?.origin.as_ref()
    }

    /// Whether it says that its key is gone.
    pub fn is_removal(&self) -> bool {
        self.flags.removal
    }

    /// How many of its supplier's events were lost since the last one that was delivered.
    #[inline]
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meta")
            .field("subject", &self.subject())
            .field("source", &format_args!("{}", self.source()))
            .field("sequence", &self.sequence)
            .field("priority", &self.priority)
            .field("missed", &self.missed)
            .finish_non_exhaustive()
    }
}

//! How a supplier's close and its wait for recorders end.

use std::fmt;

use crate::{ConsumerId, SupplierStats};

/// Why a persistent supplier's events are not all synced. It still keeps those that are `unsynced`, for a
/// recorder that comes or recovers, so the wait can be repeated.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum SyncError {
    /// The time ran out, with too few recorders of the subject.
    #[error(
        "{unsynced} events are not synced, because {found} of {wanted} recorders were found; check their pattern, domain and interface"
    )]
    #[non_exhaustive]
    TooFewRecorders { unsynced: u64, wanted: usize, found: usize },
    /// The time ran out, and a recorder is slow or has crashed.
    #[error("{unsynced} events were not synced within the timeout")]
    #[non_exhaustive]
    TimedOut { unsynced: u64 },
    /// A recorder stores nothing for now, and too few others do.
    #[error("{unsynced} events are not synced, because a recorder declined them: {reason}")]
    #[non_exhaustive]
    Declined { unsynced: u64, reason: String },
    /// The recorders have gone on without this event, and perhaps earlier ones since the last wait. Those are
    /// not kept any more, and all later ones are synced.
    #[error("a recorder has left out event {sequence}, by its filter or because it could not store it")]
    #[non_exhaustive]
    LeftOut { sequence: u64 },
    /// The supplier was not opened with [`persistent`](crate::supplier::SupplierBuilder::persistent).
    #[error("the supplier is not persistent; open it with persistent(recorders)")]
    NotPersistent,
}

/// How a close went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloseReport {
    /// How many consumers had everything that they were owed. It may be none.
    pub consumers: usize,
    /// The supplier's final counters.
    pub stats: SupplierStats,
}

/// Why a consumer may lack some of a supplier's events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unfinished {
    /// It did not keep up, and lost events.
    LeftBehind,
    /// Its node vanished.
    Died,
    /// Its node had not acknowledged everything by the deadline.
    Unacknowledged,
}

/// A close after which some consumers, or the logs, may lack events. Passive consumers, and those that left, never count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CloseError {
    pub(crate) report: Box<CloseReport>,
    pub(crate) unfinished: Vec<(ConsumerId, Unfinished)>,
    pub(crate) unsynced: Option<SyncError>,
}

impl CloseError {
    /// How it went for the others.
    pub fn report(&self) -> CloseReport {
        *self.report
    }

    /// The consumers that may lack events, and why.
    pub fn unfinished(&self) -> &[(ConsumerId, Unfinished)] {
        &self.unfinished
    }

    /// Why the events of a persistent supplier were not all synced. They are not kept any more.
    pub fn unsynced(&self) -> Option<&SyncError> {
        self.unsynced.as_ref()
    }
}

impl fmt::Display for CloseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMED: usize = 8;
        match &self.unsynced {
            Some(unsynced) if self.unfinished.is_empty() => return unsynced.fmt(f),
            Some(unsynced) => write!(f, "{unsynced}; ")?,
            None => {}
        }
        write!(f, "{} consumers have every event, but", self.report.consumers)?;
        for (index, (consumer, why)) in self.unfinished.iter().take(NAMED).enumerate() {
            let why = match why {
                Unfinished::LeftBehind => "was left behind",
                Unfinished::Died => "died",
                Unfinished::Unacknowledged => "had not acknowledged by the deadline",
            };
            write!(f, "{} consumer {consumer} {why}", if index > 0 { "," } else { "" })?;
        }
        match self.unfinished.len().saturating_sub(NAMED) {
            0 => Ok(()),
            more => write!(f, ", and {more} more are unfinished"),
        }
    }
}

impl std::error::Error for CloseError {}

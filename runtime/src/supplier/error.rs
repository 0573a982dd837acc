//! How sending and closing end.

use std::fmt;

use crate::{ConsumerId, SupplierStats, SyncError, limits};

/// Why a send failed. Nothing was sent, and unless it is `Closed` the supplier can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// There is no room now, and the send may not wait: it is non-blocking, or it comes from the
    /// handler of the very consumer that it would wait for.
    #[error("the consumers have no room for the event now")]
    Full,
    /// There was no room within the timeout.
    #[error("the consumers had no room for the event within the timeout")]
    TimedOut,
    /// The event, its sequence, or the schemas that republishing it would add up to, are over their limit.
    #[error("the event takes {size} bytes, and the limit is {limit}; send it in parts")]
    #[non_exhaustive]
    TooLarge {
        /// Its size, which is not measured beyond 512 MiB.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// A value in the event nests deeper than [`limits::NESTING`].
    #[error("the event nests deeper than the limit of {} levels", limits::NESTING)]
    TooDeep,
    /// The event's options contradict each other. The text names them.
    #[error("{0}")]
    Contradictory(&'static str),
    /// The event is a request, and no consumer would answer it.
    #[error("no consumer answers this request; check its subject, its filter and that it replies")]
    NoResponder,
    /// The node has shut down.
    #[error("the node has shut down")]
    Closed,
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

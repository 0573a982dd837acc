//! Why a node, a supplier or a consumer could not be opened.

use std::io;
use std::time::Duration;

/// Why something could not be opened, or waited for.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, a subject, a pattern, a schema or the config file is wrong. The text says how.
    #[error("{0}")]
    Invalid(String),
    /// The operating system refused something.
    #[error("cannot {action}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: String,
        /// The refusal.
        source: io::Error,
    },
    /// Fewer consumers than were waited for turned up in time.
    #[error("found {found} of {wanted} consumers in {timeout:?}; check their subject, domain and interface")]
    #[non_exhaustive]
    TooFewConsumers {
        /// How many were waited for.
        wanted: usize,
        /// How many there were.
        found: usize,
        /// How long the wait was.
        timeout: Duration,
    },
    /// The node has shut down, or the consumer has ended.
    #[error("the node has shut down, or the consumer has ended")]
    Closed,
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { action: action.into(), source }
    }
}

//! Why a send fails.

use crate::base::limits;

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
    /// The event, its atomic sequence, or the schemas that republishing it would add up to, are over their
    /// limit.
    #[error("the event takes {size} bytes, and the limit is {limit}; send it in parts")]
    #[non_exhaustive]
    TooLarge {
        /// The size in bytes, which is not measured beyond 512 MiB.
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

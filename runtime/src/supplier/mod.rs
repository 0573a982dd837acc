//! Sending events.

pub(crate) mod port;

/// Why a send failed. Nothing was sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The node has shut down.
    #[error("the node has shut down")]
    Closed,
}

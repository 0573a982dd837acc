//! Sending events.

pub(crate) mod port;
pub(crate) mod wrapper;

use crate::codec::Encode;

/// Why a send failed. Nothing was sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The node has shut down.
    #[error("the node has shut down")]
    Closed,
}

/// Sends events on one subject.
#[derive(Debug)]
pub struct Supplier(());

impl port::Port for Supplier {
    fn send(&mut self, _: u16, _: &impl Encode) -> Result<(), SendError> {
        Err(SendError::Closed)
    }

    async fn send_async(&mut self, _: u16, _: &impl Encode) -> Result<(), SendError> {
        Err(SendError::Closed)
    }
}

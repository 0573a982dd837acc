//! Numbers the events of a redundant supplier.

use super::SendError;
use crate::event::EventOptions;

/// A send that fails takes no position, so trying it again gives the event the same one.
#[derive(Debug, Default)]
pub(super) struct Positions {
    /// The position of the last event that was sent, or 0.
    sent: u64,
    /// The same for the atomic sequence that is being staged.
    staged: u64,
}

impl Positions {
    /// The position of the next event, which has these `options`.
    pub fn next_for(&self, options: &EventOptions) -> Result<u64, SendError> {
        if options.request {
            return Err(SendError::Contradictory(
                "a redundant supplier cannot send a request, because only one copy's caller would be answered",
            ));
        }
        match options.position.unwrap_or(self.staged + 1) {
            u64::MAX => Err(SendError::Contradictory("a position must be less than u64::MAX")),
            position if position > self.staged => Ok(position),
            _ => Err(SendError::Contradictory(
                "positions count from 1, and each must be higher than the one before; to count anew, use a new name",
            )),
        }
    }

    /// Forgets the events that were staged and not sent.
    pub fn begin(&mut self) {
        self.staged = self.sent;
    }

    pub fn stage(&mut self, position: u64) {
        self.staged = position;
    }

    /// Notes that all that was staged has been sent, and returns the last position.
    pub fn commit(&mut self) -> u64 {
        self.sent = self.staged;
        self.sent
    }
}

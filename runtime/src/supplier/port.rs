//! What a generated supplier sends through.

use super::SendError;
use crate::codec::Encode;

/// A supplier, or a view of one that sends in another mode.
pub trait Port: Send {
    /// Sends `event` as the method at position `method` of the supplier's schema.
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError>;

    /// Like [`send`](Self::send), but waits for room without blocking the thread.
    fn send_async(&mut self, method: u16, event: &impl Encode)
    -> impl Future<Output = Result<(), SendError>>;
}

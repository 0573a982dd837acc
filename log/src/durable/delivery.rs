//! One event that waits for its acknowledgement.

use std::fmt::{self, Display};
use std::ops::Deref;
use std::time::SystemTime;

use fanfare::Received;
use fanfare::raw::ConsumerType;

use super::protocol::Verdict;
use super::tray::Ticket;

/// An event from a [`DurableConsumer`](super::DurableConsumer). Like a [`Received`], it has `event()` and `meta()`.
///
/// It may be kept, and settled on another thread. Dropping it counts as a [failure](Self::fail).
#[must_use = "acknowledge it, or it comes again"]
pub struct Delivery<C: ConsumerType> {
    pub(super) received: Received<C>,
    pub(super) time: SystemTime,
    pub(super) ticket: Ticket,
}

impl<C: ConsumerType> Delivery<C> {
    /// Its record's id.
    pub fn id(&self) -> u64 {
        self.ticket.id
    }

    /// When it was logged.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// Which attempt at it this is, from 1. Each crash of a consumer that had fetched it counts.
    pub fn attempt(&self) -> u32 {
        self.ticket.attempt
    }

    /// Says that it has been handled. It does not wait: [`flush`](super::DurableConsumer::flush) does.
    pub fn ack(self) {
        self.ticket.ack();
    }

    /// Has it handed over again after a pause, or after the last attempt makes it a dead letter with `reason`.
    pub fn fail(mut self, reason: impl Display) {
        self.ticket.fail(&reason.to_string(), Verdict::Retry);
    }

    /// Makes it a dead letter at once.
    pub fn reject(mut self, reason: impl Display) {
        self.ticket.fail(&reason.to_string(), Verdict::Final);
    }

    /// Has it handed over again at once, for a fault that is not its own, such as a broken output. However often
    /// that happens, it does not become a dead letter.
    pub fn release(mut self) {
        self.ticket.fail("", Verdict::Blameless);
    }
}

impl<C: ConsumerType> Deref for Delivery<C> {
    type Target = Received<C>;

    fn deref(&self) -> &Received<C> {
        &self.received
    }
}

impl<C: ConsumerType> fmt::Debug for Delivery<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .field("received", &self.received)
            .finish()
    }
}

//! The time limit of a call that receives.

use std::time::Duration;

use fanfare_multicast::Time;

use crate::base::error::RecvError;
use crate::node::Shared;

/// How long past its timeout a call may go on with events that are already queued.
pub(super) const OVERRUN_TIMEOUT: Duration = Duration::from_millis(20);

/// Turns the error of a call with a timeout of zero into the error of a call that does not wait.
pub(super) fn timed_out_as_empty(error: RecvError) -> RecvError {
    if error == RecvError::TimedOut { RecvError::Empty } else { error }
}

/// The time limit of one call that may wait several times.
pub(super) struct Timeout {
    duration: Duration,
    /// It is worked out at the first wait, so that a call which finds an event at hand reads no clock.
    deadline: Option<Time>,
}

impl Timeout {
    #[inline]
    pub fn new(duration: Duration) -> Self {
        Self { duration, deadline: None }
    }

    /// Whether the call must return, even if more events are queued.
    #[inline]
    pub fn is_overrun(&self, shared: &Shared) -> bool {
        self.deadline
            .is_some_and(|deadline| deadline != Time::NEVER && shared.time() > deadline + OVERRUN_TIMEOUT)
    }

    pub fn is_zero(&self) -> bool {
        self.duration.is_zero()
    }

    pub fn deadline(&mut self, shared: &Shared) -> Time {
        *self.deadline.get_or_insert_with(|| {
            if self.duration == Duration::MAX { Time::NEVER } else { shared.time() + self.duration }
        })
    }
}

//! How a consumer waits for its next batch.

use std::task::Poll;
use std::time::Duration;

use fanfare_multicast::Time;

use super::RecvError;
use super::reader::Reader;
use crate::node::WaitMode;
use crate::queue::Handling;

/// How long past its timeout a call may go on with queued events.
pub(super) const GRACE: Duration = Duration::from_millis(20);

impl Reader {
    pub fn handling(&self) -> Handling {
        Handling::begin(&self.queue)
    }

    /// Waits until there is a batch. `deadline` is worked out from `timeout` when it is first needed.
    pub fn wait(&mut self, timeout: Duration, deadline: &mut Option<Time>) -> Result<(), RecvError> {
        // Once the time is up, events that are all filtered out must not keep the caller.
        if deadline
            .is_some_and(|deadline| deadline != Time::NEVER && self.node.shared().time() > deadline + GRACE)
        {
            return Err(RecvError::TimedOut);
        }
        let shared = self.node.shared();
        let until = *deadline.get_or_insert_with(|| {
            if timeout == Duration::MAX { Time::NEVER } else { shared.time() + timeout }
        });
        if let Some(refilled) = self.refill(None) {
            return refilled;
        }
        let patience = if crate::supplier::end_burst() { WaitMode::Expectant } else { WaitMode::Urgent };
        let (node, until) = (self.node.clone(), if timeout.is_zero() { Time::ZERO } else { until });
        node.shared()
            .block_on(until, patience, |waker| self.refill(Some(waker)))
            .unwrap_or(Err(RecvError::TimedOut))
    }

    /// A task has found nothing, and has left its waker.
    pub fn pending<T>(&self) -> Poll<T> {
        crate::supplier::end_burst();
        self.node.shared().task_is_waiting();
        Poll::Pending
    }
}

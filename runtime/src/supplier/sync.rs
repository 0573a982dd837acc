//! Waits until recorders have synced a persistent supplier's events.

use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::sender::Sender;

use super::Supplier;
use super::send::with_sender;
use super::wrapper::Wrapper;
use crate::node::WaitMode;
use crate::observe::outcome::SyncError;

/// Waits up to `timeout` until enough recorders have synced every event that a
/// [persistent](super::SupplierBuilder::persistent) supplier has sent.
pub fn sync<S: Wrapper<Port = Supplier>>(supplier: &mut S, timeout: Duration) -> Result<(), SyncError> {
    let (supplier, deadline) = supplier.port().begin_sync(timeout);
    let outcome = supplier
        .node
        .shared()
        .block_on(Time::NEVER, WaitMode::Urgent, |waker| supplier.check_sync(waker, deadline));
    outcome.expect("a wait with no deadline ends only with a result")
}

/// Like [`sync`], on any executor.
pub async fn sync_async<S: Wrapper<Port = Supplier>>(
    supplier: &mut S,
    timeout: Duration,
) -> Result<(), SyncError> {
    let deadline = supplier.port().begin_sync(timeout).1;
    poll_fn(move |context| {
        let supplier = supplier.port_mut();
        supplier.check_sync(context.waker(), deadline).map_or_else(
            || {
                supplier.node.shared().task_is_waiting();
                Poll::Pending
            },
            Poll::Ready,
        )
    })
    .await
}

impl Supplier {
    fn begin_sync(&self, timeout: Duration) -> (&Self, Time) {
        with_sender(self.node.shared(), &self.send_stream, Sender::flush);
        (self, self.node.shared().deadline(timeout))
    }

    fn check_sync(&self, waker: &Waker, deadline: Time) -> Option<Result<(), SyncError>> {
        let (shared, mut state) = (self.node.shared(), self.send_stream.lock());
        let is_overdue = shared.time() >= deadline || !state.is_open();
        let Some(persistence) = &mut state.persistence else { return Some(Err(SyncError::NotPersistent)) };
        let outcome = persistence.outcome(self.appender.sequence(), is_overdue);
        if outcome.is_none() {
            self.wake_on_change(state, waker, deadline);
        }
        outcome
    }
}

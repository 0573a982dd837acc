//! Waits until recorders have synced a persistent supplier's events.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use fanfare_multicast::Time;

use super::Supplier;
use super::wrapper::Wrapper;
use crate::node::WaitMode;
use crate::observe::outcome::SyncError;

/// Waits up to `timeout` until enough recorders have synced every event that a
/// [persistent](super::SupplierBuilder::persistent) supplier has sent.
pub fn sync<S: Wrapper<Port = Supplier>>(supplier: &mut S, timeout: Duration) -> Result<(), SyncError> {
    let supplier = supplier.port();
    let deadline = begin_sync(supplier, timeout);
    let stream = &supplier.stream;
    let end = supplier.next_sequence();
    stream.shared().block_until_ready(WaitMode::Urgent, |waker| stream.check_synced(end, waker, deadline))
}

/// Like [`sync`], on any executor.
pub async fn sync_async<S: Wrapper<Port = Supplier>>(
    supplier: &mut S,
    timeout: Duration,
) -> Result<(), SyncError> {
    let deadline = begin_sync(supplier.port(), timeout);
    poll_fn(move |context| {
        let supplier = supplier.port_mut();
        match supplier.stream.check_synced(supplier.next_sequence(), context.waker(), deadline) {
            Some(outcome) => Poll::Ready(outcome),
            None => {
                supplier.stream.shared().task_is_waiting();
                Poll::Pending
            }
        }
    })
    .await
}

/// Sends the events that are waiting for a batch to fill, and returns the deadline for syncing them.
fn begin_sync(supplier: &Supplier, timeout: Duration) -> Time {
    // If the stream has closed, the check that follows says what became of the events.
    let _ = supplier.stream.flush();
    supplier.stream.shared().deadline(timeout)
}

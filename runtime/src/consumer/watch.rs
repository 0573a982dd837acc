//! A consumer that keeps the current value of each of a set of keys.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::controls::controls;
use super::reader::Refill;
use super::timeout::{Timeout, timed_out_as_empty};
use super::{Consumer, Received, RecvError};
use crate::data::value::Value;
use crate::event::kind::{ConsumerType, Kind};
use crate::filter::key_of;
use crate::node::Shared;
use crate::observe::stats::ConsumerStats;
use crate::queue::ConsumerQueue;

/// Gives the latest event of each of some keys whenever one of them changes, from [`Consumer::watch`].
pub struct Watch<C: ConsumerType> {
    consumer: Consumer<C::Kind>,
    /// The indices in `values` of each encoded key. A key that was given twice has two.
    indices: HashMap<Vec<u8>, Vec<usize>>,
    values: Vec<Option<Received<C>>>,
    /// The key of the event at hand. It is a field so that its memory is reused.
    scratch: Vec<u8>,
}

/// By key, in the order in which the keys were given. A key that has had no event, or was removed, has
/// `None`.
type Values<'a, K> = &'a [Option<Received<Consumer<K>>>];

impl<K: Kind> Consumer<K> {
    /// Follows `keys`, whatever the subject and the method of their events. A key of several parts is a list.
    ///
    /// The key is each method's `#[key]`, or the consumer's [`key`](crate::ConsumerOptions::key), which
    /// structured events need. Events of other keys, or of none, are passed over and count as delivered.
    /// A filter keeps them at their supplier.
    pub fn watch(self, keys: impl IntoIterator<Item = impl Into<Value>>) -> Watch<Self> {
        let mut indices = HashMap::<_, Vec<_>>::new();
        let mut values = Vec::new();
        for key in keys {
            indices.entry(key_of(key.into())).or_default().push(values.len());
            values.push(None);
        }
        Watch { consumer: self, indices, values, scratch: Vec::new() }
    }
}

impl<K: Kind> Watch<Consumer<K>> {
    /// The values as they were at the last change.
    pub fn values(&self) -> Values<'_, K> {
        &self.values
    }

    /// Waits for a change.
    pub fn recv(&mut self) -> Result<Values<'_, K>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// Waits up to `timeout` for a change.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Values<'_, K>, RecvError> {
        let mut timeout = Timeout::new(timeout);
        loop {
            self.consumer.reader.wait(&mut timeout)?;
            if self.apply_next_change() {
                return Ok(&self.values);
            }
        }
    }

    /// The values, if a change has arrived.
    pub fn try_recv(&mut self) -> Result<Values<'_, K>, RecvError> {
        self.recv_timeout(Duration::ZERO).map_err(timed_out_as_empty)
    }

    /// Awaits a change, on any executor. Cancelling it loses nothing.
    pub async fn recv_async(&mut self) -> Result<Values<'_, K>, RecvError> {
        std::future::poll_fn(|context| self.poll_change(context.waker())).await?;
        Ok(&self.values)
    }

    /// The consumer's counters.
    pub fn stats(&self) -> ConsumerStats {
        self.consumer.stats()
    }

    fn control_target(&self) -> Option<(&Shared, &ConsumerQueue)> {
        self.consumer.control_target()
    }

    controls!();

    fn poll_change(&mut self, waker: &Waker) -> Poll<Result<(), RecvError>> {
        match self.consumer.reader.refill(Some(waker)) {
            Refill::Ready => {}
            Refill::Pending => return self.consumer.reader.pending(),
            Refill::Closed => return Poll::Ready(Err(RecvError::Closed)),
        }
        if self.apply_next_change() {
            return Poll::Ready(Ok(()));
        }
        // Other tasks get their turn between batches.
        waker.wake_by_ref();
        Poll::Pending
    }

    /// Reads the batch up to the first event of a watched key, and says whether there was one.
    fn apply_next_change(&mut self) -> bool {
        let Self { consumer: Consumer { reader, .. }, indices, values, scratch } = self;
        let field = reader.queue().key_field().cloned();
        let changed = reader.read(|incoming| {
            scratch.clear();
            let key_start = incoming.bound.key_reader(field.as_ref()).write_parts(incoming.payload, scratch);
            let Some(indices) = key_start.and_then(|start| indices.get(&scratch[start..])) else {
                return Some(ControlFlow::Continue(()));
            };
            let event = Received::of(incoming)?;
            let value = if event.meta().is_removal() { None } else { Some(event) };
            for index in indices {
                values[*index].clone_from(&value);
            }
            Some(ControlFlow::Break(()))
        });
        changed.is_some()
    }
}

impl<C: ConsumerType> std::fmt::Debug for Watch<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watch").field("consumer", &self.consumer).field("values", &self.values).finish()
    }
}

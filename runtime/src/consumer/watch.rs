//! The current values of a set of keys.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Consumer, Received, RecvError};
use crate::event::kind::{ConsumerType, Kind};
use crate::{ConsumerStats, Value};

/// Gives the latest event of each of some keys whenever one of them changes, from [`Consumer::watch`].
pub struct Watch<C: ConsumerType> {
    consumer: Consumer<C::Kind>,
    /// The places of each key among the values.
    places: HashMap<Vec<u8>, Vec<usize>>,
    values: Vec<Option<Received<C>>>,
    scratch: Vec<u8>,
}

/// By key, in the order in which the keys were given. A key that has had no event, or was removed, has `None`.
type Values<'a, K> = &'a [Option<Received<Consumer<K>>>];

impl<K: Kind> Consumer<K> {
    /// Follows `keys`, whatever the subject and the method of their events. A key of several parts is a list.
    ///
    /// The key is each method's `#[key]`, or the consumer's [`key`](crate::ConsumerOptions::key), which
    /// structured events need. Events of other keys, or of none, are passed over and count as delivered.
    /// A filter keeps them at their supplier.
    pub fn watch(self, keys: impl IntoIterator<Item = impl Into<Value>>) -> Watch<Self> {
        let (mut places, mut values) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for key in keys {
            places.entry(crate::filter::key_of(key.into())).or_default().push(values.len());
            values.push(None);
        }
        Watch { consumer: self, places, values, scratch: Vec::new() }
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
        let mut deadline = None;
        loop {
            self.consumer.reader.wait(timeout, &mut deadline)?;
            if self.apply_one() {
                return Ok(&self.values);
            }
        }
    }

    /// The values, if a change has arrived.
    pub fn try_recv(&mut self) -> Result<Values<'_, K>, RecvError> {
        self.recv_timeout(Duration::ZERO).map_err(RecvError::at_once)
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

    fn parts(&self) -> Option<(&crate::node::Shared, &crate::queue::ConsumerQueue)> {
        self.consumer.parts()
    }

    super::remote::controls!();

    fn poll_change(&mut self, waker: &Waker) -> Poll<Result<(), RecvError>> {
        let Some(refilled) = self.consumer.reader.refill(Some(waker)) else {
            return self.consumer.reader.pending();
        };
        if refilled.is_err() || self.apply_one() {
            return Poll::Ready(refilled);
        }
        // Other tasks get their turn between batches.
        waker.wake_by_ref();
        Poll::Pending
    }

    /// Reads the batch up to the first event of a watched key, and says whether there was one.
    fn apply_one(&mut self) -> bool {
        let Self { consumer: Consumer { reader, .. }, places, values, scratch } = self;
        let field = reader.queue.key_field().cloned();
        let changed = reader.read(|incoming| {
            scratch.clear();
            let value = incoming.slot.key_reader(field.as_ref()).write_parts(incoming.payload, scratch);
            let Some(places) = value.and_then(|value| places.get(&scratch[value..])) else {
                return Some(ControlFlow::Continue(()));
            };
            let event = Some(Received::of(incoming)?).filter(|event| !event.meta().is_removal());
            places.iter().for_each(|place| values[*place].clone_from(&event));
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

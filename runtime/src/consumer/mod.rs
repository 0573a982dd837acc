//! Receiving events: by a handler, one at a time, as an iterator or as an async stream.

mod builder;
mod reader;
mod received;
mod running;

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use builder::ConsumerBuilder;
use fanfare_multicast::Time;
pub use received::Received;
pub use running::{Panicked, Running};

use self::reader::Reader;
use crate::event::kind::{ConsumerType, HandledBy, Incoming, Kind, Raw, Structured};
use crate::inbox::Inbox;
use crate::node::Patience;
use crate::{ConsumerId, ConsumerStats, Error};

/// Sees every event, typed ones too, as a [`StructuredEvent`](crate::StructuredEvent).
///
/// Its handlers are closures: `|meta: &Meta, event: &StructuredEvent| …`.
pub type StructuredConsumer = Consumer<Structured>;

/// Sees every event as a [`RawEvent`](crate::RawEvent). Its handlers are closures: `|event: &RawEvent| …`.
pub type RawConsumer = Consumer<Raw>;

/// One `dispatch` goes on with what is queued for at most about this many events.
const DISPATCH_EVENTS: usize = 4096;

/// Why no event was received.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecvError {
    /// None is queued now.
    #[error("no event is queued")]
    Empty,
    /// None came within the timeout.
    #[error("no event came within the timeout")]
    TimedOut,
    /// The node has shut down, and the queue is empty.
    #[error("the node has shut down")]
    Closed,
}

/// A subscription with its own queue. Name it by an alias, such as `QuotesConsumer` or
/// [`StructuredConsumer`]. Dropping it leaves cleanly.
pub struct Consumer<K> {
    reader: Reader,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind> ConsumerType for Consumer<K> {
    type Kind = K;
}

thread_local! {
    static HANDLING: RefCell<Option<Arc<Inbox>>> = const { RefCell::new(None) };
}

/// The consumer whose handler this thread is running.
pub(crate) fn handling() -> Option<Arc<Inbox>> {
    HANDLING.try_with(|inbox| inbox.borrow().clone()).ok().flatten()
}

/// Marks the thread as running a consumer's handler, until it is dropped.
struct Handling(Option<Arc<Inbox>>);

impl Drop for Handling {
    fn drop(&mut self) {
        HANDLING.set(self.0.take());
    }
}

impl<K: Kind> Consumer<K> {
    /// Waits up to `timeout` for an event, and then calls `handler` on this thread for it and for
    /// others that are queued, up to a few thousand. Returns how many, which is 0 after the timeout.
    ///
    /// It fails only once the node has shut down and the queue is empty.
    pub fn dispatch<H: ?Sized>(&mut self, handler: &mut H, timeout: Duration) -> Result<usize, RecvError>
    where
        K: HandledBy<H>,
    {
        let mut deadline = None;
        loop {
            let handled = self.handle_queued(handler, || true);
            if handled > 0 {
                return Ok(handled);
            }
            match self.reader.wait(timeout, &mut deadline) {
                Err(RecvError::TimedOut) => return Ok(0),
                other => other?,
            }
        }
    }

    fn handle_queued<H: ?Sized>(&mut self, handler: &mut H, go_on: impl Fn() -> bool) -> usize
    where
        K: HandledBy<H>,
    {
        if !self.reader.has_batch() {
            return 0;
        }
        let _handling = Handling(HANDLING.replace(Some(Arc::clone(&self.reader.inbox))));
        let mut handled = 0;
        loop {
            self.reader.read(|incoming| {
                let valid = K::handle(handler, incoming);
                handled += usize::from(valid);
                valid.then(|| if go_on() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            });
            if handled >= DISPATCH_EVENTS || !go_on() || self.reader.refill(None) != Some(Ok(())) {
                return handled;
            }
        }
    }

    /// Calls `handler` for every event on a thread of its own, until the result is stopped or dropped.
    pub fn spawn<H: Send + 'static>(self, handler: H) -> Result<Running<H>, Error>
    where
        K: HandledBy<H>,
    {
        Running::start(self, handler)
    }

    fn next_in_batch(&mut self) -> Option<Received<Self>> {
        let keep =
            |incoming: Incoming<'_>| Some(Received { kept: K::keep(incoming)?, meta: incoming.meta.clone() });
        self.reader.read(|incoming| keep(incoming).map(ControlFlow::Break))
    }

    /// Waits for the next event.
    pub fn recv(&mut self) -> Result<Received<Self>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// Waits up to `timeout` for the next event.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Received<Self>, RecvError> {
        let mut deadline = None;
        loop {
            match self.next_in_batch() {
                Some(received) => return Ok(received),
                None => self.reader.wait(timeout, &mut deadline)?,
            }
        }
    }

    /// The next event, if one has arrived.
    pub fn try_recv(&mut self) -> Result<Received<Self>, RecvError> {
        self.recv_timeout(Duration::ZERO)
            .map_err(|error| if error == RecvError::TimedOut { RecvError::Empty } else { error })
    }

    /// An iterator that waits for each event, and ends when the node has shut down.
    pub fn iter(&mut self) -> Iter<'_, K> {
        Iter(self)
    }

    /// Awaits the next event, on any executor. Cancelling it loses nothing.
    pub async fn recv_async(&mut self) -> Result<Received<Self>, RecvError> {
        std::future::poll_fn(|context| self.poll_recv(context.waker())).await
    }

    fn poll_recv(&mut self, waker: &Waker) -> Poll<Result<Received<Self>, RecvError>> {
        loop {
            if let Some(received) = self.next_in_batch() {
                return Poll::Ready(Ok(received));
            }
            let Some(refilled) = self.reader.refill(Some(waker)) else {
                crate::supplier::end_burst();
                self.reader.node.shared().task_is_waiting();
                return Poll::Pending;
            };
            refilled?;
        }
    }

    /// Its counters.
    pub fn stats(&self) -> ConsumerStats {
        self.reader.stats()
    }

    /// Its identity, as notices and a supplier's close give it.
    pub fn id(&self) -> ConsumerId {
        self.reader.inbox.id
    }
}

impl Reader {
    /// Waits until there is a batch. `deadline` is worked out from `timeout` when it is first needed.
    fn wait(&mut self, timeout: Duration, deadline: &mut Option<Time>) -> Result<(), RecvError> {
        // Once the time is up, events that are all filtered out must not keep the caller.
        if deadline
            .is_some_and(|deadline| deadline != Time::NEVER && self.node.shared().time() > deadline + GRACE)
        {
            return Err(RecvError::TimedOut);
        }
        let node = self.node.clone();
        let shared = node.shared();
        let until = *deadline.get_or_insert_with(|| shared.time() + timeout);
        if let Some(refilled) = self.refill(None) {
            return refilled;
        }
        let patience = if crate::supplier::end_burst() { Patience::Expectant } else { Patience::Urgent };
        let until = if timeout.is_zero() { Time::ZERO } else { until };
        shared.block_on(until, patience, |waker| self.refill(Some(waker))).unwrap_or(Err(RecvError::TimedOut))
    }
}

/// How long past its timeout a call may go on skipping queued events in search of one to deliver.
const GRACE: Duration = Duration::from_millis(20);

impl<K> fmt::Debug for Consumer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inbox = &self.reader.inbox;
        f.debug_struct("Consumer")
            .field("id", &inbox.id)
            .field("demand", &inbox.demand)
            .finish_non_exhaustive()
    }
}

/// A blocking iterator over a borrowed consumer's events.
#[derive(Debug)]
pub struct Iter<'a, K>(&'a mut Consumer<K>);

/// A blocking iterator over a consumer's events.
#[derive(Debug)]
pub struct IntoIter<K>(Consumer<K>);

impl<K: Kind> Iterator for Iter<'_, K> {
    type Item = Received<Consumer<K>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.recv().ok()
    }
}

impl<K: Kind> Iterator for IntoIter<K> {
    type Item = Received<Consumer<K>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.recv().ok()
    }
}

impl<'a, K: Kind> IntoIterator for &'a mut Consumer<K> {
    type Item = Received<Consumer<K>>;
    type IntoIter = Iter<'a, K>;

    fn into_iter(self) -> Iter<'a, K> {
        self.iter()
    }
}

impl<K: Kind> IntoIterator for Consumer<K> {
    type Item = Received<Self>;
    type IntoIter = IntoIter<K>;

    fn into_iter(self) -> IntoIter<K> {
        IntoIter(self)
    }
}

/// The stream ends when the node has shut down.
impl<K: Kind> futures_core::Stream for Consumer<K> {
    type Item = Received<Self>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_recv(context.waker()).map(Result::ok)
    }
}

//! Receiving events: by a handler, one at a time, as an iterator or as an async stream.

mod batches;
mod builder;
mod dead;
mod options;
mod pacer;
mod reader;
mod remote;
mod retry;
mod running;
mod wait;
mod watch;

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use batches::Batches;
pub use builder::ConsumerBuilder;
pub use dead::DeadLetter;
pub use options::ConsumerOptions;
pub(crate) use remote::set_filter;
pub use retry::Retry;
pub use running::{Panicked, Running};
pub use watch::Watch;

use self::reader::Reader;
pub use crate::base::error::RecvError;
pub use crate::event::Received;
use crate::event::kind::{ConsumerType, HandledBy, Kind, Raw, Structured};
use crate::node::Shared;
use crate::queue::ConsumerQueue;
pub use crate::queue::{Cause, Suspend};
use crate::{ConsumerId, ConsumerStats, Error};

/// Sees every event, typed ones too, as a [`StructuredEvent`](crate::StructuredEvent).
///
/// Its handlers are closures: `|meta: &Meta, event: &StructuredEvent| …`.
pub type StructuredConsumer = Consumer<Structured>;

/// Sees every event as a [`RawEvent`](crate::RawEvent). Its handlers are closures: `|event: &RawEvent| …`.
pub type RawConsumer = Consumer<Raw>;

/// One `dispatch` goes on with what is queued for at most about this many events.
const DISPATCH_EVENTS: usize = 4096;

/// A task lets others run after this many batches with nothing to deliver, because they may never end.
const BATCHES_PER_POLL: usize = 64;

/// A subscription with its own queue. Name it by an alias, such as `QuotesConsumer` or
/// [`StructuredConsumer`]. Dropping it leaves cleanly.
pub struct Consumer<K> {
    reader: Reader,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind> ConsumerType for Consumer<K> {
    type Kind = K;
}

impl RecvError {
    /// The error of a call that had no time to wait.
    fn at_once(self) -> Self {
        if self == Self::TimedOut { Self::Empty } else { self }
    }
}

impl<K: Kind> Consumer<K> {
    /// Waits up to `timeout` for an event, and then calls `handler` on this thread for it and for
    /// others that are queued, while `timeout` lasts and up to a few thousand. Returns how many, which
    /// is 0 if none came.
    ///
    /// It fails only once the node has shut down and the queue is empty.
    pub fn dispatch<H: ?Sized>(&mut self, handler: &mut H, timeout: Duration) -> Result<usize, RecvError>
    where
        K: HandledBy<H>,
    {
        self.dispatch_by(timeout, |consumer| consumer.handle_batch(handler, || true))
    }

    /// Calls `handle_batch` once there is a batch, and again while there are more and time is left.
    #[inline]
    fn dispatch_by(
        &mut self,
        timeout: Duration,
        mut handle_batch: impl FnMut(&mut Self) -> usize,
    ) -> Result<usize, RecvError> {
        let (mut deadline, mut handled) = (None, 0);
        while handled == 0 {
            match self.reader.wait(timeout, &mut deadline) {
                Err(RecvError::TimedOut) => return Ok(0),
                other => other?,
            }
            handled = handle_batch(self);
        }
        let is_late =
            |shared: &Shared| deadline.is_some_and(|deadline| shared.time() > deadline + wait::GRACE);
        while handled < DISPATCH_EVENTS
            && self.reader.has_more()
            && !is_late(self.reader.node.shared())
            && self.reader.refill(None) == Some(Ok(()))
        {
            handled += handle_batch(self);
        }
        Ok(handled)
    }

    #[inline]
    fn handle_batch<H: ?Sized>(&mut self, handler: &mut H, go_on: impl Fn() -> bool) -> usize
    where
        K: HandledBy<H>,
    {
        let (_handling, mut handled) = (self.reader.handling(), 0);
        self.reader.read(|incoming| {
            let valid = K::handle(handler, incoming);
            handled += usize::from(valid);
            valid.then(|| if go_on() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        });
        handled
    }

    /// Calls `handler` on this thread until the history of every supplier that is known has been handled,
    /// with any live events of those that finish sooner. Returns how many events that was.
    pub fn catch_up<H: ?Sized>(&mut self, handler: &mut H, timeout: Duration) -> Result<usize, RecvError>
    where
        K: HandledBy<H>,
    {
        let (mut deadline, mut handled) = (None, 0);
        while self.stats().catching_up > 0 {
            self.reader.wait(timeout, &mut deadline)?;
            handled += self.handle_batch(handler, || true);
        }
        Ok(handled)
    }

    /// Calls `handler` for every event on a thread of its own, until the result is stopped or dropped.
    pub fn spawn<H: Send + 'static>(self, handler: H) -> Result<Running<H>, Error>
    where
        K: HandledBy<H>,
    {
        Running::each_batch(self, handler, |consumer, handler, go_on| {
            _ = consumer.handle_batch(handler, go_on)
        })
    }

    fn next_in_batch(&mut self) -> Option<Received<Self>> {
        if self.reader.queue.is_suspended() && self.reader.refill(None) != Some(Ok(())) {
            return None;
        }
        self.reader.read(|incoming| Received::of(incoming).map(ControlFlow::Break))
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
        self.recv_timeout(Duration::ZERO).map_err(RecvError::at_once)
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
        for _ in 0..BATCHES_PER_POLL {
            if let Some(received) = self.next_in_batch() {
                return Poll::Ready(Ok(received));
            }
            let Some(refilled) = self.reader.refill(Some(waker)) else { return self.reader.pending() };
            refilled?;
        }
        waker.wake_by_ref();
        Poll::Pending
    }

    /// Its counters.
    pub fn stats(&self) -> ConsumerStats {
        self.reader.stats()
    }

    /// Its identity, as notices and a supplier's close give it.
    pub fn id(&self) -> ConsumerId {
        self.reader.queue.id
    }

    pub(crate) fn queue(&self) -> &std::sync::Arc<ConsumerQueue> {
        &self.reader.queue
    }

    fn parts(&self) -> Option<(&Shared, &ConsumerQueue)> {
        Some((self.reader.node.shared(), &self.reader.queue))
    }

    remote::controls!();
}

impl<K> fmt::Debug for Consumer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queue = &self.reader.queue;
        f.debug_struct("Consumer").field("id", &queue.id).field("demand", &queue.spec).finish_non_exhaustive()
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

//! Receiving events in batches.

use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fanfare_multicast::Time;

use super::Cause;
use super::dead::DeadLetter;
use super::reader::Unit;
use super::remote::controls;
use super::wait::GRACE;
use super::{Consumer, Received, RecvError, Running};
use crate::event::kind::{ConsumerType, Kind};
use crate::node::{Shared, WaitMode};
use crate::queue::{ConsumerQueue, ConsumerTimer, Effects};
use crate::{ConsumerStats, Error, RawEvent};

/// A consumer that hands over its events in batches, from [`Consumer::batches`].
///
/// It is also a blocking iterator and an async stream, which end when the node has shut down.
pub struct Batches<C: ConsumerType> {
    consumer: Consumer<C::Kind>,
    max: usize,
    pacing: Duration,
    /// The next batch, so far, and when it is due however small it is.
    pending: Vec<Received<C>>,
    due: Time,
    /// Those of its events that can expire, by their place in it.
    mortal: Vec<(usize, Unit, RawEvent)>,
    /// The numbers of the last unit that was taken, and of the last in an earlier batch. The rest of
    /// that one follows whatever its deadline.
    last: u64,
    begun: u64,
}

impl<K: Kind> Consumer<K> {
    /// Receives batches of at most `max` events, and at least one. Each is handed over when it is full,
    /// or when `pacing` has passed since its first event was taken from the queue.
    pub fn batches(self, max: usize, pacing: Duration) -> Batches<Self> {
        Batches {
            consumer: self,
            max: max.max(1),
            pacing,
            pending: Vec::new(),
            due: Time::NEVER,
            mortal: Vec::new(),
            last: 0,
            begun: 0,
        }
    }
}

type Batch<K> = Vec<Received<Consumer<K>>>;

impl<K: Kind> Batches<Consumer<K>> {
    /// Waits for the next batch.
    pub fn recv(&mut self) -> Result<Batch<K>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// Waits up to `timeout` for the next batch. One that is not due yet is kept for the next call.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Batch<K>, RecvError> {
        if let Some(batch) = self.gather(None) {
            return batch;
        }
        crate::supplier::end_burst();
        let node = self.consumer.reader.node.clone();
        let gathered = node
            .shared()
            .block_on(node.shared().deadline(timeout), WaitMode::Urgent, |waker| self.gather(Some(waker)));
        gathered.unwrap_or(Err(RecvError::TimedOut))
    }

    /// The next batch, if one is full or due.
    pub fn try_recv(&mut self) -> Result<Batch<K>, RecvError> {
        self.recv_timeout(Duration::ZERO).map_err(RecvError::at_once)
    }

    /// Awaits the next batch, on any executor. Cancelling it loses nothing.
    pub async fn recv_async(&mut self) -> Result<Batch<K>, RecvError> {
        std::future::poll_fn(|context| self.poll_recv(context.waker())).await
    }

    /// Calls `handler` for every batch on a thread of its own, until the result is stopped or dropped.
    pub fn spawn<H: FnMut(Batch<K>) + Send + 'static>(mut self, mut handler: H) -> Result<Running<H>, Error> {
        Running::start(self.consumer.reader.node.clone(), self.consumer.reader.queue.clone(), move |is_on| {
            while let Some(batch) = self.recv().ok().filter(|_| is_on()) {
                let _handling = self.consumer.reader.handling();
                handler(batch);
            }
            handler
        })
    }

    /// The consumer's counters. The events of a batch that is still filling count as queued.
    pub fn stats(&self) -> ConsumerStats {
        let (stats, pending) = (self.consumer.stats(), self.pending.len() as u64);
        ConsumerStats { delivered: stats.delivered - pending, queued: stats.queued + pending, ..stats }
    }

    fn parts(&self) -> Option<(&Shared, &ConsumerQueue)> {
        self.consumer.parts()
    }

    controls!();

    fn poll_recv(&mut self, waker: &Waker) -> Poll<Result<Batch<K>, RecvError>> {
        self.gather(Some(waker)).map_or_else(|| self.consumer.reader.pending(), Poll::Ready)
    }

    /// Adds what is queued to the pending batch, and says whether the inbox is closed and empty.
    ///
    /// Events that a closure rejects may never stop coming. So after a while it returns, and has
    /// `waker` bring the caller back.
    fn fill(&mut self, waker: Option<&Waker>) -> bool {
        let Self { consumer: Consumer { reader, .. }, pending, mortal, max, pacing, due, begun, last } = self;
        let mut started = None;
        while pending.len() < *max {
            match reader.refill(waker) {
                Some(Ok(())) => {}
                other => return other.is_some(),
            }
            reader.read_units(|incoming, unit| {
                pending.push(Received::of(incoming)?);
                *last = unit.number;
                if unit.deadline != Time::NEVER && unit.number != *begun {
                    mortal.push((pending.len() - 1, *unit, incoming.raw()));
                }
                Some(if pending.len() < *max { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            });
            let now = reader.node.shared().time();
            if !pending.is_empty() {
                *due = (*due).min(now + *pacing);
            }
            if now > *started.get_or_insert(now) + GRACE {
                waker.inspect(|waker| waker.wake_by_ref());
                break;
            }
        }
        false
    }

    /// Takes what is queued, and returns a batch if one is ready.
    fn gather(&mut self, waker: Option<&Waker>) -> Option<Result<Batch<K>, RecvError>> {
        let closed = self.fill(waker);
        let reader = &self.consumer.reader;
        if self.pending.is_empty() {
            return closed.then_some(Err(RecvError::Closed));
        }
        if reader.stays_suspended(waker) {
            return None;
        }
        let (shared, now) = (reader.node.shared(), reader.node.shared().time());
        if !closed && self.pending.len() < self.max && now < self.due {
            let alarms = waker
                .map(|_| ConsumerTimer { consumer: reader.queue.id.index, at: self.due })
                .into_iter()
                .collect();
            shared.apply(&mut Effects { alarms, ..Effects::default() });
            return None;
        }
        (self.due, self.begun) = (Time::NEVER, self.last);
        self.drop_expired(now);
        if self.pending.is_empty() {
            waker.inspect(|waker| waker.wake_by_ref());
            return None;
        }
        Some(Ok(std::mem::take(&mut self.pending)))
    }

    /// Events may have expired while they waited for the batch to fill.
    fn drop_expired(&mut self, now: Time) {
        let mut expired = self.mortal.drain(..).filter(|(_, unit, _)| unit.deadline <= now).peekable();
        let (reader, mut places, mut last) = (&mut self.consumer.reader, 0.., None);
        self.pending.retain(|_| {
            let place = places.next();
            let Some((_, unit, event)) = expired.next_if(|(at, ..)| Some(*at) == place) else { return true };
            last = Some(unit);
            reader.recount_as_expired();
            reader.bury(&DeadLetter { event, cause: Cause::Expired });
            false
        });
        last.inspect(|unit| reader.expire_rest(*unit));
    }
}

impl<C: ConsumerType> std::fmt::Debug for Batches<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches")
            .field("consumer", &self.consumer)
            .field("max", &self.max)
            .finish_non_exhaustive()
    }
}

/// Nothing in it is ever pinned.
impl<C: ConsumerType> Unpin for Batches<C> {}

impl<K: Kind> Iterator for Batches<Consumer<K>> {
    type Item = Batch<K>;

    fn next(&mut self) -> Option<Batch<K>> {
        self.recv().ok()
    }
}

impl<K: Kind> futures_core::Stream for Batches<Consumer<K>> {
    type Item = Batch<K>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Batch<K>>> {
        self.get_mut().poll_recv(context.waker()).map(Result::ok)
    }
}

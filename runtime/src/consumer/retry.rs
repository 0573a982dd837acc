//! Handlers that can fail, and are then called again.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Cause;
use super::dead::DeadLetter;
use super::{Consumer, Received, RecvError, Running};
use crate::event::kind::Kind;
use crate::node::WaitMode;
use crate::{Error, RawEvent};

/// A consumer that is stopping does not pause, so it tries an event again at most this often.
const HURRIED_RETRIES: u32 = 10;

/// How often, and how soon, a fallible handler is called again for the same event.
///
/// Later events wait meanwhile, so keep the longest pause below the suppliers' stall timeout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    attempts: u32,
    first: Duration,
    longest: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self::attempts(5)
    }
}

impl Retry {
    /// Gives an event up after this many calls in all, and at least one. The default is 5.
    pub fn attempts(attempts: u32) -> Self {
        Self { attempts, first: Duration::from_millis(10), longest: Duration::from_secs(1) }
    }

    /// The pause doubles from `first` up to `longest`. The defaults are 10 ms and 1 s.
    pub fn back_off(self, first: Duration, longest: Duration) -> Self {
        Self { first, longest, ..self }
    }

    fn pause_after(self, attempt: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(self.longest)
    }
}

impl<K: Kind> Consumer<K> {
    /// Like [`dispatch`](Self::dispatch), for a handler that can fail. It is called again as `retry`
    /// says. After that, or once the event has expired, the event is a dead letter.
    pub fn dispatch_retrying<E: Display>(
        &mut self,
        handler: &mut impl FnMut(&Received<Self>) -> Result<(), E>,
        retry: Retry,
        timeout: Duration,
    ) -> Result<usize, RecvError> {
        self.dispatch_by(timeout, |consumer| consumer.retry_batch(handler, retry, &|| true))
    }

    /// Like [`spawn`](Self::spawn), for a handler that can fail. See [`dispatch_retrying`](Self::dispatch_retrying).
    pub fn spawn_retrying<E: Display, H>(self, handler: H, retry: Retry) -> Result<Running<H>, Error>
    where
        H: FnMut(&Received<Self>) -> Result<(), E> + Send + 'static,
    {
        Running::each_batch(self, handler, move |consumer, handler, go_on| {
            _ = consumer.retry_batch(handler, retry, go_on)
        })
    }

    fn retry_batch<E: Display>(
        &mut self,
        handler: &mut impl FnMut(&Received<Self>) -> Result<(), E>,
        retry: Retry,
        go_on: &dyn Fn() -> bool,
    ) -> usize {
        let (_handling, mut handled) = (self.reader.handling(), 0);
        while go_on()
            && let Some((event, raw)) = self
                .reader
                .read(|incoming| Some(ControlFlow::Break((Received::of(incoming)?, incoming.raw()))))
        {
            handled += 1;
            self.insist(|| handler(&event), raw, retry);
        }
        handled
    }

    fn insist<E: Display>(&mut self, mut call: impl FnMut() -> Result<(), E>, event: RawEvent, retry: Retry) {
        let (shared, queue) = (self.reader.node.shared(), &self.reader.queue);
        let (mut attempt, mut hurried) = (1, 0);
        let cause = loop {
            let Err(error) = call() else { return };
            if attempt >= retry.attempts || hurried == HURRIED_RETRIES {
                break Cause::GivenUp(error.to_string().into());
            }
            let closed = |waker: &_| (!queue.listen(waker)).then_some(());
            let until = shared.deadline(retry.pause_after(attempt));
            hurried += u32::from(shared.block_on(until, WaitMode::Background, closed).is_some());
            if event.meta().expires().is_some_and(|expires| expires <= Instant::now()) {
                break Cause::Expired;
            }
            attempt += 1;
            queue.count(|stats| stats.retries += 1);
            // Each attempt shows that the consumer has not stalled.
            queue.progress.0.fetch_add(1 << 32, Relaxed);
        };
        queue.count(|stats| stats.given_up += 1);
        self.reader.bury(&DeadLetter { event, cause });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_its_cap() {
        let retry = Retry::attempts(u32::MAX).back_off(Duration::from_millis(10), Duration::from_millis(50));
        assert_eq!(
            [1, 2, 3, 4, u32::MAX].map(|attempt| retry.pause_after(attempt).as_millis()),
            [10, 20, 40, 50, 50]
        );
    }
}

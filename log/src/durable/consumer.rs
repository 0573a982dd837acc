//! Receiving from a log: by a handler, one at a time, or on any executor.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use fanfare::raw::{ConsumerType, Decoder, HandledBy};
use fanfare::{RawEvent, Received};

use super::Delivery;
use super::courier::{Courier, PATIENCE, answer};
use super::parcel::Content;
use super::protocol::Verdict;
use super::tray::{Ticket, Tray, block_on};
use crate::{Error, ErrorKind, Gap};

pub(super) type OnLoss = Box<dyn FnMut(&Gap) + Send>;

/// One `dispatch` goes on with what is ready for at most this many events.
const DISPATCH_EVENTS: usize = 4096;
/// How long a close waits for the recorder.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// An event, when it was logged, and the duty to settle it.
type Taken = (RawEvent, SystemTime, Ticket);

/// Reads a log over the network, in order and at least once, with the types of the consumer `C`.
///
/// It outlasts restarts of the recorder. Its calls fail for good only once the node has shut down or the name
/// has been unsubscribed. Dropping it gives back what it has not handed over, and waits up to 3 s for that.
pub struct DurableConsumer<C> {
    tray: Arc<Tray>,
    courier: Option<JoinHandle<Courier>>,
    decoder: Decoder<C>,
    on_loss: Option<OnLoss>,
    lost: u64,
}

impl<C: ConsumerType> DurableConsumer<C> {
    pub(super) fn start(
        courier: Courier,
        decoder: Decoder<C>,
        on_loss: Option<OnLoss>,
    ) -> Result<Self, Error> {
        let tray = Arc::clone(&courier.tray);
        Ok(Self {
            tray,
            courier: Some(crate::spawn("fanfare-courier", || courier.run())?),
            decoder,
            on_loss,
            lost: 0,
        })
    }

    /// The next event, or `None` if `waker` will be woken.
    fn take(&mut self, waker: &Waker) -> Option<Result<Taken, Error>> {
        loop {
            let mut contents = self.tray.lock();
            let Some(handed) = contents.ready.pop_front() else {
                contents.reader = Some(waker.clone());
                return contents.ended.clone().map(Err);
            };
            contents.in_hand.insert(handed.id);
            drop(contents);
            let mut ticket = Ticket::new(&self.tray, &handed);
            match handed.content {
                Content::Event(event) => return Some(Ok((event, handed.time, ticket))),
                Content::Unreadable(reason) => ticket.fail(&reason, Verdict::Final),
                Content::Gap(gap) => {
                    self.lost = self.lost.saturating_add(gap.count());
                    self.on_loss.iter_mut().for_each(|report| report(&gap));
                    ticket.ack();
                }
            }
        }
    }

    /// An event of a method that `C` lacks is acknowledged, and one that it cannot read is a dead letter.
    fn deliver(&mut self, waker: &Waker) -> Option<Result<Delivery<C>, Error>> {
        loop {
            let (event, time, mut ticket) = match self.take(waker)? {
                Ok(taken) => taken,
                Err(error) => return Some(Err(error)),
            };
            match self.decoder.read(&event) {
                Ok(Some(received)) => return Some(Ok(Delivery { received, time, ticket })),
                Ok(None) => ticket.ack(),
                Err(error) => ticket.fail(&error.to_string(), Verdict::Final),
            }
        }
    }

    /// Waits for the next event, which must then be acknowledged.
    pub fn recv(&mut self) -> Result<Delivery<C>, Error> {
        self.recv_timeout(Duration::MAX)?.ok_or_else(Error::closed)
    }

    /// Like [`recv`](Self::recv), or `None` after `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Delivery<C>>, Error> {
        block_on(timeout, |waker| self.deliver(waker)).transpose()
    }

    /// Like [`recv`](Self::recv), on any executor. Cancelling it loses nothing.
    pub async fn recv_async(&mut self) -> Result<Delivery<C>, Error> {
        std::future::poll_fn(|context| self.deliver(context.waker()).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// Waits up to `timeout` for an event, and calls `handler` for it and for others that are ready, while
    /// `timeout` lasts. Each is acknowledged when the handler returns. Returns how many, which is 0 if none came.
    pub fn dispatch<H: ?Sized>(&mut self, handler: &mut H, timeout: Duration) -> Result<usize, Error>
    where
        C::Kind: HandledBy<H>,
    {
        self.dispatch_by(timeout, |decoder, event| {
            decoder.dispatch(event, handler).map_err(|error| (error.to_string(), Verdict::Final))
        })
    }

    /// Like [`dispatch`](Self::dispatch), for a handler that can fail. Its error is the reason for
    /// [another attempt](Delivery::fail).
    pub fn dispatch_retrying<E: Display>(
        &mut self,
        handler: &mut impl FnMut(&Received<C>) -> Result<(), E>,
        timeout: Duration,
    ) -> Result<usize, Error> {
        self.dispatch_by(timeout, |decoder, event| match decoder.read(event) {
            Ok(Some(received)) => {
                handler(&received).map(|()| true).map_err(|error| (error.to_string(), Verdict::Retry))
            }
            other => other.map(|_| false).map_err(|error| (error.to_string(), Verdict::Final)),
        })
    }

    /// `handle` says whether the event was for the handler, or why it failed and whether that is final.
    fn dispatch_by(
        &mut self,
        timeout: Duration,
        mut handle: impl FnMut(&mut Decoder<C>, &RawEvent) -> Result<bool, (String, Verdict)>,
    ) -> Result<usize, Error> {
        let (started, mut handled) = (Instant::now(), 0);
        loop {
            let wait = if handled == 0 { timeout.saturating_sub(started.elapsed()) } else { Duration::ZERO };
            let (event, _, mut ticket) = match block_on(wait, |waker| self.take(waker)) {
                Some(taken) if taken.is_ok() || handled == 0 => taken?,
                _ => return Ok(handled),
            };
            match handle(&mut self.decoder, &event) {
                Ok(was_handled) => {
                    handled += usize::from(was_handled);
                    ticket.ack();
                }
                Err((reason, verdict)) => {
                    handled += usize::from(verdict != Verdict::Final);
                    ticket.fail(&reason, verdict);
                }
            }
            if handled == DISPATCH_EVENTS || started.elapsed() >= timeout {
                return Ok(handled);
            }
        }
    }

    /// Waits up to `timeout` until the recorder has confirmed every acknowledgement and failure so far. An event
    /// whose acknowledgement is confirmed never comes again.
    pub fn flush(&mut self, timeout: Duration) -> Result<(), Error> {
        let confirmed = block_on(timeout, |waker| self.check_confirmed(waker));
        confirmed.unwrap_or_else(|| {
            let cause = self.trouble().map(|trouble| format!(": {trouble}")).unwrap_or_default();
            Err(Error::new(
                ErrorKind::TimedOut,
                format_args!("acknowledgements were not confirmed within {timeout:?}{cause}"),
            ))
        })
    }

    /// Like [`flush`](Self::flush), on any executor and with no timeout.
    pub async fn flush_async(&mut self) -> Result<(), Error> {
        std::future::poll_fn(|context| {
            self.check_confirmed(context.waker()).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn check_confirmed(&mut self, waker: &Waker) -> Option<Result<(), Error>> {
        let mut contents = self.tray.lock();
        contents.reader = Some(waker.clone());
        if contents.is_confirmed() { Some(Ok(())) } else { contents.ended.clone().map(Err) }
    }

    /// Why it is getting nothing from the recorder now, if that is so. It keeps trying.
    pub fn trouble(&self) -> Option<Error> {
        self.tray.lock().trouble.clone()
    }

    /// The sum of the [counts](Gap::count) of the gaps that it has passed.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// Waits up to 5 s for a [`flush`](Self::flush), and leaves. The log keeps its position.
    pub fn close(mut self) -> Result<(), Error> {
        self.flush(CLOSE_TIMEOUT)
    }

    /// Leaves, and deletes the name's position and dead letters. Its other consumers end with an error.
    pub fn unsubscribe(mut self) -> Result<(), Error> {
        let Courier { mut requests, name, .. } = self.leave().ok_or_else(Error::closed)?;
        Ok(answer(requests.timeout(PATIENCE).unsubscribe(&name))??)
    }
}

impl<C> DurableConsumer<C> {
    fn leave(&mut self) -> Option<Courier> {
        self.tray.tell(|contents| contents.is_leaving = true);
        self.courier.take()?.join().ok()
    }
}

impl<C> Drop for DurableConsumer<C> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl<C> fmt::Debug for DurableConsumer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DurableConsumer").field("lost", &self.lost).finish_non_exhaustive()
    }
}

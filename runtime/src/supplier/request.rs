//! Sending a request, and waiting for its replies.

use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::{Sequence, Time};

use super::port::{Port, Viewable};
use super::{SendError, Supplier, View};
use crate::data::Layout;
use crate::data::codec::Encode;
use crate::engine::CallId;
use crate::node::WaitMode;
use crate::{Archived, Data, Node, StructuredEvent};

/// Why there is no reply, or not every one. The request may have been handled all the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The time ran out, so the outcome is unknown.
    #[error("no reply came within the timeout, so the outcome is unknown")]
    TimedOut,
    /// A responder closed or died without replying, so the outcome is unknown.
    #[error("a responder went away without replying, so the outcome is unknown")]
    Gone,
    /// A responder handled the request, and its reply could not be sent or read.
    #[error("a reply could not be delivered, because {0}")]
    Undeliverable(String),
    /// Every reply has been returned already.
    #[error("every reply has been returned already")]
    NoMore,
    /// The node has shut down.
    #[error("the node has shut down")]
    Closed,
}

/// The replies to one request, as they come. Dropping it ignores the rest.
#[derive(Debug)]
#[must_use = "the request is sent, and this is how its replies are read"]
pub struct Replies<R> {
    node: Node,
    call: CallId,
    decode: fn(&[u8]) -> Option<R>,
    received: Vec<R>,
    failure: Option<ReplyError>,
}

impl<R> Replies<R> {
    /// Waits up to `timeout` for the first reply. Another call gives the next.
    pub fn first(&mut self, timeout: Duration) -> Result<R, ReplyError> {
        self.wait(timeout, Self::check_first)
    }

    /// Waits up to `timeout` until every responder that was known at the sending has replied.
    ///
    /// After an error, [`received`](Self::received) has those that did.
    pub fn all(&mut self, timeout: Duration) -> Result<Vec<R>, ReplyError> {
        self.wait(timeout, Self::check_all)
    }

    /// Like [`first`](Self::first), on any executor.
    pub async fn first_async(&mut self, timeout: Duration) -> Result<R, ReplyError> {
        self.await_until(timeout, Self::check_first).await
    }

    /// Like [`all`](Self::all), on any executor.
    pub async fn all_async(&mut self, timeout: Duration) -> Result<Vec<R>, ReplyError> {
        self.await_until(timeout, Self::check_all).await
    }

    /// Takes the replies that have come and were not returned yet.
    pub fn received(&mut self) -> Vec<R> {
        self.collect(Waker::noop());
        std::mem::take(&mut self.received)
    }

    /// Takes in what has come, and says whether that is all.
    fn collect(&mut self, waker: &Waker) -> bool {
        let (mut answers, mut is_over, mut gone) = (Default::default(), false, 0);
        self.node.shared().calls.check(self.call, waker, |call| {
            (answers, is_over, gone) =
                (std::mem::take(&mut call.answers), call.awaited.is_empty(), call.gone);
            None::<()>
        });
        for answer in answers {
            match answer.and_then(|bytes| (self.decode)(&bytes).ok_or_else(|| "it is not valid".to_owned())) {
                Ok(reply) => self.received.push(reply),
                Err(cause) => self.failure = Some(ReplyError::Undeliverable(cause)),
            }
        }
        if self.node.shared().is_closed() && (!is_over || gone > 0) {
            self.failure.get_or_insert(ReplyError::Closed);
            return true;
        }
        self.failure = self.failure.take().or((gone > 0).then_some(ReplyError::Gone));
        is_over
    }

    fn check_first(&mut self, waker: &Waker) -> Option<Result<R, ReplyError>> {
        let is_over = self.collect(waker);
        let first = (!self.received.is_empty()).then(|| Ok(self.received.remove(0)));
        first.or_else(|| is_over.then(|| Err(self.failure.clone().unwrap_or(ReplyError::NoMore))))
    }

    fn check_all(&mut self, waker: &Waker) -> Option<Result<Vec<R>, ReplyError>> {
        self.collect(waker)
            .then(|| self.failure.clone().map_or_else(|| Ok(std::mem::take(&mut self.received)), Err))
    }

    fn wait<T>(
        &mut self,
        timeout: Duration,
        check: impl Fn(&mut Self, &Waker) -> Option<Result<T, ReplyError>>,
    ) -> Result<T, ReplyError> {
        let (node, patience) =
            (self.node.clone(), if super::end_burst() { WaitMode::Expectant } else { WaitMode::Urgent });
        node.shared()
            .block_on(node.shared().deadline(timeout), patience, |waker| check(self, waker))
            .unwrap_or(Err(ReplyError::TimedOut))
    }

    async fn await_until<T>(
        &mut self,
        timeout: Duration,
        check: impl Fn(&mut Self, &Waker) -> Option<Result<T, ReplyError>>,
    ) -> Result<T, ReplyError> {
        let deadline = self.node.shared().deadline(timeout);
        poll_fn(|context| {
            let (checked, shared) = (check(self, context.waker()), self.node.shared());
            if let Some(result) =
                checked.or_else(|| (shared.time() >= deadline).then_some(Err(ReplyError::TimedOut)))
            {
                return Poll::Ready(result);
            }
            super::end_burst();
            if deadline != Time::NEVER {
                shared.set_call_alarm(self.call, deadline);
            }
            shared.task_is_waiting();
            Poll::Pending
        })
        .await
    }
}

impl<R> Drop for Replies<R> {
    fn drop(&mut self) {
        self.node.shared().calls.end(self.call);
    }
}

fn typed<R: Data>(bytes: &[u8]) -> Option<R> {
    crate::data::codec::access::<Archived<R>>(&Bytes::copy_of(bytes)).map(crate::unarchive)
}

pub(super) fn structured(bytes: &[u8]) -> Option<StructuredEvent> {
    Layout::Structured.read(bytes)
}

/// A port that can send requests, which a sequence cannot.
#[diagnostic::on_unimplemented(message = "a request cannot be part of an atomic sequence")]
pub trait Caller: Viewable {
    /// Sends `event` as a request.
    fn call<R: Data>(&mut self, method: u16, event: &impl Encode) -> Result<Replies<R>, SendError> {
        self.view().ask(method, event, typed)
    }

    /// Likewise, and awaits room.
    fn call_async<R: Data>(
        &mut self,
        method: u16,
        event: &impl Encode,
    ) -> impl Future<Output = Result<Replies<R>, SendError>> {
        self.view().ask_async(method, event, typed)
    }
}

impl Caller for Supplier {}
impl Caller for View<'_> {}

impl View<'_> {
    pub(super) fn ask<R>(
        mut self,
        method: u16,
        event: &impl Encode,
        decode: fn(&[u8]) -> Option<R>,
    ) -> Result<Replies<R>, SendError> {
        self.options.get_or_insert_default().request = true;
        self.send(method, event).map(|()| self.replies(decode))
    }

    pub(super) async fn ask_async<R>(
        mut self,
        method: u16,
        event: &impl Encode,
        decode: fn(&[u8]) -> Option<R>,
    ) -> Result<Replies<R>, SendError> {
        self.options.get_or_insert_default().request = true;
        self.send_async(method, event).await.map(|()| self.replies(decode))
    }

    /// Of the request that was just sent.
    fn replies<R>(&self, decode: fn(&[u8]) -> Option<R>) -> Replies<R> {
        let call = (self.supplier.send_stream.stream, Sequence(self.supplier.appender.sequence().0 - 1));
        Replies { node: self.supplier.node.clone(), call, decode, received: Vec::new(), failure: None }
    }
}

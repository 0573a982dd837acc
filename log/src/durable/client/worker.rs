//! The thread that talks to the recorder for one durable consumer.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use fanfare::Pattern;
use fanfare::limits::EVENT_BYTES;

use super::blocking::block_on;
use super::decode::decode_batch;
use super::request::{REQUEST_RETRY_DELAY, REQUEST_TIMEOUT, wait_for_reply};
use super::state::ClientState;
use crate::durable::protocol::{Batch, HEARTBEAT_INTERVAL, Report, ServiceSupplier};
use crate::error::{Error, ErrorKind};
use crate::ids::random_id;

/// The largest block that is fetched in parts. An honest recorder's block has little beside one large event.
const MAX_BLOCK_BYTES: u64 = 2 * EVENT_BYTES as u64;

/// What the recorder has said about when to make the next exchange.
struct NextExchange {
    max_delay: Duration,
    /// If this is set, the consumer has caught up, and should also ask as soon as the log's next id is beyond
    /// this.
    caught_up_to: Option<u64>,
}

/// Makes one exchange with the recorder after another, for one member of a subscription.
#[derive(Debug)]
pub(super) struct Client {
    requests: ServiceSupplier,
    state: Arc<ClientState>,
    subscription_name: String,
    /// The subscription's pattern, which chooses among an event's subjects.
    pattern: Pattern,
    member: u64,
    /// The most events that the consumer holds.
    prefetch: usize,
}

impl Client {
    /// `requests` leads to a recorder that has accepted the subscription.
    pub fn new(
        requests: ServiceSupplier,
        subscription_name: String,
        pattern: Pattern,
        prefetch: usize,
    ) -> Self {
        Self { requests, state: Arc::default(), subscription_name, pattern, member: random_id(), prefetch }
    }

    pub fn state(&self) -> &Arc<ClientState> {
        &self.state
    }

    /// Makes exchanges until the consumer leaves or has a fatal error. Returns the client, which can then
    /// still [`unsubscribe`](Self::unsubscribe).
    pub fn run(mut self) -> Self {
        loop {
            let report = self.state.report(&self.subscription_name, self.member, self.prefetch);
            let started = Instant::now();
            match self.exchange(&report) {
                Ok(_) if report.is_leaving => return self,
                Ok(next) => self.wait_for(next),
                // The last exchange is tried only once, so that closing a consumer does not take long.
                Err(error) if report.is_leaving || is_fatal(&error) => {
                    self.state.set_fatal_error(error);
                    return self;
                }
                Err(error) => {
                    self.state.set_temporary_error(error);
                    std::thread::sleep(REQUEST_RETRY_DELAY.saturating_sub(started.elapsed()));
                }
            }
        }
    }

    /// Asks the recorder to delete the subscription.
    pub fn unsubscribe(mut self) -> Result<(), Error> {
        let reply =
            wait_for_reply(self.requests.timeout(REQUEST_TIMEOUT).unsubscribe(&self.subscription_name))?;
        reply.map_err(Error::from)
    }

    fn exchange(&mut self, report: &Report) -> Result<NextExchange, Error> {
        let reply = wait_for_reply(self.requests.timeout(REQUEST_TIMEOUT).exchange(report))?;
        let mut batch = reply?;
        self.fetch_rest_of_block(&mut batch)?;
        // A faulty recorder must neither overfill the consumer, nor make it miss its heartbeat.
        batch.items.truncate(report.room as usize);
        let max_delay = batch.next_exchange_delay.min(HEARTBEAT_INTERVAL);
        self.state.complete_exchange(report, decode_batch(&batch, &self.pattern));
        Ok(NextExchange { max_delay, caught_up_to: batch.caught_up_to })
    }

    /// Completes a block that was too large for one reply.
    fn fetch_rest_of_block(&mut self, batch: &mut Batch) -> Result<(), Error> {
        while (batch.block.len() as u64) < batch.block_size {
            let offset = batch.block.len() as u64;
            let part = wait_for_reply(self.requests.timeout(REQUEST_TIMEOUT).more(self.member, offset))?;
            if part.is_empty() || batch.block_size > MAX_BLOCK_BYTES {
                return Err(Error::new(
                    ErrorKind::Refused,
                    "the recorder did not send all of a large record",
                ));
            }
            batch.block.extend(part);
        }
        Ok(())
    }

    /// Waits until the next exchange is due, there is something to report, or the log has grown.
    fn wait_for(&mut self, next: NextExchange) {
        // The `wait` request is sent at most once, and only if there is nothing to report. If it cannot be
        // sent, the next heartbeat finds the new records.
        let mut unsent_wait = next.caught_up_to;
        let mut wait_replies = None;
        block_on(next.max_delay, |waker| {
            if self.state.poll_something_to_report(waker).is_ready() {
                return Poll::Ready(());
            }
            if let Some(seen) = unsent_wait.take() {
                wait_replies = self.requests.nonblocking().wait(self.member, seen).ok();
            }
            let Some(replies) = &mut wait_replies else { return Poll::Pending };
            let reply = pin!(replies.first_async(Duration::MAX));
            reply.poll(&mut Context::from_waker(waker)).map(drop)
        });
    }
}

/// Whether another exchange would fail in the same way: the subscription is refused or gone, or the node is
/// closed.
fn is_fatal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Closed)
}

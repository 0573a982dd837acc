//! What the application shares with a durable consumer's thread, which runs the `Client`.
//!
//! An event is *prefetched* when the client has it, and *taken* once the application has it. Its
//! acknowledgement or failure is then *unconfirmed* until the recorder has answered a report that carried it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;
use std::task::{Poll, Waker};

use fanfare::limits::EVENT_BYTES;

use super::decode::Fetched;
use crate::durable::protocol::{Failure, Report};
use crate::error::Error;
use crate::threads::lock;

/// While the prefetched payloads have more bytes than this, the client asks for no more events.
const MAX_PREFETCHED_BYTES: usize = EVENT_BYTES;

#[derive(Debug, Default)]
struct Inner {
    prefetched: VecDeque<Fetched>,
    /// The ids of the events that the application has taken, and has neither acknowledged nor failed.
    taken: BTreeSet<u64>,
    unconfirmed_acks: Vec<u64>,
    unconfirmed_failures: Vec<Failure>,
    /// Why the last exchange failed, while the client keeps trying.
    temporary_error: Option<Error>,
    /// Why the client has stopped for good.
    fatal_error: Option<Error>,
    /// Whether the application has closed the consumer, so that the next exchange is the last.
    is_leaving: bool,
    /// Wakes the application, if it waits for an event or for a confirmation.
    application_waker: Option<Waker>,
    /// Wakes the client, if it waits for something to report.
    client_waker: Option<Waker>,
}

impl Inner {
    fn is_all_confirmed(&self) -> bool {
        self.unconfirmed_acks.is_empty() && self.unconfirmed_failures.is_empty()
    }

    /// What the application gets when there is nothing for it: the fatal error, or else a wake-up later.
    fn fail_or_wait<T>(&mut self, waker: &Waker) -> Poll<Result<T, Error>> {
        self.application_waker = Some(waker.clone());
        match &self.fatal_error {
            Some(error) => Poll::Ready(Err(error.clone())),
            None => Poll::Pending,
        }
    }
}

/// The shared state. Wakers are woken only after its lock is released, because a waker can run foreign code.
#[derive(Debug, Default)]
pub(super) struct ClientState(Mutex<Inner>);

impl ClientState {
    // The application's side.

    /// Takes the next prefetched item, which the caller must then acknowledge or fail.
    pub fn poll_take(&self, waker: &Waker) -> Poll<Result<Fetched, Error>> {
        let mut inner = lock(&self.0);
        let Some(fetched) = inner.prefetched.pop_front() else {
            return inner.fail_or_wait(waker);
        };
        inner.taken.insert(fetched.id);
        Poll::Ready(Ok(fetched))
    }

    pub fn ack(&self, id: u64) {
        self.change_and_wake_client(|inner| {
            inner.taken.remove(&id);
            inner.unconfirmed_acks.push(id);
        });
    }

    pub fn fail(&self, failure: Failure) {
        self.change_and_wake_client(|inner| {
            inner.taken.remove(&failure.id);
            inner.unconfirmed_failures.push(failure);
            // The prefetched events must not overtake the failed one. The next report gives them back.
            inner.prefetched.clear();
        });
    }

    /// Is ready once the recorder has confirmed every acknowledgement and failure, or never will.
    pub fn poll_confirmed(&self, waker: &Waker) -> Poll<Result<(), Error>> {
        let mut inner = lock(&self.0);
        if inner.is_all_confirmed() {
            return Poll::Ready(Ok(()));
        }
        inner.fail_or_wait(waker)
    }

    pub fn temporary_error(&self) -> Option<Error> {
        lock(&self.0).temporary_error.clone()
    }

    /// Has the client make one last exchange, and stop.
    pub fn leave(&self) {
        self.change_and_wake_client(|inner| inner.is_leaving = true);
    }

    fn change_and_wake_client(&self, change: impl FnOnce(&mut Inner)) {
        let mut inner = lock(&self.0);
        change(&mut inner);
        let waker = inner.client_waker.take();
        drop(inner);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    // The client's side.

    /// The report for the next exchange of a consumer that may hold up to `prefetch` events.
    pub fn report(&self, name: &str, member: u64, prefetch: usize) -> Report {
        let inner = lock(&self.0);
        let mut holding: Vec<_> = inner.taken.iter().copied().collect();
        // A consumer that leaves gives back what the application has not taken.
        if !inner.is_leaving {
            holding.extend(inner.prefetched.iter().map(|fetched| fetched.id));
        }
        let prefetched_bytes: usize = inner.prefetched.iter().map(Fetched::payload_bytes).sum();
        let room =
            if prefetched_bytes > MAX_PREFETCHED_BYTES { 0 } else { prefetch.saturating_sub(holding.len()) };
        Report {
            name: name.to_owned(),
            member,
            acks: inner.unconfirmed_acks.clone(),
            failures: inner.unconfirmed_failures.clone(),
            holding,
            room: room as u32,
            is_leaving: inner.is_leaving,
        }
    }

    /// The recorder has confirmed `report`, and has answered it with the `fetched` items.
    pub fn complete_exchange(&self, report: &Report, fetched: Vec<Fetched>) {
        self.change_and_wake_application(|inner| {
            // The application has only appended to these lists since the report copied them.
            debug_assert!(inner.unconfirmed_acks.starts_with(&report.acks));
            inner.unconfirmed_acks.drain(..report.acks.len());
            inner.unconfirmed_failures.drain(..report.failures.len());
            inner.temporary_error = None;
            // The new items must not overtake an event that has failed meanwhile. The next report gives them
            // back.
            if inner.unconfirmed_failures.is_empty() {
                inner.prefetched.extend(fetched);
            }
        });
    }

    pub fn set_temporary_error(&self, error: Error) {
        self.change_and_wake_application(|inner| inner.temporary_error = Some(error));
    }

    /// The client stops. The prefetched events are dropped, since nobody could report their acknowledgements.
    pub fn set_fatal_error(&self, error: Error) {
        self.change_and_wake_application(|inner| {
            inner.fatal_error = Some(error);
            inner.prefetched = VecDeque::new();
        });
    }

    /// Is ready once the application has acknowledged or failed an event, or is leaving.
    pub fn poll_something_to_report(&self, waker: &Waker) -> Poll<()> {
        let mut inner = lock(&self.0);
        if !inner.is_all_confirmed() || inner.is_leaving {
            return Poll::Ready(());
        }
        inner.client_waker = Some(waker.clone());
        Poll::Pending
    }

    fn change_and_wake_application(&self, change: impl FnOnce(&mut Inner)) {
        let mut inner = lock(&self.0);
        change(&mut inner);
        let waker = inner.application_waker.take();
        drop(inner);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

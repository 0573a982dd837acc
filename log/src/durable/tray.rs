//! What a durable consumer's thread and its courier share.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::parcel::Handed;
use super::protocol::{Failure, Verdict, printable};
use crate::{Error, lock};

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub ready: VecDeque<Handed>,
    /// Those that the application has, and has not settled.
    pub in_hand: BTreeSet<u64>,
    /// What the recorder has not confirmed.
    pub acks: Vec<u64>,
    pub failures: Vec<Failure>,
    /// Why the last exchange failed, and why there will be no other.
    pub trouble: Option<Error>,
    pub ended: Option<Error>,
    pub is_leaving: bool,
    pub reader: Option<Waker>,
    pub courier: Option<Waker>,
}

impl Contents {
    pub fn is_confirmed(&self) -> bool {
        self.acks.is_empty() && self.failures.is_empty()
    }
}

#[derive(Debug, Default)]
pub(super) struct Tray(Mutex<Contents>);

impl Tray {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        lock(&self.0)
    }

    /// A change by the application, which the courier must look at.
    pub fn tell(&self, change: impl FnOnce(&mut Contents)) {
        let mut contents = self.lock();
        change(&mut contents);
        let courier = contents.courier.take();
        drop(contents);
        courier.into_iter().for_each(Waker::wake);
    }

    /// A change by the courier, which the application must look at.
    pub fn bring(&self, change: impl FnOnce(&mut Contents)) {
        let mut contents = self.lock();
        change(&mut contents);
        let reader = contents.reader.take();
        drop(contents);
        reader.into_iter().for_each(Waker::wake);
    }
}

/// The duty to settle one attempt. Dropping it counts as a failure.
#[derive(Debug)]
pub(super) struct Ticket {
    tray: Option<Arc<Tray>>,
    pub id: u64,
    pub attempt: u32,
}

impl Ticket {
    pub fn new(tray: &Arc<Tray>, handed: &Handed) -> Self {
        Self { tray: Some(Arc::clone(tray)), id: handed.id, attempt: handed.attempt }
    }

    pub fn ack(mut self) {
        self.settle(|contents, id| contents.acks.push(id));
    }

    pub fn fail(&mut self, reason: &str, verdict: Verdict) {
        let attempt = self.attempt;
        self.settle(|contents, id| {
            contents.failures.push(Failure { id, attempt, verdict, reason: printable(reason) });
            // They come again after it.
            contents.ready.clear();
        });
    }

    fn settle(&mut self, note: impl FnOnce(&mut Contents, u64)) {
        if let Some(tray) = self.tray.take() {
            tray.tell(|contents| {
                contents.in_hand.remove(&self.id);
                note(contents, self.id);
            });
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.fail(
            if thread::panicking() {
                "its handler panicked"
            } else {
                "it was dropped without an acknowledgement"
            },
            Verdict::Retry,
        );
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Calls `check` whenever its waker is woken, until it has a result or `timeout` is over.
pub(super) fn block_on<T>(timeout: Duration, mut check: impl FnMut(&Waker) -> Option<T>) -> Option<T> {
    thread_local!(static WAKER: Waker = Arc::new(Unpark(thread::current())).into());
    let mut started = None;
    loop {
        if let Some(result) = WAKER.with(&mut check) {
            return Some(result);
        }
        thread::park_timeout(
            timeout
                .checked_sub(started.get_or_insert_with(Instant::now).elapsed())
                .filter(|left| !left.is_zero())?,
        );
    }
}

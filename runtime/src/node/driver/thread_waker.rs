//! A [`Waker`] for a blocked thread, which may be parked or asleep on the poll set.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};

use crate::base::sync::lock;

thread_local! {
    /// Made once for each thread, so that a wait allocates nothing.
    static CURRENT: ThreadWaker = ThreadWaker::new();
}

/// Wakes one thread, and remembers having done so.
///
/// An ordinary parker would not do. A waiting thread may be taking turns, and unparking does not end a
/// sleep on the poll set.
#[derive(Debug)]
pub(super) struct ThreadWaker {
    target: Arc<Target>,
    /// `target` as a waker.
    waker: Waker,
}

#[derive(Debug)]
struct Target {
    thread: Thread,
    woken: AtomicBool,
    /// While the thread sleeps on a node's poll set, the way to end that sleep.
    interrupter: Mutex<Option<Arc<mio::Waker>>>,
}

impl Wake for Target {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        match &*lock(&self.interrupter) {
            // Waking can fail only if the kernel's counter is full, and then a wake-up is pending.
            Some(interrupter) => drop(interrupter.wake()),
            None => self.thread.unpark(),
        }
    }
}

impl ThreadWaker {
    fn new() -> Self {
        let target = Arc::new(Target {
            thread: thread::current(),
            woken: AtomicBool::new(false),
            interrupter: Mutex::new(None),
        });
        Self { waker: Waker::from(Arc::clone(&target)), target }
    }

    /// Calls `wait` once, with the waker of the calling thread.
    #[inline]
    pub fn with_current<T>(mut wait: impl FnMut(&Self) -> T) -> T {
        // A node may be dropped by another thread-local's destructor, after `CURRENT` is gone.
        CURRENT.try_with(&mut wait).unwrap_or_else(|_| wait(&Self::new()))
    }

    #[inline]
    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    pub fn thread(&self) -> &Thread {
        &self.target.thread
    }

    /// Forgets earlier wake-ups. Call this before checking the awaited condition, so that none is missed.
    #[inline]
    pub fn reset(&self) {
        self.target.woken.store(false, SeqCst);
    }

    #[inline]
    pub fn is_woken(&self) -> bool {
        self.target.woken.load(SeqCst)
    }

    /// Runs `sleep`, during which a wake-up goes to `interrupter`. `sleep` must look at
    /// [`is_woken`](Self::is_woken) first, for a wake-up that came just before.
    #[inline]
    pub fn while_polling<T>(&self, interrupter: Arc<mio::Waker>, sleep: impl FnOnce() -> T) -> T {
        *lock(&self.target.interrupter) = Some(interrupter);
        let result = sleep();
        *lock(&self.target.interrupter) = None;
        result
    }
}

//! Blocks a thread on a function that is polled with a `Waker`, so that blocking and async calls share their
//! code.

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking::Parker;

/// A thread's parker, and the waker that unparks it. They are made once, so that a wait allocates nothing.
struct ThreadParker {
    parker: Parker,
    waker: Waker,
}

impl ThreadParker {
    fn new() -> Self {
        let (parker, unparker) = parking::pair();
        Self { parker, waker: unparker.into() }
    }
}

thread_local! {
    static THREAD_PARKER: ThreadParker = ThreadParker::new();
}

/// Calls `poll` at once, and again whenever its waker is woken. Returns its result, or `None` after
/// `timeout`.
pub(super) fn block_on<T>(timeout: Duration, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    let mut wait = |ThreadParker { parker, waker }: &ThreadParker| {
        // The clock is read only if the first call has no result.
        let mut started = None;
        loop {
            if let Poll::Ready(result) = poll(waker) {
                return Some(result);
            }
            let elapsed = started.get_or_insert_with(Instant::now).elapsed();
            if elapsed >= timeout {
                return None;
            }
            parker.park_timeout(timeout - elapsed);
        }
    };
    // The caller may be another thread-local's destructor, after the parker is gone.
    THREAD_PARKER.try_with(&mut wait).unwrap_or_else(|_| wait(&ThreadParker::new()))
}

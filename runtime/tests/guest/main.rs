//! A node in somebody else's process: beside a subscriber, an executor, thread-locals and forks.

mod executors;
mod foreign;
mod fork;
#[allow(dead_code, reason = "the tests of nodes use the rest")]
#[path = "../node/support.rs"]
mod support;
mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

/// The subscriber and a fork concern the whole process, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread of its own, so that a hang fails the test.
#[track_caller]
fn must_return<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = mpsc::channel();
    thread::spawn(move || sender.send(work()).is_ok());
    result.recv_timeout(support::LONG).expect("it returns, and does not panic")
}

//! The one way by which a node calls the application's code on its own account: wakers, hooks and subscribers.
//!
//! Such code may block, panic or call the node. So it never runs on a thread that is taking a turn, and its panic
//! goes no further than the call.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

thread_local! {
    /// Where [`wake`] leaves its wakers, while this thread takes a turn.
    static POSTPONED: Cell<Option<Vec<Waker>>> = const { Cell::new(None) };
}

/// Runs `code`, and goes on if it panics. The panic hook has reported the panic by then.
pub(crate) fn contain(code: impl FnOnce()) {
    let mut result = catch_unwind(AssertUnwindSafe(code));
    // The drop of a panic's payload is foreign code too.
    while let Err(payload) = result {
        result = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}

/// Wakes a foreign `waker`, at once or after the turn that this thread is taking. The caller must hold no lock.
pub(crate) fn wake(waker: Waker) {
    match POSTPONED.try_with(Cell::take) {
        Ok(Some(mut postponed)) => {
            postponed.push(waker);
            POSTPONED.set(Some(postponed));
        }
        _ => contain(|| waker.wake()),
    }
}

/// Runs `turn`, and adds to `postponed` the foreign wakers that it would have woken.
#[inline]
pub(crate) fn postponing(postponed: &mut Vec<Waker>, turn: impl FnOnce()) {
    // A thread whose thread-locals are being destroyed cannot postpone, and wakes within its turn.
    let _ = POSTPONED.try_with(|slot| slot.set(Some(std::mem::take(postponed))));
    turn();
    if let Ok(Some(wakers)) = POSTPONED.try_with(Cell::take) {
        *postponed = wakers;
    }
}

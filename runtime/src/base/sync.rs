//! Helpers for locks and wakers.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;

/// Locks `mutex`, even if it is poisoned. No handler runs under one of this crate's locks, so a handler that
/// panics cannot leave the guarded state half changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds `waker` to `waiters`, unless they wake its task already. A future that is polled many times takes one
/// entry.
pub(crate) fn enlist(waiters: &mut Vec<Waker>, waker: &Waker) {
    if !waiters.iter().any(|waiting| waiting.will_wake(waker)) {
        waiters.push(waker.clone());
    }
}

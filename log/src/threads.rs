//! Starts threads and takes locks in the same way throughout the crate.

use std::sync::{Mutex, MutexGuard, PoisonError};

use fanfare::__support::Worker;

use crate::error::{Error, ErrorKind};

/// Locks `mutex`, even if a thread panicked while holding it.
///
/// That is safe in this crate, because the guarded data is either consistent between any two statements, or
/// is changed in a transaction that a panic rolls back.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a new thread called `name`.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Worker<T>, Error> {
    let spawned = Worker::spawn(name, work);
    spawned.map_err(|error| Error::new(ErrorKind::Io, format_args!("cannot start a thread: {error}")))
}

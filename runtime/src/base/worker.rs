//! The handle on a thread of the library, which is safe to use on that very thread and in the child of a fork.

use std::any::Any;
use std::io;
use std::thread::{self, JoinHandle};

use fanfare_multicast::Process;

/// Dropping it lets the thread go on.
#[derive(Debug)]
pub struct Worker<T> {
    /// It is taken only by `join` and `drop`.
    thread: Option<JoinHandle<T>>,
    process: Process,
}

/// Why a thread's result cannot be had.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JoinError {
    /// The thread panicked, with this message.
    Panicked(String),
    /// The thread would wait for itself.
    OwnThread,
    /// The thread runs in the parent of this process.
    Forked,
}

impl<T: Send + 'static> Worker<T> {
    /// Runs `work` on a new thread called `name`.
    pub fn spawn(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        let thread = thread::Builder::new().name(name.into()).spawn(work)?;
        Ok(Self { thread: Some(thread), process: Process::current() })
    }
}

impl<T> Worker<T> {
    /// Whether the thread runs in the parent of this process.
    pub fn is_inherited(&self) -> bool {
        self.process.is_ancestor()
    }

    /// Whether the thread has ended, or is not in this process.
    pub fn is_finished(&self) -> bool {
        self.is_inherited() || self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the thread to end.
    pub fn join(mut self) -> Result<T, JoinError> {
        if self.is_inherited() {
            return Err(JoinError::Forked);
        }
        let other = self.thread.take().filter(|handle| handle.thread().id() != thread::current().id());
        other.ok_or(JoinError::OwnThread)?.join().map_err(|payload| JoinError::Panicked(message(&*payload)))
    }
}

fn message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no message").into()
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        // In a child, the handle may by now name another thread, which dropping it would detach.
        if self.is_inherited() {
            std::mem::forget(self.thread.take());
        }
    }
}

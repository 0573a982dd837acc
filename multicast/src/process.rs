//! Tells a process from the children that it forks.
//!
//! A child shares its parent's sockets, and has a copy of its sequences, nonces and locks, but none of its threads.
//! So whatever a child did with an inherited node would hang the child or harm the parent.

use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// How many forks lie between this process and the first that asked. It changes only while a child has one thread.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The calling process.
    #[allow(unsafe_code)]
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            GENERATION.fetch_add(1, Relaxed);
        }
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| {
            if !cfg!(miri) {
                // SAFETY: the handler only changes an atomic, which is allowed in the child of a fork.
                let error = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
                assert_eq!(error, 0, "there is no memory to register a handler for forks");
            }
        });
        Self(GENERATION.load(Relaxed))
    }

    /// Whether the caller is a descendant of this process. It costs one load, and no system call.
    #[inline]
    pub fn is_ancestor(self) -> bool {
        self.0 != GENERATION.load(Relaxed)
    }
}

impl Default for Process {
    fn default() -> Self {
        Self::current()
    }
}

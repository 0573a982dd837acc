//! When a simulated thread runs: only when it is woken or its deadline passes. So a lost wake-up in the
//! library shows as a run that hangs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use super::{NEVER, SimTime};

/// Set by the waker, and cleared when the thread runs.
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// The scheduling state of one simulated thread.
pub struct SimThread {
    flag: Arc<WakeFlag>,
    /// The waker that the thread registers with the library before it waits.
    pub waker: Waker,
    /// When the thread runs even if nothing wakes it.
    pub until: SimTime,
}

impl SimThread {
    /// A thread that runs at the next opportunity.
    pub fn awake() -> Self {
        let flag = Arc::new(WakeFlag(AtomicBool::new(true)));
        Self { waker: Arc::clone(&flag).into(), flag, until: NEVER }
    }

    /// Whether the thread is to run now. If so, the wake-up and the deadline are used up.
    pub fn should_run(&mut self, now: SimTime) -> bool {
        let should_run = self.flag.0.swap(false, Relaxed) || now >= self.until;
        if should_run {
            self.until = NEVER;
        }
        should_run
    }

    /// Makes the thread run at `deadline` at the latest.
    pub fn wake_by(&mut self, deadline: SimTime) {
        self.until = self.until.min(deadline);
    }
}

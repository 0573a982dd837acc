//! A simulated thread's sleep. It runs only when it is woken, so a lost wake-up shows as a run that hangs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use super::{Moment, NEVER};

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Sleeper {
    flag: Arc<Flag>,
    pub waker: Waker,
    pub until: Moment,
}

impl Sleeper {
    pub fn awake() -> Self {
        let flag = Arc::new(Flag(AtomicBool::new(true)));
        Self { waker: Arc::clone(&flag).into(), flag, until: NEVER }
    }

    /// Whether the thread is to run now. It sets its next deadline itself.
    pub fn rises(&mut self, now: Moment) -> bool {
        let rises = self.flag.0.swap(false, Relaxed) || now >= self.until;
        if rises {
            self.until = NEVER;
        }
        rises
    }

    pub fn wake_by(&mut self, deadline: Moment) {
        self.until = self.until.min(deadline);
    }
}

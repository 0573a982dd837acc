//! Lets one thread wait for several nodes.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Wake;
use std::time::Duration;

use crate::base::sync::lock;

#[derive(Debug, Default)]
pub(super) struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Bell {
    /// Returns at once if it has rung since the last wait.
    pub fn wait(&self, timeout: Duration) {
        let waited = self.ringing.wait_timeout_while(lock(&self.has_rung), timeout, |has_rung| !*has_rung);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if !std::mem::replace(&mut *lock(&self.has_rung), true) {
            self.ringing.notify_one();
        }
    }
}

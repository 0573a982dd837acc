//! Turns Ctrl-C and SIGTERM into a request to stop. A second signal ends the process at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::exit::Failure;

/// The longest that a wait may last before it looks at [`Stop::requested`] again.
pub const GLANCE: Duration = Duration::from_millis(100);

/// Whether the user has asked the command to stop.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn on_signals() -> Result<Self, Failure> {
        let stop = Self::default();
        for signal in [SIGINT, SIGTERM] {
            // Handlers run in this order, so the first one sees only an earlier signal.
            flag::register_conditional_default(signal, Arc::clone(&stop.0))
                .and_then(|_| flag::register(signal, Arc::clone(&stop.0)))
                .map_err(|error| Failure::failed(format_args!("cannot handle signals: {error}")))?;
        }
        Ok(stop)
    }

    pub fn requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Sleeps until `due`, or until a stop is requested.
    pub fn sleep_until(&self, due: Instant) {
        while !self.requested()
            && let Some(left) = due.checked_duration_since(Instant::now())
        {
            thread::sleep(left.min(GLANCE));
        }
    }
}

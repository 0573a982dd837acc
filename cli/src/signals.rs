//! Turns Ctrl-C and SIGTERM into a request to stop. A second Ctrl-C ends the process at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::exit::Failure;

/// The longest that a wait may last before [`Stop::requested`] is checked again. A signal only sets a flag
/// and wakes nobody, so every long wait is cut into pieces of this length.
pub const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Whether the user has asked the command to stop.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Installs the signal handlers.
    pub fn on_signals() -> Result<Self, Failure> {
        let stop = Self::default();
        // The first handler ends the process if the flag is set. Handlers run in the order of their
        // registration, so it sees only the flag of an earlier signal. A second SIGTERM forces nothing,
        // because the program `timeout` sends one to the process and another to its process group.
        flag::register_conditional_default(SIGINT, Arc::clone(&stop.0))
            .and_then(|_| flag::register(SIGINT, Arc::clone(&stop.0)))
            .and_then(|_| flag::register(SIGTERM, Arc::clone(&stop.0)))
            .map_err(|error| Failure::failed(format_args!("cannot handle signals: {error}")))?;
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
            thread::sleep(left.min(STOP_CHECK_INTERVAL));
        }
    }
}

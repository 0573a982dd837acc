//! Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop. A second Ctrl-C ends the process at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::exit::Failure;

/// The longest that a wait may last before [`Stop::requested`] is checked again. A signal only sets a flag
/// and wakes nobody, so every long wait is cut into pieces of this length.
pub const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// What a shell reports of a process that SIGINT has ended.
const INTERRUPTED: i32 = 128 + SIGINT;

/// Whether the user has asked the command to stop.
#[derive(Debug, Clone, Default)]
pub struct Stop {
    is_signalled: Arc<AtomicBool>,
    /// When the signal was first noticed.
    noticed: Arc<OnceLock<Instant>>,
    /// For how long after that the request does not count yet.
    grace: Duration,
}

impl Stop {
    /// Installs the signal handlers.
    pub fn on_signals() -> Result<Self, Failure> {
        let stop = Self::default();
        stop.register().map_err(|error| Failure::failed(format_args!("cannot handle signals: {error}")))?;
        Ok(stop)
    }

    fn register(&self) -> io::Result<()> {
        let flag = || Arc::clone(&self.is_signalled);
        // The first handler ends the process if the flag is set. Handlers run in the order of their registration, so it sees
        // only the flag of an earlier signal. A second SIGTERM forces nothing, because the program `timeout` sends one to the
        // process and another to its process group.
        if std::process::id() == 1 {
            // The kernel does not let a signal end the first process of a container.
            flag::register_conditional_shutdown(SIGINT, INTERRUPTED, flag())?;
        } else {
            flag::register_conditional_default(SIGINT, flag())?;
        }
        flag::register(SIGINT, flag())?;
        flag::register(SIGTERM, flag())?;
        if !is_hangup_ignored() {
            flag::register(SIGHUP, flag())?;
        }
        Ok(())
    }

    /// The same request, which counts only `grace` after the signal.
    pub fn after(&self, grace: Duration) -> Self {
        Self { grace, ..self.clone() }
    }

    pub fn requested(&self) -> bool {
        self.is_signalled.load(Ordering::Relaxed)
            && self.noticed.get_or_init(Instant::now).elapsed() >= self.grace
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

/// Whether the process was started to outlive its terminal, as by `nohup`.
#[allow(unsafe_code, reason = "no safe call reads what a signal does")]
fn is_hangup_ignored() -> bool {
    // SAFETY: a `sigaction` is plain data, so zeros are a valid one. With no new action, the call only fills in the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

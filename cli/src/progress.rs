//! Shows on a terminal how far long work has got.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Quick work shows nothing.
const AFTER: Duration = Duration::from_millis(500);
const EVERY: Duration = Duration::from_millis(100);
const ERASE: &str = "\r\x1b[K";

/// One line on standard error, which is erased when this is dropped.
#[derive(Debug)]
pub struct Progress {
    work: &'static str,
    /// `None` if it shows nothing.
    due: Option<Instant>,
    is_shown: bool,
}

impl Progress {
    /// With `prints`, the work writes to standard output, and on a terminal that is its progress.
    pub fn new(work: &'static str, prints: bool) -> Self {
        let is_wanted = io::stderr().is_terminal() && !(prints && io::stdout().is_terminal());
        Self { work, due: is_wanted.then(|| Instant::now() + AFTER), is_shown: false }
    }

    /// `share` is from 0 to 1.
    #[inline]
    pub fn show(&mut self, share: f64) {
        if self.due.is_some_and(|due| Instant::now() >= due) {
            (self.due, self.is_shown) = (Some(Instant::now() + EVERY), true);
            // The cursor goes back, so that a warning overwrites the line.
            let _ = write!(io::stderr(), "{ERASE}{} {:.0}%\r", self.work, share * 100.0);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let _ = self.is_shown.then(|| io::stderr().write_all(ERASE.as_bytes()));
    }
}

//! Shows on a terminal how far long work has got.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// Work that ends within this time shows no progress.
const FIRST_UPDATE_DELAY: Duration = Duration::from_millis(500);
const UPDATE_INTERVAL: Duration = Duration::from_millis(100);
/// Moves the cursor to the start of the line, and erases the line.
const ERASE_LINE: &str = "\r\x1b[K";

/// A percentage on one line of standard error. Dropping the value erases the line.
#[derive(Debug)]
pub struct Progress {
    /// The word before the percentage, such as "deleting".
    activity: &'static str,
    /// When the line may next be written. With `None`, the line is never written.
    next_update: Option<Instant>,
    is_shown: bool,
}

impl Progress {
    /// Shows progress if standard error is a terminal.
    pub fn new(activity: &'static str) -> Self {
        let mut progress = Self::hidden(activity);
        if io::stderr().is_terminal() {
            progress.next_update = Some(Instant::now() + FIRST_UPDATE_DELAY);
        }
        progress
    }

    /// For work that prints to standard output. If that is a terminal, the output itself shows the progress.
    pub fn beside_output(activity: &'static str) -> Self {
        if io::stdout().is_terminal() { Self::hidden(activity) } else { Self::new(activity) }
    }

    fn hidden(activity: &'static str) -> Self {
        Self { activity, next_update: None, is_shown: false }
    }

    /// Updates the line if an update is due. `share` is the part of the work that is done, from 0 to 1.
    #[inline]
    pub fn show(&mut self, share: f64) {
        if self.next_update.is_some_and(|due| Instant::now() >= due) {
            self.next_update = Some(Instant::now() + UPDATE_INTERVAL);
            self.is_shown = true;
            // The cursor goes back to the start, so that a warning overwrites the line.
            let _ = write!(io::stderr(), "{ERASE_LINE}{} {:.0}%\r", self.activity, share * 100.0);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}

//! Prints messages and warnings on standard error, including the notices of a node.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fanfare::{Node, Notice};
use serde::Serialize;

use crate::envelope;
use crate::exit::Failure;
use crate::table::escaped;

/// The most warnings that are printed in a second. More would scroll past unread, so they are only counted.
const MAX_WARNINGS_PER_SECOND: u64 = 10;

/// Writes a line on standard error in one piece, so that processes can share a terminal. The text is escaped,
/// because it may quote the user or another process.
pub fn say(line: impl Display) {
    let line = escaped(&line.to_string());
    // With standard error closed there is nobody to tell.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Writes a warning on standard error. In a flood of them most are only counted.
pub fn warn(warning: impl Display) {
    let mut throttle = throttle();
    if throttle.admits(Instant::now()) {
        throttle.mention_skipped();
        say(format_args!("warning: {warning}"));
    }
}

/// Tells the user how many warnings have been left out, if any have.
pub fn mention_skipped() {
    throttle().mention_skipped();
}

fn throttle() -> MutexGuard<'static, Throttle> {
    static THROTTLE: LazyLock<Mutex<Throttle>> = LazyLock::new(|| Mutex::new(Throttle::new(Instant::now())));
    THROTTLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes the line of JSON with which `--stats` ends standard error.
pub fn print_counters(counters: &impl Serialize) {
    let mut line = Vec::new();
    envelope::print_json(&mut line, counters).expect("counters are named numbers");
    let _ = io::stderr().write_all(&line);
}

/// Starts a thread that prints the node's warnings, and ends when the node has shut down.
pub fn print(node: &Node) -> Result<JoinHandle<()>, Failure> {
    let notices = node.notices();
    let work = move || notices.filter(is_worth_printing).for_each(warn);
    thread::Builder::new().name("notices".to_owned()).spawn(work).map_err(Failure::thread)
}

fn is_worth_printing(notice: &Notice) -> bool {
    match notice {
        // The supplier's close reports the same events, as the command's failure.
        Notice::Unsynced { .. } => false,
        Notice::Loss { loss, .. } if is_durable_protocol(loss.subject()) => false,
        Notice::SlowConsumer { subject, .. } if is_durable_protocol(subject) => false,
        _ => notice.is_warning(),
    }
}

/// Whether `subject` carries the requests of durable consumers to a recorder. A durable consumer repeats its
/// requests, so trouble on such a subject loses no event.
fn is_durable_protocol(subject: &str) -> bool {
    subject.starts_with("_fanfare.log.") && subject != fanfare_log::EVENTS_SUBJECT
}

/// Limits the warnings to [`MAX_WARNINGS_PER_SECOND`].
struct Throttle {
    second_start: Instant,
    /// The warnings that were admitted since `second_start`.
    admitted: u64,
    /// The warnings that were refused, and not yet mentioned to the user.
    skipped: u64,
}

impl Throttle {
    fn new(now: Instant) -> Self {
        Self { second_start: now, admitted: 0, skipped: 0 }
    }

    /// Counts a warning, and returns whether to print it.
    fn admits(&mut self, now: Instant) -> bool {
        if now - self.second_start >= Duration::from_secs(1) {
            self.second_start = now;
            self.admitted = 0;
        }
        if self.admitted >= MAX_WARNINGS_PER_SECOND {
            self.skipped += 1;
            return false;
        }
        self.admitted += 1;
        true
    }

    /// Tells the user how many warnings were left out, if any were.
    fn mention_skipped(&mut self) {
        if self.skipped > 0 {
            say(format_args!("warning: {} more warnings are not shown", self.skipped));
            self.skipped = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_warnings_is_cut_short_and_counted_until_the_next_second() {
        let start = Instant::now();
        let mut throttle = Throttle::new(start);
        assert_eq!((0..100).filter(|_| throttle.admits(start)).count(), 10);
        assert_eq!(throttle.skipped, 90);
        assert!(throttle.admits(start + Duration::from_secs(1)));
    }
}

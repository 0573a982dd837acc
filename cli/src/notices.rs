//! Prints warnings on standard error, the node's among them.

use std::fmt::Display;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fanfare::{Node, Notice};

use crate::exit::Failure;

/// More than this would scroll past unread.
const WARNINGS_PER_SECOND: u64 = 10;

/// Writes a line on standard error in one piece, so that processes can share a terminal.
pub fn say(line: impl Display) {
    // With standard error closed there is nobody to tell.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(warning: impl Display) {
    say(format_args!("warning: {}", crate::table::shown(&warning.to_string())));
}

/// Starts a thread that prints the node's warnings, and ends when the node has shut down.
pub fn print(node: &Node) -> Result<JoinHandle<()>, Failure> {
    let notices = node.notices();
    let work = move || {
        let mut throttle = Throttle::new(Instant::now());
        for notice in notices.filter(is_worth_printing) {
            if throttle.admits(Instant::now()) {
                mention_skipped(&mut throttle);
                warn(notice);
            }
        }
        mention_skipped(&mut throttle);
    };
    thread::Builder::new().name("notices".to_owned()).spawn(work).map_err(Failure::thread)
}

fn is_worth_printing(notice: &Notice) -> bool {
    // A durable consumer repeats its requests, so no event is lost with them.
    let is_request =
        |subject: &str| subject.starts_with("_fanfare.log.") && subject != fanfare_log::EVENTS_SUBJECT;
    match notice {
        // A close has the same to say.
        Notice::Unsynced { .. } => false,
        Notice::Loss { loss, .. } if is_request(loss.subject()) => false,
        Notice::SlowConsumer { subject, .. } if is_request(subject) => false,
        _ => notice.is_warning(),
    }
}

fn mention_skipped(throttle: &mut Throttle) {
    match std::mem::take(&mut throttle.skipped) {
        0 => {}
        skipped => warn(format_args!("{skipped} more warnings are not shown")),
    }
}

struct Throttle {
    second: Instant,
    admitted: u64,
    skipped: u64,
}

impl Throttle {
    fn new(now: Instant) -> Self {
        Self { second: now, admitted: 0, skipped: 0 }
    }

    fn admits(&mut self, now: Instant) -> bool {
        if now - self.second >= Duration::from_secs(1) {
            (self.second, self.admitted) = (now, 0);
        }
        let admits = self.admitted < WARNINGS_PER_SECOND;
        *if admits { &mut self.admitted } else { &mut self.skipped } += 1;
        admits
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

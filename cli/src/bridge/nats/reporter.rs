//! What the bridge has carried and what it could not: its counters, its warnings and its exit code.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::exit::Failure;
use crate::notices;

/// The most warnings in one [`WARNING_INTERVAL`]. More would scroll past unread.
const MAX_WARNINGS: usize = 20;

/// The least time between two warnings with the same text.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// What `--stats` prints. The names of the fields are the keys of its JSON.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counters {
    /// Events that were written to NATS, or that JetStream has stored.
    pub exported: u64,
    /// Events that were passed on to the domain.
    pub imported: u64,
    /// Events that were left out because they had been where they were going.
    pub echoes: u64,
    /// Events that came from NATS again, and were left out.
    pub repeats: u64,
    /// Events that are missing, from the domain or from another bridge.
    pub lost: u64,
    /// Events that NATS cannot carry, or the domain cannot.
    pub refused: u64,
    /// Messages, and events of the domain, that could not be read.
    pub invalid: u64,
    /// Messages of core NATS that there was no room for.
    pub dropped: u64,
    /// Messages that left the stream before they were read.
    pub removed: u64,
    /// Events that were still waiting for NATS at the end.
    pub unsent: u64,
    /// Messages that were sent to JetStream again.
    pub resent: u64,
    /// Breaks of the connection to NATS.
    pub disconnections: u64,
}

/// Collects counters and warnings from both directions and from the connection, on any thread.
#[derive(Debug, Default)]
pub struct Reporter(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    counters: Counters,
    /// The first sign of a loss that cannot be counted.
    possible_loss: Option<String>,
    /// The warnings of the last [`WARNING_INTERVAL`].
    recent_warnings: Vec<Warning>,
    /// How many warnings were over [`MAX_WARNINGS`], and have not been mentioned yet.
    skipped_warnings: u64,
}

#[derive(Debug)]
struct Warning {
    text: String,
    printed_at: Instant,
}

/// Makes text from the network safe and short enough for a terminal.
pub fn printable(text: impl Display) -> String {
    fanfare::__support::printable(&text.to_string())
}

impl Reporter {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut self.lock().counters);
    }

    /// Counts lost events. The sum saturates, because a message's headers can claim any number.
    pub fn count_lost(&self, events: u64) {
        self.count(|counters| counters.lost = counters.lost.saturating_add(events));
    }

    pub fn counters(&self) -> Counters {
        self.lock().counters
    }

    /// Notes that events may be missing, and nobody knows how many. The first such cause is in the last
    /// message.
    pub fn note_possible_loss(&self, cause: impl Display) {
        self.lock().possible_loss.get_or_insert_with(|| printable(cause));
    }

    /// Notes a possible loss, and warns of it at once in the same words.
    pub fn warn_of_possible_loss(&self, cause: impl Display) {
        self.warn(&cause);
        self.note_possible_loss(cause);
    }

    /// Prints a warning, unless it is a repeat or one of a flood.
    pub fn warn(&self, warning: impl Display) {
        let text = printable(warning);
        let mut state = self.lock();
        state.recent_warnings.retain(|recent| recent.printed_at.elapsed() < WARNING_INTERVAL);
        if state.recent_warnings.iter().any(|recent| recent.text == text) {
            return;
        }
        if state.recent_warnings.len() == MAX_WARNINGS {
            state.skipped_warnings += 1;
            return;
        }
        state.mention_skipped_warnings();
        notices::warn(&text);
        state.recent_warnings.push(Warning { text, printed_at: Instant::now() });
    }

    /// Ends the run's warnings, and fails with exit code 3 unless every event crossed.
    pub fn finish(&self) -> Result<(), Failure> {
        let mut state = self.lock();
        state.mention_skipped_warnings();
        let Counters { lost, refused, invalid, dropped, removed, unsent, .. } = state.counters;
        let mut causes = Vec::new();
        for (count, what_happened) in [
            (lost, "events were lost"),
            (refused, "events were refused"),
            (invalid, "messages or events could not be read"),
            (dropped, "messages were dropped"),
            (removed, "messages left the stream unread"),
            (unsent, "events may not have reached NATS"),
        ] {
            if count > 0 {
                causes.push(format!("{count} {what_happened}"));
            }
        }
        causes.extend(state.possible_loss.clone());
        if causes.is_empty() { Ok(()) } else { Err(Failure::incomplete(causes.join("; "))) }
    }
}

impl State {
    fn mention_skipped_warnings(&mut self) {
        if self.skipped_warnings > 0 {
            notices::warn(format_args!("{} more warnings are not shown", self.skipped_warnings));
            self.skipped_warnings = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_the_network_cannot_control_a_terminal_or_fill_it() {
        assert_eq!(printable("\"é\"\x1b[2J\u{9b}\n\u{202e}"), r#""é"\u{1b}[2J\u{9b}\n\u{202e}"#);
        assert_eq!(printable("x".repeat(1 << 20)).len(), 1024);
    }

    #[test]
    fn only_what_is_missing_makes_a_run_incomplete() {
        let reporter = Reporter::default();
        reporter.count(|counters| *counters = Counters { resent: 1, echoes: 1, repeats: 1, ..*counters });
        assert_eq!(reporter.finish(), Ok(()));
        reporter.count_lost(2);
        reporter.note_possible_loss("it broke");
        assert_eq!(reporter.finish(), Err(Failure::incomplete("2 events were lost; it broke")));
    }
}

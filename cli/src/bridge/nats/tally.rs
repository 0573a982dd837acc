//! What the bridge has carried and what it could not: its counters, its warnings and its exit code.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::exit::Failure;
use crate::notices;

/// More than this in a [`QUIET`] time would scroll past unread.
const WARNINGS: usize = 20;

/// How long a warning is not repeated.
const QUIET: Duration = Duration::from_secs(10);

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
    pub disconnections: u64,
}

#[derive(Debug, Default)]
pub struct Tally(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    counters: Counters,
    /// The first sign of a loss that cannot be counted.
    doubt: Option<String>,
    recent: Vec<(Instant, String)>,
    skipped: u64,
}

/// Makes text from the network safe and short enough for a terminal.
pub fn printable(text: impl Display) -> String {
    fanfare::__support::printable(&text.to_string())
}

impl Tally {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut self.lock().counters);
    }

    /// Counts lost events, of which a label can claim any number.
    pub fn lose(&self, events: u64) {
        self.count(|counters| counters.lost = counters.lost.saturating_add(events));
    }

    pub fn counters(&self) -> Counters {
        self.lock().counters
    }

    /// Notes that events may be missing, and nobody knows how many.
    pub fn doubt(&self, cause: impl Display) {
        self.lock().doubt.get_or_insert_with(|| printable(cause));
    }

    /// Prints a warning, unless it is a repeat or one of a flood.
    pub fn warn(&self, warning: impl Display) {
        let (warning, mut state) = (printable(warning), self.lock());
        state.recent.retain(|(at, _)| at.elapsed() < QUIET);
        if state.recent.iter().any(|(_, said)| *said == warning) {
            return;
        }
        if state.recent.len() == WARNINGS {
            state.skipped += 1;
            return;
        }
        state.mention_skipped();
        notices::warn(&warning);
        state.recent.push((Instant::now(), warning));
    }

    /// Whether everything crossed.
    pub fn judge(&self) -> Result<(), Failure> {
        let mut state = self.lock();
        state.mention_skipped();
        let Counters { lost, refused, invalid, dropped, removed, unsent, .. } = state.counters;
        let counted = [
            (lost, "events were lost"),
            (refused, "events were refused"),
            (invalid, "messages or events could not be read"),
            (dropped, "messages were dropped"),
            (removed, "messages left the stream unread"),
            (unsent, "events may not have reached NATS"),
        ];
        let counted = counted.iter().filter(|(count, _)| *count > 0);
        let faults: Vec<_> =
            counted.map(|(count, fate)| format!("{count} {fate}")).chain(state.doubt.clone()).collect();
        if faults.is_empty() { Ok(()) } else { Err(Failure::incomplete(faults.join("; "))) }
    }
}

impl State {
    fn mention_skipped(&mut self) {
        match std::mem::take(&mut self.skipped) {
            0 => {}
            skipped => notices::warn(format_args!("{skipped} more warnings are not shown")),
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
        let tally = Tally::default();
        tally.count(|counters| (counters.resent, counters.echoes, counters.repeats) = (1, 1, 1));
        assert_eq!(tally.judge(), Ok(()));
        tally.lose(2);
        tally.doubt("it broke");
        assert_eq!(tally.judge(), Err(Failure::incomplete("2 events were lost; it broke")));
    }
}

//! Copies a node's notices to `tracing`, at a limited rate and on a thread that has nothing else to do.
//!
//! A subscriber is foreign code, and may block for as long as it likes. So a notice only leaves a line here.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use fanfare_multicast::Time;
use tracing::level_filters::LevelFilter;

use crate::base::foreign;
use crate::base::sync::lock;

/// The most warnings in one second, and also the most other lines, so that a peer cannot flood the application's log.
const MAX_LINES_PER_SECOND: u32 = 20;
/// The most lines that wait for a slow subscriber. Later ones are only counted.
const MAX_WAITING_LINES: usize = 256;
/// How long a shutdown waits for the subscriber to take the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Debug)]
enum Line {
    Warning(String),
    Detail(String),
}

#[derive(Debug, Default)]
struct State {
    lines: VecDeque<Line>,
    /// How many lines have found no room.
    dropped: u64,
    /// Whether a thread is in the subscriber.
    is_writing: bool,
    is_closed: bool,
    /// When the current second began.
    second_start: Time,
    /// How many warnings came in the current second.
    warnings: u32,
    /// How many other lines came in it. They are counted apart, so that they cannot crowd out warnings.
    details: u32,
}

#[derive(Debug, Default)]
pub(super) struct Tracer {
    state: Mutex<State>,
    changed: Condvar,
}

impl Tracer {
    /// Leaves a line to be written, unless it is over the rate or of no interest. Returns whether it has.
    pub fn add(&self, text: impl Display, is_warning: bool, now: Time) -> bool {
        if !is_warning && LevelFilter::current() < LevelFilter::DEBUG {
            return false;
        }
        let state = &mut *lock(&self.state);
        if now.since(state.second_start) >= Duration::from_secs(1) {
            (state.second_start, state.warnings, state.details) = (now, 0, 0);
        }
        let count = if is_warning { &mut state.warnings } else { &mut state.details };
        *count = count.saturating_add(1);
        let line = match (is_warning, count.saturating_sub(MAX_LINES_PER_SECOND)) {
            (true, 0) => Line::Warning(text.to_string()),
            (true, 1) => Line::Warning("more notices this second are not logged".into()),
            (false, 0) => Line::Detail(text.to_string()),
            _ => return false,
        };
        if state.lines.len() < MAX_WAITING_LINES {
            state.lines.push_back(line);
        } else {
            state.dropped += 1;
        }
        self.changed.notify_all();
        true
    }

    /// Gives the subscriber the lines that wait, unless a call is doing that already.
    pub fn write_waiting(&self) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.is_writing, true) {
            return;
        }
        while let Some(line) = state.next_line() {
            drop(state);
            foreign::contain(|| match line {
                Line::Warning(text) => tracing::warn!("{text}"),
                Line::Detail(text) => tracing::debug!("{text}"),
            });
            state = lock(&self.state);
        }
        state.is_writing = false;
        self.changed.notify_all();
    }

    /// The body of the thread, which ends with the node.
    pub fn run(&self) {
        loop {
            let is_idle = |state: &mut State| state.lines.is_empty() && !state.is_closed;
            let state =
                self.changed.wait_while(lock(&self.state), is_idle).unwrap_or_else(PoisonError::into_inner);
            if state.lines.is_empty() {
                return;
            }
            drop(state);
            self.write_waiting();
        }
    }

    /// Has the thread end, and gives it a little time for the last lines, since the process may be about to exit.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        self.changed.notify_all();
        let is_busy = |state: &mut State| state.is_writing || !state.lines.is_empty();
        drop(self.changed.wait_timeout_while(state, FLUSH_TIMEOUT, is_busy));
    }
}

impl State {
    fn next_line(&mut self) -> Option<Line> {
        self.lines.pop_front().or_else(|| match std::mem::take(&mut self.dropped) {
            0 => None,
            count => Some(Line::Warning(format!("{count} notices came too fast for the subscriber"))),
        })
    }
}

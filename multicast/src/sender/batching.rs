//! Decides when appended records leave: at once, or together with those that follow.

use std::time::Duration;

use crate::{Sequence, Time};

/// This many records in a row, each hard on the heels of a send, make a burst.
const STREAK: u8 = 2;
/// A record is hard on the heels of a send if it follows within half of what the send took, and
/// within these bounds.
const MIN_GAP: Duration = Duration::from_micros(1);
const MAX_GAP: Duration = Duration::from_micros(10);
/// The appender cannot say that a burst has ended, so a timer looks. It looks less often while the
/// appender fills whole bursts, because each look is a wake-up.
const FIRST_LOOK: Duration = Duration::from_micros(25);
const LAST_LOOK: Duration = Duration::from_micros(400);

/// Explicit batching: records wait until there are this many, or the first has waited this long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Batch {
    /// The most records in a batch.
    pub records: u64,
    /// The longest wait.
    pub delay: Duration,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// The appender reports every record.
    Idle { streak: u8 },
    /// The appender reports only full bursts. `filled` says that it has since the last look.
    Burst { looked: Time, pause: Duration, seen: Sequence, filled: bool },
    /// An explicit batch is open.
    Held { until: Time, full: Sequence },
}

#[derive(Debug)]
pub(super) struct Batching {
    explicit: Option<Batch>,
    state: State,
    last_send_ended: Option<Time>,
    gap: Duration,
    /// The first record that was not flushed.
    flushed: Sequence,
}

impl Batching {
    pub fn new(explicit: Option<Batch>) -> Self {
        Self {
            explicit,
            state: State::Idle { streak: 0 },
            last_send_ended: None,
            gap: MIN_GAP,
            flushed: Sequence::FIRST,
        }
    }

    /// Records before `next` were appended. Returns whether to send all of them now.
    pub fn appended(&mut self, now: Time, next: Sequence) -> bool {
        match (&mut self.state, self.explicit) {
            (State::Burst { filled, .. }, _) => *filled = true,
            (State::Held { .. }, _) => {}
            (State::Idle { .. }, Some(batch)) => {
                self.state = State::Held { until: now + batch.delay, full: self.flushed + batch.records };
            }
            (State::Idle { streak }, None) => {
                let close = self.last_send_ended.is_some_and(|ended| now.since(ended) < self.gap);
                *streak = if close { *streak + 1 } else { 0 };
                if *streak < STREAK {
                    return true;
                }
                self.state = State::Burst { looked: now, pause: FIRST_LOOK, seen: next, filled: false };
            }
        }
        matches!(self.state, State::Held { until, full } if next >= full || now >= until)
    }

    /// The appender's thread spent from `started` to `ended` on a send.
    pub fn sent(&mut self, started: Time, ended: Time) {
        self.last_send_ended = Some(ended);
        if matches!(self.state, State::Idle { .. }) {
            self.gap = (ended.since(started) / 2).clamp(MIN_GAP, MAX_GAP);
        }
    }

    /// The timer fired, and `next` is the next record. Returns whether to send everything now.
    pub fn look(&mut self, now: Time, next: Sequence) -> bool {
        match self.state {
            _ if now < self.deadline() => false,
            State::Burst { pause, filled: true, .. } => {
                self.state = State::Burst {
                    looked: now,
                    pause: (pause * 2).min(LAST_LOOK),
                    seen: next,
                    filled: false,
                };
                false
            }
            State::Burst { looked, seen, .. } => {
                let records = u32::try_from(next.since(seen)).unwrap_or(u32::MAX);
                self.state = if self.gap * records > now.since(looked) {
                    State::Burst { looked: now, pause: FIRST_LOOK, seen: next, filled: false }
                } else {
                    State::Idle { streak: 0 }
                };
                true
            }
            State::Idle { .. } | State::Held { .. } => true,
        }
    }

    /// Records before `next` are on their way, which closes an explicit batch.
    pub fn flushed(&mut self, next: Sequence) {
        self.flushed = next;
        if self.explicit.is_some() {
            self.state = State::Idle { streak: 0 };
        }
    }

    /// The appender has said that its burst is over.
    pub fn end_burst(&mut self) {
        self.state = State::Idle { streak: 0 };
    }

    /// Whether records are waiting for a burst to end, rather than for an explicit batch.
    pub fn is_bursting(&self) -> bool {
        matches!(self.state, State::Burst { .. })
    }

    /// The sequence at which the appender must report, or `None` if it must report every record.
    pub fn report_at(&self) -> Option<Sequence> {
        match self.state {
            State::Idle { .. } => None,
            State::Burst { .. } => Some(Sequence::MAX),
            State::Held { full, .. } => Some(full),
        }
    }

    pub fn deadline(&self) -> Time {
        match self.state {
            State::Idle { .. } => Time::NEVER,
            State::Burst { looked, pause, .. } => looked + pause,
            State::Held { until, .. } => until,
        }
    }
}

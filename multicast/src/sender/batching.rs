//! Decides when appended records leave: at once, or together with those that follow.
//!
//! On a quiet stream the appender reports each record, and the record leaves at once. Records that follow
//! closely on a send start a *burst*, in which the appender reports only when it has filled a whole system
//! call. The appender cannot know that a record is the last of its burst, so a timer checks whether the burst
//! has ended.
//!
//! A user can choose explicit batches instead, with a size and a delay.

use std::time::Duration;

use crate::ids::Sequence;
use crate::time::Time;

/// This many records in a row, each close behind a send, start a burst.
const BURST_STREAK: u8 = 2;
/// A record is close behind a send if it follows within half of the time that the send took, kept within
/// these bounds. The appender then spends most of its time on sending, which batching saves.
const MIN_BURST_GAP: Duration = Duration::from_micros(1);
const MAX_BURST_GAP: Duration = Duration::from_micros(10);
/// The interval of the timer that checks for the end of a burst. Each check is a wake-up, so the interval
/// doubles from the first of these to the second while the appender keeps reporting.
const MIN_CHECK_INTERVAL: Duration = Duration::from_micros(25);
const MAX_CHECK_INTERVAL: Duration = Duration::from_micros(400);

/// Explicit batching: records wait until there are `records` of them, or the first has waited for `delay`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Batch {
    /// The most records in a batch.
    pub records: u64,
    /// The longest wait.
    pub delay: Duration,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// No record is held back, and the appender reports every record.
    Idle {
        /// How many records in a row came close behind a send.
        streak: u8,
    },
    /// The appender reports only when it has filled a system call.
    Burst {
        /// When the burst began, or was last checked.
        checked_at: Time,
        check_interval: Duration,
        /// The sequence of the next record at `checked_at`.
        next_at_check: Sequence,
        /// Whether the appender has reported since `checked_at`.
        has_reported: bool,
    },
    /// An explicit batch is open.
    Held {
        until: Time,
        /// The sequence of the first record that does not fit in the batch.
        full_at: Sequence,
    },
}

impl State {
    const IDLE: Self = Self::Idle { streak: 0 };

    fn burst(now: Time, check_interval: Duration, next: Sequence) -> Self {
        Self::Burst { checked_at: now, check_interval, next_at_check: next, has_reported: false }
    }
}

#[derive(Debug)]
pub(super) struct Batching {
    explicit: Option<Batch>,
    state: State,
    last_send_ended: Option<Time>,
    /// Records that come at shorter distances than this belong to a burst.
    burst_gap: Duration,
    /// The first record that was not flushed, with which the next explicit batch begins.
    unflushed: Sequence,
}

impl Batching {
    pub fn new(explicit: Option<Batch>) -> Self {
        Self {
            explicit,
            state: State::IDLE,
            last_send_ended: None,
            burst_gap: MIN_BURST_GAP,
            unflushed: Sequence::FIRST,
        }
    }

    /// Notes that the records before `next` were appended. Returns whether to flush all of them now.
    pub fn on_append(&mut self, now: Time, next: Sequence) -> bool {
        match (&mut self.state, self.explicit) {
            (State::Burst { has_reported, .. }, _) => *has_reported = true,
            (State::Held { .. }, _) => {}
            (State::Idle { .. }, Some(batch)) => {
                self.state =
                    State::Held { until: now + batch.delay, full_at: self.unflushed + batch.records };
            }
            (State::Idle { streak }, None) => {
                let is_close = self.last_send_ended.is_some_and(|ended| now.since(ended) < self.burst_gap);
                *streak = if is_close { *streak + 1 } else { 0 };
                if *streak < BURST_STREAK {
                    return true;
                }
                self.state = State::burst(now, MIN_CHECK_INTERVAL, next);
            }
        }
        matches!(self.state, State::Held { until, full_at } if next >= full_at || now >= until)
    }

    /// Notes that the appender's thread spent from `started` to `ended` on a send.
    pub fn on_send(&mut self, started: Time, ended: Time) {
        self.last_send_ended = Some(ended);
        // Only the send of a single record shows what batching would save.
        if self.is_idle() {
            self.burst_gap = (ended.since(started) / 2).clamp(MIN_BURST_GAP, MAX_BURST_GAP);
        }
    }

    /// Handles the timer, if it is due. `next` is the next record. Returns whether to flush everything now.
    pub fn on_timer(&mut self, now: Time, next: Sequence) -> bool {
        if now < self.deadline() {
            return false;
        }
        match self.state {
            // The appender is sending by itself.
            State::Burst { check_interval, has_reported: true, .. } => {
                self.state = State::burst(now, (check_interval * 2).min(MAX_CHECK_INTERVAL), next);
                false
            }
            // Records are waiting. They leave now, and the burst goes on if they came closely enough on
            // average.
            State::Burst { checked_at, next_at_check, .. } => {
                let records = u32::try_from(next.since(next_at_check)).unwrap_or(u32::MAX);
                let goes_on = self.burst_gap * records > now.since(checked_at);
                self.state = if goes_on { State::burst(now, MIN_CHECK_INTERVAL, next) } else { State::IDLE };
                true
            }
            State::Idle { .. } | State::Held { .. } => true,
        }
    }

    /// Notes that the records before `next` were flushed, which closes an explicit batch.
    pub fn on_flush(&mut self, next: Sequence) {
        self.unflushed = next;
        if self.explicit.is_some() {
            self.state = State::IDLE;
        }
    }

    /// Ends a burst or a batch, because the appender has said that nothing follows for now.
    pub fn end_burst(&mut self) {
        self.state = State::IDLE;
    }

    /// Whether the appender reports every record.
    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle { .. })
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
            State::Held { full_at, .. } => Some(full_at),
        }
    }

    /// When [`on_timer`](Self::on_timer) is due.
    pub fn deadline(&self) -> Time {
        match self.state {
            State::Idle { .. } => Time::NEVER,
            State::Burst { checked_at, check_interval, .. } => checked_at + check_interval,
            State::Held { until, .. } => until,
        }
    }
}

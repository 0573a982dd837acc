//! Decides when a stream's appender must report its records.
//!
//! On a quiet stream it reports each record. While the stream is in a thread's [`Burst`](super::Burst), it
//! reports only after so many bytes. A user can choose explicit batches instead, with a size and a delay.

use std::time::Duration;

use crate::ids::Sequence;
use crate::time::Time;

/// Explicit batching: records wait until there are `records` of them, or the first has waited for `delay`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Batch {
    /// The most records in a batch.
    pub records: u64,
    /// The longest wait.
    pub delay: Duration,
}

/// Tells the bursts of one node's threads apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BurstId(pub u64);

/// When the appender must report, other than after every record.
#[derive(Debug, Clone, Copy)]
pub(super) struct ReportAt {
    pub sequence: Sequence,
    /// How many bytes may wait unreported.
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy)]
enum State {
    /// No record is held back, and the appender reports every record.
    Idle,
    /// `burst` sees to it that the records leave. The appender reports when `quota` bytes are waiting.
    Gathering { burst: BurstId, quota: u64 },
    /// An explicit batch is open.
    Held {
        until: Time,
        /// The sequence of the first record that does not fit in the batch.
        full_at: Sequence,
    },
}

#[derive(Debug)]
pub(super) struct Batching {
    explicit: Option<Batch>,
    state: State,
    /// The first record that was not flushed, with which the next explicit batch begins.
    unflushed: Sequence,
}

impl Batching {
    pub fn new(explicit: Option<Batch>) -> Self {
        Self { explicit, state: State::Idle, unflushed: Sequence::FIRST }
    }

    /// Notes that the records before `next` were appended. Returns whether to flush all of them now.
    pub fn on_append(&mut self, now: Time, next: Sequence) -> bool {
        if let (State::Idle, Some(batch)) = (self.state, self.explicit) {
            self.state = State::Held { until: now + batch.delay, full_at: self.unflushed + batch.records };
        }
        match self.state {
            State::Idle => true,
            State::Gathering { .. } => false,
            State::Held { until, full_at } => next >= full_at || now >= until,
        }
    }

    /// Notes that the records before `next` were flushed, which closes an explicit batch.
    pub fn on_flush(&mut self, next: Sequence) {
        self.unflushed = next;
        if self.explicit.is_some() {
            self.state = State::Idle;
        }
    }

    /// The first record that was not flushed.
    pub fn unflushed(&self) -> Sequence {
        self.unflushed
    }

    pub fn gather(&mut self, burst: BurstId, quota: u64) {
        debug_assert!(self.explicit.is_none(), "a stream with explicit batches is in no burst");
        self.state = State::Gathering { burst, quota };
    }

    /// Leaves a burst or ends a batch, because nothing follows for now.
    pub fn stop(&mut self) {
        self.state = State::Idle;
    }

    /// Whether the appender reports every record.
    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub fn is_gathering_in(&self, id: BurstId) -> bool {
        matches!(self.state, State::Gathering { burst, .. } if burst == id)
    }

    /// When the appender must report, or `None` if it must report every record.
    pub fn report_at(&self) -> Option<ReportAt> {
        match self.state {
            State::Idle => None,
            State::Gathering { quota, .. } => Some(ReportAt { sequence: Sequence::MAX, bytes: quota }),
            State::Held { full_at, .. } => Some(ReportAt { sequence: full_at, bytes: u64::MAX }),
        }
    }

    /// When the open explicit batch must leave.
    pub fn deadline(&self) -> Time {
        match self.state {
            State::Held { until, .. } => until,
            State::Idle | State::Gathering { .. } => Time::NEVER,
        }
    }
}

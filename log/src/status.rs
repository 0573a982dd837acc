//! How a log is doing.

use std::fmt;
use std::ops::Range;
use std::time::SystemTime;

use crate::Settings;

/// Whether a log takes records, or the first reason why it does not.
#[fanfare::data]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It takes records.
    Ready,
    /// Its last write failed.
    Failed,
    /// It has been locked.
    Locked,
    /// It is before its start, after its stop, or outside its schedule.
    OffDuty,
    /// It has reached its maximum size, and halts there.
    Full,
}

impl State {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Ready, Self::Failed, Self::Locked, Self::OffDuty, Self::Full]
            .into_iter()
            .find(|state| state.to_string() == name)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ready => "ready",
            Self::Failed => "failed",
            Self::Locked => "locked",
            Self::OffDuty => "off duty",
            Self::Full => "full",
        })
    }
}

/// A log's size, state and counters, from [`Log::status`](crate::Log::status).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Whether it takes records.
    pub state: State,
    /// Whether it has halted at its maximum size.
    pub is_full: bool,
    /// Whether it is outside its hours.
    pub is_off_duty: bool,
    /// Whether it is locked.
    pub is_locked: bool,
    /// Why its last write failed, here or in its recorder's process.
    pub failure: Option<String>,
    /// Whether a recorder is running, in any process.
    pub has_recorder: bool,
    /// The bytes that count towards its maximum size.
    pub size: u64,
    /// How many records it holds.
    pub records: u64,
    /// Their ids lie in this range, whose end is the next record's.
    pub ids: Range<u64>,
    /// When the oldest was logged.
    pub oldest: Option<SystemTime>,
    /// When the newest was logged.
    pub newest: Option<SystemTime>,
    /// The events that its records of loss have counted.
    pub lost: u64,
    /// Events that arrived while it was off duty.
    pub skipped: u64,
    /// Events that it dropped because it had them already.
    pub repeats: u64,
    /// Its settings.
    pub settings: Settings,
}

//! Points in time as plain numbers, so that a test can make them up.

use std::ops::Add;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The nanoseconds in `duration`, which saturate after 584 years.
fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// A point on a node's monotonic clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// When the clock started.
    pub const ZERO: Self = Self(0);
    /// The deadline of something that is not due at all. Sums saturate to it.
    pub const NEVER: Self = Self(u64::MAX);

    /// The point this many nanoseconds after the clock started.
    #[inline]
    pub fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The nanoseconds since the clock started.
    #[inline]
    pub fn as_nanos(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this point, or zero if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

/// Nanoseconds since the Unix epoch. It is shown to users and never drives a timer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WallTime(pub u64);

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).map_or(0, nanos))
    }
}

impl From<WallTime> for SystemTime {
    fn from(time: WallTime) -> Self {
        UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

/// One reading of both clocks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Now {
    /// The monotonic clock, which drives timers.
    pub time: Time,
    /// The wall clock, which gives events their time stamps.
    pub wall: WallTime,
}

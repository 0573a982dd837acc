//! Times as the file stores them: nanoseconds since the Unix epoch, within the range of SQLite's integers.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::ids::MAX_SQL_INTEGER;

/// Every time that a record can have.
pub(crate) const ALL_TIMES: Range<u64> = 0..MAX_SQL_INTEGER;

/// A time before the epoch becomes 0, and one that is too late to store becomes the latest that is not.
pub(crate) fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, duration_nanos)
}

pub(crate) fn from_unix_nanos(nanos: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(nanos)
}

/// A duration that is too long to store becomes the longest that is not.
pub(crate) fn duration_nanos(duration: Duration) -> u64 {
    duration.as_nanos().min(u128::from(MAX_SQL_INTEGER)) as u64
}

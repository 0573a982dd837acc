//! Ids, and ranges of record ids, that fit SQLite's signed 64-bit integers.

use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, Range, RangeBounds};

/// The largest number that SQLite stores as an integer.
pub(crate) const MAX_SQL_INTEGER: u64 = i64::MAX as u64;

/// A random id for a log, a run of a recorder or a durable consumer. It is never 0, which stands for
/// "nobody".
pub(crate) fn random_id() -> u64 {
    let random = RandomState::new().hash_one(std::process::id());
    (random >> 1) | 1
}

/// Turns any range of record ids into a half-open one, whose ends can be bound to an SQL statement.
pub(crate) fn id_range(ids: impl RangeBounds<u64>) -> Range<u64> {
    let start = match ids.start_bound() {
        Bound::Included(id) => *id,
        Bound::Excluded(id) => id.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match ids.end_bound() {
        Bound::Included(id) => id.saturating_add(1),
        Bound::Excluded(id) => *id,
        Bound::Unbounded => u64::MAX,
    };
    start.min(MAX_SQL_INTEGER)..end.min(MAX_SQL_INTEGER)
}

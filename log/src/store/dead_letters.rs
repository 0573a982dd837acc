//! The table `dead_letters`: the records that each subscription has given up on.

use std::ops::{Range, RangeBounds, RangeInclusive};

use super::db::Db;
use super::error::StoreError;
use crate::ids::id_range;
use crate::subscription::DeadLetter;
use crate::time::{from_unix_nanos, unix_nanos};

pub(super) fn insert(db: &Db, name: &str, letter: &DeadLetter) -> Result<(), StoreError> {
    let params = (letter.id, name, unix_nanos(letter.time), letter.attempts, &letter.reason);
    db.execute("INSERT OR REPLACE INTO dead_letters VALUES (?, ?, ?, ?, ?)", params)?;
    Ok(())
}

pub(super) fn count(db: &Db, name: &str) -> Result<u64, StoreError> {
    Ok(db.query_number("SELECT count(*) FROM dead_letters WHERE name = ?", [name])?.unwrap_or_default())
}

/// The first `limit` dead letters of the subscription `name` among the records `ids`.
pub(crate) fn list(db: &Db, name: &str, ids: Range<u64>, limit: u32) -> Result<Vec<DeadLetter>, StoreError> {
    let sql = "SELECT record, time, attempts, reason FROM dead_letters \
               WHERE name = ? AND record >= ? AND record < ? ORDER BY record LIMIT ?";
    db.query_all(sql, (name, ids.start, ids.end, limit), |row| {
        let (id, time, attempts, reason) = row.try_into()?;
        Ok(DeadLetter { id, time: from_unix_nanos(time), attempts, reason })
    })
}

/// Removes the dead letters of the subscription `name` among the records `ids`, and returns their ids.
pub(crate) fn remove(db: &Db, name: &str, ids: impl RangeBounds<u64>) -> Result<Vec<u64>, StoreError> {
    let ids = id_range(ids);
    let sql = "DELETE FROM dead_letters WHERE name = ? AND record >= ? AND record < ? RETURNING record";
    db.query_all(sql, (name, ids.start, ids.end), |row| row.get(0))
}

pub(super) fn remove_all(db: &Db, name: &str) -> Result<(), StoreError> {
    db.execute("DELETE FROM dead_letters WHERE name = ?", [name])?;
    Ok(())
}

/// Removes every subscription's dead letters among `ids` whose record `is_removed` from the log. Each one
/// counts as lost for its subscription, because it can never be sent again.
pub(super) fn remove_with_records(
    db: &Db,
    ids: RangeInclusive<u64>,
    is_removed: impl Fn(u64) -> bool,
) -> Result<(), StoreError> {
    let select = "SELECT DISTINCT record FROM dead_letters WHERE record BETWEEN ? AND ?";
    let count_as_lost = "UPDATE subscriptions SET lost = lost + 1 \
                         WHERE name IN (SELECT name FROM dead_letters WHERE record = ?)";
    for id in db.query_all(select, [ids.start(), ids.end()], |row| row.get(0))? {
        if is_removed(id) {
            db.execute(count_as_lost, [id])?;
            db.execute("DELETE FROM dead_letters WHERE record = ?", [id])?;
        }
    }
    Ok(())
}

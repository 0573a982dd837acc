//! The table `dead_letters`: the records that each subscription has given up on.

use std::ops::{Range, RangeBounds, RangeInclusive};

use rusqlite::Row;

use super::db::Db;
use super::error::StoreError;
use crate::ids::id_range;
use crate::subscription::DeadLetter;
use crate::time::{from_unix_nanos, unix_nanos};

/// Adds a dead letter, of which the consumer `member` is to be told.
pub(super) fn insert(db: &Db, name: &str, letter: &DeadLetter, member: u64) -> Result<(), StoreError> {
    let params = (letter.id, name, unix_nanos(letter.time), letter.attempts, &letter.reason, member);
    db.execute("INSERT OR REPLACE INTO dead_letters VALUES (?, ?, ?, ?, ?, ?)", params)?;
    Ok(())
}

pub(super) fn count(db: &Db, name: &str) -> Result<u64, StoreError> {
    Ok(db.query_number("SELECT count(*) FROM dead_letters WHERE name = ?", [name])?.unwrap_or_default())
}

/// The first `limit` dead letters of the subscription `name` among the records `ids`.
pub(crate) fn list(db: &Db, name: &str, ids: Range<u64>, limit: u32) -> Result<Vec<DeadLetter>, StoreError> {
    let sql = "SELECT record, time, attempts, reason FROM dead_letters \
               WHERE name = ? AND record >= ? AND record < ? ORDER BY record LIMIT ?";
    db.query_all(sql, (name, ids.start, ids.end, limit), read_letter)
}

fn read_letter(row: &Row<'_>) -> rusqlite::Result<DeadLetter> {
    Ok(DeadLetter {
        id: row.get(0)?,
        time: from_unix_nanos(row.get(1)?),
        attempts: row.get(2)?,
        reason: row.get(3)?,
    })
}

/// The first `limit` dead letters of `name` that no consumer has been told of, each with the member that is to be.
pub(crate) fn untold(db: &Db, name: &str, limit: u32) -> Result<Vec<(DeadLetter, u64)>, StoreError> {
    let sql = "SELECT record, time, attempts, reason, untold FROM dead_letters INDEXED BY dead_letters_untold \
               WHERE name = ? AND untold IS NOT NULL ORDER BY record LIMIT ?";
    db.query_all(sql, (name, limit), |row| Ok((read_letter(row)?, row.get(4)?)))
}

/// Notes that a consumer of `name` has been told of the dead letter `id`.
pub(crate) fn mark_told(db: &Db, name: &str, id: u64) -> Result<(), StoreError> {
    db.execute("UPDATE dead_letters SET untold = NULL WHERE name = ? AND record = ?", (name, id as i64))?;
    Ok(())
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

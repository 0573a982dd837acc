//! The table `waiting`: the records that a subscription has gone past, and is still to be given. They are dead letters that
//! were sent again, and events whose start time has not come.

use super::db::Db;
use super::error::StoreError;

/// The time of a record that is due already.
pub(crate) const AT_ONCE: u64 = 0;

/// Has the record `id` wait for the subscription `name` until the time `due`.
pub(crate) fn insert(db: &Db, name: &str, due: u64, id: u64) -> Result<(), StoreError> {
    db.execute("INSERT OR IGNORE INTO waiting VALUES (?, ?, ?)", (name, due, id))?;
    Ok(())
}

/// When the first record of `name` is due.
pub(crate) fn first_due(db: &Db, name: &str) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT min(due) FROM waiting WHERE name = ?", [name])
}

/// Takes out up to `limit` records of `name` that are due at `now`, the earliest first, and returns their ids.
pub(crate) fn take_due(db: &Db, name: &str, now: u64, limit: usize) -> Result<Vec<u64>, StoreError> {
    let sql = "SELECT due, record FROM waiting WHERE name = ? AND due <= ? ORDER BY due, record LIMIT ?";
    let rows = db.query_all(sql, (name, now, limit), |row| <(u64, u64)>::try_from(row))?;
    if let Some((due, id)) = rows.last() {
        db.execute("DELETE FROM waiting WHERE name = ? AND (due, record) <= (?, ?)", (name, due, id))?;
    }
    Ok(rows.into_iter().map(|(_, id)| id).collect())
}

/// How many records wait for `name`, and the lowest of their ids.
pub(super) fn summary(db: &Db, name: &str) -> Result<(u64, Option<u64>), StoreError> {
    if db.is_format_1() {
        return Ok((0, None));
    }
    let sql = "SELECT count(*), min(record) FROM waiting WHERE name = ?";
    Ok(db.query_first(sql, [name], |row| row.try_into())?.unwrap_or_default())
}

pub(super) fn remove_all(db: &Db, name: &str) -> Result<(), StoreError> {
    db.execute("DELETE FROM waiting WHERE name = ?", [name])?;
    Ok(())
}

//! The table `event_ids`: the ids of recent events, by which a recorder knows an event that was sent again.

use super::db::Db;
use super::error::StoreError;

/// Remembers that an event with `id` came on `subject` at `time`, and returns whether the id was new there.
/// An id that was stored at `expired_until` or earlier counts as forgotten.
pub(super) fn claim(
    db: &Db,
    subject: &str,
    id: u128,
    time: u64,
    expired_until: u64,
) -> Result<bool, StoreError> {
    let subject_hash = crc32fast::hash(subject.as_bytes());
    let key = [&id.to_le_bytes()[..], &subject_hash.to_le_bytes()].concat();
    let sql = "INSERT INTO event_ids VALUES (?1, ?2) ON CONFLICT DO UPDATE SET time = ?2 WHERE time <= ?3";
    let changed = db.execute(sql, (key, time, expired_until))?;
    Ok(changed > 0)
}

/// Forgets the ids that were stored at `time` or earlier.
pub(super) fn remove_until(db: &Db, time: u64) -> Result<(), StoreError> {
    db.execute("DELETE FROM event_ids WHERE time <= ?", [time])?;
    Ok(())
}

/// Forgets the ids that were stored before `time`.
pub(super) fn remove_before(db: &Db, time: u64) -> Result<(), StoreError> {
    db.execute("DELETE FROM event_ids WHERE time < ?", [time])?;
    Ok(())
}

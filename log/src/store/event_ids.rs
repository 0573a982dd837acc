//! The table `event_ids`: the ids of recent events, by which a recorder knows an event that was sent again.

use super::db::Db;
use super::error::StoreError;

/// A log may hold keys of this length, which end after the subject's CRC-32. They count too.
const SHORT_KEY_BYTES: usize = 20;

/// Remembers that an event with `id` came on `subject` at `time`, and returns whether the id was new there.
/// An id that was stored at `expired_until` or earlier counts as forgotten.
pub(super) fn claim(
    db: &Db,
    subject: &str,
    id: u128,
    time: u64,
    expired_until: u64,
) -> Result<bool, StoreError> {
    let crc = crc32fast::hash(subject.as_bytes());
    let key = [&id.to_le_bytes()[..], &crc.to_le_bytes(), &fnv1a(subject).to_le_bytes()].concat();
    let sql = "INSERT INTO event_ids SELECT ?1, ?2 \
               WHERE NOT EXISTS (SELECT 1 FROM event_ids WHERE id = ?4 AND time > ?3) \
               ON CONFLICT DO UPDATE SET time = ?2 WHERE time <= ?3";
    let changed = db.execute(sql, (&key, time, expired_until, &key[..SHORT_KEY_BYTES]))?;
    Ok(changed > 0)
}

/// The 64-bit FNV-1a hash. Among 100,000 subjects, two probably share a CRC-32, and with only that in the key
/// an event on one would be dropped as a repeat of an event on the other.
fn fnv1a(subject: &str) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    subject.bytes().fold(OFFSET_BASIS, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME))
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

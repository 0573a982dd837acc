//! The table `subscriptions`: what each durable name wants, and how far its consumers have got.

use std::collections::BTreeMap;

use fanfare::__support::{given_filter, stored_pattern};
use fanfare::{Filter, Pattern};

use super::db::Db;
use super::error::StoreError;
use super::{dead_letters, waiting};
use crate::error::ErrorKind;
use crate::subscription::Subscription;

/// The value of [`Pending::holder`] when no consumer holds the entry.
pub(crate) const NO_HOLDER: u64 = 0;

/// A record, or a run of missing records, that a subscription has reached and that is not acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pending {
    /// 0 if the entry is a record. Otherwise this many records, of which the entry's id is the first, were missing
    /// from the log, and the consumer was sent a gap in their place.
    pub missing_count: u64,
    /// How often the entry has been handed over.
    pub attempts: u32,
    /// The member id of the consumer that holds the entry. It is stored for the sake of a recorder that
    /// restarts.
    pub holder: u64,
}

impl Pending {
    /// A record that waits for its first attempt, as a dead letter does when it is sent again.
    pub const UNATTEMPTED: Self = Self { missing_count: 0, attempts: 0, holder: NO_HOLDER };
}

/// The records that a subscription wanted, and that were removed before it reached them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Removed {
    pub count: u64,
    /// The subscription is told of them all when it reaches this id.
    pub first_id: u64,
    pub last_id: u64,
}

impl Removed {
    /// These records and the `others` together.
    pub fn and(self, others: Option<Self>) -> Self {
        others.map_or(self, |others| Self {
            count: self.count + others.count,
            first_id: self.first_id.min(others.first_id),
            last_id: self.last_id.max(others.last_id),
        })
    }
}

/// One row of the table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StoredSubscription {
    pub name: String,
    pub pattern: Pattern,
    pub filter: Filter,
    /// How often a record is handed over before it becomes a dead letter.
    pub max_attempts: u32,
    /// The first record that the subscription has not reached. Every earlier record is pending, acknowledged,
    /// a dead letter or not wanted.
    pub next_id: u64,
    /// How many records were removed before the subscription had dealt with them.
    pub lost: u64,
    pub removed: Option<Removed>,
    /// The entries before `next_id` that are not acknowledged, by record id.
    pub pending: BTreeMap<u64, Pending>,
}

/// The column `pending` has four little-endian `u64` for each entry: its id, and the fields of [`Pending`].
const PENDING_ENTRY_BYTES: usize = 32;

fn encode_pending(entries: &BTreeMap<u64, Pending>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * PENDING_ENTRY_BYTES);
    for (&id, pending) in entries {
        for number in [id, pending.missing_count, u64::from(pending.attempts), pending.holder] {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
    }
    bytes
}

fn decode_pending(bytes: &[u8]) -> BTreeMap<u64, Pending> {
    let decode_entry = |entry: &[u8]| {
        let (numbers, _) = entry.as_chunks::<8>();
        let [id, missing_count, attempts, holder] =
            std::array::from_fn(|index| u64::from_le_bytes(numbers[index]));
        (id, Pending { missing_count, attempts: attempts as u32, holder })
    };
    bytes.chunks_exact(PENDING_ENTRY_BYTES).map(decode_entry).collect()
}

/// The subscription called `name`, if there is one.
pub(crate) fn find(db: &Db, name: &str) -> Result<Option<StoredSubscription>, StoreError> {
    let sql = if db.is_format_1() {
        "SELECT pattern, filter, attempts, next_id, lost, pending, 0, 0, 0 FROM subscriptions WHERE name = ?"
    } else {
        "SELECT pattern, filter, attempts, next_id, lost, pending, removed, first_removed, last_removed \
         FROM subscriptions WHERE name = ?"
    };
    let row = db.query_first(sql, [name], |row| {
        <(String, Vec<u8>, u32, u64, u64, Vec<u8>, u64, u64, u64)>::try_from(row)
    })?;
    let Some((pattern, filter, max_attempts, next_id, lost, pending, count, first_id, last_id)) = row else {
        return Ok(None);
    };
    let damaged =
        || StoreError::new(ErrorKind::Damaged, format_args!("the subscription {name:?} is damaged"));
    let pattern = stored_pattern(&pattern).map_err(|_| damaged())?;
    let filter = Filter::from_bytes(&filter).map_err(|_| damaged())?;
    let pending = decode_pending(&pending);
    let removed = (count > 0).then_some(Removed { count, first_id, last_id });
    if pending.keys().any(|id| *id >= next_id) || removed.is_some_and(|removed| removed.first_id < next_id) {
        return Err(damaged());
    }
    Ok(Some(StoredSubscription {
        name: name.into(),
        pattern,
        filter,
        max_attempts,
        next_id,
        lost,
        removed,
        pending,
    }))
}

/// Like [`find`], but a subscription that does not exist is an error.
pub(crate) fn get(db: &Db, name: &str) -> Result<StoredSubscription, StoreError> {
    find(db, name)?.ok_or_else(|| not_found(name))
}

fn not_found(name: &str) -> StoreError {
    StoreError::new(ErrorKind::NotFound, format_args!("there is no subscription called {name:?}"))
}

/// The names of all subscriptions, sorted.
pub(crate) fn names(db: &Db) -> Result<Vec<String>, StoreError> {
    db.query_all("SELECT name FROM subscriptions ORDER BY name", [], |row| row.get(0))
}

/// The names of the subscriptions that have not gone past the record `id`.
pub(super) fn names_before(db: &Db, id: u64) -> Result<Vec<String>, StoreError> {
    db.query_all("SELECT name FROM subscriptions WHERE next_id <= ?", [id], |row| row.get(0))
}

pub(crate) fn count(db: &Db) -> Result<u64, StoreError> {
    Ok(db.query_number("SELECT count(*) FROM subscriptions", [])?.unwrap_or_default())
}

/// The public summary of the subscription called `name`.
pub(crate) fn describe(db: &Db, name: &str) -> Result<Subscription, StoreError> {
    let stored = get(db, name)?;
    let (waiting_count, first_waiting_id) = waiting::summary(db, name)?;
    let first_open_id = stored.pending.keys().copied().chain(first_waiting_id).min();
    Ok(Subscription {
        name: stored.name,
        pattern: stored.pattern,
        filter: given_filter(&stored.filter),
        attempts: stored.max_attempts,
        position: first_open_id.unwrap_or(stored.next_id),
        unacknowledged: stored.pending.len() as u64 + waiting_count,
        dead_letters: dead_letters::count(db, name)?,
        lost: stored.lost,
    })
}

/// Inserts or updates the subscription. The pattern of an existing one never changes.
pub(crate) fn save(db: &Db, subscription: &StoredSubscription) -> Result<(), StoreError> {
    let StoredSubscription { name, pattern, filter, max_attempts, next_id, lost, removed, pending } =
        subscription;
    let Removed { count, first_id, last_id } =
        removed.unwrap_or(Removed { count: 0, first_id: 0, last_id: 0 });
    let sql = "INSERT INTO subscriptions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, '', ?10) \
               ON CONFLICT DO UPDATE SET filter = ?3, attempts = ?4, next_id = ?5, lost = ?6, removed = ?7, first_removed = ?8, \
               last_removed = ?9, pending = ?10";
    let (filter, pending) = (filter.to_bytes(), encode_pending(pending));
    let params =
        (name, pattern.as_str(), filter, max_attempts, next_id, lost, count, first_id, last_id, pending);
    db.execute(sql, params)?;
    Ok(())
}

/// Removes the subscription called `name`, with its dead letters. Even a damaged one can be removed.
pub(crate) fn remove(db: &Db, name: &str) -> Result<(), StoreError> {
    let removed = db.execute("DELETE FROM subscriptions WHERE name = ?", [name])?;
    if removed == 0 {
        return Err(not_found(name));
    }
    waiting::remove_all(db, name)?;
    dead_letters::remove_all(db, name)
}

//! The tables `event_ids` and `id_generations`: the recent events that had ids, by which a recorder knows one that is sent
//! again.
//!
//! Ids are random, so in one large table each new id would change another page, and the cost of an id would grow with the
//! table. They are therefore stored in *generations* of bounded size, of which only the newest is written. A filter in
//! memory says which few generations may have an id, and a generation is removed as a whole.

use fanfare::__support::digest;
use fanfare::RawEvent;

use super::db::Db;
use super::error::StoreError;
use super::id_filter::{IDS_PER_GENERATION, IdFilter};

/// The generation of the ids that a log of format 1 had. Their keys say nothing of the events' content.
const MIGRATED: u64 = 0;
/// About the bytes that an id takes in the file.
const BYTES_PER_ID: u64 = 48;
/// In a log with a size limit, a generation takes at most this share of it.
const GENERATIONS_PER_LOG: u64 = 16;

/// What a transaction tells [`EventIds::claim`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    /// The time of the transaction.
    pub now: u64,
    /// An id that was stored at this time or earlier counts as forgotten.
    pub expired_until: u64,
    pub max_size: Option<u64>,
}

/// A recorder's view of the ids. The filter is only a hint, so a transaction that is rolled back leaves it right.
#[derive(Debug)]
pub(crate) struct EventIds {
    filter: IdFilter,
    has_migrated_ids: bool,
    /// The generation that takes new ids, and how many it has taken.
    generation: u64,
    generation_len: u64,
    /// Whether the current transaction has listed that generation in `id_generations`.
    is_listed: bool,
    /// What a key is the digest of. It is a field so that its memory is reused.
    scratch: Vec<u8>,
}

impl EventIds {
    /// Reads all ids of the log. Only the holder of the lock file adds any, so the filter then stays complete.
    pub fn load(db: &Db) -> Result<Self, StoreError> {
        let mut filter = IdFilter::default();
        db.query_all("SELECT generation, id FROM event_ids WHERE generation > ?", [MIGRATED], |row| {
            if let Ok(key) = row.get_ref(1)?.as_blob()?.try_into() {
                filter.insert(row.get(0)?, key);
            }
            Ok(())
        })?;
        let generations = generations(db)?;
        Ok(Self {
            filter,
            has_migrated_ids: generations.contains(&MIGRATED),
            generation: generations.last().unwrap_or(&MIGRATED) + 1,
            generation_len: 0,
            is_listed: false,
            scratch: Vec::new(),
        })
    }

    /// Must be called before the first claim of each transaction.
    pub fn begin_transaction(&mut self) {
        self.is_listed = false;
    }

    /// Remembers that `event` came with `id` on `subject`, and returns whether that is new. An event that has the id of
    /// an earlier one and other content is new.
    pub(super) fn claim(
        &mut self,
        db: &Db,
        event: &RawEvent,
        subject: &str,
        id: u128,
        window: Window,
    ) -> Result<bool, StoreError> {
        let key = self.key_of(event, subject, id);
        for generation in self.filter.candidates(&key) {
            if contains(db, generation, &key, window)? {
                return Ok(false);
            }
        }
        if self.has_migrated_ids {
            let subject_crc = crc32fast::hash(subject.as_bytes());
            if contains(db, MIGRATED, &[&id.to_le_bytes()[..], &subject_crc.to_le_bytes()].concat(), window)?
            {
                return Ok(false);
            }
        }
        self.insert(db, &key, window)?;
        Ok(true)
    }

    fn key_of(&mut self, event: &RawEvent, subject: &str, id: u128) -> [u8; 16] {
        self.scratch.clear();
        self.scratch.extend_from_slice(&id.to_le_bytes());
        self.scratch.push(event.meta().is_removal().into());
        for text in [subject, event.family(), event.event_type()] {
            self.scratch.extend_from_slice(&(text.len() as u32).to_le_bytes());
            self.scratch.extend_from_slice(text.as_bytes());
        }
        self.scratch.extend_from_slice(event.payload());
        digest(&self.scratch)
    }

    fn insert(&mut self, db: &Db, key: &[u8; 16], window: Window) -> Result<(), StoreError> {
        let fitting = window.max_size.map_or(u64::MAX, |size| size / GENERATIONS_PER_LOG / BYTES_PER_ID);
        if self.generation_len >= fitting.min(IDS_PER_GENERATION) {
            self.begin_generation(db)?;
        }
        if !self.is_listed {
            db.execute("INSERT OR REPLACE INTO id_generations VALUES (?, ?)", [self.generation, window.now])?;
            self.is_listed = true;
        }
        db.execute("INSERT OR REPLACE INTO event_ids VALUES (?, ?, ?)", (self.generation, key, window.now))?;
        self.filter.insert(self.generation, key);
        self.generation_len += 1;
        Ok(())
    }

    fn begin_generation(&mut self, db: &Db) -> Result<(), StoreError> {
        let stored = generations(db)?;
        self.filter.retain(&stored);
        self.has_migrated_ids = stored.contains(&MIGRATED);
        self.generation += 1;
        self.generation_len = 0;
        self.is_listed = false;
        Ok(())
    }
}

/// The generations that the log has, in order.
fn generations(db: &Db) -> Result<Vec<u64>, StoreError> {
    db.query_all("SELECT generation FROM id_generations ORDER BY generation", [], |row| row.get(0))
}

fn contains(db: &Db, generation: u64, key: &[u8], window: Window) -> Result<bool, StoreError> {
    let time =
        db.query_number("SELECT time FROM event_ids WHERE generation = ? AND id = ?", (generation, key))?;
    Ok(time.is_some_and(|time| time > window.expired_until))
}

/// Forgets the generations whose ids were all stored before `time`.
pub(super) fn remove_before(db: &Db, time: u64) -> Result<(), StoreError> {
    let sql = "SELECT generation FROM id_generations WHERE newest < ?";
    for generation in db.query_all(sql, [time], |row| row.get::<_, u64>(0))? {
        db.execute("DELETE FROM event_ids WHERE generation = ?", [generation])?;
        db.execute("DELETE FROM id_generations WHERE generation = ?", [generation])?;
    }
    Ok(())
}

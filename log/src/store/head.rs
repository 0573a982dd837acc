//! The table `log`, whose one row has the log's settings and counters, and what follows from that row.

use std::ops::Range;
use std::time::SystemTime;

use super::blocks;
use super::db::Db;
use super::error::StoreError;
use crate::error::ErrorKind;
use crate::ids::{MAX_SQL_INTEGER, random_id};
use crate::settings::Settings;
use crate::status::{State, Status};
use crate::time::{ALL_TIMES, duration_nanos, from_unix_nanos, unix_nanos};

/// The size at which a block is sealed, in a log that is large enough.
const MAX_BLOCK_BYTES: u64 = 64 * 1024;
/// A small log has at least this many blocks, so that it fills and wraps in small steps.
const MIN_BLOCKS_PER_LOG: u64 = 16;

/// The counts of events that did not become records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Counters {
    pub lost: u64,
    /// The part of `lost` that no note of loss tells of yet.
    pub unnoted: u64,
    /// Events that arrived while the log was off duty.
    pub skipped: u64,
    /// Events that the log had already.
    pub repeats: u64,
}

impl Counters {
    /// Counts events as lost, and as not yet noted.
    pub fn add_lost(&mut self, count: u64) {
        self.lost = self.lost.saturating_add(count);
        self.unnoted = self.unnoted.saturating_add(count);
    }
}

/// The one row of the table `log`. Each transaction loads it anew, since another process may have changed it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Head {
    /// The random id by which persistent suppliers and durable consumers know the log.
    pub log_id: u64,
    pub settings: Settings,
    /// How many pages the file used when it was created. They do not count towards the log's size.
    empty_pages: u64,
    /// The id that the next record gets.
    pub next_id: u64,
    /// When the last block was logged.
    pub last_time: u64,
    pub record_count: u64,
    pub is_locked: bool,
    /// While the log is full, how many bytes did not fit. Otherwise 0.
    pub refused_bytes: u64,
    /// The percentage of `max_size` up to which alarms have been raised.
    pub alarm_level: u64,
    /// The state that was last put in the journal.
    pub announced_state: State,
    pub counters: Counters,
    /// The [id](crate::host::file_id) of the file in which `log_id` was chosen. In any other file the log is a copy.
    pub file_id: String,
    pub reservation: Reservation,
    /// No record from this id on has been removed to make room, or because it expired.
    pub removed_until: u64,
    /// From this id on, no record has an earlier time than the one before it. The clock was set back here.
    pub ordered_from: u64,
    pub listening: Listening,
}

/// The ids that may have been given to records which are not synced.
///
/// If the host loses power, such records are gone, though somebody may have read them. Their ids must not be used again. So
/// ids are reserved ahead, in a transaction that is synced, and after a new start of the host the reserved ones are skipped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Reservation {
    /// The [start of the host](crate::host::boot_id) during which the ids were reserved.
    pub boot_id: String,
    pub until: u64,
}

/// What the last recorder listened to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Listening {
    /// The recorder's patterns, joined by spaces. The text is empty if the log has had no recorder.
    pub patterns: String,
    /// When that recorder last wrote, or stopped.
    pub until: u64,
}

impl Head {
    /// Inserts the row of a new log, whose tables have just been created.
    pub(super) fn create(db: &Db) -> Result<(), StoreError> {
        let params = (random_id(), Settings::default().to_text(), db.used_pages()?);
        db.execute("INSERT INTO log (id, settings, empty_pages) VALUES (?, ?, ?)", params)?;
        Ok(())
    }

    pub fn load(db: &Db) -> Result<Self, StoreError> {
        macro_rules! select {
            ($since_format_2:literal) => {
                concat!(
                    "SELECT id, settings, empty_pages, next_id, last_time, records, is_locked, wanted, level, state, \
                     lost, skipped, repeats, unnoted, ",
                    $since_format_2,
                    " FROM log"
                )
            };
        }
        let sql = if db.is_format_1() {
            select!("'', '', 0, 0, 0, '', 0")
        } else {
            select!("file, boot, reserved_until, removed_until, ordered_from, patterns, listened_until")
        };
        let head = db.query_first(sql, [], |row| {
            let settings = Settings::from_text(row.get_ref(1)?.as_str()?);
            let announced_state = State::from_name(row.get_ref(9)?.as_str()?);
            let (Some(settings), Some(announced_state)) = (settings, announced_state) else {
                return Ok(None);
            };
            Ok(Some(Self {
                log_id: row.get(0)?,
                settings,
                empty_pages: row.get(2)?,
                next_id: row.get(3)?,
                last_time: row.get(4)?,
                record_count: row.get(5)?,
                is_locked: row.get(6)?,
                refused_bytes: row.get(7)?,
                alarm_level: row.get(8)?,
                announced_state,
                counters: Counters {
                    lost: row.get(10)?,
                    skipped: row.get(11)?,
                    repeats: row.get(12)?,
                    unnoted: row.get(13)?,
                },
                file_id: row.get(14)?,
                reservation: Reservation { boot_id: row.get(15)?, until: row.get(16)? },
                removed_until: row.get(17)?,
                ordered_from: row.get(18)?,
                listening: Listening { patterns: row.get(19)?, until: row.get(20)? },
            }))
        })?;
        head.flatten().ok_or_else(|| StoreError::new(ErrorKind::Damaged, "the log's settings are damaged"))
    }

    /// Stores the row. The column `writes` is counted up so that the row always changes, because SQLite syncs
    /// only a transaction that changes something.
    pub(super) fn save(&self, db: &Db) -> Result<(), StoreError> {
        let sql = "UPDATE log SET settings = ?, next_id = ?, last_time = ?, records = ?, is_locked = ?, wanted = ?, \
                   level = ?, state = ?, lost = ?, skipped = ?, repeats = ?, unnoted = ?, id = ?, file = ?, boot = ?, \
                   reserved_until = ?, removed_until = ?, ordered_from = ?, patterns = ?, listened_until = ?, \
                   writes = writes + 1";
        // A peer can claim any loss, so the counts of loss are capped at what SQLite can store.
        let params = rusqlite::params![
            self.settings.to_text(),
            self.next_id,
            self.last_time,
            self.record_count,
            self.is_locked,
            self.refused_bytes,
            self.alarm_level,
            self.announced_state.to_string(),
            self.counters.lost.min(MAX_SQL_INTEGER),
            self.counters.skipped,
            self.counters.repeats,
            self.counters.unnoted.min(MAX_SQL_INTEGER),
            self.log_id,
            self.file_id,
            self.reservation.boot_id,
            self.reservation.until,
            self.removed_until,
            self.ordered_from,
            self.listening.patterns,
            self.listening.until,
        ];
        db.execute(sql, params)?;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.refused_bytes > 0
    }

    /// The log's state at `now`. It is never `Failed`, since a failure is known only to the process that has
    /// it.
    pub fn state(&self, now: SystemTime) -> State {
        if self.is_locked {
            State::Locked
        } else if !self.settings.is_on_duty(now) {
            State::OffDuty
        } else if self.is_full() {
            State::Full
        } else {
            State::Ready
        }
    }

    /// Records that were logged before the returned time have expired at `now`. It is 0 if records never
    /// expire.
    pub fn expiry_time(&self, now: SystemTime) -> u64 {
        match self.settings.lifetime {
            Some(lifetime) => unix_nanos(now).saturating_sub(duration_nanos(lifetime)),
            None => 0,
        }
    }

    /// A range of ids that has every record which was logged within `times`. It has no other records, unless the clock
    /// has been set back.
    pub fn ids_logged_in(&self, db: &Db, times: &Range<u64>) -> Result<Range<u64>, StoreError> {
        let Some(oldest_id) = blocks::oldest_id(db)? else { return Ok(self.next_id..self.next_id) };
        if *times == ALL_TIMES {
            return Ok(oldest_id..self.next_id);
        }
        if oldest_id < self.ordered_from {
            return Ok(blocks::ids_spanning(db, times)?.unwrap_or(self.next_id..self.next_id));
        }
        let start = blocks::first_id_since(db, times.start)?.unwrap_or(self.next_id);
        let end = blocks::first_id_since(db, times.end)?.unwrap_or(self.next_id);
        Ok(start..end.max(start))
    }

    /// About the most bytes in a block, unless one event is larger.
    pub fn target_block_bytes(&self) -> u64 {
        match self.settings.max_size {
            Some(max_size) => (max_size / MIN_BLOCKS_PER_LOG).min(MAX_BLOCK_BYTES),
            None => MAX_BLOCK_BYTES,
        }
    }

    /// Whether the log could hold `bytes` if it held nothing else.
    #[inline]
    pub fn could_hold(&self, bytes: u64) -> bool {
        self.settings.max_size.is_none_or(|max_size| bytes <= max_size)
    }

    /// The size that `max_size` limits: the bytes of the pages in use, beyond those of an empty log.
    pub(super) fn log_size(&self, db: &Db) -> Result<u64, StoreError> {
        let pages = db.used_pages()?.saturating_sub(self.empty_pages);
        Ok(pages * db.page_bytes()?)
    }

    /// The log's status as far as the file knows it, which leaves out the recorder and any failure.
    pub fn into_status(self, db: &Db) -> Result<Status, StoreError> {
        let now = SystemTime::now();
        // Records that have expired stay in the file until a write removes them, but cannot be read.
        let expiry_time = self.expiry_time(now);
        let oldest = blocks::oldest_time_since(db, expiry_time)?;
        Ok(Status {
            state: self.state(now),
            is_full: self.is_full(),
            is_off_duty: !self.settings.is_on_duty(now),
            is_locked: self.is_locked,
            failure: None,
            has_recorder: false,
            size: self.log_size(db)?,
            records: self.record_count.saturating_sub(blocks::count_records_before(db, expiry_time)?),
            ids: self.ids_logged_in(db, &(expiry_time..ALL_TIMES.end))?.start..self.next_id,
            oldest: oldest.map(from_unix_nanos),
            newest: oldest.and(blocks::newest_time(db)?).map(from_unix_nanos),
            lost: self.counters.lost,
            skipped: self.counters.skipped,
            repeats: self.counters.repeats,
            settings: self.settings,
        })
    }
}

//! The table `blocks`, which holds the records. A row is one block, and its key is the id of its last record.

use std::ops::Range;

use fanfare::raw::{Layout, Parts};

use super::db::Db;
use super::error::StoreError;
use super::schemas::{LayoutCache, checksum};
use crate::block::{BlockReader, BlockWriter, Entry};
use crate::error::ErrorKind;
use crate::record::Record;
use crate::time::from_unix_nanos;

/// The order in which a range of ids is searched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From the oldest record to the newest.
    Forwards,
    Backwards,
}

/// A block that has been read from the file.
#[derive(Debug)]
pub(crate) struct StoredBlock {
    /// The ids that the block was written with. Some of those records may have been deleted since.
    ids: Range<u64>,
    /// When all of the block's records were logged.
    time: u64,
    /// How many records have not been deleted.
    record_count: u64,
    /// The encoded records, or `None` if they are damaged.
    data: Option<Vec<u8>>,
}

impl StoredBlock {
    pub fn ids(&self) -> Range<u64> {
        self.ids.clone()
    }

    pub fn time(&self) -> u64 {
        self.time
    }

    pub(super) fn last_id(&self) -> u64 {
        self.ids.end - 1
    }

    pub(super) fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Calls `visit` for each record, oldest first. Fails with [`ErrorKind::Damaged`] at the first record
    /// that cannot be read.
    #[inline]
    pub fn visit(
        &self,
        db: &Db,
        layouts: &mut LayoutCache,
        mut visit: impl FnMut(&Entry<'_>, &Parts<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let Some(data) = &self.data else { return Err(self.damaged()) };
        let logged = from_unix_nanos(self.time);
        // A block uses few schemas, so searching this list is cheaper than asking the cache for each record.
        let mut used_layouts: Vec<(u64, Layout)> = Vec::new();
        for entry in BlockReader::new(data) {
            let entry = match entry {
                Ok(entry) if self.ids.contains(&entry.id) => entry,
                _ => return Err(self.damaged()),
            };
            let index = match used_layouts.iter().position(|(schema_id, _)| *schema_id == entry.schema_id) {
                Some(index) => index,
                None => {
                    let layout = layouts.get(db, entry.schema_id)?.ok_or_else(|| self.damaged())?;
                    used_layouts.push((entry.schema_id, layout));
                    used_layouts.len() - 1
                }
            };
            let (_, layout) = &used_layouts[index];
            visit(&entry, &entry.parts(layout, logged))?;
        }
        Ok(())
    }

    /// Copies a record that [`visit`](Self::visit) has lent out of the block.
    pub fn to_record(&self, entry: &Entry<'_>, parts: &Parts<'_>) -> Result<Record, StoreError> {
        let event = parts.to_event().map_err(|_| self.damaged())?;
        Ok(Record::new(entry.id, from_unix_nanos(self.time), event, entry.kind))
    }

    fn damaged(&self) -> StoreError {
        let first = self.ids.start;
        let last = self.last_id();
        StoreError::new(ErrorKind::Damaged, format_args!("the block of records {first} to {last} is damaged"))
    }
}

/// When the oldest record was logged.
pub(crate) fn oldest_time(db: &Db) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT min(time) FROM blocks", [])
}

/// When the oldest record that was logged at `time` or later was logged.
pub(super) fn oldest_time_since(db: &Db, time: u64) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT min(time) FROM blocks WHERE time >= ?", [time])
}

/// How many records were logged before `time`.
pub(super) fn count_records_before(db: &Db, time: u64) -> Result<u64, StoreError> {
    Ok(db.query_number("SELECT sum(records) FROM blocks WHERE time < ?", [time])?.unwrap_or_default())
}

/// The key of the block with the earliest time, if that is before `time`.
pub(super) fn earliest_before(db: &Db, time: u64) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT last_id FROM blocks WHERE time < ? ORDER BY time, last_id LIMIT 1", [time])
}

/// The first id of the first block.
pub(crate) fn oldest_id(db: &Db) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT first_id FROM blocks ORDER BY last_id LIMIT 1", [])
}

/// The ids from the first to the last block that was logged within `times`. It takes time for each such block.
pub(super) fn ids_spanning(db: &Db, times: &Range<u64>) -> Result<Option<Range<u64>>, StoreError> {
    let sql = "SELECT min(first_id), max(last_id) FROM blocks WHERE time >= ? AND time < ?";
    let ends =
        db.query_first(sql, [times.start, times.end], |row| <(Option<u64>, Option<u64>)>::try_from(row))?;
    Ok(ends.and_then(|(first, last)| Some(first?..last? + 1)))
}

/// The blocks that end at `id` or later, in order and without their data.
pub(super) fn summaries_from(db: &Db, id: u64) -> Result<Vec<BlockSummary>, StoreError> {
    db.query_all(
        "SELECT first_id, last_id, records FROM blocks WHERE last_id >= ? ORDER BY last_id",
        [id],
        |row| {
            let (first_id, last_id, record_count) = <(u64, u64, u64)>::try_from(row)?;
            Ok(BlockSummary { ids: first_id..last_id + 1, record_count })
        },
    )
}

/// When the newest record was logged.
pub(super) fn newest_time(db: &Db) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT max(time) FROM blocks", [])
}

/// The key of the oldest block.
pub(super) fn oldest_last_id(db: &Db) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT min(last_id) FROM blocks", [])
}

/// The first id of the first block that was logged at `time` or later.
pub(super) fn first_id_since(db: &Db, time: u64) -> Result<Option<u64>, StoreError> {
    db.query_number("SELECT first_id FROM blocks WHERE time >= ? ORDER BY time, last_id LIMIT 1", [time])
}

/// Reads the next block in `direction` that may hold some of the ids in `unsearched`.
///
/// The range shrinks to the ids beyond that block, even if the block is damaged. If there is no such block,
/// or on an error, the range becomes empty.
pub(crate) fn next_block(
    db: &Db,
    unsearched: &mut Range<u64>,
    direction: Direction,
) -> Result<Option<StoredBlock>, StoreError> {
    let wanted = unsearched.clone();
    *unsearched = wanted.end..wanted.end;
    if wanted.is_empty() {
        return Ok(None);
    }

    let nearest = match direction {
        Direction::Forwards => first_ending_from(db, wanted.start)?,
        Direction::Backwards => match first_ending_from(db, wanted.end - 1)? {
            Some(block) if block.ids.start < wanted.end => Some(block),
            _ => last_ending_before(db, wanted.end)?,
        },
    };
    let Some(mut block) = nearest else { return Ok(None) };
    if block.ids.start >= wanted.end || block.ids.end <= wanted.start {
        return Ok(None);
    }

    block.data = load_data(db, &block)?;
    *unsearched = match direction {
        Direction::Forwards => block.ids.end.min(wanted.end)..wanted.end,
        Direction::Backwards => wanted.start..block.ids.start.max(wanted.start),
    };
    Ok(Some(block))
}

fn first_ending_from(db: &Db, id: u64) -> Result<Option<StoredBlock>, StoreError> {
    let sql =
        "SELECT first_id, last_id, time, records FROM blocks WHERE last_id >= ? ORDER BY last_id LIMIT 1";
    find_without_data(db, sql, id)
}

fn last_ending_before(db: &Db, id: u64) -> Result<Option<StoredBlock>, StoreError> {
    let sql =
        "SELECT first_id, last_id, time, records FROM blocks WHERE last_id < ? ORDER BY last_id DESC LIMIT 1";
    find_without_data(db, sql, id)
}

/// A block's data is read by a statement of its own, so that the ids of a block with damaged pages are still
/// known.
fn find_without_data(db: &Db, sql: &str, id: u64) -> Result<Option<StoredBlock>, StoreError> {
    db.query_first(sql, [id], |row| {
        let (first_id, last_id, time, record_count) = <(u64, u64, u64, u64)>::try_from(row)?;
        Ok(StoredBlock { ids: first_id..last_id + 1, time, record_count, data: None })
    })
}

/// Returns `None` if SQLite finds the data damaged, or the checksum is wrong.
fn load_data(db: &Db, block: &StoredBlock) -> Result<Option<Vec<u8>>, StoreError> {
    let sql = "SELECT checksum, data FROM blocks WHERE last_id = ?";
    match db.query_first(sql, [block.last_id()], |row| <(u32, Vec<u8>)>::try_from(row)) {
        Ok(Some((stored_checksum, data))) if stored_checksum == checksum(block.time, &data) => Ok(Some(data)),
        Ok(_) => Ok(None),
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
        Err(error) => Err(error),
    }
}

/// Stores a new block, whose records have the consecutive `ids` and were logged at `time`.
pub(super) fn insert(db: &Db, ids: Range<u64>, time: u64, block: &BlockWriter) -> Result<(), StoreError> {
    debug_assert_eq!(ids.end - ids.start, block.record_count());
    let data = block.bytes();
    let params = (ids.end - 1, ids.start, time, block.record_count(), checksum(time, data), data);
    db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", params)?;
    Ok(())
}

/// Stores `block` again without the records whose ids are in the sorted `removed_ids`. The caller has visited
/// the whole block, and so knows that it is not damaged.
pub(super) fn rewrite_without(db: &Db, block: &StoredBlock, removed_ids: &[u64]) -> Result<(), StoreError> {
    debug_assert!(block.data.is_some());
    let mut kept = BlockWriter::default();
    for entry in BlockReader::new(block.data.as_deref().unwrap_or_default()).flatten() {
        if removed_ids.binary_search(&entry.id).is_err() {
            kept.push(&entry);
        }
    }
    let params = (kept.record_count(), checksum(block.time, kept.bytes()), kept.bytes(), block.last_id());
    db.execute("UPDATE blocks SET records = ?, checksum = ?, data = ? WHERE last_id = ?", params)?;
    Ok(())
}

/// What a block holds.
pub(super) struct BlockSummary {
    pub ids: Range<u64>,
    pub record_count: u64,
}

/// Removes the block whose key is `last_id`, without decoding it.
pub(super) fn remove(db: &Db, last_id: u64) -> Result<Option<BlockSummary>, StoreError> {
    let sql = "DELETE FROM blocks WHERE last_id = ? RETURNING first_id, records";
    db.query_first(sql, [last_id], |row| {
        Ok(BlockSummary { ids: row.get(0)?..last_id + 1, record_count: row.get(1)? })
    })
}

//! The table `schemas`: each layout that the records use is stored once, and records name it by its id.

use std::collections::HashMap;

use fanfare::raw::Layout;

use super::db::Db;
use super::error::StoreError;

/// The most layouts that a [`LayoutCache`] holds. At the limit the cache is emptied.
const MAX_CACHED_LAYOUTS: usize = 1024;

/// The checksum of a row of `blocks` or `schemas`: the CRC-32 of a time, and then of the row's data.
pub(super) fn checksum(time: u64, data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&time.to_le_bytes());
    hasher.update(data);
    hasher.finalize()
}

/// A schema's time changes with each use, so its checksum covers zero in place of the time.
fn schema_checksum(data: &[u8]) -> u32 {
    checksum(0, data)
}

/// Stores `layout` unless the table has it, marks it as last used at `time`, and returns its id.
pub(super) fn intern(db: &Db, layout: &Layout, time: u64) -> Result<u64, StoreError> {
    let data = layout.to_bytes();
    let params = (time, schema_checksum(&data), &data);
    let update = "UPDATE schemas SET time = max(time, ?) WHERE checksum = ? AND data = ? RETURNING id";
    if let Some(id) = db.query_number(update, params)? {
        return Ok(id);
    }
    let insert = "INSERT INTO schemas (time, checksum, data) VALUES (?, ?, ?) RETURNING id";
    Ok(db.query_number(insert, params)?.unwrap_or_default())
}

/// Removes the schemas that were last used before `time`.
pub(super) fn remove_unused_since(db: &Db, time: u64) -> Result<(), StoreError> {
    db.execute("DELETE FROM schemas WHERE time < ?", [time])?;
    Ok(())
}

/// The layouts that a reader has parsed, by schema id. An id is never used again, so no entry goes stale.
#[derive(Debug, Default)]
pub(crate) struct LayoutCache(HashMap<u64, Layout>);

impl LayoutCache {
    /// Returns `None` if the schema is missing from the file, or damaged.
    pub(super) fn get(&mut self, db: &Db, id: u64) -> Result<Option<Layout>, StoreError> {
        if let Some(layout) = self.0.get(&id) {
            return Ok(Some(layout.clone()));
        }
        if self.0.len() == MAX_CACHED_LAYOUTS {
            self.0.clear();
        }
        let sql = "SELECT checksum, data FROM schemas WHERE id = ?";
        let row = db.query_first(sql, [id as i64], |row| <(u32, Vec<u8>)>::try_from(row))?;
        let Some((stored_checksum, data)) = row else { return Ok(None) };
        if stored_checksum != schema_checksum(&data) {
            return Ok(None);
        }
        let Ok(layout) = Layout::from_bytes(&data) else { return Ok(None) };
        self.0.insert(id, layout.clone());
        Ok(Some(layout))
    }
}

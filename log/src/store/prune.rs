//! Removes records, and the bookkeeping that only they needed.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::scan::checksum;
use super::{Block, Db, Head, Layouts, Selection, Writing};
use crate::block::{self, nanos, span};
use crate::error::Fault;

/// A log that wraps keeps a supplier's place for this long after its last record has gone.
const PLACE_OUTLIVES: Duration = Duration::from_secs(60);
/// One transaction removes at most so many blocks, so that a recorder never waits for long.
const BLOCKS_AT_ONCE: usize = 256;

impl Head {
    /// Records from before this time have outlived their lifetime.
    pub fn expiry(&self, now: SystemTime) -> u64 {
        self.settings.lifetime.map_or(0, |lifetime| nanos(now).saturating_sub(span(lifetime)))
    }
}

impl Db {
    pub fn oldest_time(&self) -> Result<Option<u64>, Fault> {
        self.number("SELECT min(time) FROM blocks", [])
    }
}

impl Writing<'_> {
    pub(super) fn expire(&mut self) -> Result<(), Fault> {
        let expiry = self.head.expiry(self.now);
        for _ in 0..BLOCKS_AT_ONCE {
            if expiry == 0 || self.db.oldest_time()?.is_none_or(|oldest| oldest >= expiry) {
                break;
            }
            self.remove_oldest()?;
        }
        let ended = self.time().saturating_sub(span(self.head.settings.id_window));
        self.db.run("DELETE FROM event_ids WHERE time <= ?", [ended]).map(drop)
    }

    /// Returns false if there is no block.
    pub(super) fn remove_oldest(&mut self) -> Result<bool, Fault> {
        let Some(last_id) = self.db.number("SELECT min(last_id) FROM blocks", [])? else { return Ok(false) };
        self.remove_block(last_id)?;
        let oldest = self.forget_schemas()?;
        if self.has_wrapped {
            self.db.run("DELETE FROM event_ids WHERE time < ?", [oldest])?;
            self.db
                .run("DELETE FROM streams WHERE time < ?", [oldest.saturating_sub(span(PLACE_OUTLIVES))])?;
        }
        Ok(true)
    }

    fn remove_block(&mut self, last_id: u64) -> Result<u64, Fault> {
        let sql = "DELETE FROM blocks WHERE last_id = ? RETURNING first_id, records";
        let Some((first_id, records)) = self.db.first(sql, [last_id], |row| <(u64, u64)>::try_from(row))?
        else {
            return Ok(0);
        };
        self.head.records = self.head.records.saturating_sub(records);
        self.lose_dead_letters(first_id, last_id, |_| true).map(|()| records)
    }

    /// Removes those between these ids whose record `is_gone`, and counts them as lost.
    fn lose_dead_letters(
        &self,
        first_id: u64,
        last_id: u64,
        is_gone: impl Fn(u64) -> bool,
    ) -> Result<(), Fault> {
        let sql = "SELECT DISTINCT record FROM dead_letters WHERE record BETWEEN ? AND ?";
        for id in
            self.db.all(sql, [first_id, last_id], |row| row.get(0))?.into_iter().filter(|id| is_gone(*id))
        {
            self.db.run(
                "UPDATE subscriptions SET lost = lost + 1 WHERE name IN (SELECT name FROM dead_letters WHERE record = ?)",
                [id],
            )?;
            self.db.run("DELETE FROM dead_letters WHERE record = ?", [id])?;
        }
        Ok(())
    }

    /// Removes those that were last used before the oldest record, and returns its time.
    fn forget_schemas(&self) -> Result<u64, Fault> {
        let oldest = self.db.oldest_time()?.unwrap_or(self.time());
        self.db.run("DELETE FROM schemas WHERE time < ?", [oldest]).map(|_| oldest)
    }

    /// Deletes up to `limit` selected records from one end of `ids`, and takes what it has been through out
    /// of `ids`. Returns how many it deleted.
    pub fn delete(
        &mut self,
        ids: &mut Range<u64>,
        backwards: bool,
        selection: &mut Selection,
        limit: u64,
    ) -> Result<u64, Fault> {
        let (mut deleted, mut layouts) = (0, Layouts::default());
        for _ in 0..BLOCKS_AT_ONCE {
            let within = ids.clone();
            let Some(block) = self.db.take_block(ids, backwards)? else { break };
            // A damaged block can be deleted only so.
            let is_covered = within.start <= block.ids.start && block.ids.end <= within.end;
            deleted += if is_covered && selection.is_all() && block.records <= limit - deleted {
                self.remove_block(block.ids.end - 1)?
            } else {
                let mut doomed = Vec::new();
                block.visit(self.db, &mut layouts, |entry, parts| {
                    doomed
                        .extend((within.contains(&entry.id) && selection.matches(parts)).then_some(entry.id));
                    Ok(())
                })?;
                let count = (doomed.len() as u64).min(limit - deleted) as usize;
                self.thin(&block, if backwards { &doomed[doomed.len() - count..] } else { &doomed[..count] })?
            };
            if deleted == limit {
                break;
            }
        }
        self.forget_schemas().map(|_| deleted)
    }

    /// Takes the records with these ids, which are sorted, out of a sound block.
    fn thin(&mut self, block: &Block, ids: &[u64]) -> Result<u64, Fault> {
        let (mut rest, last_id) = (block::Writer::default(), block.ids.end - 1);
        if ids.len() as u64 == block.records {
            return self.remove_block(last_id);
        } else if !ids.is_empty() {
            block
                .entries()
                .flatten()
                .filter(|entry| ids.binary_search(&entry.id).is_err())
                .for_each(|entry| rest.push(&entry));
            let row = (rest.count, checksum(block.time, &rest.bytes), &rest.bytes, last_id);
            self.db.run("UPDATE blocks SET records = ?, checksum = ?, data = ? WHERE last_id = ?", row)?;
            self.head.records = self.head.records.saturating_sub(ids.len() as u64);
            self.lose_dead_letters(block.ids.start, last_id, |id| ids.binary_search(&id).is_ok())?;
        }
        Ok(ids.len() as u64)
    }
}

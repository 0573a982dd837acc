//! Adds records, in blocks, as far as there is room.

use fanfare::RawEvent;
use fanfare::raw::Layout;

use super::Writing;
use super::scan::checksum;
use crate::WhenFull;
use crate::block::{self, Entry, nanos};
use crate::error::Fault;

/// Notes of loss may take a log this far beyond its size, so that a full one has room for a few.
const NOTES_BEYOND: u64 = 4096;

/// The records that one transaction adds.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    block: block::Writer,
    /// The schemas that they use.
    schemas: Vec<(Layout, u64)>,
}

impl Batch {
    /// The size of the block that it is filling.
    pub fn bytes(&self) -> u64 {
        self.block.bytes.len() as u64
    }

    /// The most bytes that `event` adds to a block.
    #[inline]
    pub fn cost(event: &RawEvent) -> u64 {
        (event.payload().len() + event.meta().subject().len()) as u64 + 64
    }
}

impl Writing<'_> {
    /// When records are logged in this transaction. The clock may have been set back.
    pub(super) fn time(&self) -> u64 {
        self.head.last_time.max(nanos(self.now))
    }

    /// Whether the log could hold so many bytes if it held nothing else.
    pub fn could_hold(&self, bytes: u64) -> bool {
        self.head.settings.max_size.is_none_or(|max_size| bytes <= max_size)
    }

    /// How many bytes of notes of loss may be added.
    pub fn room_for_notes(&self) -> Result<u64, Fault> {
        let Some(max_size) = self.head.settings.max_size else { return Ok(u64::MAX) };
        let free = max_size.saturating_add(NOTES_BEYOND).saturating_sub(self.db.size(&self.head)?);
        Ok(if self.head.settings.when_full == WhenFull::Wrap { free.max(max_size / 16) } else { free })
    }

    /// Has a log that wraps go back to its size.
    pub fn shrink(&mut self) -> Result<(), Fault> {
        if self.head.settings.when_full == WhenFull::Wrap { self.make_room(0).map(drop) } else { Ok(()) }
    }

    /// Says whether a block of `bytes` may be added. If not, the log is full.
    pub fn make_room(&mut self, bytes: u64) -> Result<bool, Fault> {
        let Some(max_size) = self.head.settings.max_size else { return Ok(true) };
        while self.head.records > 0 && self.db.size(&self.head)? + bytes > max_size {
            if self.head.settings.when_full == WhenFull::Halt {
                self.head.wanted = bytes.max(1);
                return Ok(false);
            }
            self.has_wrapped = true;
            if !self.remove_oldest()? {
                break;
            }
        }
        Ok(true)
    }

    /// Adds a record to the batch's block, and returns its id.
    #[inline]
    pub fn add(&mut self, batch: &mut Batch, event: &RawEvent, is_gap: bool) -> Result<u64, Fault> {
        let (parts, id) = (event.parts(), self.head.next_id);
        let schema = match batch.schemas.iter().find(|(known, _)| known == parts.layout) {
            Some((_, schema)) => *schema,
            None => self.keep_schema(batch, parts.layout)?,
        };
        batch.block.push(&Entry::new(id, schema, is_gap, &parts));
        self.head.next_id += 1;
        Ok(id)
    }

    fn keep_schema(&self, batch: &mut Batch, layout: &Layout) -> Result<u64, Fault> {
        let data = layout.to_bytes();
        let row = (self.time(), checksum(0, &data), &data);
        let known = self
            .db
            .number("UPDATE schemas SET time = ? WHERE checksum = ? AND data = ? RETURNING id", row)?;
        let new = || {
            self.db.number("INSERT INTO schemas (time, checksum, data) VALUES (?, ?, ?) RETURNING id", row)
        };
        let id = known.map_or_else(|| new().map(Option::unwrap_or_default), Ok)?;
        batch.schemas.push((layout.clone(), id));
        Ok(id)
    }

    /// Stores the batch's block, if it has any record, and begins the next.
    pub fn seal(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let block::Writer { bytes, count, .. } = std::mem::take(&mut batch.block);
        if count > 0 {
            let (end, time) = (self.head.next_id, self.time());
            self.db.run(
                "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)",
                (end - 1, end - count, time, count, checksum(time, &bytes), &bytes),
            )?;
            (self.head.last_time, self.head.records) = (time, self.head.records + count);
        }
        Ok(())
    }
}

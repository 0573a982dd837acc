//! Reads records for a subscription. Unlike a query, it also reports the ids for which the log has no record.

use std::ops::Range;

use fanfare::raw::Parts;

use crate::block::Entry;
use crate::error::ErrorKind;
use crate::record::Record;
use crate::store::blocks::{self, Direction};
use crate::store::{Db, LayoutCache, StoreError};

/// What a log has at some ids.
#[derive(Debug)]
pub(super) enum Scanned {
    Record(Record),
    /// The records `ids` cannot be read. `cause` says what became of them, for the text of the consumer's
    /// gap.
    Missing {
        ids: Range<u64>,
        cause: &'static str,
    },
}

impl Scanned {
    fn removed(ids: Range<u64>) -> Self {
        Self::Missing { ids, cause: "removed" }
    }

    pub fn first_id(&self) -> u64 {
        match self {
            Self::Record(record) => record.id(),
            Self::Missing { ids, .. } => ids.start,
        }
    }
}

/// Scans the first block of `unsearched`, and takes the ids that it has been through out of that range.
///
/// Returns the records that are `is_wanted` and the runs of missing ids, in order. It stops within the block
/// once it has `max_results` of them, or one more.
pub(super) fn scan_block(
    db: &Db,
    layouts: &mut LayoutCache,
    unsearched: &mut Range<u64>,
    max_results: usize,
    mut is_wanted: impl FnMut(&Entry<'_>, &Parts<'_>) -> bool,
) -> Result<Vec<Scanned>, StoreError> {
    let wanted_ids = unsearched.clone();
    let Some(block) = blocks::next_block(db, unsearched, Direction::Forwards)? else {
        return Ok(vec![Scanned::removed(wanted_ids)]);
    };

    let mut results = Vec::new();
    // The first id that has not been accounted for.
    let mut next_id = wanted_ids.start;
    let visited = block.visit(db, layouts, |entry, parts| {
        if !(next_id..wanted_ids.end).contains(&entry.id) || results.len() >= max_results {
            return Ok(());
        }
        // The step that can fail comes first, so that a failure leaves `results` and `next_id` in agreement.
        let record = if is_wanted(entry, parts) { Some(block.to_record(entry, parts)?) } else { None };
        if entry.id > next_id {
            results.push(Scanned::removed(next_id..entry.id));
        }
        if let Some(record) = record {
            results.push(Scanned::Record(record));
        }
        next_id = entry.id + 1;
        Ok(())
    });
    let is_damaged = match visited {
        Ok(()) => false,
        Err(error) if error.kind() == ErrorKind::Damaged => true,
        Err(error) => return Err(error),
    };

    let rest_of_block = next_id..unsearched.start;
    if is_damaged && !rest_of_block.is_empty() {
        results.push(Scanned::Missing { ids: rest_of_block, cause: "damaged" });
    } else if results.len() >= max_results {
        unsearched.start = next_id;
    } else if !rest_of_block.is_empty() {
        results.push(Scanned::removed(rest_of_block));
    }
    Ok(results)
}

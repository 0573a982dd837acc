//! Chooses records by id, time, subject and filter, to read or to delete.

use std::collections::VecDeque;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;
use std::time::SystemTime;

use fanfare::{Filter, IntoFilter, Pattern};

use crate::error::Error;
use crate::ids::id_range;
use crate::open_log::OpenLog;
use crate::record::Record;
use crate::selection::{Selection, narrow_filter};
use crate::store::blocks::{self, Direction};
use crate::store::{Db, Head, LayoutCache, OpenMode, Store, StoreError};
use crate::time::unix_nanos;

/// The most blocks that one read transaction searches. SQLite's write-ahead log grows while a snapshot is
/// held.
const MAX_BLOCKS_PER_READ: usize = 64;

/// Some of a log's records, from [`Log::query`](crate::Log::query). It covers what is in the log when it is
/// run.
#[derive(Debug, Clone)]
#[must_use]
pub struct Query {
    log: Arc<OpenLog>,
    ids: Range<u64>,
    since_nanos: u64,
    until_nanos: Option<u64>,
    pattern: Option<String>,
    filter: Result<Filter, Error>,
    direction: Direction,
    limit: u64,
}

impl Query {
    pub(crate) fn new(log: Arc<OpenLog>) -> Self {
        Self {
            log,
            ids: id_range(..),
            since_nanos: 0,
            until_nanos: None,
            pattern: None,
            filter: Ok(Filter::all()),
            direction: Direction::Forwards,
            limit: u64::MAX,
        }
    }

    /// Only the records with these ids.
    pub fn ids(self, ids: impl RangeBounds<u64>) -> Self {
        Self { ids: id_range(ids), ..self }
    }

    /// Only the records that were logged at this time or later.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since_nanos: unix_nanos(time), ..self }
    }

    /// Only the records that were logged before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until_nanos: Some(unix_nanos(time)), ..self }
    }

    /// Only the records with a subject that matches `pattern`. An event with several subjects is found once,
    /// under the first that matches. A note of what a supplier on a pattern lost is found if the two patterns
    /// share a subject.
    pub fn subjects(self, pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// Only the records that match an SQL selector or any [`Filter`], which can also name `$record_id` and
    /// `$record_time`. Each further filter narrows the earlier ones.
    pub fn filter(self, filter: impl IntoFilter) -> Self {
        Self { filter: narrow_filter(self.filter, filter), ..self }
    }

    /// Goes from the newest record to the oldest. By default a query starts with the oldest.
    pub fn backwards(self) -> Self {
        Self { direction: Direction::Backwards, ..self }
    }

    /// Ends after `limit` records. By default there is no limit.
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// Reads the records, a block at a time, on a connection of its own.
    pub fn records(self) -> Result<Records, Error> {
        let selection = self.selection()?;
        let store = Store::open(self.log.path(), OpenMode::Open)?;
        let ids = store.read(|db| self.resolve_ids(db))?;
        Ok(Records {
            store,
            total_ids: ids.end - ids.start,
            unsearched: ids,
            selection,
            layouts: LayoutCache::default(),
            found: VecDeque::new(),
            direction: self.direction,
            remaining_limit: self.limit,
        })
    }

    /// Deletes the records, and returns how many. It works in steps, so an error may leave some deleted.
    /// A damaged block is deleted only by ids or times that cover it, with no filter or pattern.
    ///
    /// An event with several subjects is deleted from all of them. A note of loss stays if it also concerns
    /// subjects outside the query's pattern.
    pub fn delete(self) -> Result<u64, Error> {
        self.delete_with(|_| true)
    }

    /// Like [`delete`](Self::delete). Between steps it gives `go_on` the share that is done, from 0 to 1, and
    /// stops if `go_on` returns false.
    pub fn delete_with(self, mut go_on: impl FnMut(f64) -> bool) -> Result<u64, Error> {
        let mut selection = self.selection()?;
        let mut unsearched = self.log.store().read(|db| self.resolve_ids(db))?;

        // No query covers expired records, but they are still in the file if no process has been maintaining
        // it. Each write transaction removes some of them, even one that does nothing else.
        let now = SystemTime::now();
        while self.has_expired_records(now)? && go_on(0.0) {
            self.log.administer(|_| Ok(()))?;
        }

        let total_ids = unsearched.end - unsearched.start;
        let mut deleted = 0;
        while !unsearched.is_empty() && deleted < self.limit {
            if !go_on(share_done(unsearched.end - unsearched.start, total_ids)) {
                break;
            }
            let limit = self.limit - deleted;
            deleted += self
                .log
                .administer(|txn| txn.delete(&mut unsearched, self.direction, &mut selection, limit))?;
        }
        Ok(deleted)
    }

    fn selection(&self) -> Result<Selection, Error> {
        let pattern = self.pattern.as_deref().map(Pattern::parse).transpose()?;
        Ok(Selection::new(pattern, self.filter.clone()?))
    }

    /// The ids that the query's ids and times leave, without those of expired records. Times never go back
    /// from one record to the next, so a range of times is a range of ids.
    fn resolve_ids(&self, db: &Db) -> Result<Range<u64>, StoreError> {
        let head = Head::load(db)?;
        let since = self.since_nanos.max(head.expiry_time(SystemTime::now()));
        let start = blocks::first_id_since(db, since)?.unwrap_or(head.next_id);
        let end = match self.until_nanos {
            Some(until) => blocks::first_id_since(db, until)?.unwrap_or(head.next_id),
            None => head.next_id,
        };
        let start = start.max(self.ids.start);
        let end = end.min(self.ids.end);
        Ok(start..end.max(start))
    }

    fn has_expired_records(&self, now: SystemTime) -> Result<bool, Error> {
        self.log.store().read(|db| {
            let oldest_time = blocks::oldest_time(db)?;
            let expiry_time = Head::load(db)?.expiry_time(now);
            Ok(oldest_time.is_some_and(|oldest| oldest < expiry_time))
        })
    }
}

fn share_done(remaining: u64, total: u64) -> f64 {
    1.0 - remaining as f64 / total.max(1) as f64
}

/// The records of a [`Query`]. A damaged block is one error, after which the other blocks follow.
#[derive(Debug)]
pub struct Records {
    /// A connection of its own, so that a long search does not hold up the log's other users.
    store: Store,
    /// The ids whose blocks have not been searched yet.
    unsearched: Range<u64>,
    /// How many ids the query covered at first, for [`progress`](Self::progress).
    total_ids: u64,
    selection: Selection,
    layouts: LayoutCache,
    /// The selected records of the last block that have not been returned yet, oldest first.
    found: VecDeque<Record>,
    direction: Direction,
    /// How many more records the query's limit allows.
    remaining_limit: u64,
}

impl Records {
    /// The share of the query's range that has been searched, from 0 to 1.
    pub fn progress(&self) -> f64 {
        let remaining = self.unsearched.end - self.unsearched.start + self.found.len() as u64;
        share_done(remaining, self.total_ids)
    }

    /// Like `next`, but it calls `go_on` with the [`progress`](Self::progress) between the steps of a long
    /// search, and returns `None` if `go_on` returns false.
    pub fn next_with(&mut self, mut go_on: impl FnMut(f64) -> bool) -> Option<Result<Record, Error>> {
        if self.remaining_limit == 0 {
            return None;
        }
        while self.found.is_empty() {
            if self.unsearched.is_empty() || !go_on(self.progress()) {
                return None;
            }
            let unsearched_before = self.unsearched.clone();
            if let Err(error) = self.search() {
                self.found.clear();
                // A search that failed without getting past a block would fail again for ever.
                if self.unsearched == unsearched_before {
                    self.remaining_limit = 0;
                }
                return Some(Err(error));
            }
        }
        self.remaining_limit -= 1;
        let record = match self.direction {
            Direction::Forwards => self.found.pop_front(),
            Direction::Backwards => self.found.pop_back(),
        };
        record.map(Ok)
    }

    /// Searches blocks, in one read transaction, until one of them has a selected record.
    fn search(&mut self) -> Result<(), Error> {
        let Self { store, unsearched, selection, layouts, found, direction, remaining_limit, .. } = self;
        // A block can be decoded only from its start. Going backwards, its last records are wanted first, so
        // the limit cannot cut the block short.
        let max_found = match direction {
            Direction::Forwards => *remaining_limit,
            Direction::Backwards => u64::MAX,
        };
        store.read(|db| {
            for _ in 0..MAX_BLOCKS_PER_READ {
                let wanted_ids = unsearched.clone();
                let Some(block) = blocks::next_block(db, unsearched, *direction)? else { break };
                block.visit(db, layouts, |entry, parts| {
                    if wanted_ids.contains(&entry.id)
                        && (found.len() as u64) < max_found
                        && let Some(selected) = selection.select(entry.kind, parts)
                    {
                        found.push_back(block.to_record(entry, &selected)?);
                    }
                    Ok(())
                })?;
                if !found.is_empty() {
                    break;
                }
            }
            Ok(())
        })
    }
}

impl Iterator for Records {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_with(|_| true)
    }
}

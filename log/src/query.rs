//! Chooses records by id, time, subject and filter, to read or to delete.

use std::collections::VecDeque;
use std::ops::{Bound, Range, RangeBounds};
use std::time::SystemTime;

use fanfare::{Filter, IntoFilter, Pattern};

use crate::block::nanos;
use crate::error::Fault;
use crate::store::{Db, Layouts, Opening, Selection, Store, nothing};
use crate::{Error, Log, Record};

/// One snapshot lasts for at most so many blocks, because SQLite's own log grows while one is held.
const BLOCKS_AT_ONCE: usize = 64;

/// Within what SQLite's integers hold.
pub(crate) fn id_range(ids: impl RangeBounds<u64>) -> Range<u64> {
    let start = match ids.start_bound() {
        Bound::Included(id) => *id,
        Bound::Excluded(id) => id.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match ids.end_bound() {
        Bound::Included(id) => id.saturating_add(1),
        Bound::Excluded(id) => *id,
        Bound::Unbounded => u64::MAX,
    };
    start.min(i64::MAX as u64)..end.min(i64::MAX as u64)
}

/// Some of a log's records, from [`Log::query`]. It covers what is in the log when it is run.
#[derive(Debug, Clone)]
#[must_use]
pub struct Query {
    log: Log,
    ids: Range<u64>,
    since: u64,
    until: Option<u64>,
    pattern: Option<String>,
    filter: Result<Filter, Error>,
    backwards: bool,
    limit: u64,
}

impl Query {
    pub(crate) fn new(log: Log) -> Self {
        Self {
            log,
            ids: id_range(..),
            since: 0,
            until: None,
            pattern: None,
            filter: Ok(Filter::all()),
            backwards: false,
            limit: u64::MAX,
        }
    }

    /// Only the records with these ids.
    pub fn ids(self, ids: impl RangeBounds<u64>) -> Self {
        Self { ids: id_range(ids), ..self }
    }

    /// Only those that were logged at this time or later.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: nanos(time), ..self }
    }

    /// Only those that were logged before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(nanos(time)), ..self }
    }

    /// Only those whose subject matches `pattern`.
    pub fn subjects(self, pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// Only those that match an SQL selector or any [`Filter`], which can also name `$record_id` and
    /// `$record_time`. Each further filter narrows the earlier ones.
    pub fn filter(self, filter: impl IntoFilter) -> Self {
        Self { filter: narrow(self.filter, filter), ..self }
    }

    /// Goes from the newest to the oldest. By default it is the other way.
    pub fn backwards(self) -> Self {
        Self { backwards: true, ..self }
    }

    /// Ends after so many records. By default there is no limit.
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    fn selection(&self) -> Result<Selection, Error> {
        Ok(Selection::new(self.pattern.as_deref().map(Pattern::parse).transpose()?, self.filter.clone()?))
    }

    fn bounds(&self, db: &Db) -> Result<Range<u64>, Fault> {
        let head = db.head()?;
        let from = |time| db.first_id_from(time).map(|id| id.unwrap_or(head.next_id));
        let start = from(self.since.max(head.expiry(SystemTime::now())))?.max(self.ids.start);
        Ok(start..self.until.map_or(Ok(head.next_id), from)?.min(self.ids.end).max(start))
    }

    /// Reads the records, a block at a time, on a connection of its own.
    pub fn records(self) -> Result<Records, Error> {
        let (selection, store) = (self.selection()?, Store::open(self.log.path(), Opening::Existing)?);
        let ids = store.read(|db| self.bounds(db))?;
        let (layouts, ready) = Default::default();
        Ok(Records {
            store,
            total: ids.end - ids.start,
            ids,
            selection,
            layouts,
            ready,
            backwards: self.backwards,
            left: self.limit,
        })
    }

    /// Deletes the records, and returns how many. It works in steps, so an error may leave some deleted.
    /// A damaged block is deleted only by ids or times that cover it, with no filter or pattern.
    pub fn delete(self) -> Result<u64, Error> {
        self.delete_with(|_| true)
    }

    /// Like [`delete`](Self::delete). Between steps it gives `go_on` the share that is done, from 0 to 1.
    pub fn delete_with(self, mut go_on: impl FnMut(f64) -> bool) -> Result<u64, Error> {
        let (mut selection, mut ids) = (self.selection()?, self.log.store().read(|db| self.bounds(db))?);
        // Expired records are out of bounds, and still in the file if no process has had it open for writing.
        let now = SystemTime::now();
        let has_expired = |db: &Db| Ok(db.oldest_time()?.unwrap_or(u64::MAX) < db.head()?.expiry(now));
        let is_due = || self.log.store().read(has_expired);
        while is_due()? && go_on(0.0) {
            self.log.manage(nothing)?;
        }
        let (total, mut deleted) = (ids.end - ids.start, 0);
        while !ids.is_empty() && deleted < self.limit && go_on(share_done(ids.end - ids.start, total)) {
            deleted += self.log.manage(|writing| {
                writing.delete(&mut ids, self.backwards, &mut selection, self.limit - deleted)
            })?;
        }
        Ok(deleted)
    }
}

pub(crate) fn narrow(so_far: Result<Filter, Error>, filter: impl IntoFilter) -> Result<Filter, Error> {
    so_far?.and(filter.into_filter().map_err(Error::invalid)?).into_filter().map_err(Error::invalid)
}

fn share_done(left: u64, total: u64) -> f64 {
    1.0 - left as f64 / total.max(1) as f64
}

/// The records of a [`Query`]. A damaged block is one error, after which the others follow.
#[derive(Debug)]
pub struct Records {
    store: Store,
    /// Those that have not been read, and how many they were at first.
    ids: Range<u64>,
    total: u64,
    selection: Selection,
    layouts: Layouts,
    ready: VecDeque<Record>,
    backwards: bool,
    left: u64,
}

impl Records {
    /// The share of the query's range that has been searched, from 0 to 1.
    pub fn progress(&self) -> f64 {
        share_done(self.ids.end - self.ids.start + self.ready.len() as u64, self.total)
    }

    /// Like `next`, but it calls `go_on` with the [`progress`](Self::progress) between the steps of a long search,
    /// and returns `None` if that says no.
    pub fn next_with(&mut self, mut go_on: impl FnMut(f64) -> bool) -> Option<Result<Record, Error>> {
        while self.ready.is_empty() && !self.ids.is_empty() && self.left > 0 && go_on(self.progress()) {
            let before = self.ids.clone();
            if let Err(error) = self.fill() {
                self.ready.clear();
                self.left *= u64::from(self.ids != before);
                return Some(Err(error));
            }
        }
        self.left = self.left.checked_sub(u64::from(!self.ready.is_empty()))?;
        if self.backwards { self.ready.pop_back() } else { self.ready.pop_front() }.map(Ok)
    }

    fn fill(&mut self) -> Result<(), Error> {
        let Self { store, ids, selection, layouts, ready, backwards, left, .. } = self;
        store.read(|db| {
            for _ in 0..BLOCKS_AT_ONCE {
                let within = ids.clone();
                let Some(block) = db.take_block(ids, *backwards)? else { break };
                block.visit(db, layouts, |entry, parts| {
                    if within.contains(&entry.id)
                        && (*backwards || (ready.len() as u64) < *left)
                        && selection.matches(parts)
                    {
                        ready.push_back(block.record(entry, parts)?);
                    }
                    Ok(())
                })?;
                if !ready.is_empty() {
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

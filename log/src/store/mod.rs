//! The file, and the transactions on it. Every fact lives there, so any process may change the log.
//!
//! - `open` checks and creates the file, and `head` is its one row of settings and counters.
//! - `append` adds records, `scan` reads them, and `prune` removes them.
//! - `streams` knows repeats, `journal` keeps the log's own events, and `queues` its subscriptions.

mod append;
mod head;
mod journal;
mod open;
mod prune;
mod queues;
mod scan;
mod streams;

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use rusqlite::{Connection, OptionalExtension, Params, Row};

pub(crate) use self::append::Batch;
pub(crate) use self::head::Head;
pub(crate) use self::journal::News;
pub(crate) use self::open::Opening;
pub(crate) use self::queues::{Pending, Queue};
pub(crate) use self::scan::{Block, Layouts, Selection};
pub(crate) use self::streams::Place;
use crate::error::Fault;
use crate::{Durability, Error, ErrorKind};

/// A connection, on which statements are prepared once.
#[derive(Debug)]
pub(crate) struct Db(Connection);

impl Db {
    fn run(&self, sql: &str, params: impl Params) -> Result<u64, Fault> {
        Ok(self.0.prepare_cached(sql)?.execute(params)? as u64)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Fault> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Fault> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    /// `None` if there is no row, or its value is null.
    fn number(&self, sql: &str, params: impl Params) -> Result<Option<u64>, Fault> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }

    /// Runs `work` in a transaction, which is rolled back unless all of it succeeds.
    fn transact<T>(&self, begin: &str, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        struct Undo<'a>(&'a Db);
        impl Drop for Undo<'_> {
            fn drop(&mut self) {
                // If even this fails, the next `BEGIN` reports it.
                let _ = self.0.0.is_autocommit() || self.0.run("ROLLBACK", []).is_ok();
            }
        }
        self.run(begin, [])?;
        let _undo = Undo(self);
        work().and_then(|result| self.run("COMMIT", []).map(|_| result))
    }
}

/// Whether a transaction is synced whatever the log's durability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Commit {
    Usual,
    Synced,
}

/// A transaction that writes.
#[derive(Debug)]
pub(crate) struct Writing<'a> {
    pub db: &'a Db,
    pub head: Head,
    pub now: SystemTime,
    /// Whether records were removed to make room.
    has_wrapped: bool,
}

#[derive(Debug)]
pub(crate) struct Store {
    db: Db,
    pub path: PathBuf,
    /// Which file that was when it was opened.
    identity: Option<open::Identity>,
    /// Why it could be opened only for reading.
    handicap: Option<Error>,
    /// As the last transaction saw it, and as SQLite has been told.
    durability: Durability,
    is_syncing: Option<bool>,
    /// When the oldest write that is not synced was made.
    pub unsynced_since: Option<Instant>,
    /// Why the last write failed, until records have been stored again.
    pub failure: Option<Error>,
}

impl Store {
    /// Runs `work` on one snapshot.
    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T, Fault>) -> Result<T, Error> {
        self.db.transact("BEGIN", || work(&self.db)).map_err(|fault| fault.at(&self.path))
    }

    /// Runs `work`, and then whatever follows from the log's new size and the time.
    pub fn write<T>(
        &mut self,
        commit: Commit,
        work: impl FnOnce(&mut Writing<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.check_writable()?;
        let result = self.try_write(commit, work).map_err(|fault| fault.at(&self.path));
        result.inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::ReadOnly | ErrorKind::Io) {
                self.failure = Some(error.clone());
                // This gives back the room that SQLite's own log takes, which may be enough to delete records.
                let _ = self.db.first("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
            }
        })
    }

    pub fn check_writable(&mut self) -> Result<(), Error> {
        if self.handicap.is_some() {
            *self = Self::open(&self.path, Opening::Existing)?;
        }
        self.handicap.clone().map_or(Ok(()), Err)
    }

    fn try_write<T>(
        &mut self,
        commit: Commit,
        work: impl FnOnce(&mut Writing<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        // SQLite would go on writing to a file that nobody can find.
        if open::identity(&self.path) != self.identity {
            return Err(Fault::new(
                ErrorKind::Io,
                "the log's file has been removed or replaced; open it again",
            ));
        }
        let syncs = commit == Commit::Synced || self.durability == Durability::Sync;
        if self.is_syncing != Some(syncs) {
            self.db.0.pragma_update(None, "synchronous", if syncs { "FULL" } else { "NORMAL" })?;
            self.is_syncing = Some(syncs);
        }
        let db = &self.db;
        let (result, before, after, has_written) = db.transact("BEGIN IMMEDIATE", || {
            let (before, changes) = (db.head()?, db.0.total_changes());
            let mut writing =
                Writing { db, head: before.clone(), now: SystemTime::now(), has_wrapped: false };
            let result = work(&mut writing)?;
            writing.review()?;
            // SQLite syncs only a transaction that writes.
            let has_written =
                commit == Commit::Synced || writing.head != before || db.0.total_changes() != changes;
            if has_written {
                db.save_head(&writing.head)?;
            }
            Ok((result, before, writing.head, has_written))
        })?;
        self.failure.take_if(|_| after.next_id > before.next_id);
        self.durability = after.settings.durability;
        if has_written {
            self.unsynced_since = (!syncs).then(|| self.unsynced_since.unwrap_or_else(Instant::now));
        }
        // The durability has changed since the last transaction.
        if self.durability == Durability::Sync && !syncs {
            self.try_write::<()>(Commit::Synced, nothing)?;
        }
        Ok(result)
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        self.write(Commit::Synced, nothing)
    }
}

pub(crate) fn nothing(_: &mut Writing<'_>) -> Result<(), Fault> {
    Ok(())
}

//! Runs SQL statements and transactions on one SQLite connection.

use std::cell::Cell;

use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::error::StoreError;
use crate::error::ErrorKind;

/// The log format that this version writes, which is stored as SQLite's `user_version`.
pub(super) const FORMAT: u64 = 2;

/// A connection on which each statement is prepared once. Only the store's own modules can run SQL on it.
#[derive(Debug)]
pub(crate) struct Db {
    connection: Connection,
    /// The file's format when the last transaction began.
    format: Cell<u64>,
}

impl Db {
    pub(super) fn new(connection: Connection) -> Self {
        // This is more than the number of distinct statements, so that none is ever prepared twice.
        connection.set_prepared_statement_cache_capacity(128);
        Self { connection, format: Cell::new(FORMAT) }
    }

    /// An empty database in memory.
    pub(super) fn without_file() -> Result<Self, StoreError> {
        Ok(Self::new(Connection::open_in_memory()?))
    }

    /// Whether the log has format 1. Such a log is read as it is, and migrated before it is written.
    pub(super) fn is_format_1(&self) -> bool {
        self.format.get() == 1
    }

    /// Finds out the format, which another process can change at any time. Fails for a later one than this version's.
    pub(super) fn read_format(&self) -> Result<(), StoreError> {
        let format = self.query_number("PRAGMA user_version", [])?.unwrap_or_default();
        if format > FORMAT {
            let detail = format_args!(
                "the log has format {format}, and this version of Fanfare reads up to {FORMAT}; upgrade Fanfare"
            );
            return Err(StoreError::new(ErrorKind::NewerFormat, detail));
        }
        self.format.set(format);
        Ok(())
    }

    /// The connection itself, for pragmas.
    pub(super) fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Runs a statement that returns no rows, and returns how many rows it changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize, StoreError> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// The statement's first row, if it has any.
    pub(super) fn query_first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read_row: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read_row).optional()?)
    }

    pub(super) fn query_all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read_row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(params, read_row)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// The first column of the first row, or `None` if there is no row or the value is null.
    pub(super) fn query_number(&self, sql: &str, params: impl Params) -> Result<Option<u64>, StoreError> {
        Ok(self.query_first(sql, params, |row| row.get(0))?.flatten())
    }

    /// How many pages of the file hold data. Deleting frees pages inside the file, and does not shrink the
    /// file.
    pub(super) fn used_pages(&self) -> Result<u64, StoreError> {
        let all_pages = self.query_number("PRAGMA page_count", [])?.unwrap_or_default();
        let free_pages = self.query_number("PRAGMA freelist_count", [])?.unwrap_or_default();
        Ok(all_pages.saturating_sub(free_pages))
    }

    pub(super) fn page_bytes(&self) -> Result<u64, StoreError> {
        Ok(self.query_number("PRAGMA page_size", [])?.unwrap_or_default())
    }

    /// Runs `work` on one snapshot of the file.
    pub(super) fn read_transaction<T>(
        &self,
        work: impl FnOnce() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.transaction("BEGIN", work)
    }

    /// Waits for the file's write lock, and runs `work`. The changes are rolled back unless all of them
    /// succeed.
    pub(super) fn write_transaction<T>(
        &self,
        work: impl FnOnce() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.transaction("BEGIN IMMEDIATE", work)
    }

    fn transaction<T>(
        &self,
        begin: &str,
        work: impl FnOnce() -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.execute(begin, [])?;
        let _guard = RollbackGuard(self);
        self.read_format()?;
        let result = work()?;
        self.execute("COMMIT", [])?;
        Ok(result)
    }
}

/// Rolls back a transaction that an error or a panic has left open.
struct RollbackGuard<'a>(&'a Db);

impl Drop for RollbackGuard<'_> {
    fn drop(&mut self) {
        let Self(db) = self;
        if !db.connection.is_autocommit() {
            // If even the rollback fails, the next `BEGIN` reports an error.
            let _ = db.execute("ROLLBACK", []);
        }
    }
}

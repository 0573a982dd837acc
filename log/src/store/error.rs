//! The errors of work on the file, and what SQLite's errors mean for a log.

use std::fmt::Display;
use std::path::Path;

use rusqlite::ErrorCode;

use crate::error::{Error, ErrorKind};

/// An error that does not name its file yet. The `Store` adds the path when the error leaves a transaction.
#[derive(Debug)]
pub(crate) struct StoreError {
    kind: ErrorKind,
    detail: String,
}

impl StoreError {
    pub fn new(kind: ErrorKind, detail: impl Display) -> Self {
        Self { kind, detail: detail.to_string() }
    }

    pub(super) fn not_a_log() -> Self {
        Self::new(ErrorKind::NotALog, "the file is not a Fanfare log")
    }

    pub(super) fn read_only() -> Self {
        Self::new(ErrorKind::ReadOnly, "the log is read-only; it and its folder must be writable")
    }

    fn disk_full() -> Self {
        Self::new(ErrorKind::DiskFull, "the disk is full; make room, or give the log a max_size")
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The public error, whose message starts with `path`.
    pub(super) fn at(self, path: &Path) -> Error {
        Error::about(path, self.kind, self.detail)
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite reports a plain I/O error when the index of its write-ahead log has no room to grow.
        let cannot_grow_index = error
            .sqlite_error()
            .is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE);
        if cannot_grow_index {
            return Self::disk_full();
        }
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::disk_full(),
            Some(ErrorCode::NotADatabase) => Self::not_a_log(),
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => Self::read_only(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                Self::new(ErrorKind::InUse, "another process has been writing to the log for too long")
            }
            Some(ErrorCode::CannotOpen) => {
                Self::new(ErrorKind::Io, "cannot open the file, or create others beside it")
            }
            Some(
                ErrorCode::SystemIoFailure | ErrorCode::OutOfMemory | ErrorCode::FileLockingProtocolFailed,
            ) => Self::new(ErrorKind::Io, error),
            // The statements are fixed, so a table that is missing or a value that is wrong is damage too.
            _ => Self::new(ErrorKind::Damaged, format_args!("the log is damaged: {error}")),
        }
    }
}

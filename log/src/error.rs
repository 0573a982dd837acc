//! What can go wrong, with the file and the way out.

use std::fmt::Display;
use std::io;
use std::path::Path;

use rusqlite::ErrorCode;

/// The cause of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a name, a filter or an event is wrong.
    Invalid,
    /// There is no such file, subscription or recorder.
    NotFound,
    /// The file exists already.
    Exists,
    /// The file is something else. It was not changed.
    NotALog,
    /// A later version of Fanfare wrote the file. It was not changed.
    NewerFormat,
    /// The file or its folder cannot be written.
    ReadOnly,
    /// The disk has no room.
    DiskFull,
    /// A part of the file is damaged. Other parts can still be read.
    Damaged,
    /// Another recorder or writer has the log.
    InUse,
    /// The log is locked, off duty or full.
    Refused,
    /// The recorder did not answer in time.
    TimedOut,
    /// The node has shut down.
    Closed,
    /// The operating system refused something else.
    Io,
}

/// Why a log or a durable consumer could not do something.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the node has shut down")
    }

    pub(crate) fn about(path: &Path, kind: ErrorKind, detail: impl Display) -> Self {
        Self::new(kind, format_args!("{}: {detail}", path.display()))
    }

    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ErrorKind::ReadOnly,
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            _ => ErrorKind::Io,
        };
        Self::about(path, kind, error)
    }

    /// Its cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<fanfare::Error> for Error {
    fn from(error: fanfare::Error) -> Self {
        match error {
            fanfare::Error::Invalid(message) => Self::invalid(message),
            fanfare::Error::Closed => Self::closed(),
            other => Self::new(ErrorKind::Io, other),
        }
    }
}

/// An error that does not know its file yet.
#[derive(Debug)]
pub(crate) struct Fault(pub ErrorKind, pub String);

impl Fault {
    pub fn new(kind: ErrorKind, detail: impl Display) -> Self {
        Self(kind, detail.to_string())
    }

    pub fn not_a_log() -> Self {
        Self::new(ErrorKind::NotALog, "the file is not a Fanfare log")
    }

    pub fn read_only() -> Self {
        Self::new(ErrorKind::ReadOnly, "the log is read-only; it and its folder must be writable")
    }

    pub fn at(self, path: &Path) -> Error {
        Error::about(path, self.0, self.1)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error.kind, error.message)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let cannot_grow_index = error
            .sqlite_error()
            .is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE);
        match error.sqlite_error_code() {
            code if code == Some(ErrorCode::DiskFull) || cannot_grow_index => {
                Self::new(ErrorKind::DiskFull, "the disk is full; make room, or give the log a max_size")
            }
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

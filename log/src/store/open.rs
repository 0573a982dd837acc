//! Opens a log's file, or creates it, and leaves any other file as it is.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::{Db, News, Store};
use crate::error::Fault;
use crate::{Error, ErrorKind, Settings};

/// SQLite's `application_id`, which reads `FfLg`.
const APPLICATION: i32 = 0x4666_4c67;
/// SQLite's `user_version`.
const FORMAT: i32 = 1;
/// How long a write waits for another process's.
const PATIENCE: Duration = Duration::from_secs(30);
/// SQLite's own log is cut back to this once it has been copied into the file.
const WAL_BYTES: i64 = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    Existing,
    New,
    Either,
}

/// A file's device and inode.
pub(super) type Identity = (u64, u64);

#[cfg(unix)]
pub(super) fn identity(path: &Path) -> Option<Identity> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Elsewhere a file that is open cannot be removed.
#[cfg(not(unix))]
pub(super) fn identity(_: &Path) -> Option<Identity> {
    None
}

/// `path` as a URI, so that no name means anything special to SQLite.
fn connect(path: &Path, options: &str) -> Result<Db, Fault> {
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags =
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(
        format!("file:{escaped}?{options}"),
        flags | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(Db(connection))
}

impl Db {
    /// Whether the file is a log that this version reads, or else empty.
    fn is_log(&self) -> Result<bool, Fault> {
        let pragma = |name| self.0.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION, FORMAT) => Ok(true),
            (APPLICATION, version) if version > FORMAT => Err(Fault::new(
                ErrorKind::NewerFormat,
                format_args!(
                    "the log has format {version}, and this version of Fanfare reads up to {FORMAT}; upgrade Fanfare"
                ),
            )),
            (0, 0) if pragma("schema_version")? == 0 => Ok(false),
            _ => Err(Fault::not_a_log()),
        }
    }

    /// Returns false if another process has done it first.
    fn create(&self) -> Result<bool, Fault> {
        self.transact("BEGIN IMMEDIATE", || {
            if self.is_log()? {
                return Ok(false);
            }
            self.0.pragma_update(None, "application_id", APPLICATION)?;
            self.0.pragma_update(None, "user_version", FORMAT)?;
            self.0.execute_batch(include_str!("format.sql"))?;
            let row = (crate::random_id(), Settings::default().to_text(), self.used_pages()?);
            self.run("INSERT INTO log (id, settings, empty_pages) VALUES (?, ?, ?)", row)?;
            self.announce(&News::Created).map(|()| true)
        })
    }
}

/// Looks at the file without taking a lock or making another beside it.
fn peek(path: &Path) -> Result<Db, Fault> {
    connect(path, "mode=ro&immutable=1")
        .and_then(|db| db.is_log()?.then_some(db).ok_or_else(Fault::not_a_log))
}

/// The connection, and why it cannot write if it cannot.
fn open(path: &Path, opening: Opening, len: Option<u64>) -> Result<(Db, Option<Fault>), Fault> {
    // A recorder may be writing, so only what cannot be a passing state is believed.
    let is_being_created = Store::beside(path, "-journal").exists();
    if len.is_some_and(|len| len > 0)
        && !is_being_created
        && let Err(refusal @ Fault(ErrorKind::NewerFormat | ErrorKind::NotALog, _)) = peek(path)
    {
        return Err(refusal);
    }
    let writable = || {
        let db = connect(path, if opening == Opening::Existing { "mode=rw" } else { "mode=rwc" })?;
        match (db.is_log()?, opening) {
            (false, Opening::Existing) => return Err(Fault::not_a_log()),
            (is_log, _) if (is_log || !db.create()?) && opening == Opening::New => {
                return Err(Fault::new(ErrorKind::Exists, "the log exists already"));
            }
            _ if db.0.is_readonly("main")? => return Ok((db, Some(Fault::read_only()))),
            _ => {}
        }
        db.0.pragma_update_and_check(None, "journal_mode", "WAL", |_| Ok(()))?;
        db.0.pragma_update_and_check(None, "journal_size_limit", WAL_BYTES, |_| Ok(()))?;
        db.head().map(|_| (db, None))
    };
    writable().or_else(|fault| {
        // SQLite's log needs an index in a file of its own. With no such log, the main file has everything.
        let is_whole = Store::beside(path, "-wal").metadata().map_or(true, |wal| wal.len() == 0);
        let db = match fault.0 {
            _ if len.is_none_or(|len| len == 0) => return Err(fault),
            ErrorKind::ReadOnly | ErrorKind::DiskFull | ErrorKind::Io if is_whole => peek(path)?,
            _ => return Err(fault),
        };
        Ok((db, Some(if fault.0 == ErrorKind::Io { Fault::read_only() } else { fault })))
    })
}

impl Store {
    pub fn open(path: &Path, opening: Opening) -> Result<Self, Error> {
        // SQLite would take `:memory:` and the empty name for no file at all.
        let path = &std::path::absolute(path).map_err(Error::invalid)?;
        let len = match path.metadata() {
            Ok(file) if file.is_file() => Some(file.len()),
            Ok(_) => return Err(Fault::not_a_log().at(path)),
            Err(_) if opening != Opening::Existing && path.parent().is_some_and(Path::is_dir) => None,
            Err(error) => return Err(Error::io(path, &error)),
        };
        let (db, handicap) = open(path, opening, len).map_err(|fault| fault.at(path))?;
        let durability = db.head().map_err(|fault| fault.at(path))?.settings.durability;
        let handicap = handicap.map(|fault| fault.at(path));
        Ok(Self {
            db,
            path: path.clone(),
            identity: identity(path),
            handicap,
            durability,
            is_syncing: None,
            unsynced_since: None,
            failure: None,
        })
    }

    /// Whether `path` is a log, of any format.
    pub fn recognises(path: &Path) -> bool {
        path.is_file() && matches!(peek(path), Ok(_) | Err(Fault(ErrorKind::NewerFormat, _)))
    }

    /// The file whose name is the log's and `suffix`.
    pub fn beside(path: &Path, suffix: &str) -> PathBuf {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    }
}

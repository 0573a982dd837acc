//! The file beside a log that the log's one recorder keeps locked.
//!
//! The lock keeps a second recorder out, and shows other processes that a recorder is running. The file's
//! text is the recorder's last failure, which the recorder cannot put in a log that it cannot write.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind};
use crate::host::beside;

/// The lock file's name is the log's name followed by this.
pub(crate) const SUFFIX: &str = "-recorder";
/// The file always has this size, so that a full disk can be reported in it.
const FILE_BYTES: usize = 1024;
/// How long to try for the lock. [`LockFile::probe`] holds it for a moment too, so one refusal proves
/// nothing.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// What the lock file tells of a log's recorder, which may be in any process.
#[derive(Debug, Default)]
pub(crate) struct RecorderStatus {
    pub is_running: bool,
    /// Why the running recorder's last write failed, if it did.
    pub failure: Option<String>,
}

/// The held lock. Dropping it releases the lock, and leaves the file.
#[derive(Debug)]
pub(crate) struct LockFile {
    file: File,
    /// The failure that the file holds, so that the file is written only when the failure changes.
    written_failure: Option<Error>,
}

impl LockFile {
    /// Takes the lock of the log at `log_path`, and clears the failure of any earlier recorder.
    pub fn acquire(log_path: &Path) -> Result<Self, Error> {
        let path = beside(log_path, SUFFIX);
        let io_error = |error| Error::io(&path, &error);
        let started = Instant::now();
        let file = File::options().write(true).create(true).truncate(false).open(&path).map_err(io_error)?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(io_error(error)),
                Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_TIMEOUT => {
                    return Err(Error::about(log_path, ErrorKind::InUse, "the log has a running recorder"));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY_INTERVAL),
            }
        }
        let mut lock_file = Self { file, written_failure: None };
        lock_file.write("").map_err(io_error)?;
        Ok(lock_file)
    }

    /// Shows `failure` to other processes. If the file cannot be written, the next call tries again.
    pub fn report(&mut self, failure: Option<&Error>) {
        if self.written_failure.as_ref() == failure {
            return;
        }
        let text = failure.map(Error::to_string).unwrap_or_default();
        if self.write(&text).is_ok() {
            self.written_failure = failure.cloned();
        }
    }

    /// Finds out whether the log at `log_path` has a running recorder, and whether that recorder has failed.
    pub fn probe(log_path: &Path) -> RecorderStatus {
        let Ok(file) = File::open(beside(log_path, SUFFIX)) else {
            return RecorderStatus::default();
        };
        if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            return RecorderStatus::default();
        }
        RecorderStatus { is_running: true, failure: read_failure(file) }
    }

    /// Replaces the file's text, which is cut or padded with spaces to [`FILE_BYTES`].
    fn write(&mut self, text: &str) -> io::Result<()> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(FILE_BYTES, b' ');
        self.file.rewind()?;
        self.file.write_all(&bytes)
    }
}

fn read_failure(file: File) -> Option<String> {
    let mut bytes = Vec::new();
    file.take(FILE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes).trim().to_owned();
    if text.is_empty() { None } else { Some(text) }
}

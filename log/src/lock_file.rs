//! The file beside a log that its one recorder holds locked, and in which it says why it has failed.

use std::fs::{File, TryLockError};
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::store::Store;
use crate::{Error, ErrorKind};

pub(crate) const SUFFIX: &str = "-recorder";
/// It always has this size, so that a full disk can be reported in it.
const BYTES: usize = 1024;
/// Whoever looks for a recorder holds the lock for a moment too.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct LockFile {
    file: File,
    failure: Option<Error>,
}

impl LockFile {
    pub fn take(log: &Path) -> Result<Self, Error> {
        let (path, started) = (Self::path(log), Instant::now());
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .map_err(|error| Error::io(&path, &error))?;
        while let Err(refusal) = file.try_lock() {
            match refusal {
                TryLockError::Error(error) => return Err(Error::io(&path, &error)),
                _ if started.elapsed() > PATIENCE => {
                    return Err(Error::about(log, ErrorKind::InUse, "the log has a running recorder"));
                }
                _ => std::thread::sleep(Duration::from_millis(5)),
            }
        }
        let mut taken = Self { file, failure: None };
        taken.write("").map_err(|error| Error::io(&path, &error)).map(|()| taken)
    }

    /// A log has one, by whatever link it is reached.
    pub fn path(log: &Path) -> std::path::PathBuf {
        Store::beside(&log.canonicalize().unwrap_or_else(|_| log.into()), SUFFIX)
    }

    fn write(&mut self, text: &str) -> std::io::Result<()> {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(BYTES, b' ');
        self.file.rewind().and_then(|()| self.file.write_all(&bytes))
    }

    pub fn report(&mut self, failure: Option<&Error>) {
        if self.failure.as_ref() != failure
            && self.write(&failure.map(Error::to_string).unwrap_or_default()).is_ok()
        {
            self.failure = failure.cloned();
        }
    }

    /// Whether a recorder is running, and why it has failed if it has.
    pub fn look(log: &Path) -> (bool, Option<String>) {
        let Some(file) = File::open(Self::path(log))
            .ok()
            .filter(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
        else {
            return (false, None);
        };
        let mut bytes = Vec::new();
        let text = file
            .take(BYTES as u64)
            .read_to_end(&mut bytes)
            .ok()
            .map(|_| String::from_utf8_lossy(&bytes).trim().to_owned());
        (true, text.filter(|text| !text.is_empty()))
    }
}

//! Copies a log while it is in use.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::error::{Error, ErrorKind};
use crate::host::beside;
use crate::ids::random_id;
use crate::store::{OpenMode, Store, WAL_SUFFIX};

/// Copies the log at `path` to `target`. The copy is made under another name, so `target` is whole or absent.
pub(crate) fn back_up(path: &Path, target: &Path) -> Result<(), Error> {
    let target = std::path::absolute(target).map_err(Error::invalid)?;
    // SQLite would apply a write-ahead log that an earlier file has left to the copy.
    for taken in [target.clone(), beside(&target, WAL_SUFFIX)] {
        if taken.symlink_metadata().is_ok() {
            return Err(Error::about(&taken, ErrorKind::Exists, "the file exists already"));
        }
    }
    let store = Store::open(path, OpenMode::Open)?;
    let io_error = |error| Error::io(&target, &error);
    // Nobody can read the copy who cannot read the log.
    let mode = path.metadata().map_err(|error| Error::io(path, &error))?.mode() & 0o666 | 0o600;
    let partial = beside(&target, &format!(".{:x}.partial", random_id()));
    let file = File::options().write(true).create_new(true).mode(mode).open(&partial).map_err(io_error)?;

    let copied = store.copy_into(&partial).and_then(|()| publish(&file, &partial, &target).map_err(io_error));
    if copied.is_err() {
        // The first error is the one to report.
        let _ = std::fs::remove_file(&partial);
    }
    copied
}

/// Syncs `file`, which is at `partial`, and gives it the name `target` for good.
fn publish(file: &File, partial: &Path, target: &Path) -> io::Result<()> {
    file.sync_all()?;
    std::fs::rename(partial, target)?;
    File::open(target.parent().unwrap_or(target))?.sync_all()
}

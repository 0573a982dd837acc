//! What a log must know of its host and of the file system.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fanfare::__support::digest;
use rustix::fs::{Access, AtFlags, CWD};

use crate::time::unix_nanos;

/// The file whose name is the name of `path` followed by `suffix`. Symbolic links are resolved first, as SQLite does, so
/// that it is the same file by whatever path the log is reached.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Whether this process may write the file at `path`. The file is not opened, because closing it would drop the locks
/// that SQLite has on it.
pub(crate) fn may_write(path: &Path) -> bool {
    rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS).is_ok()
}

/// Takes all rights to the file at `path` from everybody but its owner, if there is such a file.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    const OWNER: u32 = 0o700;
    const GROUP_AND_OTHERS: u32 = 0o077;
    match path.metadata() {
        Ok(file) if file.mode() & GROUP_AND_OTHERS != 0 => {
            std::fs::set_permissions(path, Permissions::from_mode(file.mode() & OWNER))
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// The kind of network file system that `folder` is on, if it is on one.
#[cfg(target_os = "linux")]
pub(crate) fn network_file_system(folder: &Path) -> Option<&'static str> {
    network_file_system_of(rustix::fs::statfs(folder).ok()?.f_type as u32)
}

/// The kind of network file system that `folder` is on, if it is on one.
#[cfg(not(target_os = "linux"))]
pub(crate) fn network_file_system(folder: &Path) -> Option<&'static str> {
    let name = rustix::fs::statfs(folder).ok()?.f_fstypename.map(|byte| byte as u8);
    ["nfs", "smbfs", "afpfs", "webdav"].into_iter().find(|kind| name.starts_with(kind.as_bytes()))
}

/// The numbers are those of `statfs(2)`.
#[cfg(target_os = "linux")]
fn network_file_system_of(magic: u32) -> Option<&'static str> {
    match magic {
        0x6969 => Some("NFS"),
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => Some("SMB"),
        0x00c3_6400 => Some("CephFS"),
        0x5346_414f | 0x6b41_4653 => Some("AFS"),
        _ => None,
    }
}

/// A text that changes whenever the host starts. It is empty on a system that does not tell.
pub(crate) fn boot_id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    ID.trim()
}

/// A text that stays the same while the file at `path` is written or renamed, and that a copy of the file does not have.
pub(crate) fn file_id(path: &Path) -> io::Result<String> {
    let file = path.metadata()?;
    Ok(format!("{} {}", file.ino(), file.created().map_or(0, unix_nanos)))
}

/// A number for this host's name and `path`. Two logs that have the same cannot both exist.
pub(crate) fn place_id(path: &Path) -> u128 {
    let host = rustix::system::uname();
    let real_path = beside(path, "");
    u128::from_le_bytes(digest(
        &[host.nodename().to_bytes(), real_path.as_os_str().as_encoded_bytes()].concat(),
    ))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn nfs_is_a_network_file_system_and_memory_is_not() {
        assert_eq!(network_file_system_of(rustix::fs::NFS_SUPER_MAGIC as u32), Some("NFS"));
        assert_eq!(network_file_system(Path::new("/proc")), None);
    }
}

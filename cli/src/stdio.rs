//! What standard input and output are connected to, and how the reader of the output is doing.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode};

use crate::exit::Failure;

/// What kind of file `file` is.
pub fn file_type(file: impl AsFd) -> FileType {
    rustix::fs::fstat(file).map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
}

/// Fails as a write would if the reader of standard output has gone. It waits up to `timeout` for that.
pub fn check_reader(timeout: Duration) -> io::Result<()> {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    let timeout = Timespec::try_from(timeout).unwrap_or_default();
    let has_gone = poll(&mut watched, Some(&timeout)).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
    if has_gone { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
}

/// How many bytes wait in the pipe that standard output is.
pub fn unread_output() -> u64 {
    rustix::io::ioctl_fionread(io::stdout()).unwrap_or(0)
}

/// If standard output is a file, keeps it from everybody but its owner.
pub fn make_output_private() -> Result<(), Failure> {
    if file_type(io::stdout()) != FileType::RegularFile {
        return Ok(());
    }
    rustix::fs::fchmod(io::stdout(), Mode::RUSR | Mode::WUSR).map_err(|error| {
        Failure::failed(format_args!("cannot keep the output file from other users: {error}"))
    })
}

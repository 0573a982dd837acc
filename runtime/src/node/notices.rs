//! Reads a node's notices.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Shared, WaitMode};
use crate::base::error::RecvError;
use crate::observe::notice::Notice;

/// Reads a node's [`Notice`]s. Each reader sees all of them, and none keeps the node alive.
///
/// As an iterator it blocks, and ends when the node has shut down.
#[derive(Debug, Clone)]
pub struct Notices {
    shared: Arc<Shared>,
    /// This reader's position among all the notices that the node has posted.
    read: u64,
}

impl Notices {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, read: 0 }
    }

    /// The next notice, if there is one now.
    pub fn try_recv(&mut self) -> Result<Notice, RecvError> {
        self.shared.next_notice(&mut self.read, Waker::noop()).unwrap_or(Err(RecvError::Empty))
    }

    /// Waits up to `timeout` for the next notice.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Notice, RecvError> {
        let Self { shared, read } = self;
        let check = |waker: &Waker| shared.next_notice(read, waker);
        shared
            .block_on(shared.deadline(timeout), WaitMode::Background, check)
            .unwrap_or(Err(RecvError::TimedOut))
    }

    /// Awaits the next notice, on any executor.
    pub async fn recv_async(&mut self) -> Result<Notice, RecvError> {
        let Self { shared, read } = self;
        poll_fn(|context| shared.next_notice(read, context.waker()).map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl Iterator for Notices {
    type Item = Notice;

    fn next(&mut self) -> Option<Notice> {
        self.recv_timeout(Duration::MAX).ok()
    }
}

//! The consumers that have caught up, and wait for the log to grow.

use std::collections::HashMap;
use std::sync::Mutex;

use fanfare::Responder;

use crate::threads::lock;

/// One `wait` request that has not been answered.
#[derive(Debug)]
struct Waiter {
    /// The log's next id when the consumer caught up.
    seen: u64,
    reply: Responder<bool>,
}

/// The waiters, by member id. The server's thread adds them, and the recording thread wakes them after each
/// commit.
#[derive(Debug, Default)]
pub(crate) struct Waiters(Mutex<HashMap<u64, Waiter>>);

impl Waiters {
    /// Answers each waiter for which a log whose next id is `next_id` has something new.
    pub fn wake(&self, next_id: u64) {
        // The replies are sent once the lock has been released.
        let woken: Vec<_> = lock(&self.0).extract_if(|_, waiter| waiter.seen < next_id).collect();
        for (_, waiter) in woken {
            waiter.reply.send(&true);
        }
    }

    /// Replaces any earlier request of `member`.
    pub(super) fn insert(&self, member: u64, seen: u64, reply: Responder<bool>) {
        lock(&self.0).insert(member, Waiter { seen, reply });
    }

    /// Drops the requests of the members that are not `is_alive`.
    pub(super) fn retain(&self, is_alive: impl Fn(u64) -> bool) {
        lock(&self.0).retain(|member, _| is_alive(*member));
    }
}

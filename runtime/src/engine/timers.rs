//! The timers of a node.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fanfare_multicast::{NodeId, StreamId, Time};

use crate::base::ids::ConsumerIndex;
use crate::base::sync::lock;

/// Whose timer it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    Discovery,
    Peer(NodeId),
    Consumer(ConsumerIndex),
    Lease(ConsumerIndex),
    Transfer(StreamId),
    Calls,
    Survey,
    Inlet(StreamId),
    SendStream(StreamId),
}

/// What is due when. Supplying threads add to it without the engine's lock.
#[derive(Debug)]
pub(crate) struct TimerQueue {
    entries: Mutex<BinaryHeap<Reverse<(Time, Task)>>>,
    /// The earliest entry in nanoseconds, so that a turn with nothing due takes no lock.
    earliest: AtomicU64,
}

impl Default for TimerQueue {
    fn default() -> Self {
        Self { entries: Mutex::default(), earliest: u64::MAX.into() }
    }
}

impl TimerQueue {
    pub fn earliest(&self) -> Time {
        Time::ZERO + Duration::from_nanos(self.earliest.load(SeqCst))
    }

    fn publish(&self, entries: &BinaryHeap<Reverse<(Time, Task)>>) {
        let earliest = entries.peek().map_or(Time::NEVER, |entry| entry.0.0);
        self.earliest.store(earliest.since(Time::ZERO).as_nanos() as u64, SeqCst);
    }

    pub(super) fn pop_due(&self, now: Time) -> Option<(Time, Task)> {
        if self.earliest() > now {
            return None;
        }
        let mut entries = lock(&self.entries);
        let due = entries.pop().map(|entry| entry.0);
        self.publish(&entries);
        due
    }
}

/// One task's earliest entry in the agenda.
///
/// A deadline that moves later keeps its old entry, which fires in vain and is then set again. So
/// the many sends that each push a heartbeat back cost nothing here.
#[derive(Debug)]
pub(super) struct Timer(Time);

impl Default for Timer {
    fn default() -> Self {
        Self(Time::NEVER)
    }
}

impl Timer {
    /// Makes sure that `task` runs by `deadline`, and says whether that took a new entry.
    #[inline]
    pub fn set(&mut self, deadline: Time, task: Task, timers: &TimerQueue) -> bool {
        if deadline >= self.0 {
            return false;
        }
        self.0 = deadline;
        let mut entries = lock(&timers.entries);
        entries.push(Reverse((deadline, task)));
        timers.publish(&entries);
        true
    }

    /// The entry for `at` was taken from the agenda. Returns false if it had been superseded.
    pub fn fire(&mut self, at: Time) -> bool {
        let current = self.0 == at;
        if current {
            self.0 = Time::NEVER;
        }
        current
    }
}

//! The timers of a node.
//!
//! Each part that needs waking owns a [`Timer`], and sets it with a [`TimerKey`] that names the part. All
//! timers share one [`TimerQueue`]. The node sleeps until the queue's earliest entry, and the router then
//! hands each due entry back to the part that its key names.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fanfare_multicast::{NodeId, StreamId, Time};

use crate::base::ids::ConsumerIndex;
use crate::base::sync::lock;

/// Says whose timer an entry is. Timers that are due at the same instant run in the order of these variants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimerKey {
    /// The next hello, the next call to the seeds, or the next look at whether the node has settled.
    Discovery,
    /// A new node has not answered this one's unicast.
    Recall,
    /// The next probes of a path's size are due.
    PathSizes,
    /// The link to this peer has something to send again.
    Link(NodeId),
    /// This consumer's queue asked to be woken, for example at an event's start time.
    Consumer(ConsumerIndex),
    /// This consumer's lease may have run out.
    Lease(ConsumerIndex),
    /// The sending end of the history transfer with this id.
    Upload(StreamId),
    /// The receiving end of the history transfer with this id.
    Download(StreamId),
    /// An awaited request has timed out.
    Calls,
    /// The next page of counters may be sent to a peer that asked for it.
    Survey,
    /// This received stream owes a status.
    RecvStream(StreamId),
    /// Some thread's burst may have ended, so that its tail must be sent.
    Bursts,
    /// This sent stream has a batch or a heartbeat to send, a move to make, a close to end or a supplier to
    /// wake.
    SendStream(StreamId),
    /// The host may have room now for the packets that it has refused.
    Flush,
}

/// One entry of the [`TimerQueue`]. Entries are ordered by their deadlines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TimerEntry {
    pub deadline: Time,
    pub key: TimerKey,
}

/// The deadlines of all of a node's timers.
///
/// It has a lock of its own, because a supplier's thread sets its stream's timer without entering the engine.
/// No other lock is taken under it.
#[derive(Debug)]
pub(crate) struct TimerQueue {
    entries: Mutex<BinaryHeap<Reverse<TimerEntry>>>,
    /// A copy of the earliest deadline in nanoseconds, so that a turn with nothing due takes no lock.
    earliest: AtomicU64,
}

impl Default for TimerQueue {
    fn default() -> Self {
        Self { entries: Mutex::default(), earliest: AtomicU64::new(u64::MAX) }
    }
}

impl TimerQueue {
    /// The earliest deadline, or [`Time::NEVER`] if no timer is set.
    pub fn earliest(&self) -> Time {
        Time::ZERO + Duration::from_nanos(self.earliest.load(SeqCst))
    }

    fn push(&self, entry: TimerEntry) {
        let mut entries = lock(&self.entries);
        entries.push(Reverse(entry));
        self.publish_earliest(&entries);
    }

    /// Removes the earliest entry, if it is due at `now`.
    pub(super) fn pop_due(&self, now: Time) -> Option<TimerEntry> {
        if self.earliest() > now {
            return None;
        }
        let mut entries = lock(&self.entries);
        let Reverse(due) = entries.pop()?;
        self.publish_earliest(&entries);
        Some(due)
    }

    fn publish_earliest(&self, entries: &BinaryHeap<Reverse<TimerEntry>>) {
        let earliest = entries.peek().map_or(Time::NEVER, |Reverse(entry)| entry.deadline);
        self.earliest.store(earliest.since(Time::ZERO).as_nanos() as u64, SeqCst);
    }
}

/// One part's timer. It remembers the part's earliest entry in the [`TimerQueue`].
///
/// Entries are never removed early. A deadline that moves later keeps its old entry, which fires in vain, and
/// its owner then sets the timer again. So the many sends that each push a heartbeat back cost nothing here.
#[derive(Debug)]
pub(super) struct Timer {
    deadline: Time,
}

impl Default for Timer {
    fn default() -> Self {
        Self { deadline: Time::NEVER }
    }
}

impl Timer {
    /// Makes sure that the timer fires by `deadline`. Returns whether that took a new entry in `timers`.
    #[inline]
    pub fn set(&mut self, deadline: Time, key: TimerKey, timers: &TimerQueue) -> bool {
        if deadline >= self.deadline {
            return false;
        }
        self.deadline = deadline;
        timers.push(TimerEntry { deadline, key });
        true
    }

    /// Takes note that the entry for `deadline` has left the queue.
    ///
    /// Returns false if that entry is stale, because an earlier one has replaced it. The owner then does
    /// nothing.
    pub fn fire(&mut self, deadline: Time) -> bool {
        let is_current = self.deadline == deadline;
        if is_current {
            self.deadline = Time::NEVER;
        }
        is_current
    }
}

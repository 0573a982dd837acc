//! Keeps a consumer's queued events in the order that it asked for, and chooses which to drop.
//!
//! - `line` is the fast case: whole chunks, in order of arrival.
//! - `sorted` puts single events into a [`Sorter`](super::sorter::Sorter), for all other policies.
//!
//! Throughout, `taken` is the load that the consumer has taken and not finished with. It counts against the
//! capacity, and no policy can drop it.

mod line;
mod sorted;

use fanfare_multicast::Time;

use self::line::Line;
use self::sorted::Sorted;
use super::item::Item;
use super::policy::Policy;
use super::sorter::{Dropped, Load};

#[derive(Debug)]
pub(super) enum Store {
    Line(Line),
    Sorted(Box<Sorted>),
}

impl Store {
    pub fn new(policy: &Policy, capacity: Load) -> Self {
        if policy.sorts() {
            Self::Sorted(Box::new(Sorted::new(policy, capacity)))
        } else {
            Self::Line(Line::new(policy.discard.overflow(), capacity))
        }
    }

    /// Whether each stream's events come out in the order of their sequences.
    pub fn keeps_order(&self) -> bool {
        match self {
            Self::Line(_) => true,
            Self::Sorted(_) => false,
        }
    }

    #[inline]
    pub fn load(&self) -> Load {
        match self {
            Self::Line(line) => line.load(),
            Self::Sorted(sorted) => sorted.load(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Line(line) => line.is_empty(),
            Self::Sorted(sorted) => sorted.is_empty(),
        }
    }

    /// Adds `item`, and hands `dropped` whatever the policy drops for it. A store that never discards returns
    /// the part that it has no room for. A line that drops its oldest stays overfull until it is
    /// [trimmed](Self::trim).
    #[inline]
    pub fn push(&mut self, item: Item, taken: Load, dropped: impl FnMut(Item, Dropped)) -> Option<Item> {
        match self {
            Self::Line(line) => line.push(item, taken, dropped),
            Self::Sorted(sorted) => sorted.push(item, taken, dropped),
        }
    }

    /// Brings an overfull line back to its capacity. Doing so once for many pushes splits one chunk at most.
    #[inline]
    pub fn trim(&mut self, taken: Load, dropped: impl FnMut(Item, Dropped)) {
        match self {
            Self::Line(line) => line.trim(taken, dropped),
            Self::Sorted(_) => {}
        }
    }

    /// The next item. A longer run is split to `max_events`, and an atomic sequence stays whole.
    #[inline]
    pub fn pop(&mut self, max_events: u64) -> Option<Item> {
        match self {
            Self::Line(line) => line.pop(max_events),
            Self::Sorted(sorted) => sorted.pop(),
        }
    }

    /// Frees the room of expired events: all of them in a sorted store, and those at the front of a line. The
    /// consumer finds the others when their turn comes. `now` is called only if an event has a deadline.
    #[inline]
    pub fn expire(&mut self, now: impl Fn() -> Time, dropped: impl FnMut(Item, Dropped)) {
        match self {
            Self::Line(line) => line.expire(now, dropped),
            Self::Sorted(sorted) => sorted.expire(now, dropped),
        }
    }
}

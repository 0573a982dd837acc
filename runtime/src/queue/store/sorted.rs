//! The store of a queue that reorders, conflates, or chooses which event to discard.

use std::collections::VecDeque;

use fanfare_multicast::Time;

use crate::filter::FieldPath;
use crate::queue::item::Item;
use crate::queue::overlaps::Overlaps;
use crate::queue::policy::Policy;
use crate::queue::sorter::{Dropped, Load, Order, Overflow, Rank, Sorter};

/// The most memory for knowing which keys share subjects. Then all is forgotten, and no event that is queued at
/// that time is replaced in its place.
const MAX_OVERLAP_BYTES: usize = 16 << 20;

/// An item without a rank, such as a loss report or a piece of history.
#[derive(Debug)]
struct Marker {
    /// The arrival number of the sorter's entry that follows the marker.
    before: u64,
    item: Item,
}

/// An index of atomic sequences, and of runs of events with one rank. An event with a key is a run of its
/// own.
#[derive(Debug)]
pub(in crate::queue) struct Sorted {
    sorter: Sorter<Item>,
    markers: VecDeque<Marker>,
    order: Order,
    overflow: Overflow,
    conflates: bool,
    key_field: Option<FieldPath>,
    /// The key of the item that is being pushed. It is a field so that its memory is reused.
    key: Vec<u8>,
    overlaps: Overlaps,
}

/// Splits `events` off the front of a run, for the sorter. An atomic sequence cannot be divided.
fn divide(item: &mut Item, events: u64) -> Option<(Item, Load)> {
    let Item::Run(run) = item else { return None };
    let front = run.split_front(events);
    let load = front.load();
    Some((Item::Run(front), load))
}

impl Sorted {
    pub fn new(policy: &Policy, capacity: Load) -> Self {
        Self {
            sorter: Sorter::new(policy.order, policy.discard, capacity).dividing(divide),
            markers: VecDeque::new(),
            order: policy.order,
            overflow: policy.discard.overflow(),
            conflates: policy.conflate,
            key_field: policy.key.clone(),
            key: Vec::new(),
            overlaps: Overlaps::default(),
        }
    }

    #[inline]
    pub fn load(&self) -> Load {
        self.sorter.load()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sorter.is_empty() && self.markers.is_empty()
    }

    pub fn push(
        &mut self,
        mut item: Item,
        taken: Load,
        mut dropped: impl FnMut(Item, Dropped),
    ) -> Option<Item> {
        match self.overflow {
            // The sorter would refuse or drop a run as a whole, so the part that fits goes in first.
            Overflow::Refuse | Overflow::DropArriving => {
                if let Some(front) = self.split_off_what_fits(&mut item, taken) {
                    let refused = self.push_whole(front, taken, &mut dropped);
                    debug_assert!(refused.is_none());
                }
            }
            Overflow::DropOldest | Overflow::DropChosen => {}
        }
        self.push_whole(item, taken, dropped)
    }

    /// The front of `item`, if it is a run of which some events fit and others do not.
    fn split_off_what_fits(&self, item: &mut Item, taken: Load) -> Option<Item> {
        let Item::Run(run) = item else { return None };
        let at_least = if self.sorter.is_empty() && taken.events == 0 { 1 } else { 0 };
        let fitting = run.events_within(self.sorter.room(taken)).max(at_least);
        if fitting == 0 || fitting >= run.chunk.count {
            return None;
        }
        Some(Item::Run(run.split_front(fitting)))
    }

    fn push_whole(&mut self, item: Item, taken: Load, dropped: impl FnMut(Item, Dropped)) -> Option<Item> {
        let Some(priority) = item.runs().iter().map(|run| run.priority.unwrap_or(0)).max() else {
            // A live event that overtook history by conflation would be followed by an older value of its key.
            if matches!(item, Item::Apart(_) | Item::CaughtUp { .. }) {
                self.sorter.set_fence();
            }
            self.markers.push_back(Marker { before: self.sorter.next_arrival(), item });
            return None;
        };
        let rank = Rank { priority, deadline: item.deadline(), load: item.load() };
        self.key.clear();
        let key = if let Item::Run(run) = &item
            && self.conflates
            && run.write_key(self.key_field.as_ref(), &mut self.key)
        {
            self.keep_order_of_overlapping_keys();
            Some(&self.key[..])
        } else {
            None
        };
        self.sorter.push(item, rank, key, taken, dropped).err()
    }

    /// Keeps the event with `self.key` from overtaking, by conflation, one that has a subject in common with it.
    #[inline]
    fn keep_order_of_overlapping_keys(&mut self) {
        if self.overlaps.bytes() > MAX_OVERLAP_BYTES {
            self.overlaps = Overlaps::default();
            self.sorter.set_fence();
        }
        if !self.overlaps.claim(&self.key).is_empty() {
            self.sorter.set_fence();
        }
    }

    /// The next marker, event or atomic sequence.
    pub fn pop(&mut self) -> Option<Item> {
        if self.is_marker_next() {
            return self.markers.pop_front().map(|marker| marker.item);
        }
        let Some((item, _)) = self.sorter.pop() else {
            self.sorter.shrink();
            return None;
        };
        Some(item)
    }

    fn is_marker_next(&self) -> bool {
        let Some(marker) = self.markers.front() else { return false };
        match self.order {
            Order::Fifo => self.sorter.first_arrival().is_none_or(|first| marker.before <= first),
            // A marker has no place among events that are reordered, so it goes first.
            Order::Priority | Order::Deadline => true,
        }
    }

    #[inline]
    pub fn expire(&mut self, now: impl Fn() -> Time, dropped: impl FnMut(Item, Dropped)) {
        let deadline = self.sorter.next_deadline();
        if deadline != Time::NEVER && deadline <= now() {
            self.sorter.expire(now(), dropped);
        }
    }
}

//! The heaps that an order and a discard policy need, and no others.

use std::cmp::Reverse;

use fanfare_multicast::Time;

use super::arrivals::Slot;
use super::heap::Heap;
use super::policy::{Discard, Order};
use super::rank::Rank;

#[derive(Debug)]
pub(super) struct Rankings {
    highest: Option<Heap<Reverse<i16>>>,
    lowest: Option<Heap<i16>>,
    /// Only the entries that have a deadline. Expiry needs it under every policy.
    deadlines: Heap<Time>,
}

impl Rankings {
    pub fn new(order: Order, discard: Discard) -> Self {
        Self {
            highest: (order == Order::Priority).then(Heap::new),
            lowest: (discard == Discard::LowestPriority).then(Heap::new),
            deadlines: Heap::new(),
        }
    }

    #[inline]
    pub fn insert(&mut self, slot: Slot, rank: &Rank, ticket: u64) {
        if let Some(heap) = &mut self.highest {
            heap.insert(slot, Reverse(rank.priority), ticket);
        }
        if let Some(heap) = &mut self.lowest {
            heap.insert(slot, rank.priority, ticket);
        }
        if rank.deadline != Time::NEVER {
            self.deadlines.insert(slot, rank.deadline, ticket);
        }
    }

    /// Removes a slot that was inserted with `rank`.
    #[inline]
    pub fn remove(&mut self, slot: Slot, rank: &Rank) {
        if let Some(heap) = &mut self.highest {
            heap.remove(slot);
        }
        if let Some(heap) = &mut self.lowest {
            heap.remove(slot);
        }
        if rank.deadline != Time::NEVER {
            self.deadlines.remove(slot);
        }
    }

    #[inline]
    pub fn highest_priority(&self) -> Option<Slot> {
        Some(self.highest.as_ref()?.first()?.1)
    }

    #[inline]
    pub fn lowest_priority(&self) -> Option<Slot> {
        Some(self.lowest.as_ref()?.first()?.1)
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<(Time, Slot)> {
        self.deadlines.first()
    }
}

//! The heaps that an order and a discard policy need, and no others.

use std::cmp::Reverse;

use fanfare_multicast::Time;

use super::arrivals::EntryId;
use super::heap::Heap;
use super::policy::{Discard, Order};
use super::rank::Rank;

#[derive(Debug)]
pub(super) struct Rankings {
    /// By falling priority, for [`Order::Priority`].
    highest: Option<Heap<Reverse<i16>>>,
    /// By rising priority, for [`Discard::LowestPriority`].
    lowest: Option<Heap<i16>>,
    /// Only the entries that have a deadline. Expiry needs it under every policy.
    deadlines: Heap<Time>,
}

impl Rankings {
    pub fn new(order: Order, discard: Discard) -> Self {
        let highest = match order {
            Order::Priority => Some(Heap::new()),
            Order::Fifo | Order::Deadline => None,
        };
        let lowest = match discard {
            Discard::LowestPriority => Some(Heap::new()),
            Discard::Never | Discard::Oldest | Discard::Newest | Discard::EarliestDeadline => None,
        };
        Self { highest, lowest, deadlines: Heap::new() }
    }

    #[inline]
    pub fn insert(&mut self, id: EntryId, rank: &Rank, arrival: u64) {
        if let Some(heap) = &mut self.highest {
            heap.insert(id, Reverse(rank.priority), arrival);
        }
        if let Some(heap) = &mut self.lowest {
            heap.insert(id, rank.priority, arrival);
        }
        if rank.deadline != Time::NEVER {
            self.deadlines.insert(id, rank.deadline, arrival);
        }
    }

    /// Removes an entry that was inserted with `rank`.
    #[inline]
    pub fn remove(&mut self, id: EntryId, rank: &Rank) {
        if let Some(heap) = &mut self.highest {
            heap.remove(id);
        }
        if let Some(heap) = &mut self.lowest {
            heap.remove(id);
        }
        if rank.deadline != Time::NEVER {
            self.deadlines.remove(id);
        }
    }

    #[inline]
    pub fn highest_priority(&self) -> Option<EntryId> {
        let (_, id) = self.highest.as_ref()?.first()?;
        Some(id)
    }

    #[inline]
    pub fn lowest_priority(&self) -> Option<EntryId> {
        let (_, id) = self.lowest.as_ref()?.first()?;
        Some(id)
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<(Time, EntryId)> {
        self.deadlines.first()
    }
}

//! Suppliers' history on its way to the consumer. It takes no room in the store, and has limits of its own.

use std::collections::VecDeque;

use crate::base::limits;
use crate::queue::item::Item;

/// Where a stream's history goes among the queued events.
#[derive(Debug, Clone, Copy)]
pub(in crate::queue) enum HistoryPlacement {
    /// Before every live event, of any stream.
    First,
    /// After what is queued, because that may include older events of the same supplier.
    AfterQueued,
}

#[derive(Debug, Default)]
pub(super) struct HistoryLine {
    /// The items that are placed first. The others are markers in the store.
    items: VecDeque<Item>,
    /// The memory of all history that has not been taken, wherever it is placed.
    bytes: usize,
    /// How many ends of history have not been taken, wherever they are placed.
    ends: usize,
}

fn cost(item: &Item) -> usize {
    let footprint = if let Item::Apart(run) = item { run.chunk.footprint } else { 0 };
    size_of::<Item>() + footprint
}

impl HistoryLine {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Counts `item` against the limits. Returns false, and counts nothing, if there is no room for it.
    pub fn reserve(&mut self, item: &Item) -> bool {
        if let Item::CaughtUp { .. } = item {
            if self.ends >= limits::STREAMS {
                return false;
            }
            self.ends += 1;
        } else if self.bytes >= limits::PARKED_BYTES {
            return false;
        }
        self.bytes += cost(item);
        true
    }

    /// Undoes [`reserve`](Self::reserve) for an item that the consumer takes.
    pub fn release(&mut self, item: &Item) {
        self.bytes -= cost(item);
        if let Item::CaughtUp { .. } = item {
            self.ends -= 1;
        }
    }

    pub fn push_back(&mut self, item: Item) {
        self.items.push_back(item);
    }

    /// Moves up to `max_items` to `batch`.
    #[cold]
    pub fn take(&mut self, max_items: u64, batch: &mut VecDeque<Item>) {
        for _ in 0..max_items {
            let Some(item) = self.items.pop_front() else { break };
            self.release(&item);
            batch.push_back(item);
        }
        if self.items.is_empty() {
            // History can be large and rarely comes again, so its memory is not kept.
            self.items = VecDeque::new();
        }
    }
}

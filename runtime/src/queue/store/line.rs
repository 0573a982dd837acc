//! The store of a first-in, first-out queue. Its work is for each chunk, not for each event.

use std::collections::VecDeque;

use fanfare_multicast::Time;

use crate::queue::item::Item;
use crate::queue::sorter::{Dropped, Load, Overflow};

/// Items in order of arrival.
#[derive(Debug)]
pub(in crate::queue) struct Line {
    items: VecDeque<Item>,
    /// The sum of the loads of `items`.
    load: Load,
    capacity: Load,
    overflow: Overflow,
}

impl Line {
    pub fn new(overflow: Overflow, capacity: Load) -> Self {
        debug_assert_ne!(overflow, Overflow::DropChosen, "choosing among events needs a sorted store");
        Self { items: VecDeque::new(), load: Load::default(), capacity, overflow }
    }

    #[inline]
    pub fn load(&self) -> Load {
        self.load
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    #[inline]
    pub fn push(&mut self, item: Item, taken: Load, mut dropped: impl FnMut(Item, Dropped)) -> Option<Item> {
        match self.overflow {
            Overflow::Refuse | Overflow::DropChosen => self.push_what_fits(item, taken),
            Overflow::DropArriving => {
                if let Some(rest) = self.push_what_fits(item, taken) {
                    dropped(rest, Dropped::Discarded);
                }
                None
            }
            Overflow::DropOldest => {
                self.push_back(item);
                None
            }
        }
    }

    /// Adds as much of `item` as there is room for, and returns the rest.
    #[inline]
    fn push_what_fits(&mut self, mut item: Item, taken: Load) -> Option<Item> {
        let used = self.load + taken;
        let load = item.load();
        let room = self.capacity.saturating_sub(used);
        if !load.is_within(room) {
            // An empty queue takes one event or one atomic sequence of any size, which could never pass
            // otherwise.
            let is_empty = used.events == 0;
            if let Item::Run(run) = &mut item {
                let at_least = if is_empty { 1 } else { 0 };
                let fitting = run.events_within(room).max(at_least);
                if fitting == 0 {
                    return Some(item);
                }
                if fitting < load.events {
                    self.push_back(Item::Run(run.split_front(fitting)));
                    return Some(item);
                }
            } else if !is_empty {
                return Some(item);
            }
        }
        self.push_back(item);
        None
    }

    #[inline]
    fn push_back(&mut self, item: Item) {
        self.load += item.load();
        self.items.push_back(item);
    }

    #[inline]
    pub fn trim(&mut self, taken: Load, dropped: impl FnMut(Item, Dropped)) {
        match self.overflow {
            Overflow::DropOldest => self.drop_oldest(taken, dropped),
            Overflow::Refuse | Overflow::DropArriving | Overflow::DropChosen => {}
        }
    }

    /// Drops the oldest events until the rest fit, but never the newest event.
    fn drop_oldest(&mut self, taken: Load, mut dropped: impl FnMut(Item, Dropped)) {
        let mut index = 0;
        while let Some(item) = self.items.get_mut(index) {
            let excess = (self.load + taken).saturating_sub(self.capacity);
            if excess == Load::default() {
                break;
            }
            let load = item.load();
            if load.events == 0 {
                // A marker, such as a loss report, takes no room and keeps its place.
                index += 1;
                continue;
            }
            let droppable = self.load.events - 1;
            let wanted = load.events_to_shed(excess).min(droppable);
            if wanted == 0 {
                break;
            }
            let victim = match item {
                Item::Run(run) if wanted < load.events => Item::Run(run.split_front(wanted)),
                _ if load.events > droppable => break,
                _ => self.items.remove(index).expect("the index was just looked up"),
            };
            self.load -= victim.load();
            dropped(victim, Dropped::Discarded);
        }
    }

    #[inline]
    pub fn pop(&mut self, max_events: u64) -> Option<Item> {
        let item = match self.items.front_mut()? {
            Item::Run(run) if run.chunk.count > max_events => Item::Run(run.split_front(max_events)),
            _ => self.items.pop_front()?,
        };
        self.load -= item.load();
        Some(item)
    }

    #[inline]
    pub fn expire(&mut self, now: impl Fn() -> Time, mut dropped: impl FnMut(Item, Dropped)) {
        while let Some(deadline) = self.items.front().map(Item::deadline)
            && deadline != Time::NEVER
            && deadline <= now()
            && let Some(item) = self.pop(u64::MAX)
        {
            dropped(item, Dropped::Expired);
        }
    }
}

//! Keeps a consumer's queued events in the order that it asked for, and chooses which to drop.

use std::collections::VecDeque;

use fanfare_multicast::Time;

use super::item::{Item, Run};
use super::policy::Policy;
use crate::queue::sorter::{Discard, Dropped, Load, Order, Rank, Sorter};

/// A plain line of items, which may be whole chunks. Its cost is for each chunk, not for each event.
#[derive(Debug)]
pub(super) struct Line {
    items: VecDeque<Item>,
    load: Load,
    capacity: Load,
    discard: Discard,
}

/// An index of sequences, and of runs of events with one rank. An event with a key is a run of its own.
#[derive(Debug)]
pub(super) struct Index {
    sorter: Sorter<Item>,
    /// Loss reports and history, each after the arrival number of the event that follows it.
    losses: VecDeque<(u64, Item)>,
    order: Order,
    discard: Discard,
    conflates: bool,
    field: Option<crate::filter::FieldPath>,
    key: Vec<u8>,
}

#[derive(Debug)]
pub(super) enum Store {
    Line(Line),
    Index(Box<Index>),
}

/// How many of the events of `run` fit in `room`.
fn fitting(run: &Run, room: Load) -> u64 {
    let Load { events, bytes } = run.load();
    if bytes <= room.bytes { events } else { events * room.bytes / bytes }.min(room.events)
}

impl Line {
    #[inline]
    fn push(&mut self, mut item: Item, reserved: Load) -> Option<Item> {
        let (used, load) = (self.load + reserved, item.load());
        let mut room = self.capacity;
        room -= used;
        let mut rest = None;
        if self.discard != Discard::Oldest && (load.events > room.events || load.bytes > room.bytes) {
            // An empty queue takes one event or sequence of any size.
            match &mut item {
                Item::Run(run) => match fitting(run, room).max(u64::from(used.events == 0)) {
                    0 => return Some(item),
                    all if all == load.events => {}
                    some => {
                        let front = Item::Run(run.split_front(some));
                        rest = Some(std::mem::replace(&mut item, front));
                    }
                },
                _ if used.events > 0 => return Some(item),
                _ => {}
            }
        }
        self.load += item.load();
        self.items.push_back(item);
        rest
    }

    /// Drops the oldest events until the rest fit, but never the newest.
    fn shed(&mut self, reserved: Load, mut dropped: impl FnMut(Item, Dropped)) {
        // Loss reports among them stay, in their order.
        let mut at = 0;
        while let Some(item) = self.items.get_mut(at) {
            let (mut excess, load) = (self.load + reserved, item.load());
            excess -= self.capacity;
            if excess == Load::default() {
                break;
            }
            if load.events == 0 {
                at += 1;
                continue;
            }
            let spare = self.load.events - 1;
            let wanted = load.events_to_shed(excess).min(spare);
            let victim = match item {
                _ if wanted == 0 => break,
                Item::Run(run) if wanted < load.events => Item::Run(run.split_front(wanted)),
                _ if load.events > spare => break,
                _ => self.items.remove(at).expect("it was just looked at"),
            };
            self.load -= victim.load();
            dropped(victim, Dropped::Discarded);
        }
    }

    #[inline]
    fn pop(&mut self, most: u64) -> Option<Item> {
        let item = match self.items.front_mut()? {
            Item::Run(run) if run.chunk.count > most => Item::Run(run.split_front(most)),
            _ => self.items.pop_front()?,
        };
        self.load -= item.load();
        Some(item)
    }
}

fn divide(item: &mut Item, events: u64) -> Option<(Item, Load)> {
    let Item::Run(run) = item else { return None };
    let front = run.split_front(events);
    let load = front.load();
    Some((Item::Run(front), load))
}

impl Index {
    fn push(
        &mut self,
        mut item: Item,
        reserved: Load,
        mut dropped: impl FnMut(Item, Dropped),
    ) -> Option<Item> {
        // These policies judge what arrives as a whole, so the part of a run that fits goes in first.
        if let (Item::Run(run), Discard::Never | Discard::Newest) = (&mut item, self.discard) {
            let is_empty = self.sorter.is_empty() && reserved.events == 0;
            let some = fitting(run, self.sorter.room(reserved)).max(u64::from(is_empty));
            if (1..run.chunk.count).contains(&some) {
                let front = Item::Run(run.split_front(some));
                let refused = self.push_whole(front, reserved, &mut dropped);
                debug_assert!(refused.is_none());
            }
        }
        self.push_whole(item, reserved, dropped)
    }

    fn push_whole(&mut self, item: Item, reserved: Load, dropped: impl FnMut(Item, Dropped)) -> Option<Item> {
        let Some(priority) = item.runs().iter().map(|run| run.priority.unwrap_or(0)).max() else {
            self.losses.push_back((self.sorter.next_ticket(), item));
            return None;
        };
        let rank = Rank { priority, deadline: item.deadline(), load: item.load() };
        self.key.clear();
        let keyed = matches!(&item, Item::Run(run) if self.conflates && run.write_key(self.field.as_ref(), &mut self.key));
        self.sorter.push(item, rank, keyed.then_some(&self.key), reserved, dropped).err()
    }

    fn pop(&mut self) -> Option<Item> {
        // In any order but that of arrival, a report has no place among the events, and goes first.
        let first = self.sorter.first_ticket().filter(|_| self.order == Order::Fifo);
        if self.losses.front().is_some_and(|(ticket, _)| first.is_none_or(|first| *ticket <= first)) {
            return self.losses.pop_front().map(|(_, loss)| loss);
        }
        let popped = self.sorter.pop();
        if popped.is_none() {
            self.sorter.shrink();
        }
        popped.map(|(item, _)| item)
    }
}

impl Store {
    pub fn new(policy: &Policy, capacity: Load) -> Self {
        let Policy { order, discard, .. } = *policy;
        if policy.sorts() {
            let sorter = Sorter::new(order, discard, capacity).dividing(divide);
            Self::Index(Box::new(Index {
                sorter,
                losses: VecDeque::new(),
                order,
                discard,
                conflates: policy.conflate,
                field: policy.key.clone(),
                key: Vec::new(),
            }))
        } else {
            Self::Line(Line { items: VecDeque::new(), load: Load::default(), capacity, discard })
        }
    }

    #[inline]
    pub fn load(&self) -> Load {
        match self {
            Self::Line(line) => line.load,
            Self::Index(index) => index.sorter.load(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Line(line) => line.items.is_empty(),
            Self::Index(index) => index.sorter.is_empty() && index.losses.is_empty(),
        }
    }

    /// Adds `item` beside `reserved` events that the consumer has in hand. Returns what there is no
    /// room for under `Discard::Never`. Follow a series of these with [`shed`](Self::shed).
    #[inline]
    pub fn push(
        &mut self,
        item: Item,
        reserved: Load,
        mut dropped: impl FnMut(Item, Dropped),
    ) -> Option<Item> {
        match self {
            Self::Line(line) => match line.push(item, reserved) {
                Some(rest) if line.discard == Discard::Newest => {
                    dropped(rest, Dropped::Discarded);
                    None
                }
                rest => rest,
            },
            Self::Index(index) => index.push(item, reserved, dropped),
        }
    }

    /// A line that drops its oldest does so once for many pushes, so that it splits one chunk at most.
    #[inline]
    pub fn shed(&mut self, reserved: Load, dropped: impl FnMut(Item, Dropped)) {
        if let Self::Line(line @ Line { discard: Discard::Oldest, .. }) = self {
            line.shed(reserved, dropped);
        }
    }

    /// The next item, split to at most `most` events if it can be.
    #[inline]
    pub fn pop(&mut self, most: u64) -> Option<Item> {
        match self {
            Self::Line(line) => line.pop(most),
            Self::Index(index) => index.pop(),
        }
    }

    /// Frees the room of expired events: all of them in an index, and those at the front of a line.
    /// The others are found when their turn comes.
    #[inline]
    pub fn expire(&mut self, now: impl Fn() -> Time, mut dropped: impl FnMut(Item, Dropped)) {
        let is_past = |deadline| deadline != Time::NEVER && deadline <= now();
        match self {
            Self::Line(line) => {
                while line.items.front().is_some_and(|item| is_past(item.deadline()))
                    && let Some(item) = line.pop(u64::MAX)
                {
                    dropped(item, Dropped::Expired);
                }
            }
            Self::Index(index) if is_past(index.sorter.next_deadline()) => {
                index.sorter.expire(now(), dropped)
            }
            Self::Index(_) => {}
        }
    }
}

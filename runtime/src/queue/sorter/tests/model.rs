//! The sorter's rules, on a vector in order of arrival that is searched for everything.

use std::cmp::Reverse;

use fanfare_multicast::Time;

use crate::queue::sorter::{Discard, Dropped, Load, Order, Rank};

pub type Drops = Vec<(usize, Dropped)>;

#[derive(Clone)]
pub struct Entry {
    pub item: usize,
    pub rank: Rank,
    pub key: Option<Vec<u8>>,
    pub arrival: u64,
}

pub struct Model {
    pub order: Order,
    pub discard: Discard,
    pub capacity: Load,
    pub entries: Vec<Entry>,
    pub next_arrival: u64,
}

pub fn total(entries: &[Entry]) -> Load {
    entries.iter().fold(Load::default(), |sum, entry| sum + entry.rank.load)
}

/// The first of the least.
fn least<K: Ord>(entries: &[Entry], by: impl Fn(&Rank) -> K) -> Option<usize> {
    (0..entries.len()).min_by_key(|&index| by(&entries[index].rank))
}

impl Model {
    fn overflows(&self, entries: &[Entry], reserved: Load) -> bool {
        let exempt =
            reserved == Load::default() || (self.discard != Discard::Never && self.capacity.events == 1);
        let Load { events, bytes } = total(entries) + reserved;
        (events > self.capacity.events || bytes > self.capacity.bytes) && !(entries.len() == 1 && exempt)
    }

    pub fn push(
        &mut self,
        item: usize,
        rank: Rank,
        key: Option<Vec<u8>>,
        reserved: Load,
    ) -> Result<Drops, usize> {
        let (mut entries, mut drops) = (self.entries.clone(), Drops::new());
        if let Some(old) = entries.iter_mut().find(|old| key.is_some() && old.key == key) {
            drops.push((old.item, Dropped::Conflated));
            (old.item, old.rank) = (item, rank);
        } else {
            entries.push(Entry { item, rank, key, arrival: self.next_arrival });
        }
        let is_new = drops.is_empty();
        while entries.iter().any(|entry| entry.item == item) && self.overflows(&entries, reserved) {
            let victim = match self.discard {
                Discard::Never => return Err(item),
                Discard::Newest => return Ok(vec![(item, Dropped::Discarded)]),
                Discard::Oldest => 0,
                Discard::LowestPriority => least(&entries, |rank| rank.priority).unwrap(),
                Discard::EarliestDeadline => least(&entries, |rank| rank.deadline).unwrap(),
            };
            drops.push((entries.remove(victim).item, Dropped::Discarded));
        }
        self.entries = entries;
        self.next_arrival += u64::from(is_new);
        Ok(drops)
    }

    pub fn pop(&mut self) -> Option<(usize, Rank)> {
        let index = match self.order {
            Order::Fifo => least(&self.entries, |_| 0),
            Order::Priority => least(&self.entries, |rank| Reverse(rank.priority)),
            Order::Deadline => least(&self.entries, |rank| rank.deadline),
        }?;
        let entry = self.entries.remove(index);
        Some((entry.item, entry.rank))
    }

    pub fn expire(&mut self, now: Time) -> Drops {
        let mut expired: Vec<_> = self.entries.extract_if(.., |entry| entry.rank.deadline <= now).collect();
        expired.sort_by_key(|entry| entry.rank.deadline);
        expired.iter().map(|entry| (entry.item, Dropped::Expired)).collect()
    }

    pub fn next_deadline(&self) -> Time {
        self.entries.iter().map(|entry| entry.rank.deadline).min().unwrap_or(Time::NEVER)
    }
}

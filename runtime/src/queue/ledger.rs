//! Counts what becomes of a consumer's events, and keeps the dead letters.

use std::collections::{BTreeSet, VecDeque};

use fanfare_multicast::{PacketNumber, Sequence, StreamId};

use super::Cause;
use super::item::Item;
use crate::queue::sorter::{Dropped, Load};
use crate::{ConsumerStats, limits};

/// What happened to some of a stream's events, which its credit must follow.
#[derive(Debug, Clone, Copy)]
pub(super) enum Change {
    /// They left the queue.
    Left(Load),
    /// They were held back until now, and entered it.
    Started(Load),
    /// This many, from this packet, stopped waiting for room.
    Entered(u64, PacketNumber),
    /// A member has finished with all before this.
    Handled(Sequence),
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub stats: ConsumerStats,
    /// Not yet passed on to the feeds.
    pub changes: Vec<(StreamId, Change)>,
    /// `None` unless the consumer wants them.
    dead: Option<VecDeque<Item>>,
    dead_load: Load,
    /// A member's events that were held for their start time, until it has finished with them.
    postponed: BTreeSet<(StreamId, Sequence)>,
}

fn place(item: &Item) -> Option<(StreamId, Sequence)> {
    item.runs().first().map(|run| (run.binding.stream, run.chunk.sequence))
}

impl Ledger {
    pub fn new(dead_letters: bool) -> Self {
        Self { dead: dead_letters.then(VecDeque::new), ..Self::default() }
    }

    /// The fate of `count` more events is known. Peers choose the sizes of losses, so this may wrap.
    #[inline]
    pub fn sequence(&mut self, count: u64) {
        self.stats.sequenced = self.stats.sequenced.wrapping_add(count);
    }

    #[inline]
    pub fn left(&mut self, stream: StreamId, load: Load) {
        match self.changes.last_mut() {
            Some((last, Change::Left(so_far))) if *last == stream => *so_far += load,
            _ => self.changes.push((stream, Change::Left(load))),
        }
    }

    pub fn postpone(&mut self, item: &Item) {
        self.postponed.extend(place(item));
    }

    /// Where `item` starts, if it was postponed.
    #[inline]
    pub fn find_postponed(&self, item: &Item) -> Option<(StreamId, Sequence)> {
        if self.postponed.is_empty() { None } else { place(item).filter(|at| self.postponed.contains(at)) }
    }

    #[inline]
    pub fn finish_postponed(&mut self, place: Option<(StreamId, Sequence)>) {
        place.inspect(|place| _ = self.postponed.remove(place));
    }

    pub fn first_postponed(&self, stream: StreamId) -> Option<Sequence> {
        self.postponed.range((stream, Sequence(0))..=(stream, Sequence::MAX)).next().map(|(_, first)| *first)
    }

    /// Events that counted towards their supplier's credit were dropped.
    pub fn evict(&mut self, item: Item, why: Dropped) {
        item.stream().inspect(|stream| self.left(*stream, item.load()));
        self.write_off(item, why);
    }

    /// Events that are counted as sequenced will not be delivered.
    pub fn write_off(&mut self, item: Item, why: Dropped) {
        self.finish_postponed(self.find_postponed(&item));
        let load = item.load();
        let (counter, cause) = match why {
            Dropped::Conflated => return self.stats.conflated += load.events,
            Dropped::Discarded => (&mut self.stats.discarded, Cause::Discarded),
            Dropped::Expired => (&mut self.stats.expired, Cause::Expired),
        };
        *counter += load.events;
        let Some(dead) = &mut self.dead else { return };
        if self.dead_load.events >= limits::DEAD_LETTERS as u64
            || self.dead_load.bytes >= limits::DEAD_LETTER_BYTES as u64
        {
            return self.stats.dead_letters_lost += load.events;
        }
        self.dead_load += load;
        dead.extend(item.into_runs().map(|run| Item::Dead(run, cause.clone())));
    }

    #[inline]
    pub fn has_dead(&self) -> bool {
        self.dead_load.events > 0
    }

    #[inline]
    pub fn take_dead(&mut self, batch: &mut VecDeque<Item>) {
        if let Some(dead) = &mut self.dead {
            batch.append(dead);
            self.dead_load = Load::default();
        }
    }
}

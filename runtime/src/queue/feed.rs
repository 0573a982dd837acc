//! One supplier's part in one consumer's queue: its place, its losses and its credit.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::wire::Credit;
use fanfare_multicast::{Now, PacketNumber, Sequence, Time};

use super::item::{Item, Run};
use super::ledger::Change;
use super::pick::{Gathering, Verdicts};
use super::queue::Queue;
use crate::event::StreamBinding;
use crate::queue::sorter::Load;

/// The capacity in events is divided among at most this many suppliers.
const MOST_SHARERS: u64 = 16;

/// What a consumer allows a supplier that waits for it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Grant {
    /// So much more, and no packet far beyond the first that is waiting for room.
    Room(Credit, Option<PacketNumber>),
    /// The consumer has just been found stalled, and is no longer waited for.
    Stalled,
}

#[derive(Debug)]
pub(super) struct Feed {
    pub binding: Arc<StreamBinding>,
    pub next: Sequence,
    /// Events from here to `next` are lost, and not yet reported.
    pub lost_from: Option<Sequence>,
    whole: bool,
    /// What is queued or waiting.
    load: Load,
    /// How many events are waiting, and a packet no later than the first of them.
    waiting: (u64, PacketNumber),
    /// Its share of the queue when it was last granted credit, and what has left the queue since.
    share: Load,
    freed: Load,
    /// The supplier's stall timeout, if it waits for this consumer at all.
    stall: Option<Duration>,
    /// Since when it has held the supplier back, and the consumer's progress then.
    blocking_since: Option<(Time, u64)>,
    behind: bool,
    /// After an overflow everything is lost until the queue is half empty, so that a slow consumer
    /// gets runs of events and few reports.
    pub shedding: bool,
    pub has_carried: bool,
    /// Whether the supplier has passed on others' events or losses.
    pub is_relay: bool,
    /// Whether the consumer ranks each event, and whether the supplier may mark any.
    pub ranks: bool,
    pub marked: bool,
    pub gathering: Option<Gathering>,
    /// Whether the start of the latest atomic sequence may be lost, and with it the rest.
    pub torn: bool,
    pub is_member: bool,
    /// Whether the consumer is a recorder, which takes events at once and in order whatever their times.
    pub is_recorded: bool,
    handled: Sequence,
    pub history_is_cut: bool,
    /// Whether the supplier had vanished, so that earlier events of it may still be queued.
    pub has_returned: bool,
}

impl Feed {
    pub fn new(binding: Arc<StreamBinding>, next: Sequence, stall: Option<Duration>, ranks: bool) -> Self {
        Self {
            binding,
            next,
            lost_from: None,
            whole: true,
            load: Load::default(),
            waiting: (0, PacketNumber::FIRST),
            share: Load { events: 1, bytes: 1 },
            freed: Load::default(),
            stall,
            blocking_since: None,
            behind: false,
            shedding: false,
            has_carried: false,
            is_relay: false,
            ranks,
            marked: false,
            gathering: None,
            torn: false,
            is_member: false,
            is_recorded: false,
            handled: next,
            history_is_cut: false,
            has_returned: false,
        }
    }

    /// Whether nothing was ever lost.
    pub fn is_whole(&self) -> bool {
        self.whole
    }

    /// Every event before this sequence has been queued, or will never be.
    pub fn arrived(&self) -> Sequence {
        self.gathering.as_ref().map_or(self.next, |gathering| gathering.first)
    }

    /// The consumer has finished with every event before this sequence, and whether it has more.
    pub fn handled(&self, queue: &Queue) -> (Sequence, bool) {
        let (end, is_busy) =
            if self.load.events == 0 { (self.arrived(), false) } else { (self.handled, true) };
        (queue.ledger.first_postponed(self.binding.stream).map_or(end, |first| first.min(end)), is_busy)
    }

    /// No history follows. `missing` events of it never came.
    pub fn end_history(&mut self, missing: u64, queue: &mut Queue) {
        self.report_loss(queue);
        let is_whole = !self.history_is_cut && missing == 0;
        let is_marked = queue.recall(Item::CaughtUp(Arc::clone(&self.binding), is_whole), self.has_returned);
        let stats = &mut queue.ledger.stats;
        stats.history_lost = stats.history_lost.saturating_add(missing.max((!is_marked).into()));
        stats.catching_up -= u64::from(!is_marked);
        self.whole &= is_whole;
    }

    fn is_waited(&self) -> bool {
        self.stall.is_some() && !self.behind
    }

    pub fn backed_up(&self) -> Option<PacketNumber> {
        (self.waiting.0 > 0 && self.is_waited()).then_some(self.waiting.1)
    }

    pub fn is_blocking(&self) -> bool {
        self.is_waited()
            && (self.waiting.0 > 0
                || self.load.events >= self.share.events
                || self.load.bytes >= self.share.bytes)
    }

    /// Whether its supplier waits for it, and has filled half of its share. Credit returns by quarters, so
    /// this holds all the time for a consumer that sets the pace.
    pub fn is_crowded(&self) -> bool {
        self.is_waited()
            && (self.waiting.0 > 0
                || self.load.events >= self.share.events.div_ceil(2)
                || self.load.bytes >= self.share.bytes.div_ceil(2))
    }

    /// As many events as come before this sequence have been queued, or will never be.
    pub fn queued_to(&self) -> Sequence {
        Sequence(self.arrived().0.saturating_sub(self.waiting.0))
    }

    /// Whatever has not come before `sequence` is lost.
    #[inline]
    pub fn reach(&mut self, sequence: Sequence, queue: &mut Queue) {
        if sequence > self.next {
            let first = self.take_gathering(queue).map_or(self.next, |gathering| gathering.first);
            self.next = sequence;
            self.lose(first, queue);
        }
    }

    /// The events from `first` to the next one are lost.
    fn lose(&mut self, first: Sequence, queue: &mut Queue) {
        let count = self.next.since(first);
        queue.ledger.stats.lost = queue.ledger.stats.lost.wrapping_add(count);
        queue.ledger.sequence(count);
        queue.loss_pending = true;
        self.lost_from.get_or_insert(first);
        (self.whole, self.torn) = (false, true);
    }

    /// An atomic sequence that is under way will never be whole, so all of it is lost.
    pub fn abandon_sequence(&mut self, queue: &mut Queue) {
        if let Some(gathering) = self.take_gathering(queue) {
            self.lose(gathering.first, queue);
        }
    }

    #[inline]
    pub fn report_loss(&mut self, queue: &mut Queue) {
        if let Some(first) = self.lost_from.take() {
            queue.push_loss(&self.binding, first..self.next);
        }
    }

    #[inline]
    pub fn offer(&mut self, mut chunk: Chunk, screen: Option<Verdicts<'_>>, now: Now, queue: &mut Queue) {
        if !chunk.skip_to(self.next) {
            return;
        }
        let end = chunk.end();
        self.has_carried = true;
        if (self.shedding || self.behind)
            && queue.is_half_empty()
            && self.load.events <= self.share.events / 2
        {
            (self.shedding, self.behind) = (false, false);
        }
        if self.shedding && !queue.is_half_empty() {
            return self.reach(end, queue);
        }
        self.shedding = false;
        self.reach(chunk.sequence, queue);
        if screen.is_some() || self.ranks || self.marked {
            return self.pick(chunk, screen, now, queue);
        }
        self.report_loss(queue);
        queue.compact(&mut chunk);
        let first = std::mem::replace(&mut self.next, end);
        self.queue(Item::Run(Run::plain(&self.binding, chunk, now.wall)), first, queue);
    }

    /// Queues `item`, which holds the latest events from `first` on. Returns false if any is lost.
    #[inline]
    pub fn queue(&mut self, item: Item, first: Sequence, queue: &mut Queue) -> bool {
        self.load += item.load();
        let Some(rest) = queue.push(item) else { return true };
        let Some(packet) = rest.runs().first().map(|run| run.chunk.packet) else { return true };
        if self.is_waited() && queue.can_wait() {
            self.waiting = (
                self.waiting.0 + rest.load().events,
                if self.waiting.0 == 0 { packet } else { self.waiting.1 },
            );
            queue.wait(rest);
            return true;
        }
        self.load -= rest.load();
        self.shedding = true;
        self.lose(if let Item::Run(run) = &rest { run.chunk.sequence } else { first }, queue);
        false
    }

    /// Events went by that take no room in the queue, so the credit that they used is free again.
    pub fn pass(&mut self, load: Load, queue: &mut Queue) {
        self.load += load;
        queue.ledger.left(self.binding.stream, load);
    }

    /// Takes note of the consumer's progress, and says whether the supplier should hear of it now.
    pub fn note(&mut self, change: Change) -> bool {
        match change {
            Change::Entered(count, packet) => {
                self.waiting = (self.waiting.0.saturating_sub(count), packet);
                false
            }
            Change::Handled(end) => {
                self.handled = end;
                false
            }
            Change::Started(load) => {
                self.load += load;
                false
            }
            Change::Left(load) => {
                self.load -= load;
                self.freed += load;
                // Only half of the room in bytes is granted. The supplier asks by itself for less.
                let worth_it =
                    self.freed.events >= self.share.events / 4 || self.freed.bytes >= self.share.bytes / 8;
                (worth_it && self.is_waited()) || (self.is_member && self.load.events == 0)
            }
        }
    }

    /// The credit of one of `suppliers`, of which at most `active` are busy. `clock` is the time and
    /// the consumer's progress. A supplier that is held back keeps asking, so stalls are found here.
    pub fn grant(
        &mut self,
        capacity: Load,
        suppliers: usize,
        active: usize,
        clock: (Time, u64),
    ) -> Option<Grant> {
        let stall = self.stall.filter(|_| !self.behind)?;
        let sharers = if self.has_carried { suppliers.min(active) } else { suppliers }.max(1) as u64;
        // Many suppliers rarely burst at once, and tiny shares would make each wait for a round trip
        // in every burst. What they overshoot by waits, and the shares in bytes still bound that.
        let events = (capacity.events / sharers.min(MOST_SHARERS)).max(1);
        self.share = Load { events, bytes: (capacity.bytes / sharers).max(1) };
        self.freed = Load::default();
        self.blocking_since = match self.blocking_since {
            _ if !self.is_blocking() => None,
            Some((since, progress)) if progress == clock.1 && clock.0 >= since + stall => {
                (self.behind, self.blocking_since) = (true, None);
                return Some(Grant::Stalled);
            }
            Some((since, progress)) if progress == clock.1 => Some((since, progress)),
            _ => Some(clock),
        };
        let mut room = self.share;
        room -= self.load;
        // A record may take up to twice its size in a pooled buffer.
        Some(Grant::Room(
            Credit { sequence: self.next + room.events, bytes: room.bytes.div_ceil(2) },
            self.backed_up(),
        ))
    }
}

//! The bounded queue of one consumer, with what waits in front of it for room or for its start time.
//!
//! Credit keeps suppliers within the capacity, but not exactly: a share shrinks when another
//! supplier becomes busy, and a new supplier sends before it has heard of anyone. What is on its way
//! then waits, in order, and counts as sequenced when it enters the queue.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, StreamId, Time};

use super::Effects;
use super::item::Item;
use super::ledger::{Change, Ledger};
use super::policy::{ConsumerSpec, Policy};
use super::repeats::Repeats;
use super::store::Store;
use crate::event::StreamBinding;
use crate::queue::sorter::{Discard, Dropped, Load};
use crate::{ConsumerId, Loss, SupplierId, limits};

/// The most events that a consumer takes at once. They leave the queue when it has finished with
/// all of them, so it also takes at most a sixteenth of the capacity.
const BATCH: u64 = 512;
/// A copy of a chunk that keeps no more than this alive would save next to nothing.
const WORTH_COMPACTING: usize = 512;
/// The pool of copies is trimmed after this many.
const COPIES_PER_TRIM: u32 = 1 << 18;

#[derive(Debug)]
pub(super) struct Queue {
    owner: ConsumerId,
    capacity: Load,
    store: Store,
    /// What the consumer has taken and not settled, by stream and in all.
    in_hand: Vec<(StreamId, Load)>,
    reserved: Load,
    /// The most events to take next. No policy reaches what is in hand, so a sorting queue takes one
    /// at a time, and a discarding one takes more only as the consumer keeps up.
    most: u64,
    discards: bool,
    discarded_before: u64,
    /// A member of a group takes one event at a time, and this is the end of the one that it has.
    is_member: bool,
    in_hand_end: Option<(StreamId, Sequence)>,
    /// Where that one starts, if it was postponed.
    in_hand_postponed: Option<(StreamId, Sequence)>,
    /// History, which comes before all else, and its memory.
    recalled: VecDeque<Item>,
    recalled_bytes: usize,
    /// How many ends of history have not been taken.
    ends: usize,
    /// The memory of the atomic sequences that are not whole yet.
    pub gathering_bytes: usize,
    waiting: VecDeque<Item>,
    waiting_bytes: u64,
    /// By start time and then arrival.
    held: BTreeMap<(Time, u64), Item>,
    held_load: Load,
    tickets: u64,
    pool: Pool,
    copies: u32,
    loss_reports: usize,
    new_losses: Vec<Loss>,
    /// Whether a feed may have a loss that it has not reported, because it may still grow.
    pub loss_pending: bool,
    /// Whether the consumer is suspended, and wants nothing kept meanwhile.
    pub dropping: bool,
    pub repeats: Repeats,
    /// The network that a relay takes the events to.
    pub bound_for: Option<u64>,
    pub ledger: Ledger,
}

fn waiting_cost(item: &Item) -> u64 {
    item.load().bytes + size_of::<Item>() as u64
}

fn recall_cost(item: &Item) -> usize {
    size_of::<Item>() + if let Item::Apart(run) = item { run.chunk.footprint } else { 0 }
}

impl Queue {
    pub fn new(owner: ConsumerId, spec: &ConsumerSpec, policy: &Policy) -> Self {
        let capacity = spec.capacity;
        Self {
            owner,
            capacity,
            store: Store::new(policy, capacity),
            in_hand: Vec::new(),
            reserved: Load::default(),
            most: 1,
            discards: policy.discard != Discard::Never,
            discarded_before: 0,
            is_member: spec.group.is_some(),
            in_hand_end: None,
            in_hand_postponed: None,
            recalled: VecDeque::new(),
            recalled_bytes: 0,
            ends: 0,
            gathering_bytes: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            held: BTreeMap::new(),
            held_load: Load::default(),
            tickets: 0,
            pool: Pool::default(),
            copies: 0,
            loss_reports: 0,
            new_losses: Vec::new(),
            loss_pending: false,
            dropping: false,
            repeats: Repeats::default(),
            bound_for: policy.bound_for,
            ledger: Ledger::new(policy.dead_letters),
        }
    }

    /// Whether there is nothing to take now.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.store.is_empty() && !self.ledger.has_dead() && self.recalled.is_empty()
    }

    /// What counts as queued, which includes what is held back.
    pub fn load(&self) -> Load {
        self.store.load() + self.reserved + self.held_load
    }

    pub fn is_half_empty(&self) -> bool {
        let load = self.store.load() + self.reserved;
        self.waiting.is_empty()
            && load.events <= self.capacity.events / 2
            && load.bytes <= self.capacity.bytes / 2
    }

    pub fn can_wait(&self) -> bool {
        self.waiting_bytes < limits::WAITING_BYTES as u64
    }

    /// Copies `chunk` out of a mostly empty buffer, if that would take the queue past a quarter of its bytes.
    #[inline]
    pub fn compact(&mut self, chunk: &mut Chunk) {
        if chunk.footprint > (2 * chunk.bytes.len()).max(WORTH_COMPACTING)
            && self.store.load().bytes + chunk.footprint as u64 > self.capacity.bytes / 4
        {
            self.isolate(chunk);
        }
    }

    /// Gives `chunk` a buffer of its own, because it may outlive its neighbours.
    pub fn isolate(&mut self, chunk: &mut Chunk) {
        if chunk.bytes.len() * 2 < chunk.bytes.capacity() {
            chunk.bytes = self.pool.copy(&chunk.bytes);
            self.copies += 1;
            if self.copies == COPIES_PER_TRIM {
                self.copies = 0;
                self.pool.trim();
            }
        }
        chunk.footprint = chunk.bytes.capacity();
    }

    /// Adds what the policy finds room for of `item`, and returns the rest.
    #[inline]
    fn admit(&mut self, item: Item) -> Option<Item> {
        let count = item.load().events;
        let rest = self.store.push(item, self.reserved, |item, why| self.ledger.evict(item, why));
        self.ledger.sequence(count - rest.as_ref().map_or(0, |rest| rest.load().events));
        rest
    }

    /// Adds what there is room for of `item`, unless others are waiting, and returns the rest.
    #[inline]
    pub fn push(&mut self, item: Item) -> Option<Item> {
        if self.dropping {
            self.ledger.sequence(item.load().events);
            self.ledger.evict(item, Dropped::Discarded);
            return None;
        }
        if self.waiting.is_empty() { self.admit(item) } else { Some(item) }
    }

    /// Ends a series of pushes.
    #[inline]
    pub fn shed(&mut self) {
        self.store.shed(self.reserved, |item, why| self.ledger.evict(item, why));
    }

    /// Adds an event of history, or its end. Returns false if there is no room for it.
    ///
    /// With `in_turn` it follows what is queued, which may be older values of the same supplier.
    pub fn recall(&mut self, item: Item, in_turn: bool) -> bool {
        let is_end = matches!(item, Item::CaughtUp(..));
        let fits =
            if is_end { self.ends < limits::STREAMS } else { self.recalled_bytes < limits::PARKED_BYTES };
        if fits {
            self.ends += usize::from(is_end);
            self.recalled_bytes += recall_cost(&item);
            if in_turn { self.push_mark(item) } else { self.recalled.push_back(item) }
        }
        fits
    }

    /// An item that takes no room in the queue is being taken.
    fn count_out(&mut self, item: &Item) {
        if let Item::Loss(..) = item {
            return self.loss_reports -= 1;
        }
        self.recalled_bytes -= recall_cost(item);
        self.ends -= usize::from(matches!(item, Item::CaughtUp(..)));
    }

    #[cold]
    fn take_recalled(&mut self, batch: &mut VecDeque<Item>) {
        for _ in 0..BATCH {
            let Some(item) = self.recalled.pop_front() else { break };
            self.count_out(&item);
            batch.push_back(item);
        }
        if self.recalled.is_empty() {
            self.recalled = VecDeque::new();
        }
    }

    /// Keeps `item` until there is room for it.
    pub fn wait(&mut self, item: Item) {
        self.waiting_bytes += waiting_cost(&item);
        self.waiting.push_back(item);
    }

    /// Keeps `item` out of the queue until `start`, or discards it if too much is kept already.
    pub fn hold(&mut self, item: Item, start: Time) {
        let load = self.held_load + item.load();
        self.ledger.sequence(item.load().events);
        if self.dropping || load.events > limits::HELD_EVENTS as u64 || load.bytes > limits::HELD_BYTES as u64
        {
            return self.ledger.write_off(item, Dropped::Discarded);
        }
        if self.is_member {
            self.ledger.postpone(&item);
        }
        self.tickets += 1;
        self.held_load = load;
        self.held.insert((start, self.tickets), item);
    }

    /// When the next event that is held back starts.
    #[inline]
    pub fn next_start(&self) -> Time {
        self.held.first_key_value().map_or(Time::NEVER, |((start, _), _)| *start)
    }

    pub fn push_loss(&mut self, binding: &Arc<StreamBinding>, range: Range<Sequence>) {
        let (subject, source) = (Arc::clone(&binding.subject), SupplierId(binding.stream));
        self.report(binding, Loss { subject, source, range: range.start.0..range.end.0, origin: None });
    }

    pub fn report(&mut self, binding: &Arc<StreamBinding>, loss: Loss) {
        self.new_losses.push(loss.clone());
        if self.loss_reports < limits::LOSS_REPORTS {
            self.loss_reports += 1;
            self.push_mark(Item::Loss(Arc::clone(binding), loss));
        }
    }

    /// Adds an item that takes no room, after all the events so far.
    fn push_mark(&mut self, item: Item) {
        if let Some(item) = if self.waiting.is_empty() { self.admit(item) } else { Some(item) } {
            self.wait(item);
        }
    }

    #[inline]
    pub fn take_losses(&mut self, effects: &mut Effects) {
        effects.losses.extend(self.new_losses.drain(..).map(|loss| (self.owner, loss)));
    }

    /// Moves the next few items to `batch`. They count as queued until [`release`](Self::release).
    pub fn take(&mut self, batch: &mut VecDeque<Item>) {
        if !self.recalled.is_empty() {
            return self.take_recalled(batch);
        }
        self.ledger.take_dead(batch);
        let overflowed = std::mem::replace(&mut self.discarded_before, self.ledger.stats.discarded)
            != self.discarded_before;
        let most = match &self.store {
            Store::Index(_) => 1,
            Store::Line(_) if self.is_member || (self.discards && overflowed) => 1,
            Store::Line(_) => {
                (self.capacity.events / 16).min(if self.discards { self.most } else { BATCH }).clamp(1, BATCH)
            }
        };
        while self.reserved.events < most
            && self.reserved.bytes <= self.capacity.bytes / 16
            && let Some(item) = self.store.pop(most)
        {
            let load = item.load();
            self.reserved += load;
            match (item.stream(), self.in_hand.last_mut()) {
                (None, _) => self.count_out(&item),
                (Some(stream), Some((last, so_far))) if stream == *last => *so_far += load,
                (Some(stream), _) => self.in_hand.push((stream, load)),
            }
            if self.is_member {
                // A postponed event is out of its turn, and so says nothing of those before it.
                self.in_hand_postponed = self.ledger.find_postponed(&item);
                let is_in_turn = self.in_hand_postponed.is_none() && matches!(self.store, Store::Line(_));
                self.in_hand_end = item
                    .runs()
                    .last()
                    .filter(|_| is_in_turn)
                    .map(|run| (run.binding.stream, run.chunk.end()));
            }
            batch.push_back(item);
        }
        if self.reserved.events > 0 {
            self.most = self.reserved.events * 2;
        }
    }

    /// The consumer has finished with what it took.
    pub fn release(&mut self) {
        self.reserved = Load::default();
        self.ledger.finish_postponed(self.in_hand_postponed.take());
        self.ledger
            .changes
            .extend(self.in_hand_end.take().map(|(stream, end)| (stream, Change::Handled(end))));
        self.in_hand.drain(..).for_each(|(stream, load)| self.ledger.left(stream, load));
    }

    /// Drops what has expired, and lets in what has started or was waiting, as far as there is room.
    #[inline]
    pub fn advance(&mut self, now: impl Fn() -> Time) {
        self.store.expire(&now, |item, why| self.ledger.evict(item, why));
        if !self.held.is_empty() {
            self.start_held(now());
        }
        while let Some(item) = self.waiting.pop_front() {
            let (count, from) =
                (item.load().events, item.runs().first().map(|run| (run.binding.stream, run.chunk.packet)));
            self.waiting_bytes -= waiting_cost(&item);
            let rest = self.admit(item);
            let entered = count - rest.as_ref().map_or(0, |rest| rest.load().events);
            self.ledger
                .changes
                .extend(from.map(|(stream, packet)| (stream, Change::Entered(entered, packet))));
            if let Some(rest) = rest {
                self.waiting_bytes += waiting_cost(&rest);
                self.waiting.push_front(rest);
                break;
            }
        }
    }

    fn start_held(&mut self, now: Time) {
        while let Some(entry) = self.held.first_entry().filter(|entry| entry.key().0 <= now) {
            let (key, item) = entry.remove_entry();
            let (stream, load) = (item.stream(), item.load());
            // It is noted first, because the push may drop it again.
            self.ledger.changes.extend(stream.map(|stream| (stream, Change::Started(load))));
            if let Some(item) = self.store.push(item, self.reserved, |item, why| self.ledger.evict(item, why))
            {
                self.ledger.changes.pop();
                self.held.insert(key, item);
                break;
            }
            self.held_load -= load;
        }
        self.shed();
    }
}

//! The bounded queue of one consumer, and the line that waits in front of it.
//!
//! Credit keeps suppliers within the capacity, but not exactly: a share shrinks when another
//! supplier becomes busy, and a new supplier sends before it has heard of anyone. What is on its way
//! then waits, in order, and counts as sequenced when it enters the queue.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{PacketNumber, Sequence, StreamId, WallTime};

use super::Effects;
use crate::event::Route;
use crate::{ConsumerId, ConsumerStats, Loss, SupplierId, limits};

/// The most events that a consumer takes at once. They leave the queue when it has finished with
/// all of them, so it also takes at most a sixteenth of the capacity.
const BATCH: u64 = 512;
/// A copy of a chunk that keeps no more than this alive would save next to nothing.
const WORTH_COMPACTING: usize = 512;

/// An amount of events.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub events: u64,
    pub bytes: u64,
}

impl Load {
    pub(super) fn of(chunk: &Chunk) -> Self {
        Self { events: chunk.count, bytes: chunk.footprint as u64 }
    }
}

impl std::ops::AddAssign for Load {
    fn add_assign(&mut self, more: Self) {
        *self = Self { events: self.events + more.events, bytes: self.bytes + more.bytes };
    }
}

impl std::ops::SubAssign for Load {
    fn sub_assign(&mut self, less: Self) {
        *self = Self {
            events: self.events.saturating_sub(less.events),
            bytes: self.bytes.saturating_sub(less.bytes),
        };
    }
}

#[derive(Debug)]
pub(crate) enum Item {
    Events { route: Arc<Route>, chunk: Chunk, received: WallTime },
    Loss { route: Arc<Route>, loss: Loss },
}

/// What happened to some of a stream's events.
#[derive(Debug, Clone, Copy)]
pub(super) enum Change {
    /// They left the queue.
    Left(Load),
    /// This many, from this packet, stopped waiting and entered it.
    Entered(u64, PacketNumber),
}

#[derive(Debug)]
pub(super) struct Queue {
    owner: ConsumerId,
    capacity: Load,
    items: VecDeque<Item>,
    /// What the consumer has taken and not settled.
    in_hand: Vec<(StreamId, Load)>,
    /// Of `items` and `in_hand`.
    load: Load,
    waiting: VecDeque<Item>,
    waiting_bytes: usize,
    /// For the copies that [`compact`](Self::compact) makes.
    pool: Pool,
    loss_reports: usize,
    new_losses: Vec<Loss>,
    /// Whether a feed may have a loss that it has not reported, because it may still grow.
    pub loss_pending: bool,
    pub stats: ConsumerStats,
}

impl Queue {
    pub fn new(owner: ConsumerId, capacity: Load) -> Self {
        Self {
            owner,
            capacity,
            items: VecDeque::new(),
            in_hand: Vec::new(),
            load: Load::default(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            pool: Pool::default(),
            loss_reports: 0,
            new_losses: Vec::new(),
            loss_pending: false,
            stats: ConsumerStats::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn load(&self) -> Load {
        self.load
    }

    pub fn is_half_empty(&self) -> bool {
        self.waiting.is_empty()
            && self.load.events <= self.capacity.events / 2
            && self.load.bytes <= self.capacity.bytes / 2
    }

    pub fn can_wait(&self) -> bool {
        self.waiting_bytes < limits::WAITING_BYTES
    }

    /// Copies `chunk` out of a mostly empty buffer, if that would take the queue past a quarter of its bytes.
    #[inline]
    pub fn compact(&mut self, chunk: &mut Chunk) {
        if self.load.bytes + chunk.footprint as u64 > self.capacity.bytes / 4
            && chunk.footprint > (2 * chunk.bytes.len()).max(WORTH_COMPACTING)
        {
            chunk.bytes = self.pool.copy(&chunk.bytes);
            chunk.footprint = chunk.bytes.capacity();
        }
    }

    /// How many events of `chunk` there is room for. An empty queue takes an event of any size.
    fn room_for(&self, chunk: &Chunk) -> u64 {
        let events = self.capacity.events - self.load.events;
        let bytes = self.capacity.bytes.saturating_sub(self.load.bytes);
        let by_size = if chunk.footprint as u64 <= bytes {
            chunk.count
        } else {
            chunk.count * bytes / chunk.footprint as u64
        };
        by_size.max(u64::from(self.load.events == 0)).min(events)
    }

    /// Adds what there is room for of `chunk`, and returns the rest.
    fn admit(&mut self, route: &Arc<Route>, mut chunk: Chunk, received: WallTime) -> Option<Chunk> {
        let (admitted, rest) = match self.room_for(&chunk) {
            0 => return Some(chunk),
            room if room < chunk.count => (chunk.split_front(room), Some(chunk)),
            _ => (chunk, None),
        };
        self.load += Load::of(&admitted);
        // Peers choose the sizes of losses, which may have taken this anywhere.
        self.stats.sequenced = self.stats.sequenced.wrapping_add(admitted.count);
        self.items.push_back(Item::Events { route: Arc::clone(route), chunk: admitted, received });
        rest
    }

    /// Adds what there is room for of `chunk`, unless others are waiting, and returns the rest.
    pub fn push(&mut self, route: &Arc<Route>, chunk: Chunk, received: WallTime) -> Option<Chunk> {
        if self.waiting.is_empty() { self.admit(route, chunk, received) } else { Some(chunk) }
    }

    /// Keeps `chunk` until there is room for it.
    pub fn wait(&mut self, route: &Arc<Route>, chunk: Chunk, received: WallTime) {
        self.waiting_bytes += chunk.footprint + size_of::<Item>();
        self.waiting.push_back(Item::Events { route: Arc::clone(route), chunk, received });
    }

    pub fn push_loss(&mut self, route: &Arc<Route>, range: Range<Sequence>) {
        let (subject, source) = (Arc::clone(&route.subject), SupplierId(route.stream));
        let loss = Loss { subject, source, range: range.start.0..range.end.0 };
        self.new_losses.push(loss.clone());
        if self.loss_reports < limits::LOSS_REPORTS {
            self.loss_reports += 1;
            let line = if self.waiting.is_empty() { &mut self.items } else { &mut self.waiting };
            line.push_back(Item::Loss { route: Arc::clone(route), loss });
        }
    }

    pub fn take_losses(&mut self, effects: &mut Effects) {
        effects.losses.extend(self.new_losses.drain(..).map(|loss| (self.owner, loss)));
    }

    /// Moves the next few items to `batch`. They count as queued until [`release`](Self::release).
    pub fn take(&mut self, batch: &mut VecDeque<Item>) {
        let most = (self.capacity.events / 16).clamp(1, BATCH);
        let mut taken = Load::default();
        while taken.events < most
            && taken.bytes <= self.capacity.bytes / 16
            && let Some(mut item) = self.items.pop_front()
        {
            match &mut item {
                Item::Loss { .. } => self.loss_reports -= 1,
                Item::Events { route, chunk, received } => {
                    if chunk.count > most {
                        let front = chunk.split_front(most);
                        let rest = std::mem::replace(chunk, front);
                        self.items.push_front(Item::Events {
                            route: Arc::clone(route),
                            chunk: rest,
                            received: *received,
                        });
                    }
                    taken += Load::of(chunk);
                    match self.in_hand.last_mut() {
                        Some((stream, load)) if *stream == route.stream => *load += Load::of(chunk),
                        _ => self.in_hand.push((route.stream, Load::of(chunk))),
                    }
                }
            }
            batch.push_back(item);
        }
    }

    /// The consumer is gone, having dealt with only `events` of what it took.
    pub fn forget(&mut self, events: u64) {
        self.load -= Load { events, bytes: 0 };
    }

    /// The consumer has finished with what it took. Lets in what was waiting.
    pub fn release(&mut self, mut note: impl FnMut(StreamId, Change)) {
        for (stream, load) in self.in_hand.drain(..) {
            self.load -= load;
            note(stream, Change::Left(load));
        }
        while let Some(item) = self.waiting.pop_front() {
            let Item::Events { route, chunk, received } = item else {
                self.items.push_back(item);
                continue;
            };
            let (count, packet) = (chunk.count, chunk.packet);
            self.waiting_bytes -= chunk.footprint + size_of::<Item>();
            let rest = self.admit(&route, chunk, received);
            note(route.stream, Change::Entered(count - rest.as_ref().map_or(0, |rest| rest.count), packet));
            if let Some(chunk) = rest {
                self.waiting_bytes += chunk.footprint + size_of::<Item>();
                self.waiting.push_front(Item::Events { route, chunk, received });
                break;
            }
        }
    }
}

//! Walks the records of the batch that a consumer has taken from its inbox.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use fanfare_multicast::Time;
use fanfare_multicast::buffer::{Bytes, Pool};
use fanfare_multicast::record::{self, Record};

use super::Cause;
use super::RecvError;
use super::dead::{DeadLetter, Outbox};
use super::pacer::Pacer;
use crate::event::kind::Incoming;
use crate::event::{Arrival, BoundLayout, Compatibility};
use crate::queue::{BatchCounts, ConsumerQueue, ConsumerTimer, Effects, Item, Run};
use crate::{ConsumerStats, Loss, Meta, Node, SupplierId};

type OnLoss = Box<dyn FnMut(&Loss) + Send>;
type OnCaughtUp = Box<dyn FnMut(SupplierId, &str) + Send>;
type Keep = Box<dyn FnMut(Incoming<'_>) -> bool + Send>;

/// The application's code that runs beside its handler.
#[derive(Default)]
pub(super) struct Callbacks {
    pub on_loss: Option<OnLoss>,
    pub on_caught_up: Option<OnCaughtUp>,
    pub filters: Vec<Keep>,
    pub dead_letters: Vec<Outbox>,
}

/// A chunk that is being read.
struct Current {
    bytes: Bytes,
    offset: usize,
    left: u64,
    /// A priority that replaces the events' own.
    priority: Option<i16>,
    /// Of the last event that was read.
    meta: Meta,
}

/// What expires as a whole: an atomic sequence, or any other event.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unit {
    /// From 1, and distinct among those that have a deadline.
    pub number: u64,
    pub deadline: Time,
}

/// The part of a consumer that does not depend on its kind.
pub(super) struct Reader {
    pub queue: Arc<ConsumerQueue>,
    batch: VecDeque<Item>,
    current: Option<Current>,
    tally: BatchCounts,
    /// Whether the inbox still counts the last batch as queued.
    unsettled: bool,
    /// Whether more was queued when it was settled.
    more: bool,
    /// How many runs at the front of the batch are of a sequence whose delivery has begun.
    committed: usize,
    /// Of the last event that was read.
    unit: Unit,
    progress: u64,
    effects: Effects,
    /// For the event that must be copied, to be aligned or rewritten.
    pool: Pool,
    scratch: Vec<u8>,
    pacer: Option<Box<Pacer>>,
    callbacks: Callbacks,
    pub node: Node,
}

impl Reader {
    pub fn new(
        node: Node,
        queue: Arc<ConsumerQueue>,
        callbacks: Callbacks,
        pacer: Option<Box<Pacer>>,
    ) -> Self {
        Self {
            queue,
            batch: VecDeque::new(),
            current: None,
            tally: BatchCounts::default(),
            unsettled: false,
            more: false,
            committed: 0,
            unit: Unit { number: 0, deadline: Time::NEVER },
            progress: 0,
            effects: Effects::default(),
            pool: Pool::default(),
            scratch: Vec::new(),
            pacer,
            callbacks,
            node,
        }
    }

    pub fn stats(&self) -> ConsumerStats {
        self.queue.stats(self.tally)
    }

    #[inline]
    fn has_batch(&self) -> bool {
        self.current.is_some() || !self.batch.is_empty()
    }

    /// Whether it is worth going on without a wait.
    pub fn has_more(&self) -> bool {
        self.more
    }

    /// Whether the consumer is suspended. If so, `waker` is woken when that ends.
    #[inline]
    pub fn stays_suspended(&self, waker: Option<&Waker>) -> bool {
        self.queue.is_suspended() && {
            waker.inspect(|waker| _ = self.queue.listen(waker));
            self.queue.is_suspended()
        }
    }

    /// Takes a batch, unless there is one. `None` means that there is nothing to deliver for now.
    pub fn refill(&mut self, waker: Option<&Waker>) -> Option<Result<(), RecvError>> {
        if self.stays_suspended(waker) {
            return None;
        }
        if !self.has_batch() {
            self.settle();
            let open = self.queue.take(&mut self.batch, waker, &mut self.effects);
            self.unsettled = self.has_batch();
            if self.pacer.is_some() {
                self.pace(waker, open);
            }
            self.node.shared().apply(&mut self.effects);
            if !open && !self.has_batch() {
                return Some(Err(RecvError::Closed));
            }
        }
        self.has_batch().then_some(Ok(()))
    }

    #[inline(never)]
    fn pace(&mut self, waker: Option<&Waker>, open: bool) {
        let Some(pacer) = &mut self.pacer else { return };
        pacer.pace(&mut self.batch, &mut self.tally, self.node.shared().time(), !open);
        let (due, unpaced) = (pacer.next_due(), std::mem::take(&mut pacer.unpaced));
        if unpaced > 0 {
            self.queue.count(|stats| stats.unpaced += unpaced);
        }
        if self.has_batch() {
            self.unsettled = true;
        } else if self.unsettled {
            // All that was taken waits. The queue may have more, and it has not kept the waker.
            self.settle();
            waker.inspect(|waker| waker.wake_by_ref());
        } else if waker.is_some() && due != Time::NEVER {
            self.effects.alarms.push(ConsumerTimer { consumer: self.queue.id.index, at: due });
        }
    }

    fn settle(&mut self) {
        if std::mem::take(&mut self.unsettled) {
            let now = || self.node.shared().time();
            self.more = self.queue.settle(std::mem::take(&mut self.tally), now, &mut self.effects);
            self.node.shared().apply(&mut self.effects);
        }
    }

    /// Offers the events of the batch to `visit`, until it breaks. It returns `None` for an invalid one.
    ///
    /// An event is counted and passed before `visit` sees it, so a panic there repeats nothing.
    #[inline]
    pub fn read<T>(&mut self, mut visit: impl FnMut(Incoming<'_>) -> Option<ControlFlow<T>>) -> Option<T> {
        self.read_units(|incoming, _| visit(incoming))
    }

    /// Like [`read`](Self::read), with the unit that each event belongs to.
    #[inline]
    pub fn read_units<T>(
        &mut self,
        mut visit: impl FnMut(Incoming<'_>, &Unit) -> Option<ControlFlow<T>>,
    ) -> Option<T> {
        let mut result = None;
        while result.is_none() && (self.current.is_some() || self.next_chunk()) {
            let Self {
                current: Some(current), tally, progress, queue, pool, scratch, callbacks, unit, ..
            } = self
            else {
                break;
            };
            let Current { bytes, offset, left, priority, meta } = current;
            let (priority, picky) = (*priority, !callbacks.filters.is_empty());
            let mut apart = BatchCounts::default();
            let tally = if meta.arrival == Arrival::Live { tally } else { &mut apart };
            let records: &[u8] = bytes;
            let mut missed = meta.binding.missed.load(Relaxed);
            while *left > 0 {
                let split = records.get(*offset..).and_then(record::split);
                *offset = records.len() - split.map_or(0, |(_, rest)| rest.len());
                *left -= 1;
                *progress += 1;
                queue.progress.set(*progress);
                tally.seen = tally.seen.wrapping_add(1);
                meta.sequence = meta.sequence.wrapping_add(1);
                let slot = split.and_then(|(record, _)| {
                    Some((meta.binding.slots.get(usize::from(record.header.tag))?, record.payload))
                });
                let verdict = match slot {
                    Some((mut slot @ &BoundLayout { fit: Compatibility::Read(method), .. }, mut payload)) => {
                        (meta.priority, meta.missed) =
                            (priority.unwrap_or_else(|| slot.priority(payload)), missed);
                        let (copy, mut buffer);
                        buffer = &*bytes;
                        if slot.copies {
                            let Some(prepared) = slot.prepare(payload, pool, scratch) else {
                                tally.invalid += 1;
                                continue;
                            };
                            (slot, copy) = prepared;
                            if let Some(copy) = &copy {
                                (buffer, payload) = (copy, copy);
                            }
                        }
                        let incoming = Incoming { slot, method, payload, buffer, meta };
                        if picky && !callbacks.keeps(incoming) {
                            tally.filtered += 1;
                            continue;
                        }
                        visit(incoming, unit)
                    }
                    Some((slot, _)) if slot.fit == Compatibility::Unknown => {
                        tally.filtered += 1;
                        continue;
                    }
                    _ => None,
                };
                let Some(flow) = verdict else {
                    tally.invalid += 1;
                    continue;
                };
                if missed != 0 {
                    missed = 0;
                    meta.binding.missed.store(0, Relaxed);
                }
                if let ControlFlow::Break(value) = flow {
                    result = Some(value);
                    break;
                }
            }
            if apart.seen > 0 {
                let is_history = meta.arrival == Arrival::History;
                queue.count(|stats| {
                    *if is_history { &mut stats.history } else { &mut stats.refreshes } += apart.delivered()
                });
            }
            if *left == 0 {
                self.current = None;
            }
        }
        // A member has not finished with an event that its caller is only about to get.
        if !self.has_batch() && (result.is_none() || self.queue.spec.group.is_none()) {
            self.settle();
        }
        result
    }

    /// Moves on to the next run of the batch. On the way it reports losses and dead letters, and
    /// passes over what has expired.
    fn next_chunk(&mut self) -> bool {
        while let Some(item) = self.batch.pop_front() {
            let deadline = item.deadline();
            if self.committed > 0 {
                self.committed -= 1;
            } else if deadline != Time::NEVER && deadline <= self.node.shared().time() {
                self.expire(item);
                continue;
            } else {
                self.unit = Unit { number: self.unit.number + 1, deadline };
            }
            match item {
                Item::Loss(binding, loss) => {
                    binding.missed.fetch_add(loss.count(), Relaxed);
                    self.callbacks.on_loss.iter_mut().for_each(|report| report(&loss));
                }
                Item::Dead(run, cause) => self.bury_all(run, &cause),
                Item::CaughtUp(binding, whole) => {
                    self.queue.count(|stats| stats.catching_up -= 1);
                    let report = self.callbacks.on_caught_up.as_mut().filter(|_| whole);
                    report
                        .into_iter()
                        .for_each(|report| report(SupplierId(binding.stream), &binding.subject));
                }
                Item::Apart(run)
                    if run.deadline != Time::NEVER && run.deadline <= self.node.shared().time() => {}
                Item::Sequence(runs) => {
                    self.committed = runs.len();
                    runs.into_iter().rev().for_each(|run| self.batch.push_front(Item::Run(run)));
                }
                // A run can expire between two of its events.
                Item::Run(mut rest) if deadline != Time::NEVER && rest.chunk.count > 1 => {
                    self.current = Some(self.open(rest.split_front(1)));
                    self.batch.push_front(Item::Run(rest));
                    return true;
                }
                Item::Run(run) | Item::Apart(run) => {
                    self.current = Some(self.open(run));
                    return true;
                }
            }
        }
        false
    }

    fn expire(&mut self, item: Item) {
        self.tally.seen = self.tally.seen.wrapping_add(item.load().events);
        self.tally.expired += item.load().events;
        item.into_runs().for_each(|run| self.bury_all(run, &Cause::Expired));
    }

    /// Expires the events of `unit` that have not been read.
    pub fn expire_rest(&mut self, unit: Unit) {
        while unit.number == self.unit.number
            && self.committed > 0
            && let Some(item) = self.batch.pop_front()
        {
            self.committed -= 1;
            self.expire(item);
        }
    }

    #[inline]
    fn open(
        &self,
        Run { binding, chunk, received, priority, deadline, flags, arrival, extra }: Run,
    ) -> Current {
        let expires = if deadline == Time::NEVER { None } else { self.node.shared().instant(deadline) };
        let sequence = chunk.sequence.0.wrapping_sub(1);
        let meta = Meta {
            binding,
            sequence,
            sent: chunk.sent,
            received,
            priority: 0,
            missed: 0,
            expires,
            flags,
            arrival,
            extra,
        };
        Current { bytes: chunk.bytes, offset: 0, left: chunk.count, priority, meta }
    }

    /// Passes on the valid events of `run` as dead letters, if they are wanted.
    fn bury_all(&mut self, run: Run, cause: &Cause) {
        if self.callbacks.dead_letters.is_empty() {
            return;
        }
        let Current { bytes, left, priority, mut meta, .. } = self.open(run);
        let mut rest = &bytes[..];
        for _ in 0..left {
            let Some((Record { header, payload, .. }, after)) = record::split(rest) else { break };
            (rest, meta.sequence) = (after, meta.sequence.wrapping_add(1));
            let Some(slot) = meta.binding.slots.get(usize::from(header.tag)) else { continue };
            meta.priority = priority.unwrap_or_else(|| slot.priority(payload));
            if slot.layout.accepts(payload) {
                let event = Incoming { slot, method: 0, payload, buffer: &bytes, meta: &meta }.raw();
                self.bury(&DeadLetter { event, cause: cause.clone() });
            }
        }
    }

    pub fn bury(&mut self, letter: &DeadLetter) {
        for outbox in &mut self.callbacks.dead_letters {
            if !outbox(letter) {
                self.queue.count(|stats| stats.dead_letters_lost += 1);
            }
        }
    }

    /// An event that was counted as delivered has expired before the application saw it.
    pub fn recount_as_expired(&mut self) {
        self.queue.count(|stats| {
            (stats.delivered, stats.expired) = (stats.delivered.wrapping_sub(1), stats.expired + 1)
        });
    }
}

impl Callbacks {
    #[inline(never)]
    fn keeps(&mut self, incoming: Incoming<'_>) -> bool {
        self.filters.iter_mut().all(|keep| keep(incoming))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.has_batch() && !std::thread::panicking() {
            self.settle();
        }
        self.queue.abandon_batch(self.tally);
        self.node.shared().run(|engine, cx| engine.remove_consumer(self.queue.id.index, cx.now));
    }
}

//! Walks the records of the batch that a consumer has taken from its inbox.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use fanfare_multicast::buffer::{Bytes, Pool};
use fanfare_multicast::record;

use super::RecvError;
use crate::event::kind::Incoming;
use crate::event::{Fit, Slot};
use crate::inbox::{Effects, Inbox, Item, Tally};
use crate::{ConsumerStats, Loss, Meta, Node};

pub(super) type OnLoss = Box<dyn FnMut(&Loss) + Send>;

/// A chunk that is being read.
struct Current {
    bytes: Bytes,
    offset: usize,
    left: u64,
    /// Of the last event that was read.
    meta: Meta,
}

/// The part of a consumer that does not depend on its kind.
pub(super) struct Reader {
    pub inbox: Arc<Inbox>,
    batch: VecDeque<Item>,
    current: Option<Current>,
    tally: Tally,
    /// Whether the inbox still counts the last batch as queued.
    unsettled: bool,
    progress: u64,
    effects: Effects,
    /// For the rare event that must be copied to be aligned.
    pool: Pool,
    on_loss: Option<OnLoss>,
    pub node: Node,
}

impl Reader {
    pub fn new(node: Node, inbox: Arc<Inbox>, on_loss: Option<OnLoss>) -> Self {
        Self {
            inbox,
            batch: VecDeque::new(),
            current: None,
            tally: Tally::default(),
            unsettled: false,
            progress: 0,
            effects: Effects::default(),
            pool: Pool::default(),
            on_loss,
            node,
        }
    }

    pub fn stats(&self) -> ConsumerStats {
        self.inbox.stats(self.tally)
    }

    #[inline]
    pub fn has_batch(&self) -> bool {
        self.current.is_some() || !self.batch.is_empty()
    }

    /// Takes a batch, unless there is one. `None` means that the queue is empty for now.
    pub fn refill(&mut self, waker: Option<&Waker>) -> Option<Result<(), RecvError>> {
        if !self.has_batch() {
            self.settle();
            let open = self.inbox.take(&mut self.batch, waker, &mut self.effects);
            self.node.shared().apply(&mut self.effects);
            self.unsettled = self.has_batch();
            if !open {
                return Some(Err(RecvError::Closed));
            }
        }
        self.has_batch().then_some(Ok(()))
    }

    fn settle(&mut self) {
        if std::mem::take(&mut self.unsettled) {
            self.inbox.settle(std::mem::take(&mut self.tally), &mut self.effects);
            self.node.shared().apply(&mut self.effects);
        }
    }

    /// Offers the events of the batch to `visit`, until it breaks. It returns `None` for an invalid one.
    ///
    /// An event is counted and passed before `visit` sees it, so a panic there repeats nothing.
    #[inline]
    pub fn read<T>(&mut self, mut visit: impl FnMut(Incoming<'_>) -> Option<ControlFlow<T>>) -> Option<T> {
        let mut result = None;
        while result.is_none() && (self.current.is_some() || self.next_chunk()) {
            let Self { current: Some(current), tally, progress, inbox, pool, .. } = self else { break };
            let Current { bytes, offset, left, meta } = current;
            let records: &[u8] = bytes;
            let mut missed = meta.route.missed.load(Relaxed);
            while *left > 0 {
                let split = records.get(*offset..).and_then(record::split);
                *offset = records.len() - split.map_or(0, |(_, rest)| rest.len());
                *left -= 1;
                *progress += 1;
                inbox.progress.0.store(*progress, Relaxed);
                tally.seen += 1;
                meta.sequence += 1;
                let slot = split.and_then(|(record, _)| {
                    Some((meta.route.slots.get(usize::from(record.header.tag))?, record.payload))
                });
                let verdict = match slot {
                    Some((slot @ &Slot { fit: Fit::Read(method), .. }, mut payload)) => {
                        let (aligned, mut buffer);
                        buffer = &*bytes;
                        if slot.wide && !payload.as_ptr().addr().is_multiple_of(16) {
                            aligned = pool.copy(payload);
                            (buffer, payload) = (&aligned, &aligned);
                        }
                        (meta.priority, meta.missed) = (slot.priority(payload), missed);
                        visit(Incoming { slot, method, payload, buffer, meta })
                    }
                    Some((slot, _)) if slot.fit == Fit::Unknown => {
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
                    meta.route.missed.store(0, Relaxed);
                }
                if let ControlFlow::Break(value) = flow {
                    result = Some(value);
                    break;
                }
            }
            if *left == 0 {
                self.current = None;
            }
        }
        if !self.has_batch() {
            self.settle();
        }
        result
    }

    /// Moves on to the next chunk of the batch, and reports the losses on the way.
    fn next_chunk(&mut self) -> bool {
        while let Some(item) = self.batch.pop_front() {
            match item {
                Item::Loss { route, loss } => {
                    route.missed.fetch_add(loss.count(), Relaxed);
                    self.on_loss.iter_mut().for_each(|report| report(&loss));
                }
                Item::Events { route, chunk, received } => {
                    let sequence = chunk.sequence.0.saturating_sub(1);
                    let meta = Meta { route, sequence, sent: chunk.sent, received, priority: 0, missed: 0 };
                    self.current = Some(Current { bytes: chunk.bytes, offset: 0, left: chunk.count, meta });
                    return true;
                }
            }
        }
        false
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.inbox.abandon(self.tally);
        self.node.shared().run(|engine, cx| engine.remove_consumer(self.inbox.id.seat, cx.now));
    }
}

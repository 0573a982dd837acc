//! What the consumer's own thread does with its inbox.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use fanfare_multicast::Time;

use super::{BatchCounts, ConsumerQueue, Effects, Item};
use crate::ConsumerStats;
use crate::base::sync::lock;

/// What becomes of the events that arrive while a consumer is suspended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suspend {
    /// They are queued as usual. A queue that fills and never discards holds its suppliers back, and
    /// is left behind after their stall timeout.
    Keep,
    /// They are discarded. What was queued before stays.
    Drop,
}

thread_local! {
    static HANDLING: RefCell<Option<Arc<ConsumerQueue>>> = const { RefCell::new(None) };
}

/// The consumer whose handler this thread is running.
pub(crate) fn handling() -> Option<Arc<ConsumerQueue>> {
    HANDLING.try_with(|inbox| inbox.borrow().clone()).ok().flatten()
}

/// Marks the thread as running a consumer's handler, until it is dropped.
pub(crate) struct Handling(Option<Arc<ConsumerQueue>>);

impl Drop for Handling {
    fn drop(&mut self) {
        HANDLING.set(self.0.take());
    }
}

impl ConsumerQueue {
    pub fn begin_handling(self: &Arc<Self>) -> Handling {
        Handling(HANDLING.replace(Some(Arc::clone(self))))
    }

    #[inline]
    pub fn is_suspended(&self) -> bool {
        self.suspended.load(Relaxed)
    }

    /// Suspends the consumer, or with `None` resumes it.
    pub fn suspend(&self, mode: Option<Suspend>, effects: &mut Effects) {
        let state = &mut *lock(&self.state);
        self.suspended.store(mode.is_some() && !state.closed, Relaxed);
        state.queue.dropping = mode == Some(Suspend::Drop);
        effects.wakers.extend(state.waker.take());
    }

    /// Wakes `waker` when anything changes. Returns whether the inbox is still open.
    pub fn listen(&self, waker: &Waker) -> bool {
        let state = &mut *lock(&self.state);
        state.waker = Some(waker.clone());
        !state.closed
    }

    /// Corrects or adds to the counters, for what happens to an event after it was taken.
    pub fn count(&self, change: impl FnOnce(&mut ConsumerStats)) {
        change(&mut lock(&self.state).queue.ledger.stats);
    }

    /// Accounts for the events that were last taken, and makes room for as many. Says whether more are queued.
    pub fn settle(&self, tally: BatchCounts, now: impl Fn() -> Time, effects: &mut Effects) -> bool {
        let state = &mut *lock(&self.state);
        tally.add_to(&mut state.queue.ledger.stats);
        state.queue.release();
        state.queue.advance(now);
        state.conclude(self.id.index, effects);
        !state.queue.is_empty()
    }

    /// Accounts for the part of the last batch that a departing consumer dealt with.
    pub fn abandon(&self, tally: BatchCounts) {
        let queue = &mut lock(&self.state).queue;
        tally.add_to(&mut queue.ledger.stats);
        queue.ledger.stats.queued = queue.ledger.stats.queued.wrapping_sub(tally.seen);
    }

    /// Moves the next few items to `batch`. If there are none, `waker` is woken when there are, and
    /// the result says whether that can still happen.
    pub fn take(&self, batch: &mut VecDeque<Item>, waker: Option<&Waker>, effects: &mut Effects) -> bool {
        let state = &mut *lock(&self.state);
        if state.queue.is_empty() && std::mem::take(&mut state.queue.loss_pending) {
            state.feeds.values_mut().for_each(|feed| feed.report_loss(&mut state.queue));
            state.queue.take_losses(effects);
        }
        state.queue.take(batch);
        if batch.is_empty()
            && let Some(waker) = waker
        {
            match &mut state.waker {
                Some(old) => old.clone_from(waker),
                none => *none = Some(waker.clone()),
            }
        }
        !(batch.is_empty() && state.closed)
    }

    /// The counters, with `unsettled` events of the current batch already dealt with.
    pub fn stats(&self, unsettled: BatchCounts) -> ConsumerStats {
        let state = lock(&self.state);
        let (mut stats, load) = (state.queue.ledger.stats, state.queue.load());
        unsettled.add_to(&mut stats);
        let suppliers = state.feeds.len() as u64;
        ConsumerStats {
            queued: stats.queued.wrapping_add(load.events).wrapping_sub(unsettled.seen),
            queued_bytes: load.bytes,
            suppliers,
            repeats_forgotten: state.queue.repeats.forgotten,
            ..stats
        }
    }
}

//! What a call on a queue leaves for its caller to do.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use fanfare_multicast::{Sequence, StreamId, Time};

use crate::base::ids::ConsumerIndex;
use crate::event::StreamBinding;
use crate::observe::notice::Notice;

/// Work that cannot be done under the queue's lock, because it enters the engine or runs foreign code.
///
/// The caller lends one of these to each call on a queue, and applies it once the queue is unlocked.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    /// Threads and tasks to wake, once the queue and the engine are unlocked.
    pub wakers: Vec<Waker>,
    /// Notices to post, such as those of loss.
    pub notices: Vec<Notice>,
    /// Streams whose suppliers should be granted fresh credit, because the queue has room again.
    pub freed: Vec<StreamId>,
    /// Timers for the engine to set.
    pub timers: Vec<ConsumerTimer>,
    /// Events that the queue has dropped or lost, that may be requests, and whose callers should not wait for the consumer.
    pub unanswered: Vec<Unanswered>,
}

impl Effects {
    /// Whether only the engine can carry some of these out.
    #[inline]
    pub fn need_engine(&self) -> bool {
        !self.freed.is_empty() || !self.timers.is_empty() || !self.unanswered.is_empty()
    }

    /// Moves those to the engine's own effects.
    pub fn hand_to_engine(&mut self, own: &mut Self) {
        own.freed.append(&mut self.freed);
        own.timers.append(&mut self.timers);
        own.unanswered.append(&mut self.unanswered);
    }
}

#[derive(Debug)]
pub(crate) struct Unanswered {
    pub binding: Arc<StreamBinding>,
    pub range: Range<Sequence>,
}

/// A request that the engine call [`handle_timer`](super::ConsumerQueue::handle_timer) on a consumer's queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ConsumerTimer {
    pub consumer: ConsumerIndex,
    /// When to call. It is [`Time::NEVER`] when the last delayed event has left the queue.
    pub at: Time,
}

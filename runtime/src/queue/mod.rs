//! One consumer's queue, where the node's engine and the consumer's thread meet.
//!
//! The engine adds whole chunks and the consumer takes whole chunks, so the lock is taken once for
//! many events. Nothing here reads a clock or touches a socket.

mod carrying;
mod feed;
mod item;
mod ledger;
mod pick;
mod policy;
mod purpose;
mod queue;
mod relayed;
mod repeats;
pub(crate) mod sorter;
mod store;
mod taking;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{NodeId, Now, Sequence, StreamId, Time};

use self::feed::Feed;
pub(crate) use self::feed::Grant;
pub use self::item::Cause;
pub(crate) use self::item::{Item, Run};
pub(crate) use self::pick::Verdicts;
pub(crate) use self::policy::{ConsumerSpec, Policy};
pub(crate) use self::purpose::Purpose;
use self::queue::Queue;
pub use self::taking::Suspend;
pub(crate) use self::taking::{Handling, handling};
pub(crate) use self::tally::BatchCounts;
use crate::base::ids::ConsumerIndex;
use crate::base::sync::lock;
use crate::data::Layout;
use crate::data::schema::Method;
use crate::event::{BoundLayout, Compatibility, StreamBinding};
use crate::{ConsumerId, Loss, limits};

/// What a call on an inbox leaves to do once no lock is held.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub wakers: Vec<Waker>,
    pub losses: Vec<(ConsumerId, Loss)>,
    /// Streams whose suppliers should hear that there is room.
    pub freed: Vec<StreamId>,
    /// Consumers that need a [`tick`](ConsumerQueue::tick), and when.
    pub alarms: Vec<(ConsumerIndex, Time)>,
}

#[derive(Debug)]
pub(crate) struct ConsumerQueue {
    pub id: ConsumerId,
    pub spec: ConsumerSpec,
    /// The methods of a typed consumer.
    pub expected: Option<Vec<Method>>,
    policy: Policy,
    suspended: AtomicBool,
    /// The memory of the events that wait at its gates.
    parked: AtomicUsize,
    /// Changes whenever the consumer finishes with an event.
    pub progress: Progress,
    state: Mutex<State>,
}

/// On a cache line of its own, because the consumer writes it for every event.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct Progress(pub AtomicU64);

#[derive(Debug)]
struct State {
    queue: Queue,
    feeds: BTreeMap<StreamId, Feed>,
    /// Where vanished suppliers left off, so that the gap is known if they return.
    vanished: VecDeque<(StreamId, Sequence)>,
    waker: Option<Waker>,
    closed: bool,
    /// The start time that an alarm was last asked for.
    alarm: Time,
}

/// A stream that a consumer is to receive.
#[derive(Debug, Clone)]
pub(crate) struct Attachment {
    pub stream: StreamId,
    pub node: NodeId,
    pub subject: Arc<str>,
    pub start: Sequence,
    /// How long its supplier waits for a consumer that makes no progress, or `None` if it never waits.
    pub stall: Option<Duration>,
    pub is_persistent: bool,
}

/// How a stream ended.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    Closed,
    Vanished,
}

impl ConsumerQueue {
    pub fn new(id: ConsumerId, spec: ConsumerSpec, policy: Policy, expected: Option<Vec<Method>>) -> Self {
        let (queue, feeds) = (Queue::new(id, &spec, &policy), BTreeMap::new());
        let state =
            State { queue, feeds, vanished: VecDeque::new(), waker: None, closed: false, alarm: Time::NEVER };
        Self {
            id,
            spec,
            expected,
            policy,
            suspended: false.into(),
            parked: 0.into(),
            progress: Progress::default(),
            state: Mutex::new(state),
        }
    }

    /// Runs `change`, passes its results on to the feeds, and wakes the consumer if there is work.
    #[inline]
    fn update<T>(&self, effects: &mut Effects, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *lock(&self.state);
        let result = change(state);
        state.conclude(self.id.index, effects);
        if state.waker.is_some()
            && (!state.queue.is_empty() || state.queue.loss_pending)
            && !self.is_suspended()
        {
            effects.wakers.extend(state.waker.take());
        }
        result
    }

    pub fn attach(&self, attachment: Attachment, effects: &mut Effects) {
        let Attachment { stream, node, subject, start, stall, is_persistent } = attachment;
        let recorder = self.spec.recorder.filter(|_| is_persistent);
        // A persistent supplier would have to wait for its recorder anyway.
        let stall = if recorder.is_some() { Some(Duration::MAX) } else { stall };
        self.update(effects, |state| {
            let returned = state.vanished.iter().position(|(vanished, _)| *vanished == stream);
            let next = returned
                .and_then(|at| state.vanished.remove(at))
                .filter(|_| recorder.is_none())
                .map_or(start, |(_, next)| next);
            let (index, reply_path, alive) =
                (self.id.index, self.policy.reply_path.clone(), Arc::new(true.into()));
            let binding = Arc::new(StreamBinding {
                stream,
                node,
                subject,
                index,
                reply_path,
                alive,
                recorder,
                ..StreamBinding::default()
            });
            state.queue.ledger.stats.catching_up += u64::from(self.spec.history);
            let mut feed =
                Feed::new(binding, next, stall.filter(|_| self.spec.pushes_back()), self.policy.ranks());
            (feed.torn, feed.is_member) = (returned.is_some(), self.spec.group.is_some());
            (feed.has_returned, feed.is_recorded) =
                (returned.is_some() || recorder.is_some(), self.spec.recorder.is_some());
            feed.reach(start, &mut state.queue);
            state.feeds.insert(stream, feed);
        });
    }

    /// Brings the route of `stream` up to its table of layouts. Returns why any new one cannot be read.
    pub fn describe(&self, stream: StreamId, layouts: &[Layout]) -> Vec<Arc<str>> {
        let state = &mut *lock(&self.state);
        let Some(feed) = state.feeds.get_mut(&stream) else { return Vec::new() };
        let slots = &mut Arc::make_mut(&mut feed.binding).slots;
        let known = slots.len();
        let slot = |layout: &Layout| {
            BoundLayout::new(layout.clone(), self.expected.as_deref(), self.policy.compile(layout))
        };
        slots.extend(layouts.iter().skip(known).map(slot));
        feed.marked |= layouts.iter().skip(known).any(|layout| *layout == Layout::Extended);
        let mismatch = |slot: &BoundLayout| {
            if let Compatibility::Mismatch(detail) = &slot.fit { Some(Arc::clone(detail)) } else { None }
        };
        slots[known..].iter().filter_map(mismatch).collect()
    }

    /// Adds `chunks`. Whatever else precedes `reached` is lost. Returns whether the feed is backed up.
    pub fn push(
        &self,
        stream: StreamId,
        (chunks, reached): (impl Iterator<Item = Chunk>, Sequence),
        screen: Option<Verdicts<'_>>,
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        self.update(effects, |State { queue, feeds, closed, .. }| {
            let Some(feed) = feeds.get_mut(&stream).filter(|_| !*closed) else { return false };
            queue.advance(|| now.time);
            chunks.for_each(|chunk| feed.offer(chunk, screen, now, queue));
            feed.reach(reached, queue);
            queue.shed();
            feed.backed_up().is_some()
        })
    }

    /// Adds events of the history of `stream`, each in a chunk of its own.
    pub fn add_history(
        &self,
        stream: StreamId,
        events: impl Iterator<Item = Chunk>,
        now: Now,
        effects: &mut Effects,
    ) {
        self.update(effects, |State { queue, feeds, .. }| {
            if let Some(feed) = feeds.get_mut(&stream) {
                events.for_each(|event| feed.recall(event, now, queue));
            }
        });
    }

    /// The history of `stream` has ended, and `missing` events of it never came.
    pub fn end_history(&self, stream: StreamId, missing: u64, effects: &mut Effects) {
        self.update(effects, |State { queue, feeds, .. }| {
            feeds.get_mut(&stream).into_iter().for_each(|feed| feed.end_history(missing, queue));
        });
    }

    /// Takes `bytes` of the room for events at the consumer's gates, if there is as much. Only the engine does.
    pub fn reserve(&self, bytes: usize) -> bool {
        self.parked
            .fetch_update(Relaxed, Relaxed, |parked| {
                Some(parked + bytes).filter(|sum| *sum <= limits::PARKED_BYTES)
            })
            .is_ok()
    }

    pub fn unreserve(&self, bytes: usize) {
        self.parked.fetch_sub(bytes, Relaxed);
    }

    /// A member has handled its events of `stream` before this sequence. The flag says whether it has more.
    pub fn handled(&self, stream: StreamId) -> Option<(Sequence, bool)> {
        let state = lock(&self.state);
        state.feeds.get(&stream).map(|feed| feed.handled(&state.queue))
    }

    /// Whether every event of `stream` before `end` has been queued, or will never be.
    pub fn has_all_before(&self, stream: StreamId, end: Sequence) -> bool {
        lock(&self.state).feeds.get(&stream).is_none_or(|feed| feed.arrived() >= end)
    }

    #[cfg(test)]
    pub fn parked(&self) -> usize {
        self.parked.load(Relaxed)
    }

    pub fn key_field(&self) -> Option<&crate::filter::FieldPath> {
        self.policy.key.as_ref()
    }

    pub fn lease(&self) -> Option<Duration> {
        self.policy.lease
    }

    /// How much more of `stream` there is room for, when `active` streams are busy on the node.
    pub fn grant(&self, stream: StreamId, active: usize, now: Time, effects: &mut Effects) -> Option<Grant> {
        if !self.spec.pushes_back() {
            return None;
        }
        self.update(effects, |state| state.queue.advance(|| now));
        let state = &mut *lock(&self.state);
        let suppliers = state.feeds.len();
        state.feeds.get_mut(&stream).filter(|_| !state.closed)?.grant(
            self.spec.capacity,
            suppliers,
            active,
            (now, self.progress.0.load(Relaxed)),
        )
    }

    /// An alarm has gone off: a start time, or one that the consumer set for itself.
    pub fn tick(&self, now: Time, effects: &mut Effects) {
        let waker = self.update(effects, |state| {
            state.queue.advance(|| now);
            // What has started and has no room yet is let in when the consumer makes some.
            state.alarm = if state.queue.next_start() > now { Time::NEVER } else { state.queue.next_start() };
            state.waker.take()
        });
        effects.wakers.extend(waker);
    }

    /// Whether `stream` can go on only once the consumer has finished with more events.
    pub fn holds_back(&self, stream: StreamId) -> bool {
        lock(&self.state).feeds.get(&stream).is_some_and(Feed::is_blocking)
    }

    /// Calls `visit` with each stream, about the first of its events that is not queued yet, and whether it is
    /// [crowded](Feed::is_crowded).
    pub fn for_each_feed(&self, mut visit: impl FnMut(StreamId, Sequence, bool)) {
        for (stream, feed) in &lock(&self.state).feeds {
            visit(*stream, feed.queued_to(), feed.is_crowded());
        }
    }

    /// Ends `stream`, and says whether the consumer got all that it was owed.
    pub fn detach(&self, stream: StreamId, ending: Ending, effects: &mut Effects) -> bool {
        self.update(effects, |State { queue, feeds, vanished, .. }| {
            let Some(mut feed) = feeds.remove(&stream) else { return true };
            feed.binding.alive.store(false, Relaxed);
            feed.abandon_sequence(queue);
            feed.report_loss(queue);
            if let Ending::Vanished = ending {
                queue.ledger.stats.vanished += 1;
                queue.push_loss(&feed.binding, feed.next..feed.next);
                if vanished.len() == limits::REMEMBERED {
                    vanished.pop_front();
                }
                vanished.push_back((stream, feed.next));
            }
            feed.is_whole()
        })
    }

    /// No more will come. What is queued can still be taken.
    pub fn close(&self, effects: &mut Effects) {
        let state = &mut *lock(&self.state);
        state.closed = true;
        // A member that has left has all of its own events, so what is under way is no loss to it.
        for feed in state.feeds.values_mut() {
            feed.next = feed.take_gathering(&mut state.queue).map_or(feed.next, |gathering| gathering.first);
        }
        // Otherwise a thread that is told to finish its queue would wait for good.
        self.suspended.store(false, Relaxed);
        effects.wakers.extend(state.waker.take());
    }
}

impl State {
    /// Tells the feeds what the queue has done, and collects what follows from it.
    #[inline]
    fn conclude(&mut self, index: ConsumerIndex, effects: &mut Effects) {
        self.queue.take_losses(effects);
        for (stream, change) in self.queue.ledger.changes.drain(..) {
            if self.feeds.get_mut(&stream).is_some_and(|feed| feed.note(change))
                && effects.freed.last() != Some(&stream)
            {
                effects.freed.push(stream);
            }
        }
        let start = self.queue.next_start();
        if std::mem::replace(&mut self.alarm, start) != start {
            effects.alarms.push((index, start));
        }
    }
}

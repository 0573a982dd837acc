//! One consumer's queue, where the node's engine and the consumer's thread meet.
//!
//! The engine adds whole chunks and the consumer takes whole chunks, so the lock is taken once for
//! many events. Nothing here reads a clock or touches a socket.

mod feed;
mod queue;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, StreamId, Time, WallTime};

use self::feed::Feed;
pub(crate) use self::feed::Grant;
use self::queue::Queue;
pub(crate) use self::queue::{Item, Load};
use crate::event::{Fit, Layout, Route, Slot};
use crate::schema::Method;
use crate::subject::Pattern;
use crate::sync::lock;
use crate::{ConsumerId, ConsumerStats, Loss, limits};

/// What a consumer asks of suppliers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Demand {
    pub patterns: Vec<Pattern>,
    pub passive: bool,
    pub capacity: Load,
}

impl Demand {
    pub fn matches(&self, subject: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(subject))
    }
}

/// What the consumer did with the events that it took.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub seen: u64,
    pub filtered: u64,
    pub invalid: u64,
}

impl Tally {
    fn add_to(self, stats: &mut ConsumerStats) {
        stats.delivered += self.seen - self.filtered - self.invalid;
        stats.filtered += self.filtered;
        stats.invalid += self.invalid;
    }
}

/// What a call on an inbox leaves to do once no lock is held.
#[derive(Debug, Default)]
pub(crate) struct Effects {
    pub wakers: Vec<Waker>,
    pub losses: Vec<(ConsumerId, Loss)>,
    /// Streams whose suppliers should hear that there is room.
    pub freed: Vec<StreamId>,
}

#[derive(Debug)]
pub(crate) struct Inbox {
    pub id: ConsumerId,
    pub demand: Demand,
    /// The methods of a typed consumer.
    expected: Option<Vec<Method>>,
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
}

/// A stream that a consumer is to receive.
#[derive(Debug, Clone)]
pub(crate) struct Attachment {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub start: Sequence,
    /// How long its supplier waits for a consumer that makes no progress, or `None` if it never waits.
    pub stall: Option<Duration>,
}

/// How a stream ended.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    Closed,
    Vanished,
}

impl Inbox {
    pub fn new(id: ConsumerId, demand: Demand, expected: Option<Vec<Method>>) -> Self {
        let queue = Queue::new(id, demand.capacity);
        let state =
            State { queue, feeds: BTreeMap::new(), vanished: VecDeque::new(), waker: None, closed: false };
        Self { id, demand, expected, progress: Progress::default(), state: Mutex::new(state) }
    }

    /// Runs `change` on the feed of `stream`, and wakes the consumer if that leaves it something.
    fn with_feed<T>(
        &self,
        stream: StreamId,
        effects: &mut Effects,
        change: impl FnOnce(&mut Feed, &mut Queue) -> T,
    ) -> Option<T> {
        let state = &mut *lock(&self.state);
        let result = change(state.feeds.get_mut(&stream)?, &mut state.queue);
        state.notify(effects);
        Some(result)
    }

    pub fn attach(&self, attachment: Attachment, effects: &mut Effects) {
        let state = &mut *lock(&self.state);
        let Attachment { stream, subject, start, stall } = attachment;
        let returned = state.vanished.iter().position(|(vanished, _)| *vanished == stream);
        let next = returned.and_then(|at| state.vanished.remove(at)).map_or(start, |(_, next)| next);
        let route = Arc::new(Route { stream, subject, ..Route::default() });
        let mut feed = Feed::new(route, next, stall.filter(|_| !self.demand.passive));
        feed.reach(start, &mut state.queue);
        state.feeds.insert(stream, feed);
        state.notify(effects);
    }

    /// Brings the route of `stream` up to its table of layouts. Returns why any new one cannot be read.
    pub fn describe(&self, stream: StreamId, layouts: &[Layout]) -> Vec<Arc<str>> {
        let state = &mut *lock(&self.state);
        let Some(feed) = state.feeds.get_mut(&stream) else { return Vec::new() };
        let slots = &mut Arc::make_mut(&mut feed.route).slots;
        let known = slots.len();
        slots.extend(
            layouts.iter().skip(known).map(|layout| Slot::new(layout.clone(), self.expected.as_deref())),
        );
        let mismatch =
            |slot: &Slot| if let Fit::Mismatch(detail) = &slot.fit { Some(Arc::clone(detail)) } else { None };
        slots[known..].iter().filter_map(mismatch).collect()
    }

    /// Adds `chunks`. Whatever else precedes `reached` is lost. Returns whether the feed is backed up.
    pub fn push(
        &self,
        stream: StreamId,
        chunks: impl Iterator<Item = Chunk>,
        reached: Sequence,
        now: WallTime,
        effects: &mut Effects,
    ) -> bool {
        let push = |feed: &mut Feed, queue: &mut Queue| {
            chunks.for_each(|chunk| feed.offer(chunk, now, queue));
            feed.reach(reached, queue);
            feed.backed_up().is_some()
        };
        self.with_feed(stream, effects, push).unwrap_or(false)
    }

    /// How much more of `stream` there is room for, when `active` streams are busy on the node.
    pub fn grant(&self, stream: StreamId, active: usize, now: Time) -> Option<Grant> {
        let state = &mut *lock(&self.state);
        let suppliers = state.feeds.len();
        state.feeds.get_mut(&stream)?.grant(
            self.demand.capacity,
            suppliers,
            active,
            (now, self.progress.0.load(Relaxed)),
        )
    }

    /// Whether `stream` can go on only once the consumer has finished with more events.
    pub fn holds_back(&self, stream: StreamId) -> bool {
        lock(&self.state).feeds.get(&stream).is_some_and(Feed::is_blocking)
    }

    /// Ends `stream`, and says whether the consumer got all that it was owed.
    pub fn detach(&self, stream: StreamId, ending: Ending, effects: &mut Effects) -> bool {
        let state = &mut *lock(&self.state);
        let Some(mut feed) = state.feeds.remove(&stream) else { return true };
        feed.report_loss(&mut state.queue);
        if let Ending::Vanished = ending {
            state.queue.stats.vanished += 1;
            state.queue.push_loss(&feed.route, feed.next()..feed.next());
            if state.vanished.len() == limits::REMEMBERED {
                state.vanished.pop_front();
            }
            state.vanished.push_back((stream, feed.next()));
        }
        state.notify(effects);
        feed.is_whole()
    }

    /// No more will come. What is queued can still be taken.
    pub fn close(&self, effects: &mut Effects) {
        let state = &mut *lock(&self.state);
        state.closed = true;
        effects.wakers.extend(state.waker.take());
    }

    /// Accounts for the events that were last taken, and makes room for as many.
    pub fn settle(&self, tally: Tally, effects: &mut Effects) {
        let State { queue, feeds, .. } = &mut *lock(&self.state);
        tally.add_to(&mut queue.stats);
        queue.release(|stream, change| {
            if feeds.get_mut(&stream).is_some_and(|feed| feed.note(change)) {
                effects.freed.push(stream);
            }
        });
    }

    /// Accounts for the part of the last batch that a departing consumer dealt with.
    pub fn abandon(&self, tally: Tally) {
        let queue = &mut lock(&self.state).queue;
        tally.add_to(&mut queue.stats);
        queue.forget(tally.seen);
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
    pub fn stats(&self, unsettled: Tally) -> ConsumerStats {
        let state = lock(&self.state);
        let (mut stats, load) = (state.queue.stats, state.queue.load());
        unsettled.add_to(&mut stats);
        let suppliers = state.feeds.len() as u64;
        ConsumerStats { queued: load.events - unsettled.seen, queued_bytes: load.bytes, suppliers, ..stats }
    }
}

impl State {
    fn notify(&mut self, effects: &mut Effects) {
        self.queue.take_losses(effects);
        if !self.queue.is_empty() || self.queue.loss_pending {
            effects.wakers.extend(self.waker.take());
        }
    }
}

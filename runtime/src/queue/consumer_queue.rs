//! A consumer's queue as the rest of the runtime sees it. Its methods come in five blocks:
//!
//! 1. Common to all: construction, settings and counters.
//! 2. The engine's side: streams come and go, chunks go in, and credit comes out.
//! 3. The consumer's side: taking batches, finishing them, and suspension.
//! 4. A relay's side: what a relay does to its own consumer's queue beyond reading it.
//! 5. The log's side: how far the queue has got.
//!
//! # The lock
//!
//! The engine takes the queue's lock while it holds its own. So code under the queue's lock never enters the
//! engine, posts a notice or wakes anybody, but leaves that in [`Effects`]. The closures that these methods
//! are given run under the lock, and must keep to the same rule.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, StreamId, Time};

use super::accounting::Change;
use super::backlog::Backlog;
use super::census::Census;
use super::counts::BatchCounts;
use super::effects::Effects;
use super::feed::{EndedCopy, Ending, FeedRun};
use super::item::{Item, Run};
use super::loan::Loan;
use super::policy::Policy;
use super::progress::Progress;
use super::sorter::Load;
use super::spec::ConsumerSpec;
use super::state::State;
use super::stream::LayoutFindings;
use super::stream::{
    Attachment, Fared, Grant, Handled, Missed, ProgressSample, Selection, StreamInput, StreamStatus, Verdicts,
};
use super::suspend::Suspend;
use crate::base::ids::ConsumerId;
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::base::sync::lock;
use crate::data::Layout;
use crate::data::schema::Method;
use crate::filter::{FieldPath, Filter};
use crate::observe::stats::ConsumerStats;

/// The next events of one stream, for [`ConsumerQueue::push`].
pub(crate) struct Delivery<'a, Chunks> {
    /// In order of sequence. Events that the consumer has had already are ignored.
    pub chunks: Chunks,
    /// Every event before this sequence that is not in `chunks`, and has not come earlier, is lost.
    pub reached: Sequence,
    /// `None` if every event is for the consumer.
    pub verdicts: Option<Verdicts<'a>>,
}

/// What [`ConsumerQueue::take_and_borrow`] has found.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Taken {
    /// It is false if there was nothing to take and the queue is closed.
    pub is_open: bool,
    /// Whether all events of the batch but the first are only lent.
    pub has_loan: bool,
}

/// One consumer's queue, shared by the node's engine and the consumer's handle.
#[derive(Debug)]
pub(crate) struct ConsumerQueue {
    pub id: ConsumerId,
    /// It has the patterns that the consumer opened with. The engine knows the present ones.
    pub spec: ConsumerSpec,
    /// The methods of a typed consumer.
    pub expected: Option<Vec<Method>>,
    pub progress: Progress,
    /// The backlog shares it.
    pub loan: Arc<Loan>,
    policy: Policy,
    /// It changes only under the lock. It is atomic so that the consumer can check it between events.
    is_suspended: AtomicBool,
    /// The memory of the consumer's events that the engine holds back, over all streams.
    holdback_bytes: AtomicUsize,
    /// How many streams that keep events for late joiners have ended. It changes only under the lock.
    ended_keepers: AtomicUsize,
    state: Mutex<State>,
}

/// Common to all.
impl ConsumerQueue {
    pub fn new(id: ConsumerId, spec: ConsumerSpec, policy: Policy, expected: Option<Vec<Method>>) -> Self {
        let loan = Arc::<Loan>::default();
        let state = State::new(Backlog::new(id, &spec, &policy, Arc::clone(&loan)));
        Self {
            id,
            spec,
            expected,
            progress: Progress::default(),
            loan,
            policy,
            is_suspended: AtomicBool::new(false),
            holdback_bytes: AtomicUsize::new(0),
            ended_keepers: AtomicUsize::new(0),
            state: Mutex::new(state),
        }
    }

    /// The field that is an event's key, if the consumer named one.
    pub fn key_field(&self) -> Option<&FieldPath> {
        self.policy.key.as_ref()
    }

    /// The subject of the consumer's dead letters, if it has one.
    pub fn dead_letter_subject(&self) -> Option<&str> {
        self.policy.dead_letter_subject.as_deref()
    }

    /// See [`Policy::barred_patterns`].
    pub fn barred_patterns(&self) -> &[Pattern] {
        &self.policy.barred_patterns
    }

    /// What suppliers must send for the consumer to apply `filter`. One that repeats values must also hear of the
    /// changes that it does not want, or it would repeat what is stale.
    pub fn demand_for(&self, filter: &Filter) -> Filter {
        if self.policy.refreshes { filter.without_content() } else { filter.clone() }
    }

    pub fn lease(&self) -> Option<Duration> {
        self.policy.lease
    }

    /// The consumer's counters, including `current`: what it has done so far with the batch that it has
    /// taken.
    pub fn stats(&self, current: BatchCounts) -> ConsumerStats {
        let state = lock(&self.state);
        let mut stats = state.backlog.stats();
        current.add_to(&mut stats);
        stats.queued = stats.queued.wrapping_sub(current.seen);
        stats.suppliers = state.streams.len() as u64;
        stats
    }

    /// Changes the counters, for something that happens outside the queue.
    pub fn count(&self, change: impl FnOnce(&mut ConsumerStats)) {
        change(lock(&self.state).backlog.accounting_mut().stats_mut());
    }

    /// Whether the supplier of `stream` can go on only once the consumer has finished with more events.
    pub fn holds_back(&self, stream: StreamId) -> bool {
        lock(&self.state).streams.get(&stream).is_some_and(StreamInput::is_blocking)
    }

    /// Runs `change` under the lock, propagates its results, and wakes the consumer if it has work.
    #[inline]
    fn update<T>(&self, effects: &mut Effects, change: impl FnOnce(&mut State) -> T) -> T {
        self.update_at(None, effects, change)
    }

    /// Like [`update`](Self::update), for a caller that may know the time.
    #[inline]
    fn update_at<T>(
        &self,
        now: Option<Time>,
        effects: &mut Effects,
        change: impl FnOnce(&mut State) -> T,
    ) -> T {
        let state = &mut *lock(&self.state);
        let result = change(state);
        state.merge(self.id, &self.policy, || now, effects);
        state.propagate(self.id.index, effects);
        if state.waker.is_some() && state.has_work() && !self.is_suspended() {
            state.wake(effects);
        }
        result
    }
}

/// The engine's side. A call about a stream that is not attached does nothing.
impl ConsumerQueue {
    /// Notes that the consumer has been offered the streams that were there before it, as far as their nodes answer.
    pub fn mark_open(&self, now: Time, effects: &mut Effects) {
        self.update_at(Some(now), effects, |state| state.is_opening = false);
    }

    /// Starts to receive a stream. If the stream vanished earlier, the gap since then is counted as lost.
    pub fn attach(&self, attachment: Attachment, effects: &mut Effects) {
        self.update(effects, |state| state.attach(attachment, self.id.index, &self.spec, &self.policy));
    }

    /// Reports what was `missed` of a stream on `subject` that has ended. Returns whether a second report would
    /// repeat anything.
    pub fn report_missed(
        &self,
        stream: StreamId,
        subject: &Arc<str>,
        copy: Option<EndedCopy>,
        missed: Missed,
        effects: &mut Effects,
    ) -> bool {
        self.update(effects, |state| state.report_missed(stream, subject, copy, missed))
    }

    /// Has the later events of the redundant `stream` count as those of another `run`.
    pub fn move_to_run(&self, stream: StreamId, run: FeedRun, effects: &mut Effects) {
        self.update(effects, |State { backlog, streams, .. }| {
            if let Some(input) = streams.get_mut(&stream) {
                input.move_to_run(run, backlog);
            }
        });
    }

    /// Binds those of a stream's `layouts` that are new.
    pub fn bind_layouts(&self, stream: StreamId, layouts: &[Layout]) -> LayoutFindings {
        match lock(&self.state).streams.get_mut(&stream) {
            Some(input) => input.bind_layouts(layouts, self.expected.as_deref(), &self.policy),
            None => LayoutFindings::default(),
        }
    }

    /// Adds live events. Returns whether the stream is backed up, which means that events of it wait for
    /// room.
    pub fn push(
        &self,
        stream: StreamId,
        delivery: Delivery<'_, impl Iterator<Item = Chunk>>,
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        let Delivery { chunks, reached, verdicts } = delivery;
        self.update_at(Some(now.time), effects, |State { backlog, streams, is_closed, .. }| {
            if *is_closed {
                return false;
            }
            let Some(input) = streams.get_mut(&stream) else { return false };
            backlog.receive(now.time, |backlog| {
                for chunk in chunks {
                    input.push(chunk, verdicts, now, backlog);
                }
                input.lose_until(reached, backlog);
            });
            input.is_backed_up()
        })
    }

    /// Adds events of the history of `stream`, each in a chunk of its own.
    pub fn add_history(
        &self,
        stream: StreamId,
        events: impl Iterator<Item = (Chunk, Selection)>,
        now: Now,
        effects: &mut Effects,
    ) {
        self.update_at(Some(now.time), effects, |State { backlog, streams, .. }| {
            let Some(input) = streams.get_mut(&stream) else { return };
            for (event, selection) in events {
                input.add_history(event, selection, now, backlog);
            }
        });
    }

    /// Ends the history of `stream`, of which `missing` events never came.
    pub fn end_history(&self, stream: StreamId, missing: u64, effects: &mut Effects) {
        self.update(effects, |state| state.end_history(stream, missing));
    }

    /// Notes that some last values of `stream` are not in its history, but among its live events before `end`.
    pub fn await_live_events(&self, stream: StreamId, end: Sequence, effects: &mut Effects) {
        self.update(effects, |state| {
            state.catching_up.await_live_events(stream, end, state.backlog.accounting().stats());
        });
    }

    /// Has the next history of `stream` count as events that another member of the group has left.
    pub fn begin_redelivery(&self, stream: StreamId, round: u64) {
        if let Some(input) = lock(&self.state).streams.get_mut(&stream) {
            input.begin_redelivery(round);
        }
    }

    /// How much more of `stream` there is room for, when `active` streams are busy on the node. It is `None`
    /// if the supplier does not wait for this consumer.
    pub fn grant(&self, stream: StreamId, active: usize, now: Time, effects: &mut Effects) -> Option<Grant> {
        if !self.spec.pushes_back() {
            return None;
        }
        // Events that have expired leave first, so that their room is part of the grant.
        self.update_at(Some(now), effects, |state| state.backlog.advance(|| now));
        let state = &mut *lock(&self.state);
        if state.is_closed {
            return None;
        }
        if state.backlog.waits_for_start() {
            self.progress.bump();
        }
        let attached = state.streams.len();
        let sample = ProgressSample { time: now, progress: self.progress.get() };
        state.streams.get_mut(&stream)?.grant(
            self.spec.capacity,
            attached,
            active,
            sample,
            &mut state.backlog,
        )
    }

    /// A [`ConsumerTimer`](super::ConsumerTimer) is due: a delayed event starts, silence must be looked for, or the consumer asked to be woken.
    pub fn handle_timer(&self, now: Time, effects: &mut Effects) {
        let waker = self.update_at(Some(now), effects, |state| {
            state.handle_timer(now);
            state.waker.take()
        });
        effects.wakers.extend(waker);
    }

    /// How far the consumer has got with `stream`, or `None` if it is no member of a group.
    pub fn handled(&self, stream: StreamId) -> Option<Handled> {
        lock(&self.state).handled(stream)
    }

    /// Whether every event of `stream` before `end` has been queued, or never will be.
    pub fn has_all_before(&self, stream: StreamId, end: Sequence) -> bool {
        lock(&self.state).streams.get(&stream).is_none_or(|input| input.arrived() >= end)
    }

    pub fn for_each_stream(&self, mut visit: impl FnMut(StreamStatus)) {
        for input in lock(&self.state).streams.values() {
            visit(input.status());
        }
    }

    /// Reserves `bytes` for events that the engine holds back from this consumer. Returns false at the limit.
    pub fn reserve_holdback(&self, bytes: usize) -> bool {
        let add = |held: usize| Some(held + bytes).filter(|sum| *sum <= limits::PARKED_BYTES);
        self.holdback_bytes.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    /// Gives back `bytes` that were [reserved](Self::reserve_holdback).
    pub fn release_holdback(&self, bytes: usize) {
        self.holdback_bytes.fetch_sub(bytes, Relaxed);
    }

    #[cfg(test)]
    pub fn holdback_bytes(&self) -> usize {
        self.holdback_bytes.load(Relaxed)
    }

    /// The consumer is about to be detached from `stream` by its own wish, so it loses nothing by that.
    pub fn prepare_to_leave(&self, stream: StreamId) {
        lock(&self.state).prepare_to_leave(stream);
    }

    /// The redundant `stream` is about to be detached, and its last event had this `position`.
    pub fn note_last_position(&self, stream: StreamId, position: u64) {
        let State { backlog, streams, .. } = &mut *lock(&self.state);
        if let Some(input) = streams.get(&stream) {
            input.note_last_position(position, backlog);
        }
    }

    /// Stops receiving `stream`. Returns whether the consumer got all that it was owed.
    pub fn detach(&self, stream: StreamId, ending: Ending, effects: &mut Effects) -> Fared {
        // A watch may have values to drop, although there is nothing to take.
        let mut waker = None;
        let fared = self.update(effects, |state| {
            let keeps_events = state.streams.get(&stream).is_some_and(StreamInput::keeps_events);
            let fared = state.detach(stream, ending, &self.policy);
            if keeps_events {
                // Whoever sees the new count also sees that the stream's binding is no longer alive.
                self.ended_keepers.fetch_add(1, Release);
                waker = state.waker.take();
            }
            fared
        });
        effects.wakers.extend(waker);
        fared
    }

    /// Accepts no more live events. What is queued can still be taken.
    pub fn close(&self, effects: &mut Effects) {
        let state = &mut *lock(&self.state);
        state.is_closed = true;
        // A member that has left has all of its own events, so an unfinished atomic sequence is no loss to
        // it.
        for input in state.streams.values_mut() {
            input.forget_partial(&mut state.backlog);
        }
        state.merge(self.id, &self.policy, || None, effects);
        // A suspended thread that is told to finish its queue would wait for good.
        self.is_suspended.store(false, Relaxed);
        state.wake(effects);
    }
}

/// The consumer's side.
impl ConsumerQueue {
    /// Moves the next few items to `batch`, which is empty. If there are none, `waker` is woken when there
    /// are. Returns false if there are none and the queue is closed.
    pub fn take(&self, batch: &mut VecDeque<Item>, waker: Option<&Waker>, effects: &mut Effects) -> bool {
        lock(&self.state).take(batch, waker, effects)
    }

    /// Like [`take`](Self::take), for a consumer that claims each event of a [`Loan`] before it reads it.
    pub fn take_and_borrow(
        &self,
        batch: &mut VecDeque<Item>,
        waker: Option<&Waker>,
        effects: &mut Effects,
    ) -> Taken {
        let state = &mut *lock(&self.state);
        let is_open = state.take(batch, waker, effects);
        Taken { is_open, has_loan: state.backlog.lend(batch) }
    }

    /// Finishes the batch that was last taken: adds `counts` to the counters, and frees the batch's room and
    /// credit. Returns whether more is queued. `now` is called only if an event has a deadline or a start
    /// time.
    pub fn finish_batch(&self, counts: BatchCounts, now: impl Fn() -> Time, effects: &mut Effects) -> bool {
        let state = &mut *lock(&self.state);
        counts.add_to(state.backlog.accounting_mut().stats_mut());
        state.backlog.finish_batch(&now);
        state.merge(self.id, &self.policy, || Some(now()), effects);
        state.propagate(self.id.index, effects);
        !state.backlog.is_empty()
    }

    /// Whether every history has been read, and all live events that stand in for parts of one are queued.
    pub fn has_all_last_values(&self) -> bool {
        let state = lock(&self.state);
        !state.catching_up.awaits_live_events() && state.backlog.accounting().stats().catching_up == 0
    }

    /// Whether live events have stood in for a part of a history, since the consumer last caught up.
    pub fn has_replaced_values(&self) -> bool {
        lock(&self.state).catching_up.has_replaced_values()
    }

    /// Whether the consumer has lost events that may have been a key's only value, since the last call.
    pub fn take_lost_values(&self) -> bool {
        let state = &mut *lock(&self.state);
        state.catching_up.take_lost_values(state.backlog.accounting().stats())
    }

    /// A number that changes when a supplier that keeps events for late joiners has ended.
    #[inline]
    pub fn ended_keepers(&self) -> usize {
        self.ended_keepers.load(Acquire)
    }

    /// Whether `event` is still the newest of its key, so that it may be repeated.
    pub fn may_refresh(&self, event: &Run) -> bool {
        lock(&self.state).backlog.refreshable().is_some_and(|refreshable| refreshable.is_newest(event))
    }

    /// Notes that `event` will not be repeated.
    pub fn end_refreshes(&self, event: &Run) {
        if let Some(refreshable) = lock(&self.state).backlog.refreshable() {
            refreshable.forget(event);
        }
    }

    /// Empties the closed queue of a departing consumer, so that no caller waits for a request in it.
    pub fn drop_requests(&self, effects: &mut Effects) {
        let backlog = &mut lock(&self.state).backlog;
        // The counters go on saying that these events are queued, as for any other consumer that is dropped.
        let stats = backlog.stats();
        let mut items = VecDeque::new();
        loop {
            backlog.finish_batch(|| Time::NEVER);
            backlog.take(&mut items);
            if items.is_empty() {
                break;
            }
            effects.unanswered.extend(items.drain(..).filter_map(|item| item.unanswered()));
        }
        backlog.accounting_mut().take_unanswered(effects);
        *backlog.accounting_mut().stats_mut() = stats;
    }

    /// Adds `counts` without finishing a batch. What a departing consumer has not dealt with stays counted as
    /// queued.
    pub fn add_counts(&self, counts: BatchCounts) {
        self.count(|stats| {
            counts.add_to(stats);
            stats.queued = stats.queued.wrapping_sub(counts.seen);
        });
    }

    /// Has `waker` woken when there is work, or when the queue is suspended, resumed or closed. Returns
    /// whether the queue is still open.
    pub fn listen(&self, waker: &Waker) -> bool {
        let state = &mut *lock(&self.state);
        state.waker = Some(waker.clone());
        !state.is_closed
    }

    #[inline]
    pub fn is_suspended(&self) -> bool {
        self.is_suspended.load(Relaxed)
    }

    /// Suspends the consumer, or with `None` resumes it.
    pub fn suspend(&self, mode: Option<Suspend>, effects: &mut Effects) {
        let state = &mut *lock(&self.state);
        self.is_suspended.store(mode.is_some() && !state.is_closed, Relaxed);
        state.backlog.recall_loan();
        state.backlog.set_dropping(mode == Some(Suspend::Drop));
        state.wake(effects);
    }

    /// Keeps the consumer from counting as stalled, while it is busy with something other than reading.
    pub fn show_progress(&self) {
        self.progress.bump();
    }
}

/// A relay's side.
impl ConsumerQueue {
    /// Keeps `load`, which was taken and waits in the relay, counted against the credit of `stream`.
    pub fn keep_credit(&self, stream: StreamId, load: Load) -> Effects {
        let mut effects = Effects::default();
        self.update(&mut effects, |state| {
            state.backlog.accounting_mut().push_change(stream, Change::Charged(load))
        });
        effects
    }

    /// Frees credit that was [kept](Self::keep_credit), because the events have left the relay.
    pub fn free_credit(&self, events: Vec<(StreamId, Load)>) -> Effects {
        let mut effects = Effects::default();
        self.update(&mut effects, |state| {
            for (stream, load) in events {
                state.backlog.accounting_mut().free(stream, load);
            }
        });
        effects
    }

    /// Queues a report that what follows is unknown, for each supplier that goes on without the relay.
    pub fn cut_off(&self, effects: &mut Effects) {
        self.update(effects, |State { backlog, streams, .. }| {
            for input in streams.values_mut() {
                input.cut_off(backlog);
            }
        });
    }
}

/// The log's side.
impl ConsumerQueue {
    /// Queues a report of every loss so far, and says how far each stream has got.
    pub fn census(&self, effects: &mut Effects) -> Census {
        self.update(effects, State::census)
    }

    /// Whether there is nothing to take, and nothing that waits for room.
    pub fn is_empty(&self) -> bool {
        let state = lock(&self.state);
        state.backlog.is_empty() && state.backlog.waiting_events() == 0
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }
}

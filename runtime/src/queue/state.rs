//! What the lock of a consumer's queue guards, and the rules that keep those parts in step with each other.
//!
//! Nothing here locks or uses atomics. A method that has a namesake in `ConsumerQueue` is documented there.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use fanfare_multicast::{Sequence, StreamId, Time};

use super::accounting::StreamChange;
use super::backlog::Backlog;
use super::catching_up::CatchingUp;
use super::census::{Census, Joined, SupplierProgress};
use super::departures::Departures;
use super::effects::{ConsumerTimer, Effects};
use super::feed::{EndedCopy, Ending};
use super::item::Item;
use super::policy::Policy;
use super::silence::SilenceWatch;
use super::spec::ConsumerSpec;
use super::stream::{
    Attachment, Fared, Handled, Merge, Missed, StreamInput, VanishedStreams, report_tail_of,
};
use crate::base::ids::{ConsumerId, ConsumerIndex, SupplierId};
use crate::base::limits;
use crate::observe::notice::Notice;

#[derive(Debug)]
pub(super) struct State {
    pub backlog: Backlog,
    pub streams: BTreeMap<StreamId, StreamInput>,
    /// It has the same keys as `streams`.
    joined: BTreeMap<StreamId, Joined>,
    departures: Departures,
    vanished: VanishedStreams,
    /// Whether the consumer has ever left a stream by removing a pattern.
    has_left_stream: bool,
    /// Wakes the consumer when there is something to take.
    pub waker: Option<Waker>,
    /// Whether the engine will add no more events.
    pub is_closed: bool,
    /// Whether some node may yet tell of a supplier that was there before the consumer.
    pub is_opening: bool,
    /// The start time that the engine was last asked to set a timer for.
    timer: Time,
    /// The same for the next look for silence.
    look_timer: Time,
    pub catching_up: CatchingUp,
}

impl State {
    pub fn new(backlog: Backlog) -> Self {
        Self {
            backlog,
            streams: BTreeMap::new(),
            joined: BTreeMap::new(),
            vanished: VanishedStreams::default(),
            departures: Departures::default(),
            has_left_stream: false,
            waker: None,
            is_closed: false,
            is_opening: true,
            timer: Time::NEVER,
            look_timer: Time::NEVER,
            catching_up: CatchingUp::default(),
        }
    }

    /// Lets the events of redundant suppliers have their turns. `now` is called only if the consumer has such suppliers.
    #[inline]
    pub fn merge(
        &mut self,
        consumer: ConsumerId,
        policy: &Policy,
        now: impl FnOnce() -> Option<Time>,
        effects: &mut Effects,
    ) {
        if !self.backlog.feeds().is_empty() {
            let merge = Merge {
                consumer,
                reports_departures: policy.reports_departures,
                is_closed: self.is_closed,
                is_opening: self.is_opening,
                is_held_back: &|stream| {
                    self.streams.get(&stream).is_some_and(|input| input.status().is_crowded)
                },
            };
            let departures = merge.run(&mut self.backlog, now(), effects);
            self.departures.add_feeds(departures);
        }
    }

    /// Passes the backlog's changes on to the streams, and collects in `effects` what follows from them.
    #[inline]
    pub fn propagate(&mut self, consumer: ConsumerIndex, effects: &mut Effects) {
        self.backlog.take_loss_effects(effects);
        for StreamChange { stream, change } in self.backlog.accounting_mut().drain_changes() {
            let Some(input) = self.streams.get_mut(&stream) else {
                self.departures.apply(stream, change);
                continue;
            };
            let should_grant = input.apply(change);
            if should_grant && effects.freed.last() != Some(&stream) {
                effects.freed.push(stream);
            }
        }
        self.departures.release(&mut self.backlog);
        if self.backlog.silence().is_some_and(SilenceWatch::take_overflow) {
            effects
                .notices
                .push(Notice::LimitReached { limit: "SILENCE_BYTES", value: limits::SILENCE_BYTES });
        }
        let queued_to = |stream| {
            let input = self.streams.get(&stream)?;
            let in_feed = input.feed().and_then(|feed| self.backlog.first_in_feed(feed, stream));
            Some(input.status().queued_to.min(in_feed.unwrap_or(Sequence::MAX)))
        };
        if self.catching_up.awaits_live_events()
            && self.catching_up.review(queued_to, self.backlog.waiting_places())
        {
            self.wake(effects);
        }
        let next_look = self.backlog.next_look();
        if self.look_timer != next_look {
            self.look_timer = next_look;
            effects.timers.push(ConsumerTimer { consumer, at: next_look });
        }
        let next_start = self.backlog.next_start();
        if self.timer != next_start {
            self.timer = next_start;
            effects.timers.push(ConsumerTimer { consumer, at: next_start });
        }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.backlog.is_empty() || self.backlog.has_unreported_loss()
    }

    #[inline]
    pub fn wake(&mut self, effects: &mut Effects) {
        effects.wakers.extend(self.waker.take());
    }

    pub fn handle_timer(&mut self, now: Time) {
        self.backlog.advance(|| now);
        // The engine's timer is spent, so a start in the future needs a new one. An event that has
        // started and found no room needs none, because it is let in when the consumer makes room.
        let next_start = self.backlog.next_start();
        self.timer = if next_start > now { Time::NEVER } else { next_start };
        self.look_timer = Time::NEVER;
        if let Some(watch) = self.backlog.silence()
            && watch.next_look() <= now
        {
            watch.look(now, self.streams.values().any(StreamInput::is_blocking));
        }
    }

    #[inline]
    pub fn take(&mut self, batch: &mut VecDeque<Item>, waker: Option<&Waker>, effects: &mut Effects) -> bool {
        if self.backlog.is_empty() && self.backlog.has_unreported_loss() {
            // The consumer has nothing else to do, so the reports do not wait for the events that follow
            // them.
            self.backlog.clear_unreported_loss();
            for input in self.streams.values_mut() {
                input.report_loss(&mut self.backlog);
            }
            self.backlog.take_loss_effects(effects);
        }
        if self.is_closed && self.backlog.is_empty() {
            self.backlog.give_up_delayed();
            self.backlog.take_loss_effects(effects);
        }
        self.backlog.take(batch);
        if !batch.is_empty() {
            return true;
        }
        if let Some(waker) = waker {
            match &mut self.waker {
                Some(known) => known.clone_from(waker),
                None => self.waker = Some(waker.clone()),
            }
        }
        !self.is_closed
    }
}

/// Streams come and go.
impl State {
    pub fn attach(
        &mut self,
        attachment: Attachment,
        consumer: ConsumerIndex,
        spec: &ConsumerSpec,
        policy: &Policy,
    ) {
        let State { backlog, streams, joined, vanished, departures, has_left_stream, .. } = self;
        let stream = attachment.stream;
        let subject = Arc::clone(&attachment.subject);
        let awaits_history = spec.history;
        joined.insert(stream, Joined { subject, start: attachment.start.0, awaits_history });
        departures.note_return(stream, attachment.feed.as_ref().map(|run| run.id), backlog);
        let left_off = vanished.take(stream);
        let input =
            StreamInput::attach(attachment, left_off, *has_left_stream, consumer, spec, policy, backlog);
        streams.insert(stream, input);
    }

    pub fn report_missed(
        &mut self,
        stream: StreamId,
        subject: &Arc<str>,
        copy: Option<EndedCopy>,
        missed: Missed,
    ) -> bool {
        if self.is_closed {
            return false;
        }
        // A feed reports what its other copies have lacked too, so this copy adds only what lies beyond their end.
        if let Some(copy) = copy
            && self.backlog.feeds().knows(copy.run)
        {
            report_tail_of(copy, missed.sent.end.since(missed.sent.start), &mut self.backlog);
            return false;
        }
        missed.report(stream, subject, self.vanished.take(stream), &mut self.backlog)
    }

    pub fn end_history(&mut self, stream: StreamId, missing: u64) {
        if let Some(input) = self.streams.get_mut(&stream) {
            input.end_history(missing, &mut self.backlog);
        }
        if let Some(joined) = self.joined.get_mut(&stream) {
            joined.awaits_history = false;
        }
    }

    pub fn prepare_to_leave(&mut self, stream: StreamId) {
        self.has_left_stream = true;
        if let Some(input) = self.streams.get_mut(&stream) {
            input.forget_partial(&mut self.backlog);
        }
    }

    pub fn detach(&mut self, stream: StreamId, ending: Ending, policy: &Policy) -> Fared {
        let Some(input) = self.streams.remove(&stream) else { return Fared::default() };
        self.joined.remove(&stream);
        let gone = input.departure(ending == Ending::Closed);
        if let Some(feed) = input.feed() {
            self.departures.add_copy(&gone, feed, input.unfinished_events());
        } else if policy.reports_departures && ending != Ending::Left {
            self.departures.add(gone, input.unfinished_events());
        }
        input.detach(ending, &mut self.vanished, &mut self.backlog)
    }
}

/// How far the consumer has got.
impl State {
    pub fn handled(&mut self, stream: StreamId) -> Option<Handled> {
        let in_feed = self.first_unconfirmed_in_feed(stream);
        self.streams.get(&stream)?.handled(in_feed, self.backlog.accounting())
    }

    /// The first event of the copy `stream` that a member may not confirm, although the stream itself has passed it on.
    fn first_unconfirmed_in_feed(&mut self, stream: StreamId) -> Option<Sequence> {
        let feed = self.streams.get(&stream)?.feed()?;
        let waiting = self.backlog.first_in_feed(feed, stream);
        let (feeds, accounting) = self.backlog.feeds_and_accounting();
        let finished_before = |copy| match self.streams.get(&copy) {
            Some(input) => input.finished_before(accounting),
            None if self.departures.is_unfinished_copy(copy) => Sequence::FIRST,
            None => Sequence::MAX,
        };
        feeds.get(feed).shares.as_mut()?.first_unconfirmed(stream, finished_before).or(waiting)
    }

    pub fn census(&mut self) -> Census {
        let Self { backlog, streams, joined, .. } = self;
        let mut suppliers = Vec::with_capacity(streams.len());
        for ((stream, input), joined) in streams.iter_mut().zip(joined.values()) {
            input.report_loss(backlog);
            let is_held_in_feed =
                input.feed().is_some_and(|feed| backlog.feeds().get(feed).is_holding_back());
            let may_add_earlier = joined.awaits_history || is_held_in_feed;
            suppliers.push(SupplierProgress {
                id: SupplierId(*stream),
                subject: Arc::clone(&joined.subject),
                start: joined.start,
                arrived: if may_add_earlier { None } else { Some(input.arrived().0) },
            });
        }
        Census { suppliers, queued_events: backlog.stats().queued.saturating_add(backlog.waiting_events()) }
    }
}

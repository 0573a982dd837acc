//! Hands the chunks of one received stream to each of its consumers.
//!
//! A chunk is a counted reference into the buffer that its packet was read into. So every consumer's queue
//! gets the same bytes, and nothing is copied. Most consumers get each chunk at once. One with a [`Holdback`]
//! gets it later.

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, StreamId, Time};

use super::filters::{Criteria, SharedFilters};
use super::holdback::{HeldChunks, Holdback, Wait};
use super::member::{MemberState, Ownership, Report};
use super::subjects::StreamSubjects;
use super::target::Target;
use crate::base::ids::ConsumerIndex;
use crate::data::Layout;
use crate::engine::message;
use crate::filter::Filter;
use crate::queue::{ConsumerQueue, Effects};

/// A consumer for which an offer of the stream may be on its way, and the events that have come since.
///
/// A supplier counts on a group's member or a responder from the moment at which it sends the offer. Its next
/// events can overtake that offer, and nobody else would deal with them. So they are kept.
#[derive(Debug)]
struct Expected {
    held: HeldChunks,
    since: Sequence,
}

#[derive(Debug)]
pub(super) struct Fanout {
    stream: StreamId,
    targets: Vec<Target>,
    /// How many of `targets` have a holdback, so that a delivery can tell at once that none has.
    holdback_count: usize,
    expected: Vec<Expected>,
    filters: SharedFilters,
}

/// Who the consumers are.
impl Fanout {
    /// `source` is what filters see as `$source`.
    pub fn new(stream: StreamId, source: StreamId, subjects: &StreamSubjects) -> Self {
        Self {
            stream,
            filters: SharedFilters::new(stream, source, subjects.clone()),
            targets: Vec::new(),
            holdback_count: 0,
            expected: Vec::new(),
        }
    }

    pub fn set_source(&mut self, source: StreamId) {
        self.filters.source = source;
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    pub fn contains(&self, consumer: ConsumerIndex) -> bool {
        self.target(consumer).is_some()
    }

    pub fn queues(&self) -> impl Iterator<Item = &Arc<ConsumerQueue>> {
        self.targets.iter().map(|target| &target.queue)
    }

    /// The queues whose room limits the supplier. A consumer that waits for history holds nobody back
    /// meanwhile.
    #[inline]
    pub fn queues_that_grant(&self) -> impl Iterator<Item = &Arc<ConsumerQueue>> {
        self.targets.iter().filter(|target| !target.awaits_history()).map(|target| &target.queue)
    }

    fn target(&self, consumer: ConsumerIndex) -> Option<&Target> {
        self.targets.iter().find(|target| target.index() == consumer)
    }

    fn target_mut(&mut self, consumer: ConsumerIndex) -> Option<&mut Target> {
        self.targets.iter_mut().find(|target| target.index() == consumer)
    }

    /// Adds a consumer whose events begin at `start`.
    pub fn add(&mut self, queue: Arc<ConsumerQueue>, criteria: Criteria, start: Sequence) {
        debug_assert!(!self.contains(queue.id.index), "{} was added to one stream twice", queue.id);
        let overtaken = self.stop_expecting(queue.id.index);
        self.targets.push(Target::new(queue, criteria, start, overtaken));
        self.targets_changed();
    }

    pub fn remove(&mut self, consumer: ConsumerIndex) -> Option<Arc<ConsumerQueue>> {
        let position = self.targets.iter().position(|target| target.index() == consumer)?;
        let target = self.targets.remove(position);
        self.targets_changed();
        Some(target.queue)
    }

    /// Gives a consumer `filter` from the event `from` on, unless that is its latest filter already.
    pub fn switch_filter(&mut self, consumer: ConsumerIndex, from: Sequence, filter: &Filter) {
        if self.target_mut(consumer).is_some_and(|target| target.filters.switch(from, filter)) {
            self.targets_changed();
        }
    }

    /// Brings up to date all that is derived from `targets`.
    fn targets_changed(&mut self) {
        self.holdback_count = self.targets.iter().filter(|target| target.holdback.is_some()).count();
        self.filters.rebuild(self.targets.iter_mut().map(|target| &mut target.filters));
    }

    /// Keeps the events from `since` on for a consumer that is opening or adding a pattern, if it is of a
    /// kind that suppliers count on.
    pub fn expect(&mut self, queue: &Arc<ConsumerQueue>, since: Sequence) {
        if queue.spec.is_counted_on() && self.expected_position(queue.id.index).is_none() {
            self.expected.push(Expected { held: HeldChunks::new(queue), since });
        }
    }

    /// From where events have been kept for a consumer, if it is expected.
    pub fn expected_since(&self, consumer: ConsumerIndex) -> Option<Sequence> {
        self.expected_position(consumer).map(|position| self.expected[position].since)
    }

    /// Returns the events that were kept for a consumer, if it was expected.
    pub fn stop_expecting(&mut self, consumer: ConsumerIndex) -> Option<HeldChunks> {
        let position = self.expected_position(consumer)?;
        Some(self.expected.swap_remove(position).held)
    }

    fn expected_position(&self, consumer: ConsumerIndex) -> Option<usize> {
        self.expected.iter().position(|expected| expected.held.queue().id.index == consumer)
    }
}

/// Delivery.
impl Fanout {
    /// Hands `chunks` to every consumer or to its holdback, and leaves it empty. Whatever else precedes
    /// `reached` is lost.
    ///
    /// Returns whether any consumer's queue is backed up.
    #[inline]
    pub fn push(
        &mut self,
        chunks: &mut Vec<Chunk>,
        reached: Sequence,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        if !self.has_holdbacks() {
            return self.push_directly(chunks, reached, layouts, now, effects);
        }
        for holdback in self.targets.iter_mut().filter_map(|target| target.holdback.as_mut()) {
            holdback.hold(chunks);
        }
        for expected in &mut self.expected {
            expected.held.add(chunks);
        }
        let mut is_backed_up = false;
        if self.holdback_count < self.targets.len() {
            is_backed_up = self.push_directly(chunks, reached, layouts, now, effects);
        }
        chunks.clear();
        is_backed_up | self.push_from_holdbacks(chunks, reached, layouts, now, effects)
    }

    /// Hands `chunks` to the consumers that have no holdback.
    #[inline]
    fn push_directly(
        &mut self,
        chunks: &mut Vec<Chunk>,
        reached: Sequence,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        if !self.filters.is_empty() {
            self.filters.evaluate(chunks, layouts, now, effects);
        }
        let mut is_backed_up = false;
        let mut has_switched = false;
        let target_count = self.targets.len();
        for (position, target) in self.targets.iter_mut().enumerate() {
            if target.holdback.is_some() {
                continue;
            }
            // The last consumer takes the chunks themselves, so a lone consumer never touches their reference
            // counts.
            is_backed_up |= if position + 1 == target_count {
                target.push(chunks.drain(..), reached, &self.filters, self.stream, now, effects)
            } else {
                target.push(chunks.iter().cloned(), reached, &self.filters, self.stream, now, effects)
            };
            has_switched |= target.filters.advance(reached);
        }
        chunks.clear();
        if has_switched {
            self.targets_changed();
        }
        is_backed_up
    }

    /// Hands each consumer that has a holdback what that lets go on. `scratch` is empty, and lent for its
    /// memory.
    fn push_from_holdbacks(
        &mut self,
        scratch: &mut Vec<Chunk>,
        reached: Sequence,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        let mut is_backed_up = false;
        let mut has_changed = false;
        for target in &mut self.targets {
            let Some(holdback) = &mut target.holdback else { continue };
            let passed = holdback.pass(reached, scratch);
            let is_over = holdback.is_over();
            self.filters.evaluate(scratch, layouts, now, effects);
            is_backed_up |= target.push(scratch.drain(..), passed, &self.filters, self.stream, now, effects);
            has_changed |= target.filters.advance(passed);
            if is_over {
                target.holdback = None;
                has_changed = true;
            }
        }
        if has_changed {
            self.targets_changed();
        }
        is_backed_up
    }
}

/// Holdbacks.
impl Fanout {
    /// Whether events are kept for any consumer, or would be.
    #[inline]
    pub fn has_holdbacks(&self) -> bool {
        self.holdback_count > 0 || !self.expected.is_empty()
    }

    /// Whether some consumer still waits for its history, or for events to be released.
    pub fn is_holding_back(&self) -> bool {
        self.targets
            .iter()
            .filter_map(|target| target.holdback.as_ref())
            .any(|holdback| holdback.is_holding())
    }

    /// The stream has ended, so nothing that a holdback waits for will come. The next push empties them all.
    pub fn end_holdbacks(&mut self, effects: &mut Effects) {
        for target in &mut self.targets {
            // The size of a history that never began is not known, so it counts as one missing event.
            target.stop_waiting(self.stream, 1, effects);
        }
    }

    /// Calls `ask` for each consumer that should ask for the history of added patterns, with that history's
    /// end.
    #[inline]
    pub fn ask_for_added_history(&mut self, mut ask: impl FnMut(ConsumerIndex, Sequence)) {
        if self.holdback_count == 0 {
            return;
        }
        for target in &mut self.targets {
            if let Some(live_start) = target.begin_added_history() {
                ask(target.index(), live_start);
            }
        }
    }

    pub fn awaits_history(&self, consumer: ConsumerIndex) -> bool {
        self.target(consumer).is_some_and(Target::awaits_history)
    }

    /// Whether a consumer takes a transfer: of its history, or as a member of what another has left.
    pub fn awaits_transfer(&self, consumer: ConsumerIndex) -> bool {
        self.target(consumer)
            .is_some_and(|target| target.awaits_history() || target.queue.spec.group.is_some())
    }

    /// Holds back a consumer's events from `start` on, until it has had history. Returns false if it has a
    /// holdback already.
    pub fn await_history(&mut self, consumer: ConsumerIndex, start: Sequence) -> bool {
        let Some(target) = self.target_mut(consumer).filter(|target| target.holdback.is_none()) else {
            return false;
        };
        target.holdback = Some(Box::new(Holdback::new(HeldChunks::new(&target.queue), Wait::History, start)));
        target.queue.count(|stats| stats.catching_up += 1);
        self.holdback_count += 1;
        true
    }

    /// Gives a consumer those `events` of its history that pass its latest patterns, with its filter's
    /// verdicts. Each event is a chunk of its own.
    pub fn add_history(
        &mut self,
        consumer: ConsumerIndex,
        events: &[Chunk],
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) {
        self.filters.evaluate(events, layouts, now, effects);
        let Some(target) = self.target(consumer) else { return };
        let wanted = events.iter().enumerate().filter_map(|(position, event)| {
            let mut selection = self.filters.latest_verdict(&target.filters, position);
            if target.queue.spec.group.is_some() {
                selection = Ownership::Given.select(selection);
            }
            let is_wanted =
                selection.subject.is_some() && target.is_new_history(event, self.filters.subjects());
            is_wanted.then(|| (event.clone(), selection))
        });
        target.queue.add_history(self.stream, wanted, now, effects);
    }

    /// Ends a consumer's history, of which `missing` events never came. Its live events follow with the next
    /// push.
    pub fn end_history(&mut self, consumer: ConsumerIndex, missing: u64, effects: &mut Effects) {
        let stream = self.stream;
        match self.target_mut(consumer) {
            Some(member) if member.queue.spec.group.is_some() => {
                member.queue.end_history(stream, missing, effects)
            }
            Some(target) => target.end_history(stream, missing, effects),
            None => {}
        }
    }
}

/// Changing patterns.
impl Fanout {
    /// Applies `change` to a consumer, if it is one of the stream's.
    pub fn change_target(&mut self, consumer: ConsumerIndex, change: impl FnOnce(&mut Target)) {
        if let Some(target) = self.target_mut(consumer) {
            change(target);
            self.targets_changed();
        }
    }

    /// Lets a consumer whose part of the stream has ended leave, because no new offer will come.
    pub fn stop_keeping(&mut self, consumer: ConsumerIndex) {
        if let Some(target) = self.target_mut(consumer) {
            target.set_may_go_on(false);
        }
    }

    /// Whether the supplier has yet to say from where a consumer's new patterns hold.
    pub fn is_changing_patterns(&self, consumer: ConsumerIndex) -> bool {
        self.target(consumer).is_some_and(Target::is_changing)
    }

    /// Whether the patterns of some consumer have stopped matching the stream.
    pub fn has_ending(&self) -> bool {
        self.targets.iter().any(Target::is_ending)
    }

    /// One of those consumers that is done with the stream.
    pub fn first_finished(&self) -> Option<ConsumerIndex> {
        self.targets.iter().find(|target| target.has_finished(self.stream)).map(Target::index)
    }
}

/// Members of consumer groups.
impl Fanout {
    pub fn member(&mut self, consumer: ConsumerIndex) -> Option<&mut MemberState> {
        self.target_mut(consumer)?.holdback.as_mut()?.member_mut()
    }

    /// Returns false if the release is for no member of this stream.
    pub fn release(&mut self, release: &message::Release) -> bool {
        let subjects = self.filters.subjects().clone();
        let Some(member) = self.member(release.consumer) else { return false };
        member.release(release, &subjects);
        true
    }

    /// Notes that a member is given nothing from `end` on. Returns false if it is no member of this stream.
    pub fn dismiss(&mut self, consumer: ConsumerIndex, end: Sequence) -> bool {
        let Some(target) = self.target_mut(consumer) else { return false };
        if target.is_ending() {
            target.set_end(end);
        }
        self.member(consumer).map(|member| member.dismiss(end)).is_some()
    }

    /// Whether a member that is leaving has been handed all of its events of this stream.
    pub fn has_all_for(&self, member: ConsumerIndex) -> bool {
        let Some(target) = self.target(member) else { return true };
        let end = target.holdback.as_ref().and_then(|holdback| holdback.member()?.end());
        end.is_some_and(|end| target.queue.has_all_before(self.stream, end))
    }

    /// Calls `report` for each member whose progress the supplier should be told of. Returns when to call
    /// again.
    #[inline]
    pub fn report_handled(&mut self, now: Time, mut report: impl FnMut(ConsumerIndex, Report)) -> Time {
        let mut next_call = Time::NEVER;
        if self.holdback_count == 0 {
            return next_call;
        }
        for Target { queue, holdback, .. } in &mut self.targets {
            let Some(member) = holdback.as_mut().and_then(|holdback| holdback.member_mut()) else { continue };
            let Some(handled) = queue.handled(self.stream) else { continue };
            let next_look = member.report_progress(handled, now, |news| report(queue.id.index, news));
            next_call = next_call.min(next_look);
        }
        next_call
    }
}

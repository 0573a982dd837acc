//! One consumer of one received stream: what it wants of the stream, and what it waits for.

use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, StreamId, record};

use super::filters::{ConsumerFilters, Criteria, SharedFilters, VerdictReader};
use super::holdback::{HeldChunks, Holdback, Wait};
use super::member::MemberState;
use super::patterns::{AddedHistory, NewHistory, PatternChange};
use super::subjects::StreamSubjects;
use crate::base::ids::ConsumerIndex;
use crate::engine::coverage::Coverage;
use crate::event::EventSubjects;
use crate::queue::{ConsumerQueue, Delivery, Effects, Verdicts};

#[derive(Debug)]
pub(super) struct Target {
    pub queue: Arc<ConsumerQueue>,
    pub filters: ConsumerFilters,
    pub holdback: Option<Box<Holdback>>,
    /// The change of patterns for which the supplier has not yet named a sequence.
    change: Option<PatternChange>,
    /// The history that is under way.
    history: Option<Box<NewHistory>>,
    /// The history to ask for next.
    next_history: Option<Box<AddedHistory>>,
    /// If the consumer's patterns have stopped matching the stream, the sequence at which its part ends.
    end: Option<Sequence>,
    /// Whether an added pattern matches the stream again, and the supplier has yet to answer that.
    may_go_on: bool,
    /// The events between the end of its previous part and the start of its latest. The supplier need not send those.
    pause: Option<Range<Sequence>>,
}

/// Delivery.
impl Target {
    /// A consumer whose events begin at `start`. Some may have `overtaken` the offer that names it.
    pub fn new(
        queue: Arc<ConsumerQueue>,
        criteria: Criteria,
        start: Sequence,
        overtaken: Option<HeldChunks>,
    ) -> Self {
        let mut history = None;
        if queue.spec.history {
            history = Some(Box::new(NewHistory { wanted: criteria.coverage.clone(), added: None }));
        }
        let wait = match &queue.spec.group {
            Some(name) => Some(Wait::Release(MemberState::new(name, queue.id, start))),
            None if queue.spec.history => Some(Wait::History),
            None if overtaken.is_some() => Some(Wait::Over),
            None => None,
        };
        let holdback = wait.map(|wait| {
            let held = overtaken.unwrap_or_else(|| HeldChunks::new(&queue));
            Box::new(Holdback::new(held, wait, start))
        });
        let filters = ConsumerFilters::new(criteria);
        Self {
            queue,
            filters,
            holdback,
            change: None,
            history,
            next_history: None,
            end: None,
            may_go_on: false,
            pause: None,
        }
    }

    pub fn index(&self) -> ConsumerIndex {
        self.queue.id.index
    }

    /// Puts `chunks` into the queue, with the verdicts that `shared` has on them. Returns whether the queue
    /// is backed up.
    #[inline]
    pub fn push(
        &self,
        chunks: impl Iterator<Item = Chunk>,
        reached: Sequence,
        shared: &SharedFilters,
        stream: StreamId,
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        let owners = self.holdback.as_ref().and_then(|holdback| holdback.owners());
        let reader = VerdictReader::new(shared, &self.filters, owners);
        let verdict = |sequence| reader.verdict(sequence);
        // Without verdicts the queue takes whole chunks, and looks at no record.
        let needs_verdicts = owners.is_some() || self.filters.may_reject(shared);
        let verdicts: Option<Verdicts<'_>> = if needs_verdicts { Some(&verdict) } else { None };
        self.queue.push(stream, Delivery { chunks, reached, verdicts }, now, effects)
    }
}

/// Changing patterns.
impl Target {
    /// Notes a `change` that bears on the stream, which the supplier has yet to answer.
    pub fn begin_change(&mut self, change: &PatternChange) {
        self.change = Some(change.clone());
    }

    pub fn is_changing(&self) -> bool {
        self.change.is_some()
    }

    /// Makes `coverage` hold from the event `from` on. The stream has `reached` this sequence.
    pub fn switch_patterns(&mut self, coverage: Coverage, from: Sequence, reached: Sequence) {
        let is_addition = self.change.take().is_some_and(|change| change.is_addition());
        let earlier = self.filters.latest_coverage().clone();
        if coverage == earlier {
            return;
        }
        // The events that have overtaken the supplier's answer were judged by the earlier patterns.
        let from = self.filters.switch_coverage(from.max(reached), coverage);
        if !(is_addition && self.queue.spec.history) {
            return;
        }
        if let Some(next) = &mut self.next_history {
            next.live_start = from;
            return;
        }
        self.next_history = Some(Box::new(AddedHistory { hold_from: from, live_start: from, earlier }));
        self.queue.count(|stats| stats.catching_up += 1);
        match &mut self.holdback {
            Some(holdback) if holdback.awaits_history() => {}
            Some(holdback) => holdback.wait_for(Wait::From(from)),
            None => {
                let held = HeldChunks::new(&self.queue);
                self.holdback = Some(Box::new(Holdback::new(held, Wait::From(from), reached)));
            }
        }
    }

    /// Notes that the consumer is given nothing from `end` on.
    pub fn set_end(&mut self, end: Sequence) {
        self.end = Some(end);
    }

    /// Notes that the consumer is given events again, from `start` on.
    pub fn go_on(&mut self, start: Sequence) {
        if let Some(end) = self.end_of_events() {
            self.pause = Some(end..start);
        }
        self.end = None;
    }

    /// The sequence after the last event that the consumer may have been given, once its part has ended. If its latest part
    /// had no event, that is the end of the part before.
    fn end_of_events(&self) -> Option<Sequence> {
        let end = self.end?;
        Some(self.pause.as_ref().filter(|pause| end <= pause.end).map_or(end, |pause| end.min(pause.start)))
    }

    /// Keeps the consumer past its end while it `may_go_on`. The supplier answers an added pattern with a new
    /// offer, unless it has closed the stream meanwhile.
    pub fn set_may_go_on(&mut self, may_go_on: bool) {
        self.may_go_on = may_go_on;
    }

    pub fn is_ending(&self) -> bool {
        self.end.is_some()
    }

    /// Whether the consumer's part of `stream` has ended, and it is done with that part.
    ///
    /// A member stays until it has handled what it was given, because no other member will. Any other
    /// consumer is done at once, as if it had closed: its supplier repairs nothing more for it.
    pub fn has_finished(&self, stream: StreamId) -> bool {
        let has_handled = |end| self.queue.handled(stream).is_none_or(|handled| handled.until >= end);
        !self.may_go_on && self.end_of_events().is_some_and(has_handled)
    }
}

/// History.
impl Target {
    pub fn awaits_history(&self) -> bool {
        self.holdback.as_ref().is_some_and(|holdback| holdback.awaits_history())
    }

    /// If it is time to ask for the history of added patterns, begins to await it and returns its end.
    ///
    /// The earlier live events go first, because they may be older than that history. And the supplier
    /// answers by the latest patterns that it knows, so a change that is under way must settle first.
    pub fn begin_added_history(&mut self) -> Option<Sequence> {
        let holdback = self.holdback.as_mut()?;
        if !holdback.has_reached_start() || self.change.is_some() {
            return None;
        }
        let added = *self.next_history.take()?;
        let live_start = added.live_start;
        holdback.wait_for(Wait::History);
        let wanted = self.filters.latest_coverage().clone();
        self.history = Some(Box::new(NewHistory { wanted, added: Some(added) }));
        Some(live_start)
    }

    /// Whether the `event` of history comes to the consumer in no other way.
    pub fn is_new_history(&self, event: &Chunk, stream: &StreamSubjects) -> bool {
        let Some(scope) = &self.history else { return true };
        let mut subjects = EventSubjects::default();
        let Some((record, _)) = record::split(&event.bytes) else { return true };
        if stream.read(record.extensions, &mut subjects).is_err() {
            return true;
        }
        let is_in =
            |coverage: &Coverage| subjects.all(stream.offered()).any(|subject| coverage.matches(subject));
        let comes_otherwise = match &scope.added {
            None => false,
            Some(added) if event.sequence < added.hold_from => is_in(&added.earlier),
            Some(_) => is_in(self.filters.coverage_at(event.sequence)),
        };
        is_in(&scope.wanted) && !comes_otherwise
    }

    /// Ends the history that is under way, of which `missing` events never came.
    pub fn end_history(&mut self, stream: StreamId, missing: u64, effects: &mut Effects) {
        let Some(holdback) = self.holdback.as_mut().filter(|holdback| holdback.awaits_history()) else {
            return;
        };
        self.queue.end_history(stream, missing, effects);
        self.history = None;
        match &self.next_history {
            Some(next) => holdback.wait_for(Wait::From(next.hold_from)),
            None => holdback.stop_waiting(),
        }
    }

    /// Ends every wait, because nothing more will come. Each history that is left counts as `missing` events.
    pub fn stop_waiting(&mut self, stream: StreamId, missing: u64, effects: &mut Effects) {
        self.end_history(stream, missing, effects);
        if self.next_history.take().is_some() {
            self.queue.end_history(stream, missing, effects);
        }
        if let Some(holdback) = &mut self.holdback {
            holdback.stop_waiting();
        }
    }
}

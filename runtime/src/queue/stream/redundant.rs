//! The way in for a stream that is one copy of a [feed](crate::queue::feed).
//!
//! Such a stream counts and reports nothing by itself. It tells the feed what it has brought and what it has lost.

use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Time, record};

use super::StreamInput;
use super::admission::sent_load;
use super::rank::{RankedRun, rank};
use super::split::Piece;
use crate::event::Extensions;
use crate::event::extensions::{CONTINUES, MORE};
use crate::filter::Verdict;
use crate::queue::accounting::Skipped;
use crate::queue::backlog::{Backlog, Receiving};
use crate::queue::feed::{Ending, Entry, FeedNumber, FeedRun, HistoryRoute, Joining, Shares};
use crate::queue::item::Item;

/// What a stream knows of its feed.
#[derive(Debug, Clone, Copy)]
pub(super) struct Membership {
    pub feed: FeedNumber,
    /// The first position of the atomic sequence that is under way.
    pub sequence_start: u64,
}

impl Membership {
    /// `None` unless the consumer is a member of a group.
    pub fn shares(self, backlog: &mut Backlog) -> Option<&mut Shares> {
        backlog.feeds().get(self.feed).shares.as_deref_mut()
    }
}

/// The position of the first event in `chunk`, if that is one that a supplier could give.
fn position_in(chunk: &Chunk) -> Option<u64> {
    let (record, _) = record::split(&chunk.bytes)?;
    Extensions::read(record.extensions).position.filter(|position| (1..u64::MAX).contains(position))
}

impl StreamInput {
    /// The stream's feed, if it is a copy.
    pub fn feed(&self) -> Option<FeedNumber> {
        self.membership.map(|membership| membership.feed)
    }

    /// Takes the copy out of its feed, and adds it to that of another `run`.
    pub fn move_to_run(&mut self, run: FeedRun, backlog: &mut Backlog) {
        self.pass_on_losses(backlog);
        let Some(membership) = &mut self.membership else { return };
        let earlier = backlog.feeds().get(membership.feed);
        earlier.end_copy(self.binding.stream, Ending::Left);
        let moved_at = earlier.next();
        let joining = Joining {
            moved_at,
            is_member: self.member_handled.is_some(),
            is_from_start: moved_at.is_none(),
            wants_history: false,
        };
        membership.feed = backlog.feeds().join(run, Arc::make_mut(&mut self.binding), joining);
    }

    /// Tells the feed at which `position` the copy has closed. A copy that has lost nothing has shown every position
    /// that the consumer is owed.
    pub fn note_last_position(&self, position: u64, backlog: &mut Backlog) {
        let lacks_events = self.cursor.has_lost() || self.cursor.arrived() < self.cursor.next();
        if let Some(feed) = self.feed().filter(|_| lacks_events) {
            let end = position.saturating_add(1);
            backlog.feeds().get(feed).note_tail(end..end);
        }
    }

    /// Tells the feed of the events that the stream has lost since it last did, if it is a copy.
    #[inline]
    pub(super) fn pass_on_losses(&mut self, backlog: &mut Backlog) {
        if let Some(Membership { feed, .. }) = self.membership {
            backlog.feeds().get(feed).lose(self.binding.stream, self.cursor.take_own_losses());
        }
    }

    /// Hands the feed `chunk`, which holds exactly the events of `piece`. An event with a position is a piece of its own.
    #[inline(never)]
    pub(super) fn push_to_feed(
        &mut self,
        mut chunk: Chunk,
        piece: Piece,
        now: Now,
        backlog: &mut Receiving<'_>,
    ) {
        self.admission(backlog).return_credit(sent_load(&chunk));
        let continues = piece.flags & CONTINUES != 0;
        if !continues {
            self.cursor.reach_boundary(backlog);
        }
        if continues && self.cursor.partial().is_none() {
            return self.cursor.pass_orphans(chunk.end(), backlog);
        }
        self.cursor.accept_until(chunk.end(), &self.binding, backlog);
        let (Some(membership), Some(position)) = (&mut self.membership, position_in(&chunk)) else {
            return backlog.accounting_mut().count_invalid(piece.events);
        };
        if !continues {
            membership.sequence_start = position;
        }
        let positions = membership.sequence_start.min(position)..position + 1;
        if piece.flags & MORE != 0 && !continues {
            self.cursor.begin_partial(chunk.sequence);
        }

        let verdict = piece.selection.verdict;
        backlog.accounting_mut().stats_mut().filter_faults += u64::from(verdict == Verdict::Fault);
        let (ranked, skipped) = match verdict {
            Verdict::Match => {
                backlog.isolate(&mut chunk);
                (Some(rank(&self.binding, chunk, piece.selection, now.wall, self.timing)), Skipped::default())
            }
            Verdict::OtherMember => (None, Skipped { filtered: 0, other_member: piece.events }),
            _ => (None, Skipped::filtered(piece.events)),
        };
        let Some(partial) = self.cursor.partial() else {
            let start = ranked.as_ref().map_or(Time::ZERO, |ranked| ranked.start);
            return self.enter(
                positions,
                ranked.map(|ranked| Item::Run(ranked.run)),
                skipped,
                start,
                backlog,
            );
        };
        partial.skip(skipped);
        if let Some(RankedRun { run, start }) = ranked {
            partial.add(run, start, backlog.partial_memory());
        }
        if backlog.partial_memory().is_exceeded() {
            self.cursor.lose_partial(backlog);
        } else if piece.flags & MORE == 0
            && let Some(whole) = self.cursor.take_partial(backlog)
        {
            let item = (!whole.runs.is_empty()).then_some(Item::AtomicSequence(whole.runs));
            self.enter(positions, item, whole.skipped, whole.start, backlog);
        }
    }

    fn enter(
        &mut self,
        positions: Range<u64>,
        item: Option<Item>,
        skipped: Skipped,
        start: Time,
        backlog: &mut Backlog,
    ) {
        let Some(Membership { feed, .. }) = self.membership else { return };
        self.pass_on_losses(backlog);
        let entry = Entry { positions, item, skipped, start, is_waited_for: self.credit.is_waited_for() };
        backlog.feeds().get(feed).push(self.binding.stream, entry);
    }

    /// Hands the feed an event of history. Returns the event if it should go the way of any supplier's history.
    pub(super) fn offer_history_to_feed(
        &mut self,
        ranked: RankedRun,
        backlog: &mut Backlog,
    ) -> Option<RankedRun> {
        let (Some(Membership { feed, .. }), None) = (self.membership, &self.redelivery) else {
            return Some(ranked);
        };
        let Some(position) = position_in(&ranked.run.chunk) else { return Some(ranked) };
        let feed = backlog.feeds().get(feed);
        match feed.route_history(self.binding.stream, position) {
            HistoryRoute::Gather => feed.gather(position, ranked.run, ranked.start),
            HistoryRoute::InTurn => {
                let item = Some(Item::Run(ranked.run));
                self.enter(position..position + 1, item, Skipped::default(), ranked.start, backlog);
            }
            // A copy that runs behind has older values than those that the consumer has had.
            HistoryRoute::Pass => {
                return backlog.last_values().is_none_or(|values| values.note(&ranked.run)).then_some(ranked);
            }
            HistoryRoute::Repeat => {}
        }
        None
    }

    /// Tells the feed that the stream's history has ended. Returns whether the feed will queue that end.
    pub(super) fn end_history_in_feed(&mut self, missing: u64, backlog: &mut Backlog) -> bool {
        let Some(Membership { feed, .. }) = self.membership else { return false };
        self.history.place_after_queued();
        let feed = backlog.feeds().get(feed);
        feed.end_history(self.binding.stream);
        feed.gathered().map(|gathered| gathered.end(Arc::clone(&self.binding), missing)).is_some()
    }
}

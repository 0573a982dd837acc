//! One stream's way into one consumer's queue. [`StreamInput`] holds the parts, and leads each chunk through
//! them.
//!
//! - `attachment` and `status`: what the engine tells the queue of a stream, and what it is told in return.
//! - `arrivals`: shows each event to the watch for silence, and to the tables of newest values.
//! - `cursor`: which event comes next, what was lost, and the atomic sequence that is under way.
//! - `split`: cuts a chunk into pieces whose events can be treated alike.
//! - `rank`: gives a piece its priority, start time and deadline.
//! - `admission`: hands an item to the backlog, and deals with a full queue and with relayed events.
//! - `credit`: how much more the supplier may send, and whether the consumer has stalled.
//! - `history`: hands the supplier's history to the backlog, and knows whether it was whole.
//! - `redelivery`: how far a member is with the events that another has left.
//! - `redundant` and `merge`: the way of a redundant supplier's events into their feed, and out of it.
//! - `vanished`: what is remembered of a stream whose supplier has vanished.
//!
//! With default settings a chunk is neither split nor ranked, and nothing here looks at its records.

mod admission;
mod arrivals;
mod attachment;
mod credit;
mod cursor;
mod history;
mod merge;
mod rank;
mod redelivery;
mod redundant;
mod split;
mod status;
mod vanished;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence};

use self::admission::{Admission, Flow, Traffic, sent_load};
use self::arrivals::{note_arrivals, note_keys};
pub(crate) use self::attachment::{Attachment, Missed};
pub(crate) use self::credit::Grant;
pub(super) use self::credit::ProgressSample;
use self::credit::StreamCredit;
use self::cursor::{Cursor, Orphans, report_range, report_withheld};
use self::history::StreamHistory;
pub(super) use self::merge::{Merge, report_tail_of};
use self::rank::{Timing, rank};
use self::redelivery::Redelivery;
pub(crate) use self::redelivery::RedeliveryProgress;
use self::redundant::Membership;
use self::split::{Piece, Splitter, count_unreadable};
pub(crate) use self::split::{Selection, Verdicts};
pub(crate) use self::status::{Fared, Handled, StreamStatus};
pub(super) use self::vanished::VanishedStreams;
use super::accounting::{Accounting, Change, Skipped};
use super::backlog::{Backlog, HistoryPlacement, Receiving};
use super::feed::{Ending, Joining};
use super::item::{Item, Run};
use super::policy::Policy;
use super::sorter::Load;
use super::spec::ConsumerSpec;
use crate::base::ids::ConsumerIndex;
use crate::data::Layout;
use crate::data::schema::Method;
use crate::event::extensions::{CONTINUES, MORE, REPORT};
use crate::event::{Arrival, BoundLayout, Compatibility, Gone, Keeping, StreamBinding};
use crate::filter::Verdict;

/// How closely a stream's chunks must be looked at, even without a filter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Inspection {
    /// Not at all: chunks are queued whole.
    None,
    /// The supplier has announced that records may have flags or extensions.
    Extensions,
    /// The consumer ranks every event, which includes reading its extensions.
    Ranks,
}

/// What is wrong with a stream's new layouts, for one consumer.
#[derive(Debug, Default)]
pub(crate) struct LayoutFindings {
    /// The reason for each layout that the consumer cannot read.
    pub mismatches: Vec<Arc<str>>,
    /// The fields that seem to have been renamed, in the layouts that it can read.
    pub renamings: Vec<String>,
}

/// What a consumer's queue keeps for each stream that it receives.
#[derive(Debug)]
pub(super) struct StreamInput {
    binding: Arc<StreamBinding>,
    cursor: Cursor,
    credit: StreamCredit,
    flow: Flow,
    traffic: Traffic,
    inspection: Inspection,
    timing: Timing,
    /// How many events have come that the consumer cannot read. It is `None` while it can read every layout.
    unreadable: Option<u64>,
    /// For a group's member, the end of the last item that it handled in turn. `None` for other consumers.
    member_handled: Option<Sequence>,
    history: StreamHistory,
    redelivery: Option<Box<Redelivery>>,
    /// Whether the backlog may want to know the key of each event that arrives.
    notes_keys: bool,
    /// `None` unless the supplier is redundant.
    membership: Option<Membership>,
}

/// The stream's life.
impl StreamInput {
    /// `left_off` is the sequence that was expected next when the stream vanished, if it has returned.
    /// `may_be_queued` says that the consumer may have left the stream earlier, with events still in the
    /// queue.
    pub fn attach(
        attachment: Attachment,
        left_off: Option<Sequence>,
        may_be_queued: bool,
        index: ConsumerIndex,
        spec: &ConsumerSpec,
        policy: &Policy,
        backlog: &mut Backlog,
    ) -> Self {
        let Attachment {
            name,
            feed,
            stream,
            node,
            subject,
            subject_reader,
            start,
            missed,
            stall_timeout,
            is_persistent,
            keeping,
        } = attachment;
        let recorder = if is_persistent { spec.recorder } else { None };
        let stall_timeout = if !spec.pushes_back() {
            None
        } else if recorder.is_some() {
            // A persistent supplier would have to wait for its recorder anyway.
            Some(Duration::MAX)
        } else {
            stall_timeout
        };
        let next = match (left_off, &missed) {
            // A persistent supplier sends its recorder all that is not synced again, so a recorder has no
            // gap.
            _ if recorder.is_some() => start,
            (Some(left_off), _) => left_off,
            (None, Some(missed)) => missed.sent.start.min(start),
            (None, None) => start,
        };
        let has_returned = left_off.is_some();
        let mut cursor =
            Cursor::new(next, if has_returned { Orphans::Lost } else { Orphans::NotOwed }, feed.is_some());
        cursor.lose_until(start, backlog);
        if spec.history {
            backlog.accounting_mut().stats_mut().catching_up += 1;
        }
        let history_placement = if has_returned || may_be_queued || recorder.is_some() {
            HistoryPlacement::AfterQueued
        } else {
            HistoryPlacement::First
        };
        let mut binding = StreamBinding {
            stream,
            node,
            name,
            subject,
            subject_reader,
            index,
            reply_path: policy.reply_path.clone(),
            alive: Arc::new(AtomicBool::new(true)),
            recorder,
            keeping,
            ..StreamBinding::default()
        };
        let joining = Joining {
            moved_at: None,
            is_member: spec.group.is_some(),
            is_from_start: next == Sequence::FIRST,
            wants_history: spec.history,
        };
        let membership = feed.map(|run| Membership {
            feed: backlog.feeds().join(run, &mut binding, joining),
            sequence_start: 0,
        });
        let binding = Arc::new(binding);
        if !has_returned && let Some(Missed { withheld, .. }) = missed {
            report_withheld(&binding, next, withheld, backlog);
        }
        Self {
            // A feed notes the keys of the events that have their turn.
            notes_keys: membership.is_none()
                && (policy.refreshes || (spec.history && matches!(binding.keeping, Keeping::LastValues(_)))),
            membership,
            redelivery: None,
            unreadable: None,
            binding,
            cursor,
            credit: StreamCredit::new(stall_timeout),
            flow: Flow::Open,
            traffic: Traffic::Nothing,
            inspection: if policy.ranks() {
                Inspection::Ranks
            } else if membership.is_some() {
                Inspection::Extensions
            } else {
                Inspection::None
            },
            timing: if policy.stores_times { Timing::Stored } else { Timing::Heeded },
            member_handled: if spec.group.is_some() { Some(next) } else { None },
            history: StreamHistory::new(history_placement),
        }
    }

    /// Binds those of `layouts` that are new.
    pub fn bind_layouts(
        &mut self,
        layouts: &[Layout],
        expected: Option<&[Method]>,
        policy: &Policy,
    ) -> LayoutFindings {
        // Events that are queued keep the old binding, which has all the layouts that they need.
        let bound_layouts = &mut Arc::make_mut(&mut self.binding).layouts;
        let new_layouts = layouts.get(bound_layouts.len()..).unwrap_or_default();
        bound_layouts.reserve(new_layouts.len());
        let mut findings = LayoutFindings::default();
        for layout in new_layouts {
            if *layout == Layout::Extended && self.inspection == Inspection::None {
                self.inspection = Inspection::Extensions;
            }
            let bound = BoundLayout::new(layout.clone(), expected, policy.compile(layout));
            if let Compatibility::Mismatch(reason) = &bound.compatibility {
                findings.mismatches.push(Arc::clone(reason));
                self.unreadable.get_or_insert(0);
            }
            findings.renamings.extend(bound.probable_renaming());
            bound_layouts.push(bound);
        }
        findings
    }

    /// Ends the stream. If it has vanished, this reports that the supplier's last events are unknown, unless the supplier is
    /// a relay's and another relay brings the same.
    pub fn detach(mut self, how: Ending, vanished: &mut VanishedStreams, backlog: &mut Backlog) -> Fared {
        let fared = self.end(how, backlog);
        let is_covered = backlog.repeats().end_stream(self.binding.stream) || self.is_redundant();
        if how == Ending::Vanished {
            let next = self.cursor.next();
            if !is_covered {
                backlog.accounting_mut().stats_mut().vanished += 1;
                report_range(&self.binding, next..next, backlog);
            }
            vanished.remember(self.binding.stream, next);
        }
        fared
    }

    /// Whether the stream is a copy of a feed, which does its reporting.
    fn is_redundant(&self) -> bool {
        self.membership.is_some()
    }

    fn end(&mut self, how: Ending, backlog: &mut Backlog) -> Fared {
        self.cursor.lose_partial(backlog);
        if let Some(Membership { feed, .. }) = self.membership {
            self.pass_on_losses(backlog);
            backlog.feeds().get(feed).end_copy(self.binding.stream, how);
        } else {
            self.binding.alive.store(false, Relaxed);
            if let Some(refreshable) = backlog.refreshable() {
                refreshable.forget_stream(self.binding.stream);
            }
            self.report_loss(backlog);
        }
        Fared {
            has_lost: self.cursor.has_lost() || self.history.has_ended_incomplete(),
            unreadable: self.unreadable.unwrap_or(0),
        }
    }

    /// The report that the supplier has gone.
    pub fn departure(&self, has_closed: bool) -> Gone {
        let last = self.cursor.next().0.saturating_sub(1);
        Gone { binding: Arc::clone(&self.binding), has_closed, last }
    }

    /// How many of the stream's events the consumer has yet to finish with.
    pub fn unfinished_events(&self) -> u64 {
        self.credit.used_events()
    }

    /// Whether the supplier keeps events for late joiners.
    pub fn keeps_events(&self) -> bool {
        !self.binding.keeping.is_nothing()
    }

    /// Drops an unfinished atomic sequence without counting it as lost.
    pub fn forget_partial(&mut self, backlog: &mut Backlog) {
        self.cursor.forget_partial(backlog);
    }

    /// Reports that what follows is unknown, because the relay that reads this queue is stopping.
    pub fn cut_off(&mut self, backlog: &mut Backlog) {
        self.report_loss(backlog);
        match (self.traffic, self.membership) {
            (Traffic::Original, Some(Membership { feed, .. })) => {
                let feed = backlog.feeds().get(feed);
                let (binding, next) = (Arc::clone(&feed.binding), Sequence(feed.next().unwrap_or(1)));
                report_range(&binding, next..next, backlog);
            }
            (Traffic::Original, None) => {
                let arrived = self.cursor.arrived();
                report_range(&self.binding, arrived..arrived, backlog);
            }
            // Another relay's supplier stays open after its origins have closed, so nothing need be missing.
            (Traffic::Relayed | Traffic::Nothing, _) => {}
        }
    }
}

/// Live events.
impl StreamInput {
    /// Adds the events of `chunk` that are new. Any gap before them is lost.
    #[inline]
    pub fn push(
        &mut self,
        mut chunk: Chunk,
        verdicts: Option<Verdicts<'_>>,
        now: Now,
        backlog: &mut Receiving<'_>,
    ) {
        if !chunk.skip_to(self.cursor.next()) {
            return;
        }
        if self.traffic == Traffic::Nothing {
            self.traffic = Traffic::Original;
        }
        if (self.flow == Flow::Shedding || self.credit.is_stalled()) && backlog.is_half_empty() {
            self.flow = Flow::Open;
            self.credit.recover_from_stall();
        }
        if let Some(watch) = backlog.silence() {
            note_arrivals(&self.binding, &chunk, verdicts, now, watch);
        }
        if self.flow == Flow::Shedding {
            self.cursor.lose_until(chunk.end(), backlog);
            return;
        }
        self.cursor.lose_until(chunk.sequence, backlog);
        if let Some(unreadable) = &mut self.unreadable {
            *unreadable += count_unreadable(&self.binding, &chunk, verdicts);
        }
        if self.notes_keys {
            note_keys(&self.binding, &chunk, verdicts, now, backlog);
        }
        if verdicts.is_some() || self.inspection != Inspection::None {
            self.push_in_pieces(chunk, verdicts, now, backlog);
            return;
        }
        let first = chunk.sequence;
        self.cursor.accept_until(chunk.end(), &self.binding, backlog);
        backlog.compact(&mut chunk, self.credit.affordable_bytes());
        let run = Run::plain(&self.binding, chunk, now.wall);
        self.admission(backlog).queue(Item::Run(run), first);
    }

    /// Counts whatever has not come before `end` as lost.
    #[inline]
    pub fn lose_until(&mut self, end: Sequence, backlog: &mut Backlog) {
        self.cursor.lose_until(end, backlog);
        self.pass_on_losses(backlog);
    }

    /// Reports the latest loss without waiting for the event that follows it.
    pub fn report_loss(&mut self, backlog: &mut Backlog) {
        self.cursor.report_loss(&self.binding, backlog);
    }

    fn push_in_pieces(
        &mut self,
        mut chunk: Chunk,
        verdicts: Option<Verdicts<'_>>,
        now: Now,
        backlog: &mut Receiving<'_>,
    ) {
        let ranks = self.inspection == Inspection::Ranks;
        loop {
            let piece = Splitter { binding: &self.binding, verdicts, ranks }.first_piece(&chunk);
            if piece.events == chunk.count {
                self.push_piece(chunk, piece, now, backlog);
                return;
            }
            self.push_piece(chunk.split_front(piece.events), piece, now, backlog);
        }
    }

    /// Adds `chunk`, which holds exactly the events of `piece`.
    fn push_piece(&mut self, mut chunk: Chunk, piece: Piece, now: Now, backlog: &mut Receiving<'_>) {
        if piece.flags & REPORT != 0 {
            self.cursor.lose_partial(backlog);
            self.cursor.accept_until(chunk.end(), &self.binding, backlog);
            self.admission(backlog).admit_loss_report(&chunk);
            return;
        }
        if self.is_redundant() {
            return self.push_to_feed(chunk, piece, now, backlog);
        }
        let continues = piece.flags & CONTINUES != 0;
        let more_follows = piece.flags & MORE != 0;
        if !continues {
            self.cursor.reach_boundary(backlog);
        }
        let is_orphan = continues && self.cursor.partial().is_none();
        if self.flow == Flow::Shedding || (is_orphan && self.cursor.orphans() == Orphans::Lost) {
            self.cursor.lose_until(chunk.end(), backlog);
            return;
        }
        self.cursor.accept_until(chunk.end(), &self.binding, backlog);
        if more_follows && !continues {
            self.cursor.begin_partial(chunk.sequence);
        }
        let verdict = piece.selection.verdict;
        if verdict == Verdict::Fault {
            backlog.accounting_mut().stats_mut().filter_faults += piece.events;
        }

        let load = sent_load(&chunk);
        if verdict == Verdict::Match && !is_orphan {
            backlog.isolate(&mut chunk);
            let ranked = rank(&self.binding, chunk, piece.selection, now.wall, self.timing);
            let Some(partial) = self.cursor.partial() else {
                self.admission(backlog).admit_run(ranked, now.time);
                return;
            };
            partial.add(ranked.run, ranked.start, backlog.partial_memory());
            // An atomic sequence may be larger than the credit, so it uses none until it is whole.
            self.admission(backlog).return_credit(load);
        } else {
            self.admission(backlog).return_credit(load);
            let skipped = if verdict == Verdict::OtherMember {
                Skipped { filtered: 0, other_member: piece.events }
            } else {
                Skipped::filtered(piece.events)
            };
            let Some(partial) = self.cursor.partial() else {
                backlog.accounting_mut().count_skipped(skipped);
                return;
            };
            partial.skip(skipped);
        }

        // Only a piece of an atomic sequence gets this far.
        if backlog.partial_memory().is_exceeded() {
            self.cursor.lose_partial(backlog);
        } else if !more_follows && let Some(whole) = self.cursor.take_partial(backlog) {
            self.admission(backlog).admit_atomic_sequence(whole, now.time);
        }
    }

    #[inline]
    fn admission<'a, 'b>(&'a mut self, backlog: &'a mut Receiving<'b>) -> Admission<'a, 'b> {
        let Self { binding, cursor, credit, flow, traffic, .. } = self;
        Admission { binding, cursor, credit, flow, traffic, backlog }
    }
}

/// History.
impl StreamInput {
    /// Adds the one event of history that is in `chunk`, if it passes the filter. For a group's member it is an
    /// event that another member has left.
    pub fn add_history(&mut self, mut chunk: Chunk, selection: Selection, now: Now, backlog: &mut Backlog) {
        if let Some(watch) = backlog.silence() {
            note_arrivals(&self.binding, &chunk, Some(&|_| selection), now, watch);
        }
        backlog.isolate(&mut chunk);
        self.report_loss(backlog);
        let ranked = rank(&self.binding, chunk, selection, now.wall, self.timing);
        if selection.verdict != Verdict::Match {
            return backlog.note_refreshable(&ranked.run, false);
        }
        let Some(ranked) = self.offer_history_to_feed(ranked, backlog) else { return };
        if let Some(redelivery) = &mut self.redelivery {
            redelivery.add(ranked.run, self.membership, backlog);
        } else if backlog.last_values().is_none_or(|last_values| last_values.note(&ranked.run)) {
            backlog.note_refreshable(&ranked.run, true);
            self.history.add(ranked, Arrival::History, now.time, backlog);
        } else {
            self.history.add(ranked, Arrival::Outdated, now.time, backlog);
        }
    }

    /// Marks the end of the history or the redelivery, of which `missing` events never came.
    pub fn end_history(&mut self, missing: u64, backlog: &mut Backlog) {
        self.report_loss(backlog);
        if let Some(redelivery) = &mut self.redelivery {
            redelivery.end(missing == 0);
        } else if !self.end_history_in_feed(missing, backlog) {
            self.history.end(&self.binding, missing, backlog);
        }
    }

    pub fn begin_redelivery(&mut self, round: u64) {
        self.redelivery = Some(Box::new(Redelivery::new(round)));
    }
}

/// Credit and progress.
impl StreamInput {
    /// Passes `change` on to the credit. Returns whether the supplier should hear from the consumer at once.
    #[inline]
    pub fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Freed(load) => {
                let is_worth_a_grant = self.credit.free(load);
                // The other members of a group may be waiting for this one to finish.
                let is_idle_member = self.member_handled.is_some() && self.credit.is_unused();
                return is_worth_a_grant || is_idle_member;
            }
            Change::Charged(load) => self.credit.charge(load),
            Change::Admitted { events, packet } => self.credit.stop_waiting(events, packet),
            Change::Handled(end) => self.member_handled = Some(end),
            Change::Redelivered(sequence) => {
                return self.redelivery.as_mut().is_some_and(|redelivery| redelivery.note_handled(sequence));
            }
        }
        false
    }

    /// The stream's credit, when the queue has `attached` streams and the node has `active` busy ones.
    pub fn grant(
        &mut self,
        capacity: Load,
        attached: usize,
        active: usize,
        now: ProgressSample,
        backlog: &mut Backlog,
    ) -> Option<Grant> {
        let sharers = match self.traffic {
            // Many silent streams may start at once, so each gets only its part among all of them.
            Traffic::Nothing => attached,
            Traffic::Original | Traffic::Relayed => attached.min(active),
        };
        let mut grant = self.credit.grant(self.cursor.next(), capacity, sharers.max(1) as u64, now)?;
        if let (Grant::Room { credit, .. }, Some(Membership { feed, .. })) = (&mut grant, self.membership)
            && backlog.feeds().get(feed).withholds_credit(self.binding.stream)
        {
            credit.sequence = self.cursor.next();
        }
        Some(grant)
    }

    #[inline]
    pub fn is_backed_up(&self) -> bool {
        self.credit.backed_up().is_some()
    }

    pub fn is_blocking(&self) -> bool {
        self.credit.is_blocking()
    }

    /// Every event before this sequence has been passed to the backlog, or never will be.
    pub fn arrived(&self) -> Sequence {
        self.cursor.arrived()
    }

    /// A member has finished with those of the stream's events before this sequence that were queued or delayed. It is
    /// [`Sequence::MAX`] if it has finished with all of them.
    pub fn finished_before(&self, accounting: &Accounting) -> Sequence {
        let in_turn = if self.credit.is_unused() { None } else { self.member_handled };
        let postponed = accounting.first_postponed(self.binding.stream);
        in_turn.into_iter().chain(postponed).min().unwrap_or(Sequence::MAX)
    }

    /// How far the consumer has got, or `None` if it is no member of a group. `in_feed` is the first event that the stream's
    /// feed does not let it confirm.
    pub fn handled(&self, in_feed: Option<Sequence>, accounting: &Accounting) -> Option<Handled> {
        self.member_handled?;
        let until =
            self.finished_before(accounting).min(in_feed.unwrap_or(Sequence::MAX)).min(self.cursor.arrived());
        let redelivery = self.redelivery.as_deref().map(Redelivery::progress);
        let is_busy = !self.credit.is_unused()
            || in_feed.is_some()
            || redelivery.is_some_and(|redelivery| !redelivery.is_over);
        Some(Handled { until, is_busy, redelivery })
    }

    pub fn status(&self) -> StreamStatus {
        StreamStatus {
            stream: self.binding.stream,
            source: self.binding.source(),
            node: self.binding.node,
            arrived: self.cursor.arrived(),
            queued_to: Sequence(self.cursor.arrived().0.saturating_sub(self.credit.waiting_events())),
            is_crowded: self.credit.is_crowded(),
            keeps_last_values: matches!(self.binding.keeping, Keeping::LastValues(_)),
        }
    }
}

//! Carries out what a consumer's [feeds](crate::queue::feed) decide: queues their events, and reports their losses and ends.
//!
//! An event uses its supplier's credit only from its turn on. So a gap in one copy holds no supplier back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fanfare_multicast::{Sequence, StreamId, Time};

use super::admission::{Due, write_off_expired};
use super::cursor::{report_range, report_withheld};
use super::history::StreamHistory;
use super::rank::RankedRun;
use crate::base::ids::ConsumerId;
use crate::event::{Arrival, Gone};
use crate::observe::notice::{Names, Notice};
use crate::queue::accounting::Change;
use crate::queue::backlog::{Backlog, HistoryPlacement, Receiving};
use crate::queue::effects::Effects;
use crate::queue::feed::{EndedCopy, Ending, Entry, Feed, Gathered, Situation, Step};
use crate::queue::item::Item;

/// What the merging of one consumer's feeds depends on.
#[derive(Clone, Copy)]
pub(in crate::queue) struct Merge<'a> {
    pub consumer: ConsumerId,
    pub reports_departures: bool,
    /// Whether nothing more will arrive.
    pub is_closed: bool,
    /// See [`Situation`] for these two.
    pub is_opening: bool,
    pub is_held_back: &'a dyn Fn(StreamId) -> bool,
}

impl Merge<'_> {
    /// Takes every step that is due. Without `now`, it goes by the latest time that it was given. Returns the
    /// reports of the feeds that have gone, which must wait until the consumer has finished with their events.
    #[inline(never)]
    pub fn run(self, backlog: &mut Backlog, now: Option<Time>, effects: &mut Effects) -> Vec<Gone> {
        let mut departures = Vec::new();
        let mut feeds = std::mem::take(backlog.feeds());
        feeds.now = now.unwrap_or(feeds.now);
        let now = feeds.now;
        backlog.receive(now, |backlog| {
            feeds.merge_each(|feed, is_over_limit| {
                if backlog.accounting().stats().catching_up == 0 {
                    feed.forget_added_history();
                }
                if backlog.is_half_empty() || self.is_closed {
                    report_shed(feed, backlog);
                }
                let Self { is_closed, is_opening, is_held_back, .. } = self;
                let situation =
                    Situation { now, may_wait: !is_over_limit && !is_closed, is_opening, is_held_back };
                while let Some(step) = feed.step(situation) {
                    departures.extend(self.take(step, feed, now, backlog, effects));
                }
            });
        });
        *backlog.feeds() = feeds;
        departures
    }

    fn take(
        self,
        step: Step,
        feed: &mut Feed,
        now: Time,
        backlog: &mut Receiving<'_>,
        effects: &mut Effects,
    ) -> Option<Gone> {
        match step {
            Step::History(gathered) => queue_history(*gathered, now, backlog),
            Step::Deliver(entry) => deliver(entry, feed, now, backlog),
            Step::Repeat(entry) => backlog.accounting_mut().count_repeats(entry.events()),
            Step::Lost(positions) if positions.is_empty() => {}
            Step::Lost(positions) => {
                let is_shedding = feed.shed.is_some();
                shed(positions, feed, backlog);
                if !is_shedding {
                    report_shed(feed, backlog);
                }
            }
            Step::LostUnnumbered(events) => report_withheld(&feed.binding, Sequence::FIRST, events, backlog),
            Step::Behind { reached, next } => effects.notices.push(Notice::FeedBehind {
                consumer: self.consumer,
                feed: feed.binding.name.as_deref().unwrap_or_default().to_owned(),
                subject: feed.binding.subject.to_string(),
                reached,
                expected: next,
                names: Names::default(),
            }),
            Step::Ended { next, how } => return self.end(feed, next, how, backlog),
        }
        None
    }

    fn end(self, feed: &mut Feed, next: u64, how: Ending, backlog: &mut Backlog) -> Option<Gone> {
        report_shed(feed, backlog);
        let binding = &feed.binding;
        binding.alive.store(false, Relaxed);
        if let Some(refreshable) = backlog.refreshable() {
            refreshable.forget_stream(binding.stream);
        }
        if how == Ending::Vanished {
            backlog.accounting_mut().stats_mut().vanished += 1;
            report_range(binding, Sequence(next)..Sequence(next), backlog);
        }
        let gone = Gone {
            binding: Arc::clone(binding),
            has_closed: how == Ending::Closed,
            last: next.saturating_sub(1),
        };
        (self.reports_departures && how != Ending::Left).then_some(gone)
    }
}

/// Reports the positions that only `copy` has had, which the consumer was never offered. If the feed goes on, that
/// waits for its end.
pub(in crate::queue) fn report_tail_of(copy: EndedCopy, missed_events: u64, backlog: &mut Backlog) {
    let Some(last) = copy.last_position.filter(|_| missed_events > 0) else { return };
    let end = last.saturating_add(1);
    let tail = end.saturating_sub(missed_events).max(1)..end;
    if let Some((binding, Range { start, end })) = backlog.feeds().note_tail(copy.run, tail) {
        backlog.accounting_mut().count_lost(end - start);
        report_range(&binding, Sequence(start)..Sequence(end), backlog);
    }
}

fn queue_history(mut gathered: Gathered, now: Time, backlog: &mut Backlog) {
    let mut history = StreamHistory::new(HistoryPlacement::First);
    let mut missing = gathered.missing();
    let ends = gathered.take_ends();
    for (run, start) in gathered.into_events() {
        let is_newest = backlog.last_values().is_none_or(|last_values| last_values.note(&run));
        if is_newest {
            backlog.note_refreshable(&run, true);
        }
        history.add(
            RankedRun { run, start },
            if is_newest { Arrival::History } else { Arrival::Outdated },
            now,
            backlog,
        );
    }
    // Only the first end tells of the missing events. There is none if the feed could not wait for any.
    for binding in ends {
        history.end(&binding, std::mem::take(&mut missing), backlog);
    }
    backlog.accounting_mut().count_history_lost(missing.saturating_add(history.overflowed()));
}

/// Queues the events of `entry`. After one has found no room, all are lost until the queue is half empty.
fn deliver(entry: Entry, feed: &mut Feed, now: Time, backlog: &mut Receiving<'_>) {
    let Entry { positions, item, skipped, start, is_waited_for } = entry;
    let is_accepted =
        feed.shed.is_none() && item.is_none_or(|item| admit(item, start, is_waited_for, now, backlog));
    if is_accepted { backlog.accounting_mut().count_skipped(skipped) } else { shed(positions, feed, backlog) }
}

/// Queues `item`, delays it until `start`, or drops it if it has expired. Returns false if there is no room for it.
fn admit(item: Item, start: Time, is_waited_for: bool, now: Time, backlog: &mut Receiving<'_>) -> bool {
    let (Some(stream), load) = (item.stream(), item.load()) else { return true };
    for run in item.runs() {
        if let Some(last_values) = backlog.last_values() {
            last_values.note(run);
        }
        backlog.note_refreshable(run, !run.flags.removal);
    }
    match Due::of(&item, start, now) {
        Due::Now => {}
        Due::Later => return backlog.delay(item, start),
        Due::Never => {
            write_off_expired(item, backlog);
            return true;
        }
    }

    backlog.accounting_mut().push_change(stream, Change::Charged(load));
    let Some(refused) = backlog.push(item) else { return true };
    let may_wait = is_waited_for && backlog.can_wait();
    if may_wait {
        backlog.wait(refused)
    } else {
        backlog.accounting_mut().free(stream, load)
    }
    may_wait
}

/// Counts `positions` as lost, and adds them to the loss that is yet to be reported.
fn shed(positions: Range<u64>, feed: &mut Feed, backlog: &mut Backlog) {
    backlog.accounting_mut().count_lost(positions.end - positions.start);
    match &mut feed.shed {
        Some(shed) if shed.end == positions.start => shed.end = positions.end,
        _ => {
            report_shed(feed, backlog);
            feed.shed = Some(positions);
        }
    }
}

fn report_shed(feed: &mut Feed, backlog: &mut Backlog) {
    if let Some(Range { start, end }) = feed.shed.take() {
        report_range(&feed.binding, Sequence(start)..Sequence(end), backlog);
    }
}

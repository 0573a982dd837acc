//! All that waits for one consumer, from every stream.
//!
//! Most events go straight into the [`Store`], which is bounded by the consumer's capacity. Around it are:
//!
//! - `waiting`: events for which the store has no room yet.
//! - `delayed`: events whose start time has not come.
//! - `history`: suppliers' history, which is delivered before all else.
//! - `losses`: the bookkeeping of loss reports.
//! - `batch`: what the consumer has taken and not finished with, and how much it may take next.
//! - `copier`: copies chunks that would keep a large receive buffer alive.

mod batch;
mod copier;
mod delayed;
mod history;
mod losses;
mod waiting;

use std::collections::VecDeque;
use std::ops::Range;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, StreamId, Time};

use self::batch::{BatchLimit, MAX_BATCH_EVENTS, TakenBatch};
use self::copier::{Copier, UnchargedBytes};
use self::delayed::DelayedEvents;
use self::history::HistoryLine;
pub(super) use self::history::HistoryPlacement;
use self::losses::LossReports;
use self::waiting::WaitingLine;
use super::accounting::{Accounting, Change};
use super::effects::Effects;
use super::feed::{FeedNumber, Feeds};
use super::item::{Item, Run};
use super::loan::Loan;
use super::newest::{LastValues, Refreshable};
use super::partial::PartialMemory;
use super::policy::Policy;
use super::relay::RepeatFilter;
use super::silence::SilenceWatch;
use super::sorter::{Dropped, Load};
use super::spec::ConsumerSpec;
use super::store::Store;
use crate::base::ids::ConsumerId;
use crate::event::{Gone, Loss, Report, StreamBinding};
use crate::observe::stats::ConsumerStats;

#[derive(Debug)]
pub(super) struct Backlog {
    capacity: Load,
    /// Whether the consumer is a member of a group, which must report how far it has handled each stream.
    is_member: bool,
    /// Whether the consumer is suspended, and wants nothing kept meanwhile.
    is_dropping: bool,
    store: Store,
    waiting: WaitingLine,
    delayed: DelayedEvents,
    history: HistoryLine,
    losses: LossReports,
    taken: TakenBatch,
    batch_limit: BatchLimit,
    loan: Arc<Loan>,
    /// How many events at the front of the store are lent, claimed ones included.
    lent: u64,
    copier: Copier,
    /// It counts from when the store was last empty.
    uncharged: UnchargedBytes,
    partial_memory: PartialMemory,
    repeats: RepeatFilter,
    feeds: Feeds,
    /// `None` unless the consumer repeats values.
    refreshable: Option<Box<Refreshable>>,
    /// `None` unless the consumer watches for silence.
    silence: Option<Box<SilenceWatch>>,
    /// `None` unless the consumer is catching up.
    last_values: Option<Box<LastValues>>,
    /// Whether the consumer's policy lets the queue drop events.
    may_discard: bool,
    accounting: Accounting,
}

/// A backlog during [`Backlog::receive`]. Live events can be pushed only through this type, so the store is
/// always brought up to date before them and trimmed after them.
pub(super) struct Receiving<'a>(&'a mut Backlog);

impl Receiving<'_> {
    /// Adds what there is room for of `item`, unless other items are waiting, and returns the rest.
    #[inline]
    pub fn push(&mut self, item: Item) -> Option<Item> {
        let backlog = &mut *self.0;
        if backlog.is_dropping {
            backlog.accounting.count_sequenced(item.load().events);
            backlog.accounting.evict(item, Dropped::Discarded);
            return None;
        }
        backlog.admit_in_turn(item)
    }
}

impl Deref for Receiving<'_> {
    type Target = Backlog;

    #[inline]
    fn deref(&self) -> &Backlog {
        self.0
    }
}

impl DerefMut for Receiving<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Backlog {
        self.0
    }
}

/// Its state, and the parts that streams borrow.
impl Backlog {
    pub fn new(owner: ConsumerId, spec: &ConsumerSpec, policy: &Policy, loan: Arc<Loan>) -> Self {
        Self {
            capacity: spec.capacity,
            is_member: spec.group.is_some(),
            is_dropping: false,
            store: Store::new(policy, spec.capacity),
            waiting: WaitingLine::default(),
            delayed: DelayedEvents::default(),
            history: HistoryLine::default(),
            losses: LossReports::new(owner),
            taken: TakenBatch::default(),
            batch_limit: BatchLimit::new(spec, policy),
            loan,
            lent: 0,
            copier: Copier::default(),
            uncharged: UnchargedBytes::default(),
            partial_memory: PartialMemory::default(),
            repeats: RepeatFilter::new(policy.bound_for.clone(), policy.partial_copies, spec.group.is_some()),
            accounting: Accounting::new(policy.dead_letters),
            refreshable: policy.refreshes.then(|| Box::new(Refreshable::new(policy.key.clone()))),
            silence: policy.silence_limit.map(|limit| Box::new(SilenceWatch::new(limit, policy.key.clone()))),
            feeds: Feeds::default(),
            last_values: None,
            may_discard: policy.discard.drops_events(),
        }
    }

    /// Whether there is nothing to take at present.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.store.is_empty()
            && !self.accounting.has_dead_letters()
            && self.history.is_empty()
            && !self.has_silences()
    }

    #[inline]
    fn has_silences(&self) -> bool {
        self.silence.as_ref().is_some_and(|watch| watch.has_reports())
    }

    /// How many events wait for room.
    pub fn waiting_events(&self) -> u64 {
        self.waiting.events()
    }

    /// The places of the items that wait for room. Each item gets the next number when it begins to wait.
    pub fn waiting_places(&self) -> Range<u64> {
        self.waiting.places()
    }

    /// Whether nothing waits for room, and at most half of the capacity is used.
    pub fn is_half_empty(&self) -> bool {
        let half = Load { events: self.capacity.events / 2, bytes: self.capacity.bytes / 2 };
        self.waiting.is_empty() && (self.store.load() + self.taken.load()).is_within(half)
    }

    /// The consumer's counters. Taken and delayed events count as queued.
    pub fn stats(&self) -> ConsumerStats {
        let load = self.store.load() + self.taken.load() + self.delayed.load();
        let mut stats = *self.accounting.stats();
        stats.queued = stats.queued.wrapping_add(load.events);
        stats.queued_bytes = load.bytes;
        stats.repeats_forgotten = self.repeats.forgotten();
        stats
    }

    pub fn set_dropping(&mut self, is_dropping: bool) {
        self.is_dropping = is_dropping;
    }

    pub fn accounting(&self) -> &Accounting {
        &self.accounting
    }

    #[inline]
    pub fn accounting_mut(&mut self) -> &mut Accounting {
        &mut self.accounting
    }

    pub fn partial_memory(&mut self) -> &mut PartialMemory {
        &mut self.partial_memory
    }

    #[inline]
    pub fn refreshable(&mut self) -> Option<&mut Refreshable> {
        self.refreshable.as_deref_mut()
    }

    /// Notes that `event` has arrived, if the consumer repeats values.
    pub fn note_refreshable(&mut self, event: &Run, passes_filter: bool) {
        if self.refreshable().is_some_and(|refreshable| !refreshable.note(event, passes_filter)) {
            self.accounting.stats_mut().unpaced += 1;
        }
    }

    /// The table of last values, for as long as the consumer is catching up with any supplier.
    pub fn last_values(&mut self) -> Option<&mut LastValues> {
        if self.accounting.stats().catching_up == 0 {
            self.last_values = None;
            return None;
        }
        Some(self.last_values.get_or_insert_default())
    }

    #[inline]
    pub fn silence(&mut self) -> Option<&mut SilenceWatch> {
        self.silence.as_deref_mut()
    }

    #[inline]
    pub fn feeds(&mut self) -> &mut Feeds {
        &mut self.feeds
    }

    pub fn feeds_and_accounting(&mut self) -> (&mut Feeds, &Accounting) {
        (&mut self.feeds, &self.accounting)
    }

    /// The sequence of the first event of `stream` that waits for its turn in `feed`.
    pub fn first_in_feed(&self, feed: FeedNumber, stream: StreamId) -> Option<Sequence> {
        self.feeds.find(feed)?.first_waiting(stream)
    }

    pub fn repeats(&mut self) -> &mut RepeatFilter {
        &mut self.repeats
    }
}

/// The way in.
impl Backlog {
    /// Lets `add` push any number of live events.
    #[inline]
    pub fn receive(&mut self, now: Time, add: impl FnOnce(&mut Receiving<'_>)) {
        self.advance(|| now);
        add(&mut Receiving(self));
        self.trim();
    }

    /// Copies `chunk` out of a mostly empty buffer, if that buffer would take the queue past a quarter of its
    /// bytes, or is larger than its stream can `afford`. The same goes for a buffer that is mostly other
    /// queues', once those take a quarter too. A queue with few streams and no backlog thus copies nothing.
    #[inline]
    pub fn compact(&mut self, chunk: &mut Chunk, afford: u64) {
        let quarter = self.capacity.bytes / 4;
        let queued = self.store.load().bytes;
        if queued == 0 {
            self.uncharged = UnchargedBytes::default();
        }
        let footprint = chunk.footprint as u64;
        let is_too_large = footprint > afford || queued + footprint > quarter;
        if (is_too_large && copier::is_wasteful(chunk)) || !self.uncharged.admit(chunk, quarter) {
            self.isolate(chunk);
        }
    }

    /// Gives `chunk` a buffer of its own, because it may outlive its neighbours.
    pub fn isolate(&mut self, chunk: &mut Chunk) {
        self.copier.isolate(chunk);
    }

    /// Whether more events may [`wait`](Self::wait) for room.
    pub fn can_wait(&self) -> bool {
        !self.waiting.is_full()
    }

    /// Keeps `item` until the store has room for it.
    pub fn wait(&mut self, item: Item) {
        self.waiting.push_back(item);
    }

    /// Keeps `item` out of the store until `start`.
    ///
    /// If too much is delayed already, a queue that may discard does so. In any other the item keeps its credit,
    /// which holds its supplier back. If the supplier does not wait and there is no room even for that, the result
    /// is false and nothing is counted.
    pub fn delay(&mut self, item: Item, start: Time) -> bool {
        let has_room = self.delayed.has_room_for(&item);
        let is_dropped = self.is_dropping || (self.may_discard && !has_room);
        if !is_dropped && !has_room && !self.delayed.has_room_on_credit(self.capacity) {
            return false;
        }
        self.accounting.count_sequenced(item.load().events);
        if is_dropped {
            self.accounting.write_off(item, Dropped::Discarded);
            return true;
        }
        if self.is_member {
            self.accounting.postpone(&item);
        }
        if !has_room && let Some(stream) = item.stream() {
            self.accounting.push_change(stream, Change::Charged(item.load()));
        }
        self.recall_loan();
        self.delayed.insert(item, start, !has_room);
        true
    }

    /// Whether the consumer has nothing to do, and holds suppliers back only with events that may not start yet.
    pub fn waits_for_start(&self) -> bool {
        self.delayed.uses_credit() && self.store.is_empty()
    }

    /// Adds an event of history, or the end of a history. Returns false if there is no room for it.
    pub fn add_history(&mut self, item: Item, placement: HistoryPlacement) -> bool {
        if !self.history.reserve(&item) {
            return false;
        }
        self.recall_loan();
        match placement {
            HistoryPlacement::First => self.history.push_back(item),
            HistoryPlacement::AfterQueued => self.push_marker(item),
        }
        true
    }

    /// Posts a notice of `loss`, and queues a report of it for the consumer unless too many are queued.
    pub fn report_loss(&mut self, binding: &Arc<StreamBinding>, loss: Loss) {
        self.losses.add_notice(loss.clone());
        if let Some(refreshable) = self.refreshable() {
            refreshable.forget_stream(binding.stream);
        }
        if self.losses.reserve() {
            self.push_marker(Item::Loss { binding: Arc::clone(binding), loss });
        }
    }

    /// Queues the report that a supplier has gone. It counts against the same limit as reports of loss.
    pub fn report_departure(&mut self, gone: Gone) {
        if self.losses.reserve() {
            self.push_marker(Item::Report(Box::new(Report::Gone(gone))));
        }
    }

    /// Reports the next few delayed events as lost, because the consumer ends before their start time. What a group's member
    /// leaves goes to another member instead.
    #[cold]
    pub fn give_up_delayed(&mut self) {
        // Far fewer than the reports that a queue can hold.
        const AT_ONCE: usize = 64;
        if self.is_member {
            return;
        }
        for _ in 0..AT_ONCE {
            let Some((_, item)) = self.delayed.pop_started(Time::NEVER) else { return };
            self.accounting.lose_sequenced(&item);
            for run in item.runs() {
                self.report_loss(&run.binding, run.to_loss());
            }
        }
    }

    /// Whether an event of `stream` waits for its start time.
    pub fn delays_events_of(&self, stream: StreamId) -> bool {
        self.delayed.has_events_of(stream)
    }

    /// Adds to `effects` what others must hear of the latest losses: the notices, and the requests that get no answer.
    #[inline]
    pub fn take_loss_effects(&mut self, effects: &mut Effects) {
        self.losses.take_notices(effects);
        self.accounting_mut().take_unanswered(effects);
    }

    /// Adds an item that takes no room, after all the events so far.
    fn push_marker(&mut self, item: Item) {
        if let Some(item) = self.admit_in_turn(item) {
            self.waiting.push_back(item);
        }
    }

    /// Like [`admit`](Self::admit), but never lets `item` overtake items that wait for room.
    #[inline]
    fn admit_in_turn(&mut self, item: Item) -> Option<Item> {
        if self.waiting.is_empty() { self.admit(item) } else { Some(item) }
    }

    /// Offers `item` to the store and returns what the store refuses. The other events count as sequenced.
    #[inline]
    fn admit(&mut self, item: Item) -> Option<Item> {
        let offered = item.load().events;
        let rest = self.push_to_store(item);
        self.accounting.count_sequenced(offered - events_in(rest.as_ref()));
        rest
    }

    #[inline]
    fn push_to_store(&mut self, item: Item) -> Option<Item> {
        self.recall_loan();
        self.store.push(item, self.taken.load(), &mut self.accounting)
    }

    #[inline]
    fn trim(&mut self) {
        self.store.trim(self.taken.load(), &mut self.accounting);
    }
}

/// Losses that streams have counted and not reported, because they may still grow.
impl Backlog {
    pub fn count_unreported_loss(&mut self, events: u64) {
        self.accounting.count_lost(events);
        self.losses.note_unreported();
    }

    #[inline]
    pub fn has_unreported_loss(&self) -> bool {
        self.losses.has_unreported()
    }

    /// Notes that every stream has reported its loss.
    pub fn clear_unreported_loss(&mut self) {
        self.losses.clear_unreported();
    }
}

/// The passing of time.
impl Backlog {
    /// Drops what has expired, and lets in what has started or was waiting, as far as there is room. `now` is
    /// called only if some event has a deadline or a start time.
    #[inline]
    pub fn advance(&mut self, now: impl Fn() -> Time) {
        self.store.expire(&now, &mut self.accounting);
        if !self.delayed.is_empty() {
            self.admit_started(now());
        }
        if !self.waiting.is_empty() {
            self.admit_waiting();
        }
    }

    /// The start time of the next delayed event or the end of a feed's wait, or [`Time::NEVER`].
    #[inline]
    pub fn next_start(&self) -> Time {
        let delayed = self.delayed.next_start();
        if self.feeds.is_empty() { delayed } else { delayed.min(self.feeds.next_deadline()) }
    }

    /// When silence must next be looked for, or [`Time::NEVER`].
    #[inline]
    pub fn next_look(&self) -> Time {
        self.silence.as_ref().map_or(Time::NEVER, |watch| watch.next_look())
    }

    fn admit_started(&mut self, now: Time) {
        while let Some((order, item)) = self.delayed.pop_started(now) {
            // The credit is charged before the push, which may drop the item and free the credit again.
            let stream = item.stream().expect("only events are delayed");
            let charge = if order.is_on_credit() { Load::default() } else { item.load() };
            self.accounting.push_change(stream, Change::Charged(charge));
            if let Some(refused) = self.push_to_store(item) {
                self.accounting.pop_change();
                self.delayed.put_back(order, refused);
                break;
            }
        }
        self.trim();
    }

    fn admit_waiting(&mut self) {
        while let Some(item) = self.waiting.pop_front() {
            let offered = item.load().events;
            let source = item.runs().first().map(|run| (run.binding.stream, run.chunk.packet));
            let rest = self.admit(item);
            if let Some((stream, packet)) = source {
                let events = offered - events_in(rest.as_ref());
                self.accounting.push_change(stream, Change::Admitted { events, packet });
            }
            if let Some(rest) = rest {
                self.waiting.push_front(rest);
                break;
            }
        }
    }
}

/// The way out.
impl Backlog {
    /// Moves the next few items to `batch`. They count as queued until [`finish_batch`](Self::finish_batch).
    pub fn take(&mut self, batch: &mut VecDeque<Item>) {
        // A silence is news now, so it does not wait behind the events.
        if let Some(watch) = &mut self.silence {
            let silences = std::iter::from_fn(|| watch.next_report()).take(MAX_BATCH_EVENTS as usize);
            batch.extend(silences.map(|silence| Item::Report(Box::new(Report::Silence(silence)))));
            if !batch.is_empty() {
                return;
            }
        }
        if !self.history.is_empty() {
            // A member says exactly how far it has got with the events that another has left.
            self.history.take(if self.is_member { 1 } else { MAX_BATCH_EVENTS }, batch);
            if self.is_member
                && let Some(item) = batch.back()
            {
                self.taken.track_member(item, &self.store, &self.accounting);
            }
            return;
        }
        self.accounting.take_dead_letters(batch);
        self.batch_limit.review(self.accounting.stats().discarded);
        let max_events = if self.store.keeps_order() { self.batch_limit.get() } else { 1 };
        let max_bytes = self.capacity.bytes / batch::BATCHES_PER_CAPACITY;
        while self.taken.load().events < max_events
            && self.taken.load().bytes <= max_bytes
            && let Some(item) = self.store.pop(max_events)
        {
            match item.stream() {
                Some(stream) => self.taken.add(stream, item.load()),
                None => self.release_marker(&item),
            }
            if self.is_member {
                self.taken.track_member(&item, &self.store, &self.accounting);
            }
            batch.push_back(item);
        }
    }

    /// Adds copies of the next events to a `batch` of one event, if the store is sorted. Returns whether it has.
    #[inline]
    pub fn lend(&mut self, batch: &mut VecDeque<Item>) -> bool {
        // An event that waits for room or for its start may have to go ahead of any that is in the store.
        let may_lend = !self.store.keeps_order()
            && batch.len() == 1
            && matches!(&batch[0], Item::Run(run) if run.deadline == Time::NEVER)
            && self.waiting.is_empty()
            && self.delayed.is_empty();
        if !may_lend {
            return false;
        }
        let limit = Load {
            events: self.batch_limit.get() - 1,
            bytes: self.capacity.bytes / batch::BATCHES_PER_CAPACITY,
        };
        self.lent = self.store.copy_front(limit, batch);
        self.loan.begin(self.lent);
        self.lent > 0
    }

    /// Ends the loan, if there is one. The events that the consumer has claimed count as taken from now on.
    #[inline]
    pub fn recall_loan(&mut self) {
        if self.lent > 0 {
            let claimed = std::mem::take(&mut self.lent) - self.loan.recall();
            self.store.remove_front(claimed, |stream, load| self.taken.add(stream, load));
        }
    }

    /// Frees the room of all that the consumer has taken, and fills it from the events that wait.
    pub fn finish_batch(&mut self, now: impl Fn() -> Time) {
        self.recall_loan();
        self.batch_limit.grow(self.taken.load().events);
        self.taken.finish(&mut self.accounting);
        self.advance(now);
    }

    /// Gives back what a marker that leaves the store had reserved.
    fn release_marker(&mut self, item: &Item) {
        match item {
            Item::Loss { .. } | Item::Report(_) => self.losses.release(),
            Item::Apart(_) | Item::CaughtUp { .. } => self.history.release(item),
            Item::Run(_) | Item::AtomicSequence(_) | Item::DeadLetters { .. } => {
                debug_assert!(false, "not a marker: {item:?}")
            }
        }
    }
}

#[inline]
fn events_in(item: Option<&Item>) -> u64 {
    item.map_or(0, |item| item.load().events)
}

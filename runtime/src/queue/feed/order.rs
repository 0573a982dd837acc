//! Decides what comes next in one feed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::{Sequence, StreamId, Time};

use super::copy::{Entry, FeedCopy};
use super::history::{Gathered, HistoryRoute};
use super::shares::Shares;
use super::{Ending, Joining};
use crate::base::limits;
use crate::event::StreamBinding;
use crate::queue::item::Run;

/// About what one position takes in a `BTreeSet`.
const BYTES_PER_POSITION: usize = 20;

/// Where an earlier feed of the same name had got to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Resume {
    pub next: u64,
    /// Whether it was the same run. A new run may count anew instead.
    pub is_certain: bool,
}

/// What a feed gives its consumer next.
#[derive(Debug)]
pub(in crate::queue) enum Step {
    History(Box<Gathered>),
    /// The entry has its turn.
    Deliver(Entry),
    /// Another copy has brought these positions.
    Repeat(Entry),
    /// No copy has brought these positions. The range is empty if none of a gap was owed.
    Lost(Range<u64>),
    /// So many events are lost, and their copy has brought none by which their positions would be known.
    LostUnnumbered(u64),
    /// The copies that are left have been behind for a while. The best of them has `reached` this position.
    Behind {
        reached: u64,
        next: u64,
    },
    /// The last copy has gone, and all that came has had its turn.
    Ended {
        next: u64,
        how: Ending,
    },
}

/// What a feed must know of its consumer, to decide whether to wait.
#[derive(Clone, Copy)]
pub(in crate::queue) struct Situation<'a> {
    pub now: Time,
    /// It is false if too much is waiting, or if nothing more will arrive.
    pub may_wait: bool,
    /// Whether the consumer is still finding its suppliers.
    pub is_opening: bool,
    /// Whether a copy is slowed down by the consumer itself.
    pub is_held_back: &'a dyn Fn(StreamId) -> bool,
}

/// How the copy went that had got furthest.
#[derive(Debug, Default)]
struct Furthest {
    reached: u64,
    how: Ending,
    /// The most events that a copy has lost without ever bringing one.
    lost_at_start: u64,
    /// It ends after the highest position at which a copy has said that it closed. See [`Feed::note_tail`].
    tail: Range<u64>,
}

/// Whether all copies that are alive are behind the feed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Lag {
    None,
    Since(Time),
    Reported,
}

#[derive(Debug)]
pub(in crate::queue) struct Feed {
    /// It has the feed's id, name and subject.
    pub binding: Arc<StreamBinding>,
    copies: Vec<FeedCopy>,
    /// The position whose turn it is. It is `None` until the first is known.
    next: Option<u64>,
    /// The first position that the consumer was given or told of. It is `None` if the feed resumes an earlier one.
    began_at: Option<u64>,
    resume: Option<Resume>,
    /// Since when the feed has stood still before a gap.
    waiting_since: Option<Time>,
    lag: Lag,
    furthest: Furthest,
    has_ended: bool,
    /// `Some` while the consumer's first history is being gathered.
    gathered: Option<Box<Gathered>>,
    /// The copies whose first history has not ended.
    awaited: Vec<StreamId>,
    /// What the consumer's other feeds have left of the memory for histories.
    pub(super) max_history_bytes: usize,
    /// The copy with the newest history. What lies between that and its live events is not owed.
    anchor: Option<StreamId>,
    /// A gap before this position is no loss.
    owed_from: u64,
    /// Whether every copy has joined before its first event, so that the consumer is owed the feed's very beginning.
    is_from_start: bool,
    /// Whether the feed waits for its own consumer, and not for a copy.
    waits_for_consumer: bool,
    /// The positions in the histories of added patterns.
    added_history: BTreeSet<u64>,
    /// `None` unless the consumer is a member of a group.
    pub shares: Option<Box<Shares>>,
    /// The positions that have found the queue full, and have not been reported.
    pub shed: Option<Range<u64>>,
}

/// What the copies bring.
impl Feed {
    pub(super) fn new(binding: Arc<StreamBinding>, resume: Option<Resume>, joining: Joining) -> Self {
        Self {
            binding,
            copies: Vec::new(),
            next: None,
            began_at: None,
            resume,
            waiting_since: None,
            lag: Lag::None,
            furthest: Furthest::default(),
            has_ended: false,
            gathered: joining.wants_history.then(Box::default),
            awaited: Vec::new(),
            max_history_bytes: limits::PARKED_BYTES,
            anchor: None,
            owed_from: 0,
            is_from_start: true,
            waits_for_consumer: false,
            added_history: BTreeSet::new(),
            shares: joining.is_member.then(Box::default),
            shed: None,
        }
    }

    pub(super) fn add_copy(&mut self, stream: StreamId, joining: Joining) {
        self.is_from_start &= joining.is_from_start;
        self.copies.push(FeedCopy::new(stream, self.next.unwrap_or(0)));
        if joining.wants_history {
            self.awaited.push(stream);
        }
    }

    fn copy(&mut self, stream: StreamId) -> &mut FeedCopy {
        let is_it = |copy: &&mut FeedCopy| copy.is_alive && copy.stream == stream;
        self.copies.iter_mut().find(is_it).expect("a copy brings nothing after its end")
    }

    pub fn push(&mut self, stream: StreamId, entry: Entry) {
        self.copy(stream).push(entry);
    }

    /// Notes that the next `events` of one copy will never come.
    pub fn lose(&mut self, stream: StreamId, events: u64) {
        self.copy(stream).lose(events);
    }

    /// Notes that a copy has closed at the end of `tail`, and that the consumer has lacked at least those of its positions.
    /// That counts only at the feed's end, because until then the other copies may still bring everything.
    pub fn note_tail(&mut self, tail: Range<u64>) {
        let known = &self.furthest.tail;
        let end = known.end.max(tail.end);
        let starts = [known, &tail].into_iter().filter(|tail| !tail.is_empty()).map(|tail| tail.start);
        self.furthest.tail = starts.min().unwrap_or(end)..end;
    }

    pub fn end_copy(&mut self, stream: StreamId, how: Ending) {
        self.awaited.retain(|awaited| *awaited != stream);
        let copy = self.copy(stream);
        copy.is_alive = false;
        let reached = copy.reached_at_end();
        let lost_at_start = if copy.span.is_none() { copy.lost_at_start } else { 0 };
        self.furthest.lost_at_start = self.furthest.lost_at_start.max(lost_at_start);
        if how == Ending::Left {
            // What only this copy has lost is no longer owed.
            self.furthest = Furthest { how, ..Furthest::default() };
        } else if reached >= self.furthest.reached {
            self.furthest.reached = reached;
            self.furthest.how = how;
        }
    }

    /// What becomes of the event at `position` in the history of `stream`.
    pub fn route_history(&mut self, stream: StreamId, position: u64) -> HistoryRoute {
        if self.gathered.is_some() {
            HistoryRoute::Gather
        } else if self.awaited.contains(&stream) {
            HistoryRoute::InTurn
        } else if self.added_history.insert(position) {
            if self.history_bytes() > self.max_history_bytes {
                self.added_history.pop_first();
            }
            HistoryRoute::Pass
        } else {
            HistoryRoute::Repeat
        }
    }

    /// Keeps an event whose route is [`HistoryRoute::Gather`].
    pub fn gather(&mut self, position: u64, run: Run, start: Time) {
        if let Some(gathered) = &mut self.gathered {
            gathered.add(position, run, start, self.max_history_bytes);
        }
    }

    pub fn gathered(&mut self) -> Option<&mut Gathered> {
        self.gathered.as_deref_mut()
    }

    pub fn end_history(&mut self, stream: StreamId) {
        self.awaited.retain(|awaited| *awaited != stream);
    }

    /// Notes that the consumer is reading no history, so that the next one is new to it.
    pub fn forget_added_history(&mut self) {
        if !self.added_history.is_empty() {
            self.added_history.clear();
        }
    }
}

/// Its state.
impl Feed {
    pub(super) fn has_live_copy(&self) -> bool {
        self.copies.iter().any(|copy| copy.is_alive)
    }

    pub fn next(&self) -> Option<u64> {
        self.next
    }

    pub(super) fn bytes(&self) -> usize {
        self.copies.iter().map(FeedCopy::bytes).sum()
    }

    pub(super) fn history_bytes(&self) -> usize {
        self.gathered.as_deref().map_or(0, Gathered::bytes) + self.added_history.len() * BYTES_PER_POSITION
    }

    /// Whether the feed holds back events or a report of loss, which its copies have passed on already.
    pub fn is_holding_back(&self) -> bool {
        self.waits_for_consumer || self.waiting_since.is_some() || self.shed.is_some()
    }

    /// The position that would have come next, and how the copy went that had got furthest.
    pub(super) fn end(&self) -> (Option<u64>, Ending) {
        (self.next.or(self.resume.map(|resume| resume.next)), self.furthest.how)
    }

    /// The position whose turn it is, or else where the consumer had got to when it had this very run before.
    fn known_next(&self) -> Option<u64> {
        self.next.or(self.resume.filter(|resume| resume.is_certain).map(|resume| resume.next))
    }

    /// Once the feed has ended, the position before which all that is owed of its run was delivered or reported.
    pub(super) fn accounted_until(&self) -> Option<u64> {
        self.known_next().or(Some(self.furthest.tail.end).filter(|end| *end > 0))
    }

    /// The sequence of the first event of `stream` that is for the consumer, and waits for its turn.
    pub fn first_waiting(&self, stream: StreamId) -> Option<Sequence> {
        let entries = self.copies.iter().filter(|copy| copy.stream == stream).flat_map(FeedCopy::entries);
        entries.filter_map(Entry::sequences).map(|sequences| sequences.start).next()
    }

    /// Whether the supplier of `stream` should get no more credit for now. Otherwise its events would pile up here, although
    /// it is the consumer that is slow.
    pub fn withholds_credit(&self, stream: StreamId) -> bool {
        self.waits_for_consumer
            && self.copies.iter().any(|copy| copy.stream == stream && copy.front().is_some())
    }

    /// When there is a step to take, even if nothing arrives.
    pub(super) fn deadline(&self) -> Time {
        let behind_since = if let Lag::Since(time) = self.lag { Some(time) } else { None };
        [self.waiting_since, behind_since]
            .into_iter()
            .flatten()
            .min()
            .map_or(Time::NEVER, |since| since + limits::FEED_WAIT)
    }
}

/// The order.
impl Feed {
    /// The next step, or `None` if more must arrive first.
    pub fn step(&mut self, situation: Situation<'_>) -> Option<Step> {
        let Situation { now, may_wait, is_opening, .. } = situation;
        let may_gather = may_wait && self.gathered.as_deref().is_some_and(Gathered::has_room_for_copies);
        self.waits_for_consumer = may_gather && (is_opening || !self.awaited.is_empty());
        if self.gathered.is_some() {
            return if self.waits_for_consumer && self.has_live_copy() {
                None
            } else {
                self.release_history()
            };
        }
        let next = self.find_next(situation);
        if let Some(step) = next.and_then(|next| self.take_due(next)) {
            return Some(step);
        }
        self.copies.retain(|copy| copy.is_alive || copy.front().is_some());
        if let Some(next) = next
            && let Some(step) = self.pass_gap(next, situation).or_else(|| self.review_lag(next, now))
        {
            return Some(step);
        }
        if self.has_ended || !self.copies.is_empty() {
            return None;
        }
        if let Some(tail) = self.take_lost_tail() {
            return Some(Step::Lost(tail));
        }
        let unnumbered = self.take_unnumbered_losses();
        if unnumbered > 0 {
            return Some(Step::LostUnnumbered(unnumbered));
        }
        self.has_ended = true;
        Some(Step::Ended { next: self.known_next().unwrap_or(1), how: self.furthest.how })
    }

    /// The positions after all that has come, which a copy has said that it sent.
    fn take_lost_tail(&mut self) -> Option<Range<u64>> {
        let Range { start, end } = self.furthest.tail;
        let known = self.known_next();
        let next = known.unwrap_or(start);
        if end <= next {
            return None;
        }
        if known.is_none() {
            self.began_at = Some(start);
        }
        self.next = Some(end);
        self.furthest.how = Ending::Closed;
        Some(next.max(self.owed_from).min(end)..end)
    }

    /// A copy from which nothing came has shown no position. But if it had more events than the feed has had positions,
    /// the surplus is lost for certain.
    fn take_unnumbered_losses(&mut self) -> u64 {
        let lost = std::mem::take(&mut self.furthest.lost_at_start);
        match (self.began_at, self.next) {
            (_, None) => lost,
            (Some(first), Some(next)) => lost.saturating_sub(next.saturating_sub(first)),
            // The copy may have repeated what the earlier feed has delivered.
            (None, Some(_)) => 0,
        }
    }

    fn release_history(&mut self) -> Option<Step> {
        let gathered = self.gathered.take()?;
        if self.resume.is_none() {
            self.began_at = gathered.first();
        }
        if let Some((last, stream)) = gathered.last() {
            self.next = Some(last.saturating_add(1));
            self.anchor = Some(stream);
        }
        Some(Step::History(gathered))
    }

    /// The position whose turn it is, as soon as a copy has shown where the feed begins.
    fn find_next(&mut self, situation: Situation<'_>) -> Option<u64> {
        let first_of = |copy: &FeedCopy| copy.span.as_ref().map(|span| span.start);
        if self.anchor.is_some()
            && let Some(first) =
                self.copies.iter().find(|copy| Some(copy.stream) == self.anchor).and_then(first_of)
        {
            self.anchor = None;
            self.owed_from = first;
        }
        if self.next.is_none() {
            let first = self.copies.iter().filter_map(first_of).min()?;
            let resumed = self.resume.filter(|resume| resume.is_certain || resume.next <= first);
            // The copy that is heard first may have missed the beginning.
            let may_begin_earlier = resumed.is_none()
                && first > 1
                && self.is_from_start
                && self.copies.iter().any(|copy| copy.is_alive && copy.span.is_none());
            if may_begin_earlier && self.goes_on_waiting(situation) {
                return None;
            }
            self.waiting_since = None;
            self.next = Some(resumed.map_or(first, |resume| resume.next));
            self.began_at = resumed.is_none().then_some(first);
        }
        self.next
    }

    /// Begins a wait for a copy if none is under way, and returns whether there is time left for it.
    fn goes_on_waiting(&mut self, Situation { now, may_wait, .. }: Situation<'_>) -> bool {
        may_wait && now < *self.waiting_since.get_or_insert(now) + limits::FEED_WAIT
    }

    /// Takes an entry that begins at `next` or before it.
    fn take_due(&mut self, next: u64) -> Option<Step> {
        let (copy, entry) =
            self.copies.iter_mut().find_map(|copy| copy.pop_due(next).map(|entry| (copy, entry)))?;
        let Range { start, end } = entry.positions;
        copy.is_given_up &= end < next;
        if end <= next {
            // A copy that has joined later repeats old positions, and shares them among the members of today.
            let is_since_joining = start >= copy.joined_at;
            let is_given_late = self
                .shares
                .as_mut()
                .is_some_and(|shares| shares.note_repeat(copy.stream, &entry, is_since_joining));
            return Some(if is_given_late { Step::Deliver(entry) } else { Step::Repeat(entry) });
        }
        if let Some(shares) = &mut self.shares {
            shares.note_turn(copy.stream, &entry);
        }
        self.next = Some(end);
        self.waiting_since = None;
        Some(Step::Deliver(entry))
    }

    /// If some copy is past `next`, waits for the others or gives the gap up.
    fn pass_gap(&mut self, next: u64, situation: Situation<'_>) -> Option<Step> {
        let resumes_at =
            |copy: &FeedCopy| copy.front().or(Some(copy.reached()).filter(|reached| *reached > next));
        let of_ended_copies = Some(self.furthest.reached).filter(|reached| *reached > next);
        let Some(end) = self.copies.iter().filter_map(resumes_at).min().or(of_ended_copies) else {
            self.waiting_since = None;
            return None;
        };

        let could_fill = |copy: &FeedCopy| resumes_at(copy).is_none() && !copy.is_given_up;
        if self.copies.iter().any(could_fill) {
            self.waits_for_consumer = situation.may_wait
                && self.copies.iter().any(|copy| could_fill(copy) && (situation.is_held_back)(copy.stream));
            if self.waits_for_consumer {
                self.waiting_since = None;
            }
            if self.waits_for_consumer || self.goes_on_waiting(situation) {
                return None;
            }
            // Otherwise a copy that hangs would cost the whole wait at each gap.
            self.copies.iter_mut().filter(|copy| could_fill(copy)).for_each(|copy| copy.is_given_up = true);
        }
        self.next = Some(end);
        self.waiting_since = None;
        Some(Step::Lost(next.max(self.owed_from).min(end)..end))
    }

    fn review_lag(&mut self, next: u64, now: Time) -> Option<Step> {
        let reached = self.copies.iter().map(FeedCopy::reached).max().unwrap_or(0);
        match self.lag {
            _ if reached == 0 || reached >= next => self.lag = Lag::None,
            Lag::None => self.lag = Lag::Since(now),
            Lag::Since(since) if now >= since + limits::FEED_WAIT => {
                self.lag = Lag::Reported;
                return Some(Step::Behind { reached: reached - 1, next });
            }
            Lag::Since(_) | Lag::Reported => {}
        }
        None
    }
}

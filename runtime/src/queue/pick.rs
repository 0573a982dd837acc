//! Takes a chunk apart for a consumer that filters or ranks, or a supplier that marks its events.

use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::record::{self, Record};
use fanfare_multicast::{Now, Sequence, Time};

use super::feed::Feed;
use super::item::{Item, Run};
use super::queue::Queue;
use crate::event::extensions::{CONTINUES, MORE, REPORT};
use crate::event::{Arrival, Compatibility, Extensions, Extra};
use crate::filter::{FilterContext, Verdict};
use crate::queue::sorter::{Dropped, Load};
use crate::{Origin, limits};

/// A consumer's filter, already evaluated: the verdict on the event with a sequence.
pub(crate) type Verdicts<'a> = &'a dyn Fn(Sequence) -> Verdict;

/// An atomic sequence, so far. None of it is counted until it is whole.
#[derive(Debug)]
pub(super) struct Gathering {
    pub first: Sequence,
    runs: Vec<Run>,
    /// How many are filtered, and how many are other members'.
    passed: [u64; 2],
    bytes: usize,
    start: Time,
    /// The least that this node's clock seemed ahead of the supplier's at any of its events, in nanoseconds.
    lead: i128,
}

impl Gathering {
    /// Takes in the start time of the event in `chunk`. Each event's times are late by the travel of its
    /// own datagram, so all are reckoned by the quickest. Otherwise one's start could pass another's deadline.
    fn start_by(&mut self, start: Time, chunk: &Chunk) {
        let lead = i128::from(chunk.arrived.as_nanos()) - i128::from((chunk.cut + chunk.age).as_nanos());
        let least = lead.min(self.lead);
        let correct = |start: Time, lead: i128| {
            Time::from_nanos(start.as_nanos().saturating_sub((lead - least).try_into().unwrap_or(u64::MAX)))
        };
        (self.start, self.lead) = (correct(self.start, self.lead).max(correct(start, lead)), least);
    }
}

impl Feed {
    /// Offers the events of `chunk`, which starts at the feed's next sequence, one by one.
    pub(super) fn pick(
        &mut self,
        mut chunk: Chunk,
        screen: Option<Verdicts<'_>>,
        now: Now,
        queue: &mut Queue,
    ) {
        loop {
            let first = record::split(&chunk.bytes).map(|(record, _)| record);
            let flags = first.map_or(0, |record| record.header.flags);
            let verdict = |feed: &Self, record: Option<Record<'_>>, sequence| {
                let slot = record.and_then(|record| feed.binding.slots.get(usize::from(record.header.tag)));
                match slot.map(|slot| &slot.fit) {
                    Some(Compatibility::Unknown) => Verdict::NoMatch,
                    Some(Compatibility::Read(_)) => screen.map_or(Verdict::Match, |screen| screen(sequence)),
                    // The consumer counts it as invalid.
                    _ => Verdict::Match,
                }
            };
            let fate = verdict(self, first, chunk.sequence);
            // Neighbours with the same fate and nothing of their own go on together.
            let is_plain = |record: Option<Record<'_>>| {
                record.is_some_and(|record| record.header.flags == 0 && record.extensions.is_empty())
            };
            let (mut count, mut rest) = (0, &chunk.bytes[..]);
            let ranked = self.ranks && fate == Verdict::Match;
            let class = self.class(first).filter(|_| ranked);
            if is_plain(first) && (!ranked || class.is_some()) {
                if screen.is_none()
                    && first.is_some_and(|record| self.binding.has_fixed_priority(record.header.tag))
                {
                    let len;
                    (count, len) = record::alike(rest, chunk.count);
                    rest = &rest[len..];
                }
                while count < chunk.count
                    && let Some((record, after)) = record::split(rest)
                    && is_plain(Some(record))
                    && (!ranked || self.class(Some(record)) == class)
                    && (count == 0 || verdict(self, Some(record), chunk.sequence + count) == fate)
                {
                    (count, rest) = (count + 1, after);
                }
            }
            if count.max(1) == chunk.count {
                return self.place(chunk, flags, fate, now, queue);
            }
            let front = chunk.split_front(count.max(1));
            self.place(front, flags, fate, now, queue);
        }
    }

    /// The priority of a plain record, if its rank depends on nothing else.
    #[inline]
    fn class(&self, record: Option<Record<'_>>) -> Option<i16> {
        let slot = self.binding.slots.get(usize::from(record?.header.tag))?;
        slot.rules.as_ref()?.is_uniform().then_some(slot.priority(record?.payload))
    }

    /// Deals with events that share their flags and their fate.
    fn place(&mut self, mut chunk: Chunk, flags: u8, fate: Verdict, now: Now, queue: &mut Queue) {
        if flags & REPORT != 0 {
            return self.take_report(&chunk, queue);
        }
        let (count, end) = (chunk.count, chunk.end());
        if flags & CONTINUES == 0 {
            self.abandon_sequence(queue);
            self.torn = false;
        }
        let orphaned = flags & CONTINUES != 0 && self.gathering.is_none();
        if self.shedding || (orphaned && self.torn) {
            return self.reach(end, queue);
        }
        self.report_loss(queue);
        self.next = end;
        queue.ledger.stats.filter_faults += if fate == Verdict::Fault { count } else { 0 };
        if flags & MORE != 0 && !orphaned && self.gathering.is_none() {
            self.gathering = Some(Gathering {
                first: chunk.sequence,
                runs: Vec::new(),
                passed: [0; 2],
                bytes: 0,
                start: Time::ZERO,
                lead: u64::MAX.into(),
            });
        }
        let (len, first) = (chunk.bytes.len(), chunk.sequence);
        // The rest of a sequence that began before the consumer joined is not for it.
        let ranked = (fate == Verdict::Match && !orphaned).then(|| {
            queue.isolate(&mut chunk);
            self.rank(Run::plain(&self.binding, chunk, now.wall), now)
        });
        if ranked.is_none() || self.gathering.is_some() {
            self.pass(Load { events: count, bytes: len as u64 }, queue);
        }
        let passed = if fate == Verdict::OtherMember { [0, count] } else { [count, 0] };
        let (item, first, start) = match (&mut self.gathering, ranked) {
            (None, Some((run, start))) => (Item::Run(run), first, start),
            (None, None) => return queue.pass_over(passed),
            (Some(gathering), ranked) => {
                match ranked {
                    Some((run, start)) => {
                        let bytes = run.chunk.footprint + size_of::<Run>();
                        (gathering.bytes, queue.gathering_bytes) =
                            (gathering.bytes + bytes, queue.gathering_bytes + bytes);
                        gathering.start_by(start, &run.chunk);
                        gathering.runs.push(run);
                    }
                    None => gathering.passed = [0, 1].map(|at| gathering.passed[at] + passed[at]),
                }
                if queue.gathering_bytes > limits::GATHERING_BYTES {
                    return self.abandon_sequence(queue);
                }
                let Some(whole) = (flags & MORE == 0).then(|| self.take_gathering(queue)).flatten() else {
                    return;
                };
                if whole.runs.is_empty() {
                    return queue.pass_over(whole.passed);
                }
                if self.admit(Item::Sequence(whole.runs), whole.first, whole.start, now.time, queue) {
                    queue.pass_over(whole.passed);
                }
                return;
            }
        };
        self.admit(item, first, start, now.time, queue);
    }

    /// A persistent supplier's recorder must confirm every event, and drops repeats by itself.
    #[inline]
    fn admit(&mut self, item: Item, first: Sequence, start: Time, now: Time, queue: &mut Queue) -> bool {
        if item.runs().iter().any(|run| run.origin().is_some()) && self.binding.recorder.is_none() {
            self.enqueue_once(item, first, (start, now), queue)
        } else {
            self.enqueue(item, first, start, now, queue)
        }
    }

    pub(super) fn take_gathering(&mut self, queue: &mut Queue) -> Option<Gathering> {
        self.gathering.take().inspect(|gathering| queue.gathering_bytes -= gathering.bytes)
    }

    /// Adds one event of the supplier's history.
    pub(super) fn recall(&mut self, mut chunk: Chunk, now: Now, queue: &mut Queue) {
        queue.isolate(&mut chunk);
        self.report_loss(queue);
        let (run, start) =
            self.rank(Run { arrival: Arrival::History, ..Run::plain(&self.binding, chunk, now.wall) }, now);
        if start > now.time {
            // It comes after the end of the history, like any event that is held back.
            queue.hold(Item::Run(Run { arrival: Arrival::Live, ..run }), start);
        } else if !queue.recall(Item::Apart(run), self.has_returned) {
            queue.ledger.stats.history_lost = queue.ledger.stats.history_lost.saturating_add(1);
            self.history_is_cut = true;
        }
    }

    /// Queues, holds back or expires `item`, whose events start at `first`. Returns false if it is lost.
    pub(super) fn enqueue(
        &mut self,
        item: Item,
        first: Sequence,
        start: Time,
        now: Time,
        queue: &mut Queue,
    ) -> bool {
        if start <= now && item.deadline() > now {
            return self.queue(item, first, queue);
        }
        self.pass(item.load(), queue);
        if item.deadline() > now.max(start) {
            queue.hold(item, start);
        } else {
            queue.ledger.sequence(item.load().events);
            queue.ledger.write_off(item, Dropped::Expired);
        }
        true
    }

    /// Gives `run` its priority and deadline, and returns it with its start time.
    fn rank(&self, mut run: Run, now: Now) -> (Run, Time) {
        let Some((record, _)) = record::split(&run.chunk.bytes) else { return (run, Time::ZERO) };
        let Some(slot) = self.binding.slots.get(usize::from(record.header.tag)) else {
            return (run, Time::ZERO);
        };
        let Extensions { mut priority, mut lifetime, delay, written, flags, id } =
            Extensions::read(record.extensions);
        let Chunk { sequence, sent, cut, age, arrived, .. } = run.chunk;
        if let Some(rules) = &slot.rules {
            let own = priority.unwrap_or_else(|| slot.priority(record.payload));
            let (subject, source) = (&*self.binding.subject, self.binding.stream);
            let facts = FilterContext {
                subject,
                source,
                sequence: sequence.0,
                priority: own,
                sent,
                now: now.wall,
                record: None,
            };
            let set = priority.or(Some(own).filter(|own| *own != 0));
            priority = rules.priorities.apply(record.payload, &facts, set).or(Some(own));
            lifetime = rules.lifetimes.apply(record.payload, &facts, lifetime);
        }
        // Both of these times are by the supplier's monotonic clock, so no wall clock bears on them.
        let spent = age + written.map_or(Duration::ZERO, |written| cut.since(written));
        (run.priority, run.flags) = (priority, flags);
        let origin = Origin::find(record.extensions);
        run.extra = (id.is_some() || origin.is_some()).then(|| Extra { id, origin }.into());
        if self.is_recorded {
            return (run, Time::ZERO);
        }
        run.deadline = lifetime.map_or(Time::NEVER, |lifetime| arrived + lifetime.saturating_sub(spent));
        (run, delay.map_or(Time::ZERO, |delay| arrived + delay.saturating_sub(spent)))
    }
}

impl Queue {
    pub(super) fn pass_over(&mut self, [filtered, other_member]: [u64; 2]) {
        self.ledger.sequence(filtered + other_member);
        self.ledger.stats.filtered += filtered;
        self.ledger.stats.other_member += other_member;
    }
}

//! Checks each event as a consumer gets it: once, whole, in order and in time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fanfare_multicast::{StreamId, record};

use super::consumer::ConsumerPlan;
use super::history::Recap;
use super::journal::Entry;
use super::supplier::Supplier;
use super::{Moment, NEVER, millis};
use crate::engine::CallId;
use crate::queue::Run;
use crate::{Discard, Loss, Order};

/// The longest that a datagram travels between sound nodes. A lifetime does not count that time.
const TRAVEL: Duration = millis(25);

/// What the checks may know, and the nodes may not.
#[derive(Clone, Copy)]
pub struct Truth<'a> {
    pub now: Moment,
    pub suppliers: &'a [Supplier],
    pub streams: &'a BTreeMap<StreamId, usize>,
    /// Whether any node has had a severe fault.
    pub disturbed: bool,
}

/// What a consumer was told of an event. It is told nothing of one that is filtered or conflated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Delivered,
    Discarded,
    Expired,
    Lost,
}

/// One supplier, as one consumer saw it.
#[derive(Debug, Default)]
pub struct Track {
    /// By sequence.
    fates: Vec<Option<Fate>>,
    /// The sequence that each report of a vanished supplier called the last.
    pub unknown_after: Vec<u64>,
    /// The last sequence in each lane. Events of one lane keep their order.
    lanes: BTreeMap<i16, u64>,
    pub recap: Recap,
    /// By sequence, from when a member got an event until it came back for more.
    pub hands: BTreeMap<u64, Range<Moment>>,
    /// When it replied to each request.
    pub replies: BTreeMap<u64, Moment>,
}

impl Track {
    pub fn fate(&self, sequence: u64) -> Option<Fate> {
        self.fates.get(sequence as usize).copied().flatten()
    }

    /// The sequences with this fate.
    pub fn with(&self, fate: Fate) -> impl Iterator<Item = u64> {
        (0..self.fates.len() as u64).filter(move |sequence| self.fate(*sequence) == Some(fate))
    }

    /// The first and the last sequence with a fate.
    pub fn span(&self) -> Option<(u64, u64)> {
        self.fates.iter().position(Option::is_some).map(|first| (first as u64, self.fates.len() as u64 - 1))
    }

    fn set(&mut self, sequence: u64, fate: Fate) {
        self.fates.resize(self.fates.len().max(sequence as usize + 1), None);
        let earlier = self.fates[sequence as usize].replace(fate);
        assert_eq!(earlier, None, "event {sequence} is {fate:?}, and already had a fate");
    }

    fn advance(&mut self, lane: i16, sequence: u64) {
        let last = self.lanes.insert(lane, sequence).unwrap_or(0);
        assert!(last < sequence, "event {sequence} comes after {last}");
    }
}

pub struct Audit {
    node: usize,
    plan: ConsumerPlan,
    pub may_discard: bool,
    /// By supplier.
    pub tracks: BTreeMap<usize, Track>,
    /// The reports that came through the queue.
    pub losses: Vec<Loss>,
    /// What is read from now on is only accounted for, and does not count as handled.
    pub has_closed: bool,
    /// The supplier and the sequence of the events that a member is handling.
    in_hand: Vec<(usize, u64)>,
}

impl Audit {
    pub fn new(node: usize, plan: ConsumerPlan) -> Self {
        let may_discard = plan.discard != Discard::Never;
        Self {
            node,
            plan,
            may_discard,
            tracks: BTreeMap::new(),
            losses: Vec::new(),
            has_closed: false,
            in_hand: Vec::new(),
        }
    }

    fn supplier(&self, stream: StreamId, truth: Truth<'_>) -> usize {
        let index = truth.streams[&stream];
        assert!(
            !self.plan.no_local || truth.suppliers[index].node != self.node,
            "a local stream got through"
        );
        index
    }

    /// Notes the events of one item of the queue.
    pub fn note(&mut self, runs: &[Run], fate: Fate, truth: Truth<'_>) {
        let (index, now) = (self.supplier(runs[0].binding.stream, truth), truth.now);
        let (journal, track) = (&truth.suppliers[index].journal, self.tracks.entry(index).or_default());
        let first = runs[0].chunk.sequence.0;
        if fate == Fate::Delivered {
            let split = journal.get(first).unit.clone().any(|other| track.fate(other).is_some());
            assert!(!split, "the atomic sequence of event {first} comes in parts");
        }
        for Run { chunk, binding, .. } in runs {
            trace!(
                now,
                "node {}: {fate:?} {:?} of {}",
                self.node,
                chunk.sequence.0..chunk.end().0,
                binding.stream
            );
            let mut rest = &chunk.bytes[..];
            for sequence in chunk.sequence.0..chunk.end().0 {
                let (entry, (record, after)) =
                    (journal.get(sequence), record::split(rest).expect("a whole record"));
                rest = after;
                assert!(record.payload == entry.payload, "event {sequence} is not what was sent");
                track.set(sequence, fate);
                let (age, lifetime) = (now - entry.called, entry.event.lifetime.unwrap_or(Duration::MAX));
                match fate {
                    Fate::Delivered => {
                        assert!(
                            Some(age) >= entry.event.delay,
                            "event {sequence} comes before its start time"
                        );
                        let late = age.saturating_sub(lifetime);
                        assert!(
                            truth.disturbed || late <= TRAVEL,
                            "event {sequence} comes {late:?} past its lifetime"
                        );
                        lane(&self.plan, entry).inspect(|lane| track.advance(*lane, sequence));
                        if self.plan.history {
                            let in_order = self.plan.order == Order::Fifo && !self.plan.conflate;
                            track.recap.note_live(journal, sequence, in_order);
                        }
                        if self.plan.group.is_some() && !self.has_closed {
                            track.hands.insert(sequence, now..NEVER);
                            self.in_hand.push((index, sequence));
                        }
                    }
                    Fate::Expired => {
                        assert!(age >= lifetime, "event {sequence} expires after {age:?} of {lifetime:?}")
                    }
                    _ => assert!(self.may_discard, "event {sequence} is discarded against the policy"),
                }
            }
        }
    }

    fn track(&mut self, stream: StreamId, truth: Truth<'_>) -> &mut Track {
        self.tracks.entry(self.supplier(stream, truth)).or_default()
    }

    pub fn note_history(&mut self, Run { binding, chunk, .. }: &Run, truth: Truth<'_>) {
        trace!(truth.now, "node {}: history {} of {}", self.node, chunk.sequence.0, binding.stream);
        assert!(self.plan.history, "history comes unasked");
        let journal = &truth.suppliers[truth.streams[&binding.stream]].journal;
        let (record, _) = record::split(&chunk.bytes).expect("a whole record");
        let track = self.track(binding.stream, truth);
        track.recap.note_event(journal, chunk.sequence.0, record.payload, track.unknown_after.len());
    }

    pub fn note_mark(&mut self, stream: StreamId, whole: bool, truth: Truth<'_>) {
        trace!(truth.now, "node {}: the history of {stream} ends, whole: {whole}", self.node);
        let track = self.track(stream, truth);
        track.recap.note_mark(whole, track.unknown_after.len(), truth.now);
    }

    pub fn note_reply(&mut self, CallId { stream, sequence }: CallId, truth: Truth<'_>) {
        self.track(stream, truth).replies.insert(sequence.0, truth.now);
    }

    /// A member has finished with what it took.
    pub fn let_go(&mut self, now: Moment) {
        for (index, sequence) in self.in_hand.drain(..) {
            self.tracks.entry(index).or_default().hands.entry(sequence).and_modify(|time| time.end = now);
        }
    }

    pub fn note_loss(&mut self, loss: &Loss, truth: Truth<'_>) {
        let index = self.supplier(loss.source.0, truth);
        let track = self.tracks.entry(index).or_default();
        assert!(loss.range.end <= truth.suppliers[index].journal.end(), "more than was sent: {loss}");
        track.unknown_after.extend(loss.unknown_after());
        for sequence in loss.range() {
            track.set(sequence, Fate::Lost);
            if self.plan.order == Order::Fifo && !self.plan.conflate {
                track.advance(0, sequence);
            }
        }
        self.losses.push(loss.clone());
    }
}

/// The events that a consumer's order ranks equally, or `None` for one that may come at any point.
fn lane(plan: &ConsumerPlan, Entry { event, unit, .. }: &Entry) -> Option<i16> {
    match plan.order {
        _ if plan.conflate || event.delay.is_some() => None,
        Order::Fifo => Some(0),
        Order::Priority => (unit.end - unit.start == 1).then(|| event.priority.unwrap_or(0)),
        Order::Deadline => event.lifetime.is_none().then_some(0),
    }
}

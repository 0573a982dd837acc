//! The consumers of one received stream, and their filters, each of which is evaluated once.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, StreamId, Time, record};

use super::gate::{Gate, Share};
use crate::event::{Layout, Marks};
use crate::filter::{Facts, Filter, Program, Verdict};
use crate::ids::Seat;
use crate::inbox::{Effects, Inbox, Screen};

/// A member says how far it has got no more often than the first, and while it is busy as often as the second.
const REPORT_AT_MOST_EVERY: Duration = Duration::from_millis(1);
const REPORT_EVERY: Duration = Duration::from_millis(20);

/// One filter, for however many consumers have it.
#[derive(Debug)]
struct Sieve {
    filter: Filter,
    /// By tag.
    programs: Vec<Program>,
    /// On the events of the chunks that are being delivered.
    verdicts: Vec<Verdict>,
}

#[derive(Debug)]
struct Tap {
    inbox: Arc<Inbox>,
    /// Its filters, each with the sequence from which it holds and its sieve. The first holds now.
    filters: Vec<(Sequence, Filter, Option<usize>)>,
    gate: Option<Box<Gate>>,
}

impl Tap {
    fn awaits_history(&self) -> bool {
        self.gate.as_ref().is_some_and(|gate| gate.share.is_none() && !gate.is_open)
    }
}

#[derive(Debug)]
pub(super) struct Taps {
    stream: StreamId,
    subject: Arc<str>,
    taps: Vec<Tap>,
    /// Keep events for the members and responders whose offer may be on its way.
    early: Vec<Gate>,
    /// How many gates there are, of both kinds.
    gates: usize,
    sieves: Vec<Sieve>,
    /// For each chunk that is being delivered, its first sequence and the place of its first verdict.
    places: Vec<(Sequence, usize)>,
}

impl Taps {
    pub fn new(stream: StreamId, subject: Arc<str>) -> Self {
        Self {
            stream,
            subject,
            taps: Vec::new(),
            early: Vec::new(),
            gates: 0,
            sieves: Vec::new(),
            places: Vec::new(),
        }
    }

    pub fn inboxes(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        self.taps.iter().map(|tap| &tap.inbox)
    }

    pub fn is_empty(&self) -> bool {
        self.taps.is_empty()
    }

    pub fn add(&mut self, inbox: Arc<Inbox>, filter: Filter, start: Sequence) {
        let (mut gate, early) = (Box::new(Gate::new(&inbox, start)), self.stop_expecting(inbox.id.seat));
        let is_needed = !gate.is_open || early.is_some();
        early.into_iter().for_each(|mut early| gate.inherit(&mut early));
        self.taps.push(Tap {
            gate: is_needed.then_some(gate),
            inbox,
            filters: vec![(Sequence::FIRST, filter, None)],
        });
        self.share_sieves();
    }

    pub fn remove(&mut self, seat: Seat) -> Option<Arc<Inbox>> {
        let tap = self.taps.remove(self.taps.iter().position(|tap| tap.inbox.id.seat == seat)?);
        self.share_sieves();
        Some(tap.inbox)
    }

    /// Gives a consumer `filter` from the event `from` on, unless that is its latest already.
    pub fn switch(&mut self, seat: Seat, from: Sequence, filter: &Filter) {
        let Some(tap) = self.taps.iter_mut().find(|tap| tap.inbox.id.seat == seat) else { return };
        if tap.filters.last().is_none_or(|(_, latest, _)| latest != filter) {
            // One that would never have applied is dropped, which also bounds the list.
            tap.filters.truncate(1 + tap.filters[1..].partition_point(|(since, ..)| *since < from));
            tap.filters.push((from, filter.clone(), None));
            self.share_sieves();
        }
    }

    fn share_sieves(&mut self) {
        self.gates = self.early.len() + self.taps.iter().filter(|tap| tap.gate.is_some()).count();
        let mut old = std::mem::take(&mut self.sieves);
        for (_, filter, sieve) in self.taps.iter_mut().flat_map(|tap| &mut tap.filters) {
            *sieve = (!filter.is_all()).then(|| {
                self.sieves.iter().position(|sieve| sieve.filter == *filter).unwrap_or_else(|| {
                    let kept =
                        old.iter().position(|sieve| sieve.filter == *filter).map(|at| old.swap_remove(at));
                    let new = || Sieve { filter: filter.clone(), programs: Vec::new(), verdicts: Vec::new() };
                    self.sieves.push(kept.unwrap_or_else(new));
                    self.sieves.len() - 1
                })
            });
        }
    }

    fn sift(&mut self, chunks: &[Chunk], layouts: &[Layout], now: Now) {
        self.places.clear();
        for sieve in &mut self.sieves {
            sieve.verdicts.clear();
            let compiled = sieve.programs.len();
            sieve.programs.extend(layouts[compiled..].iter().map(|layout| sieve.filter.compile(layout)));
        }
        let mut place = 0;
        for chunk in chunks {
            self.places.push((chunk.sequence, place));
            place += chunk.count as usize;
            let mut rest = &chunk.bytes[..];
            for sequence in
                (chunk.sequence.0..chunk.end().0).take(if self.sieves.is_empty() { 0 } else { usize::MAX })
            {
                let Some((record, after)) = record::split(rest) else { break };
                let (tag, payload) = (usize::from(record.header.tag), record.payload);
                let Some(layout) = layouts.get(tag) else { break };
                rest = after;
                let priority =
                    Marks::read(record.extensions).priority.unwrap_or_else(|| layout.priority(payload));
                let facts = Facts {
                    subject: &self.subject,
                    source: self.stream,
                    sequence,
                    priority,
                    sent: chunk.sent,
                    now: now.wall,
                    record: None,
                };
                self.sieves
                    .iter_mut()
                    .for_each(|sieve| sieve.verdicts.push(sieve.programs[tag].eval(payload, &facts)));
            }
            // What cannot be read goes on to be counted as invalid.
            self.sieves.iter_mut().for_each(|sieve| sieve.verdicts.resize(place, Verdict::Match));
        }
    }

    /// Hands `chunks` to every consumer, and leaves none. Returns whether any consumer is backed up.
    #[inline]
    pub fn push(
        &mut self,
        chunks: &mut Vec<Chunk>,
        reached: Sequence,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        if self.gates == 0 {
            return self.feed(None, chunks, reached, layouts, now, effects);
        }
        self.taps.iter_mut().flat_map(|tap| &mut tap.gate).for_each(|gate| gate.park(chunks));
        self.early.iter_mut().for_each(|gate| gate.park(chunks));
        let mut backed_up = self.gates < self.early.len() + self.taps.len()
            && self.feed(None, chunks, reached, layouts, now, effects);
        chunks.clear();
        for index in 0..self.taps.len() {
            let Some(gate) = &mut self.taps[index].gate else { continue };
            let reached = gate.pass(reached, chunks);
            backed_up |= self.feed(Some(index), chunks, reached, layouts, now, effects);
            self.gates -= usize::from(
                self.taps[index].gate.take_if(|gate| gate.share.is_none() && gate.is_open).is_some(),
            );
        }
        backed_up
    }

    /// Hands `chunks` to the tap at `gated`, or else to all that have no gate.
    #[inline]
    fn feed(
        &mut self,
        gated: Option<usize>,
        chunks: &mut Vec<Chunk>,
        reached: Sequence,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) -> bool {
        if !self.sieves.is_empty() || gated.is_some() {
            self.sift(chunks, layouts, now);
        }
        let (mut backed_up, mut switched) = (false, false);
        let last = gated.unwrap_or(self.taps.len().wrapping_sub(1));
        for (index, Tap { inbox, filters, gate }) in self.taps.iter_mut().enumerate() {
            if gated.map_or(gate.is_some(), |gated| gated != index) {
                continue;
            }
            let owned = gate.as_ref().filter(|gate| gate.share.is_some()).map(|gate| &gate.owned);
            // Events are asked for in order, so the search for their chunk goes on from the last one.
            let cursor = std::cell::Cell::new(0);
            let verdict = |sequence: Sequence| {
                while self.places.get(cursor.get() + 1).is_some_and(|(first, _)| *first <= sequence) {
                    cursor.set(cursor.get() + 1);
                }
                let (first, place) = self.places[cursor.get()];
                let sieve =
                    filters.iter().rfind(|(from, ..)| *from <= sequence).and_then(|(.., sieve)| *sieve);
                let place = place + sequence.since(first) as usize;
                match sieve.map_or(Verdict::Match, |sieve| self.sieves[sieve].verdicts[place]) {
                    Verdict::Match if owned.is_some_and(|owned| !owned[place]) => Verdict::OtherMember,
                    verdict => verdict,
                }
            };
            let screens = owned.is_some() || filters.iter().any(|(.., sieve)| sieve.is_some());
            let screen = screens.then_some::<Screen<'_>>(&verdict);
            backed_up |= if index == last {
                inbox.push(self.stream, (chunks.drain(..), reached), screen, now, effects)
            } else {
                inbox.push(self.stream, (chunks.iter().cloned(), reached), screen, now, effects)
            };
            while filters.get(1).is_some_and(|(from, ..)| *from <= reached) {
                filters.remove(0);
                (filters[0].0, switched) = (Sequence::FIRST, true);
            }
        }
        chunks.clear();
        if switched {
            self.share_sieves();
        }
        backed_up
    }
}

/// The taps that have gates.
impl Taps {
    fn gated(&self) -> impl Iterator<Item = &Gate> {
        self.taps[..if self.gates == 0 { 0 } else { self.taps.len() }]
            .iter()
            .filter_map(|tap| tap.gate.as_deref())
    }

    #[inline]
    pub fn has_gates(&self) -> bool {
        self.gates > 0
    }

    /// Whether some consumer still waits for history, or for events to be released.
    pub fn is_holding(&self) -> bool {
        self.gated().any(Gate::is_holding)
    }

    /// Those whose room counts. One that waits for history holds nobody back meanwhile.
    pub fn granting(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        self.taps.iter().filter(|tap| !tap.awaits_history()).map(|tap| &tap.inbox)
    }

    /// Keeps the events from `since` on for a consumer, if the supplier counts on it from the moment of its
    /// offer. Events can overtake that offer.
    pub fn expect(&mut self, inbox: &Arc<Inbox>, since: Sequence) {
        if inbox.demand.is_counted_on() && inbox.demand.matches(&self.subject) {
            self.early.push(Gate::new(inbox, since));
            self.gates += 1;
        }
    }

    /// From where events have been kept for a consumer that is expected.
    pub fn kept_since(&self, seat: Seat) -> Option<Sequence> {
        self.early.iter().find(|gate| gate.seat() == seat).map(|gate| gate.passed)
    }

    pub fn stop_expecting(&mut self, seat: Seat) -> Option<Gate> {
        let at = self.early.iter().position(|gate| gate.seat() == seat)?;
        self.gates -= 1;
        Some(self.early.swap_remove(at))
    }

    /// The stream has ended, so nothing more will open them.
    pub fn open_gates(&mut self, effects: &mut Effects) {
        for tap in &mut self.taps {
            if tap.awaits_history() {
                // The size of a history that never began is not known.
                tap.inbox.end_history(self.stream, 1, effects);
            }
            tap.gate.iter_mut().for_each(|gate| gate.is_open = true);
        }
    }

    /// Holds a recorder's events from `start` on until it has had history. Says whether it was not waiting already.
    pub fn await_history(&mut self, seat: Seat, start: Sequence) -> bool {
        let Some(tap) = self.taps.iter_mut().find(|tap| tap.inbox.id.seat == seat && tap.gate.is_none())
        else {
            return false;
        };
        tap.gate.insert(Box::new(Gate::new(&tap.inbox, start))).is_open = false;
        tap.inbox.count(|stats| stats.catching_up += 1);
        self.gates += 1;
        true
    }

    pub fn awaits_history(&self, seat: Seat) -> bool {
        self.taps.iter().any(|tap| tap.inbox.id.seat == seat && tap.awaits_history())
    }

    /// Gives a consumer those of `events` that pass its filter.
    pub fn add_history(
        &mut self,
        seat: Seat,
        events: impl Iterator<Item = Chunk>,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) {
        let events: Vec<_> = events.collect();
        self.sift(&events, layouts, now);
        for tap in self.taps.iter().filter(|tap| tap.inbox.id.seat == seat) {
            let verdicts = tap.filters.last().and_then(|(.., sieve)| Some(&self.sieves[(*sieve)?].verdicts));
            let wanted = events
                .iter()
                .enumerate()
                .filter(|(at, _)| verdicts.is_none_or(|verdicts| verdicts[*at] == Verdict::Match));
            tap.inbox.add_history(self.stream, wanted.map(|(_, event)| event.clone()), now, effects);
        }
    }

    /// Lets a consumer's live events follow its history, with the next push.
    pub fn end_history(&mut self, seat: Seat, missing: u64, effects: &mut Effects) {
        for tap in self.taps.iter_mut().filter(|tap| tap.inbox.id.seat == seat && tap.awaits_history()) {
            tap.inbox.end_history(self.stream, missing, effects);
            tap.gate.iter_mut().for_each(|gate| gate.is_open = true);
        }
    }

    pub fn share(&mut self, seat: Seat) -> Option<&mut Share> {
        self.taps.iter_mut().find(|tap| tap.inbox.id.seat == seat)?.gate.as_mut()?.share.as_mut()
    }

    /// Whether a member that is leaving has had all of its events of this stream.
    pub fn has_all_for(&self, seat: Seat) -> bool {
        self.taps.iter().filter(|tap| tap.inbox.id.seat == seat).all(|tap| {
            let until = tap.gate.as_ref().and_then(|gate| gate.share.as_ref()?.until);
            until.is_some_and(|until| tap.inbox.has_all_before(self.stream, until))
        })
    }

    /// Calls `report` for the members that have handled more, and returns when to call again.
    #[inline]
    pub fn report_handled(&mut self, now: Time, mut report: impl FnMut(Seat, Sequence)) -> Time {
        let mut again = Time::NEVER;
        for Tap { inbox, gate, .. } in self.taps.iter_mut().filter(|_| self.gates > 0) {
            let Some(share) = gate.as_mut().and_then(|gate| gate.share.as_mut()) else { continue };
            let Some((handled, is_busy)) = inbox.handled(self.stream) else { continue };
            if handled > share.reported && now < share.quiet_until {
                again = again.min(share.quiet_until);
            } else if handled > share.reported {
                (share.reported, share.quiet_until) = (handled, now + REPORT_AT_MOST_EVERY);
                report(inbox.id.seat, handled);
            }
            again = again.min(if is_busy { now + REPORT_EVERY } else { Time::NEVER });
        }
        again
    }
}

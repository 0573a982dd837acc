//! The consumers of one received stream, and their filters, each of which is evaluated once.

mod gated;

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, StreamId, record};

use super::gate::Gate;
use crate::base::ids::ConsumerIndex;
use crate::data::Layout;
use crate::event::Extensions;
use crate::filter::{Filter, FilterContext, Program, Verdict};
use crate::queue::{ConsumerQueue, Delivery, Effects, Verdicts};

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
    queue: Arc<ConsumerQueue>,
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

    pub fn inboxes(&self) -> impl Iterator<Item = &Arc<ConsumerQueue>> {
        self.taps.iter().map(|tap| &tap.queue)
    }

    pub fn is_empty(&self) -> bool {
        self.taps.is_empty()
    }

    pub fn add(&mut self, queue: Arc<ConsumerQueue>, filter: Filter, start: Sequence) {
        let (mut gate, early) = (Box::new(Gate::new(&queue, start)), self.stop_expecting(queue.id.index));
        let is_needed = !gate.is_open || early.is_some();
        early.into_iter().for_each(|mut early| gate.inherit(&mut early));
        self.taps.push(Tap {
            gate: is_needed.then_some(gate),
            queue,
            filters: vec![(Sequence::FIRST, filter, None)],
        });
        self.share_sieves();
    }

    pub fn remove(&mut self, index: ConsumerIndex) -> Option<Arc<ConsumerQueue>> {
        let tap = self.taps.remove(self.taps.iter().position(|tap| tap.queue.id.index == index)?);
        self.share_sieves();
        Some(tap.queue)
    }

    /// Gives a consumer `filter` from the event `from` on, unless that is its latest already.
    pub fn switch(&mut self, index: ConsumerIndex, from: Sequence, filter: &Filter) {
        let Some(tap) = self.taps.iter_mut().find(|tap| tap.queue.id.index == index) else { return };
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
                    Extensions::read(record.extensions).priority.unwrap_or_else(|| layout.priority(payload));
                let facts = FilterContext {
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
        for (index, Tap { queue, filters, gate }) in self.taps.iter_mut().enumerate() {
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
            let screen = screens.then_some::<Verdicts<'_>>(&verdict);
            backed_up |= if index == last {
                queue.push(
                    self.stream,
                    Delivery { chunks: chunks.drain(..), reached, verdicts: screen },
                    now,
                    effects,
                )
            } else {
                queue.push(
                    self.stream,
                    Delivery { chunks: chunks.iter().cloned(), reached, verdicts: screen },
                    now,
                    effects,
                )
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

//! The consumers of one received stream, and their filters, each of which is evaluated once.

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, StreamId, record};

use crate::event::{Layout, Marks};
use crate::filter::{Facts, Filter, Program, Verdict};
use crate::ids::Seat;
use crate::inbox::{Effects, Inbox, Screen};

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
}

#[derive(Debug)]
pub(super) struct Taps {
    stream: StreamId,
    subject: Arc<str>,
    taps: Vec<Tap>,
    sieves: Vec<Sieve>,
    /// For each chunk that is being delivered, its first sequence and the place of its first verdict.
    places: Vec<(Sequence, usize)>,
}

impl Taps {
    pub fn new(stream: StreamId, subject: Arc<str>) -> Self {
        Self { stream, subject, taps: Vec::new(), sieves: Vec::new(), places: Vec::new() }
    }

    pub fn inboxes(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        self.taps.iter().map(|tap| &tap.inbox)
    }

    pub fn is_empty(&self) -> bool {
        self.taps.is_empty()
    }

    pub fn add(&mut self, inbox: Arc<Inbox>, filter: Filter) {
        self.taps.push(Tap { inbox, filters: vec![(Sequence::FIRST, filter, None)] });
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
            for sequence in chunk.sequence.0..chunk.end().0 {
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
        if !self.sieves.is_empty() {
            self.sift(chunks, layouts, now);
        }
        let (mut backed_up, mut switched) = (false, false);
        let last = self.taps.len().wrapping_sub(1);
        for (index, Tap { inbox, filters }) in self.taps.iter_mut().enumerate() {
            // Events are asked for in order, so the search for their chunk goes on from the last one.
            let cursor = std::cell::Cell::new(0);
            let verdict = |sequence: Sequence| {
                while self.places.get(cursor.get() + 1).is_some_and(|(first, _)| *first <= sequence) {
                    cursor.set(cursor.get() + 1);
                }
                let (first, place) = self.places[cursor.get()];
                let sieve =
                    filters.iter().rfind(|(from, ..)| *from <= sequence).and_then(|(.., sieve)| *sieve);
                sieve.map_or(Verdict::Match, |sieve| {
                    self.sieves[sieve].verdicts[place + sequence.since(first) as usize]
                })
            };
            let screen = filters.iter().any(|(.., sieve)| sieve.is_some()).then_some::<Screen<'_>>(&verdict);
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

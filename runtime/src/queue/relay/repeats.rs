//! Remembers which relayed events a consumer has had, or has been told are lost, in bounded memory.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use crate::base::ids::SupplierId;
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::event::Renaming;

/// The most other series of an origin that are searched for an event. A peer chooses how many there are.
const MAX_SIBLINGS: usize = 64;

/// Events that are numbered together: those of one original supplier, as they come on one subject or pattern.
/// A pattern's events share a series whatever their subjects, so that consecutive ones take one range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    pub source: SupplierId,
    /// For a relay's consumer, the number of networks crossed.
    pub hops: usize,
    /// A hash of the subject or pattern of the last relay's supplier.
    pub path: u64,
    pub renaming: Renaming,
}

/// Another series of the same origin, as one series sees it.
#[derive(Debug)]
pub(super) struct Sibling<'a> {
    /// The subject or pattern that the other series comes on.
    pattern: &'a Pattern,
    /// Whether relays have renamed the events of both series in the same way.
    pub is_named_alike: bool,
}

impl Sibling<'_> {
    /// Whether the other series' copies of events can be on `subjects`, which is a subject or a pattern.
    ///
    /// A renamed subject may lie inside the other series' pattern and still not be that of its copy. Only a
    /// series on one subject leaves no doubt.
    pub fn may_have_brought(&self, subjects: &str) -> bool {
        if self.is_named_alike { self.pattern.overlaps(subjects) } else { self.is_only_on(subjects) }
    }

    fn is_only_on(&self, subject: &str) -> bool {
        self.pattern.is_literal() && self.pattern.as_str() == subject
    }
}

/// A set of sequences. It maps the start of each range to its end, and no two ranges touch.
#[derive(Debug, Default)]
struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    fn contains(&self, sequence: u64) -> bool {
        self.0.range(..=sequence).next_back().is_some_and(|(_, end)| sequence < *end)
    }

    fn insert(&mut self, Range { start, mut end }: Range<u64>) {
        // Absorbs the ranges that touch the new one, from the last to the first.
        while let Some((&other_start, other_end)) = self.0.range_mut(..=end).next_back()
            && *other_end >= start
        {
            end = end.max(*other_end);
            if other_start <= start {
                *other_end = end;
                return;
            }
            self.0.remove(&other_start);
        }
        self.0.insert(start, end);
    }

    /// The parts of `range` that are not in the set.
    fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let before = self.0.range(..range.start).next_back();
        let mut next = before.map_or(range.start, |(_, end)| range.start.max(*end));
        let mut gaps = Vec::new();
        for (&start, &end) in self.0.range(range.clone()) {
            if next < start {
                gaps.push(next..start);
            }
            next = end;
        }
        if next < range.end {
            gaps.push(next..range.end);
        }
        gaps
    }

    fn forget_older_half(&mut self) {
        for _ in 0..self.0.len().div_ceil(2) {
            self.0.pop_first();
        }
    }
}

/// What is known of one series.
#[derive(Debug, Default)]
struct Memory {
    /// The subject or pattern that the series comes on.
    pattern: Option<Pattern>,
    had: RangeSet,
    lost: RangeSet,
    /// The first sequence that was unknown when the origin was last said to have vanished.
    vanished_at: Option<u64>,
    /// The value of [`Repeats::changes`] when this last changed.
    last_change: u64,
}

impl Memory {
    fn ranges(&self) -> usize {
        self.had.0.len() + self.lost.0.len()
    }

    /// The parts of a lost `range` that have neither come nor been reported.
    fn unknown_parts(&self, range: Range<u64>) -> Vec<Range<u64>> {
        if range.is_empty() {
            return if self.vanished_at == Some(range.start) { Vec::new() } else { vec![range] };
        }
        self.lost.gaps(range).into_iter().flat_map(|gap| self.had.gaps(gap)).collect()
    }

    fn lose(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let news = self.unknown_parts(range.clone());
        if range.is_empty() {
            self.vanished_at = Some(range.start);
        } else {
            self.lost.insert(range);
        }
        news
    }
}

/// The memory of every series. A series whose events all come takes one range, however many they are.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    series: BTreeMap<Series, Memory>,
    /// The number of ranges in all series.
    ranges: usize,
    /// Counts the changes, to tell which series has been quiet longest.
    changes: u64,
    /// How many ranges the limits have pushed out.
    forgotten: u64,
}

impl Repeats {
    pub fn forgotten(&self) -> u64 {
        self.forgotten
    }

    pub fn has(&self, series: Series, sequence: u64) -> bool {
        self.series.get(&series).is_some_and(|memory| memory.had.contains(sequence))
    }

    /// How many of the events with these `sequences` have come in `series`.
    pub fn count(&self, series: Series, sequences: RangeInclusive<u64>) -> u64 {
        let Some(memory) = self.series.get(&series) else { return 0 };
        let range = *sequences.start()..sequences.end().saturating_add(1);
        let missing: u64 = memory.had.gaps(range.clone()).iter().map(|gap| gap.end - gap.start).sum();
        range.end - range.start - missing
    }

    /// The other series than `series` in which the event has come. Relays that forward different parts of one
    /// supplier's pattern can each bring a copy.
    pub fn others_with(&self, series: Series, sequence: u64) -> impl Iterator<Item = Sibling<'_>> {
        let with_event = self.siblings(series).filter(move |(_, memory)| memory.had.contains(sequence));
        with_event.map(|(sibling, _)| sibling)
    }

    /// The other series that have the same origin as `series`.
    fn siblings(&self, series: Series) -> impl Iterator<Item = (Sibling<'_>, &Memory)> {
        let first = Series { path: 0, renaming: Renaming::MIN, ..series };
        let last = Series { path: u64::MAX, renaming: Renaming::MAX, ..series };
        let others = self.series.range(first..=last).filter(move |(other, _)| **other != series);
        others.take(MAX_SIBLINGS).filter_map(move |(other, memory)| {
            let is_named_alike = other.renaming == series.renaming;
            Some((Sibling { pattern: memory.pattern.as_ref()?, is_named_alike }, memory))
        })
    }

    /// Notes that an event has come in `series`, which is on the subject or pattern `offered`.
    pub fn add(&mut self, series: Series, offered: &str, sequence: u64) {
        // No supplier gives an event the sequence 0, and a range cannot hold the largest number.
        if sequence != 0 && sequence != u64::MAX {
            self.change(series, offered, |memory| memory.had.insert(sequence..sequence + 1));
        }
    }

    /// Notes a loss, and returns the parts of it that have neither come nor been reported. An empty range
    /// says that the origin has vanished.
    pub fn lose(&mut self, series: Series, offered: &str, range: Range<u64>) -> Vec<Range<u64>> {
        let mut news = self.change(series, offered, |memory| memory.lose(range));
        for (sibling, memory) in self.siblings(series) {
            if sibling.may_have_brought(offered) {
                news = news.into_iter().flat_map(|range| memory.unknown_parts(range)).collect();
            }
        }
        news
    }

    /// Changes the memory of `series`, and keeps the whole within its limits.
    fn change<T>(&mut self, series: Series, offered: &str, change: impl FnOnce(&mut Memory) -> T) -> T {
        self.changes += 1;
        let memory = self
            .series
            .entry(series)
            .or_insert_with(|| Memory { pattern: Pattern::parse_exact(offered).ok(), ..Memory::default() });
        memory.last_change = self.changes;
        self.ranges -= memory.ranges();
        let result = change(memory);
        self.ranges += memory.ranges();
        if self.series.len() > limits::ORIGINS || self.ranges > limits::ORIGIN_RUNS {
            self.forget();
        }
        result
    }

    /// Frees much at once, so that it is rarely needed: the quietest quarter of too many series, or else the
    /// older ranges of the most scattered series.
    #[cold]
    fn forget(&mut self) {
        if self.series.len() > limits::ORIGINS {
            let mut last_changes: Vec<_> = self.series.values().map(|memory| memory.last_change).collect();
            let (_, &mut oldest_kept, _) = last_changes.select_nth_unstable(limits::ORIGINS / 4);
            self.series.retain(|_, memory| memory.last_change >= oldest_kept);
        } else {
            let average = self.ranges / self.series.len();
            for memory in self.series.values_mut().filter(|memory| memory.ranges() > average / 2) {
                memory.had.forget_older_half();
                memory.lost.forget_older_half();
            }
        }
        let remaining: usize = self.series.values().map(Memory::ranges).sum();
        self.forgotten += (self.ranges - remaining) as u64;
        self.ranges = remaining;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn series(source: u64) -> Series {
        Series { source: source.into(), hops: 0, path: 0, renaming: Renaming::default() }
    }

    #[test]
    fn it_agrees_with_plain_sets_of_what_came_and_what_was_reported() {
        for seed in 0..200 {
            let (mut random, mut repeats) = (fastrand::Rng::with_seed(seed), Repeats::default());
            let (mut had, mut lost) = (BTreeSet::new(), BTreeSet::new());
            for _ in 0..100 {
                let start = random.u64(1..120);
                if random.u8(..5) == 0 {
                    let range = start..start + random.u64(1..15);
                    let news: Vec<_> =
                        range.clone().filter(|at| lost.insert(*at) && !had.contains(at)).collect();
                    assert_eq!(
                        Vec::from_iter(repeats.lose(series(1), "a", range).into_iter().flatten()),
                        news
                    );
                } else {
                    assert_eq!(repeats.has(series(1), start), !had.insert(start), "seed {seed}");
                    repeats.add(series(1), "a", start);
                }
            }
        }
    }

    #[test]
    fn what_came_under_an_overlapping_pattern_is_found_and_is_not_lost() {
        let mut repeats = Repeats::default();
        let other_path = |path| Series { path, ..series(1) };
        repeats.add(series(1), "a.b.*", 5);
        assert!(repeats.others_with(other_path(1), 5).any(|sibling| sibling.may_have_brought("a.b.c")));
        assert_eq!(repeats.lose(other_path(1), "a.#", 4..7), [4..5, 6..7]);
        assert_eq!(repeats.lose(other_path(2), "renamed.#", 4..7).pop(), Some(4..7));
    }

    #[test]
    fn a_vanished_origin_is_reported_once() {
        let mut repeats = Repeats::default();
        assert_eq!([0, 1].map(|_| repeats.lose(series(1), "a", 5..5).len()), [1, 0]);
    }

    #[test]
    fn scattered_sequences_push_out_the_oldest_of_their_own_origin() {
        let (mut repeats, count) = (Repeats::default(), limits::ORIGIN_RUNS as u64 + 10);
        for sequence in 1..=1000 {
            repeats.add(series(1), "a", sequence);
        }
        for sequence in 1..=count {
            repeats.add(series(2), "a", 2 * sequence);
        }
        assert!(repeats.ranges <= limits::ORIGIN_RUNS);
        assert_eq!(repeats.forgotten + repeats.ranges as u64, count + 1);
        assert!(repeats.has(series(1), 1) && repeats.has(series(2), 2 * count) && !repeats.has(series(2), 2));
    }

    #[test]
    fn a_flood_of_origins_pushes_out_those_that_have_been_quiet_longest() {
        let mut repeats = Repeats::default();
        for source in 1..2 * limits::ORIGINS as u64 {
            repeats.add(series(source), "a", 1);
            repeats.add(series(0), "a", source);
            assert!(repeats.series.len() <= limits::ORIGINS);
        }
        assert!(repeats.has(series(0), 1) && !repeats.has(series(1), 1) && repeats.forgotten > 0);
    }
}

//! Remembers which relayed events a consumer has had, or has been told are lost.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{SupplierId, limits};

/// The events that are numbered together: those of one origin, as they come on one subject.
pub(super) type Series = (SupplierId, u64);

/// A set of sequences, as the starts and ends of runs that do not touch.
#[derive(Debug, Default)]
struct Runs(BTreeMap<u64, u64>);

impl Runs {
    fn contains(&self, sequence: u64) -> bool {
        self.0.range(..=sequence).next_back().is_some_and(|(_, end)| sequence < *end)
    }

    fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&first, last)) =
            self.0.range_mut(..=end).next_back().filter(|(_, last)| **last >= start)
        {
            end = end.max(*last);
            if first <= start {
                *last = end;
                return;
            }
            start = start.min(first);
            self.0.remove(&first);
        }
        self.0.insert(start, end);
    }

    /// The parts of `range` that are not in the set.
    fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let before = self.0.range(..range.start).next_back();
        let mut next = before.map_or(range.start, |(_, end)| range.start.max(*end));
        let runs = self.0.range(range.clone()).map(|(start, end)| (*start, *end));
        runs.chain([(range.end, range.end)])
            .map(move |(start, end)| std::mem::replace(&mut next, end)..start)
            .filter(|gap| !gap.is_empty())
    }

    fn forget_older_half(&mut self) {
        (0..self.0.len().div_ceil(2)).for_each(|_| _ = self.0.pop_first());
    }
}

#[derive(Debug, Default)]
struct Memory {
    had: Runs,
    lost: Runs,
    /// The first sequence that was unknown when the origin was last said to have vanished.
    vanished: Option<u64>,
    used: u64,
}

impl Memory {
    fn runs(&self) -> usize {
        self.had.0.len() + self.lost.0.len()
    }
}

/// An origin whose events all come takes one run, however many they are.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    series: BTreeMap<Series, Memory>,
    runs: usize,
    clock: u64,
    /// How many runs the limits have pushed out.
    pub forgotten: u64,
}

impl Repeats {
    pub fn has(&self, series: Series, sequence: u64) -> bool {
        self.series.get(&series).is_some_and(|memory| memory.had.contains(sequence))
    }

    pub fn add(&mut self, series: Series, sequence: u64) {
        if sequence != 0 && sequence != u64::MAX {
            self.change(series, |memory| memory.had.insert(sequence..sequence + 1));
        }
    }

    /// The parts of a loss that have neither come nor been reported. An empty range is a vanished origin.
    pub fn lose(&mut self, series: Series, range: Range<u64>) -> Vec<Range<u64>> {
        self.change(series, |Memory { had, lost, vanished, .. }| {
            if range.is_empty() {
                return Vec::from_iter((vanished.replace(range.start) != Some(range.start)).then_some(range));
            }
            let news = lost.gaps(range.clone()).flat_map(|gap| had.gaps(gap)).collect();
            lost.insert(range);
            news
        })
    }

    fn change<T>(&mut self, series: Series, change: impl FnOnce(&mut Memory) -> T) -> T {
        self.clock += 1;
        let memory = self.series.entry(series).or_default();
        self.runs -= memory.runs();
        let result = change(memory);
        (memory.used, self.runs) = (self.clock, self.runs + memory.runs());
        if self.series.len() > limits::ORIGINS || self.runs > limits::ORIGIN_RUNS {
            self.forget();
        }
        result
    }

    /// Frees much at once, so that it is rarely needed.
    #[cold]
    fn forget(&mut self) {
        if self.series.len() > limits::ORIGINS {
            let mut uses: Vec<_> = self.series.values().map(|memory| memory.used).collect();
            let oldest = *uses.select_nth_unstable(limits::ORIGINS / 4).1;
            self.series.retain(|_, memory| memory.used >= oldest);
        } else {
            let average = self.runs / self.series.len();
            for memory in self.series.values_mut().filter(|memory| memory.runs() > average / 2) {
                memory.had.forget_older_half();
                memory.lost.forget_older_half();
            }
        }
        let left = self.series.values().map(Memory::runs).sum();
        self.forgotten += (std::mem::replace(&mut self.runs, left) - left) as u64;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn series(source: u64) -> Series {
        (source.into(), 0)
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
                    assert_eq!(Vec::from_iter(repeats.lose(series(1), range).into_iter().flatten()), news);
                } else {
                    assert_eq!(repeats.has(series(1), start), !had.insert(start), "seed {seed}");
                    repeats.add(series(1), start);
                }
            }
        }
    }

    #[test]
    fn a_vanished_origin_is_reported_once() {
        let mut repeats = Repeats::default();
        assert_eq!([0, 1].map(|_| repeats.lose(series(1), 5..5).len()), [1, 0]);
    }

    #[test]
    fn scattered_sequences_push_out_the_oldest_of_their_own_origin() {
        let (mut repeats, count) = (Repeats::default(), limits::ORIGIN_RUNS as u64 + 10);
        (1..=1000).for_each(|sequence| repeats.add(series(1), sequence));
        (1..=count).for_each(|sequence| repeats.add(series(2), 2 * sequence));
        assert!(repeats.runs <= limits::ORIGIN_RUNS);
        assert_eq!(repeats.forgotten + repeats.runs as u64, count + 1);
        assert!(repeats.has(series(1), 1) && repeats.has(series(2), 2 * count) && !repeats.has(series(2), 2));
    }

    #[test]
    fn a_flood_of_origins_pushes_out_those_that_have_been_quiet_longest() {
        let mut repeats = Repeats::default();
        for source in 1..2 * limits::ORIGINS as u64 {
            repeats.add(series(source), 1);
            repeats.add(series(0), source);
            assert!(repeats.series.len() <= limits::ORIGINS);
        }
        assert!(repeats.has(series(0), 1) && !repeats.has(series(1), 1) && repeats.forgotten > 0);
    }
}

//! Plays the seeds that `FANFARE_SEEDS` names, as `17` or `0..10000`, or else a fixed set.

use std::ops::Range;
use std::panic::catch_unwind;

use crate::simulator::scenario::{self, Summary};

const DEFAULT_SEEDS: Range<u64> = 0..150;

/// A seed for each fault that only a long run of seeds has found.
const SEEDS_THAT_HAVE_FAILED: &[u64] = &[
    517, 645, 3205, 3253, 3420, 3805, 6353, 6766, 9012, 49, 1242, 1903, 4520, 4744, 5167, 5638, 5983, 6246,
    11541, 13999, 15657, 17595, 20024, 20887, 22571, 22737, 26315, 28549, 35835, 38833, 7368, 14682, 19167,
    23800, 28626, 36480, 60496, 74003, 84934, 88920, 90999, 23560, 85291,
];

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("FANFARE_SEEDS").ok()?;
    let number =
        |text: &str| text.parse::<u64>().expect("FANFARE_SEEDS is a seed or a range, such as 0..10000");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn every_seed_keeps_the_promises() {
    let mut total = Summary::default();
    let mut failed = Vec::new();
    let seeds = chosen_seeds().unwrap_or(DEFAULT_SEEDS);
    for seed in seeds.clone() {
        let Ok(run) = catch_unwind(|| scenario::run(seed)) else {
            eprintln!(
                "seed {seed} failed. Replay it with:\n  FANFARE_SEEDS={seed} FANFARE_TRACE=1 \
                 cargo test -p fanfare --lib every_seed -- --nocapture"
            );
            failed.push(seed);
            continue;
        };
        total = Summary {
            nodes: total.nodes.max(run.nodes),
            datagrams: total.datagrams + run.datagrams,
            dropped: total.dropped + run.dropped,
            delivered: total.delivered + run.delivered,
            lost: total.lost + run.lost,
            history_events: total.history_events + run.history_events,
            shared: total.shared + run.shared,
            replies: total.replies + run.replies,
            on_patterns: total.on_patterns + run.on_patterns,
            pattern_changes: total.pattern_changes + run.pattern_changes,
            movers: total.movers + run.movers,
            later_builds: total.later_builds + run.later_builds,
        };
    }
    println!("seeds {seeds:?}: {total:?}");
    assert!(failed.is_empty(), "{} seeds failed: {failed:?}", failed.len());
    if seeds == DEFAULT_SEEDS {
        assert!(total.dropped > 0 && total.lost > 0 && total.delivered > total.lost, "too tame: {total:?}");
        assert!(total.history_events > 0 && total.shared > 0 && total.replies > 0, "too plain: {total:?}");
        let spread = [total.on_patterns, total.pattern_changes, total.movers, total.later_builds];
        assert!(!spread.contains(&0), "too narrow: {total:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(scenario::run(seed), scenario::run(seed));
    }
}

#[test]
fn the_seeds_that_have_failed_keep_the_promises() {
    for &seed in SEEDS_THAT_HAVE_FAILED {
        println!("seed {seed}");
        scenario::run(seed);
    }
}

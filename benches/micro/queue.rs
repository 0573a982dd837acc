//! What one operation costs on a consumer's queue as the queue grows:
//! `cargo bench -p fanfare-micro --bench queue -- --warm-up-time 0.3 --measurement-time 0.5`.
//!
//! Every iteration pushes one entry and removes one, so that the queue keeps its size.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion};
use fanfare::__support::{Dropped, Load, Rank, Sorter, Time};
use fanfare::{Discard, Order};
use fastrand::Rng;

const SIZES: [u64; 3] = [1_000, 32_000, 1_000_000];

#[derive(Clone, Copy)]
struct Case {
    order: Order,
    discard: Discard,
    keys: bool,
    deadlines: bool,
}

impl Case {
    fn new(order: Order, discard: Discard) -> Self {
        let deadlines = order == Order::Deadline || discard == Discard::EarliestDeadline;
        Self { order, discard, keys: false, deadlines }
    }
}

/// A full queue, and the source of its entries.
struct Full {
    sorter: Sorter<u64>,
    case: Case,
    size: u64,
    pushed: u64,
    rng: Rng,
}

impl Full {
    fn new(case: Case, size: u64) -> Self {
        let sorter = Sorter::new(case.order, case.discard, Load { events: size, bytes: u64::MAX });
        let mut full = Self { sorter, case, size, pushed: 0, rng: Rng::with_seed(1) };
        (0..size).for_each(|key| full.push(key));
        full
    }

    fn push(&mut self, key: u64) {
        self.pushed += 1;
        // Deadlines advance, and land anywhere among those queued. The low bits make them distinct,
        // so that one entry expires at a time.
        let due = ((self.pushed + self.rng.u64(..self.size)) << 24) | (self.pushed & 0xff_ffff);
        let deadline = if self.case.deadlines { Time::ZERO + Duration::from_nanos(due) } else { Time::NEVER };
        let rank = Rank { priority: self.rng.i16(..), deadline, load: Load { events: 1, bytes: 64 } };
        let key = key.to_le_bytes();
        let key = self.case.keys.then_some(&key[..]);
        self.sorter.push(self.pushed, rank, key, Load::default(), sink).expect("there is room or a victim");
    }
}

fn sink(item: u64, why: Dropped) {
    black_box((item, why));
}

fn measure(criterion: &mut Criterion, name: &str, case: Case, operation: impl Fn(&mut Full)) {
    let mut group = criterion.benchmark_group(name);
    // The default analysis would take longer than the measurement.
    group.sample_size(20).nresamples(2_000);
    for size in SIZES {
        // Filled once for all samples, and not at all if the case is filtered out.
        let mut full = None;
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            let full = full.get_or_insert_with(|| Full::new(case, size));
            bencher.iter(|| operation(full));
        });
    }
    group.finish();
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for order in [Order::Fifo, Order::Priority, Order::Deadline] {
        measure(&mut criterion, &format!("push_pop/{order}"), Case::new(order, Discard::Never), |full| {
            black_box(full.sorter.pop());
            full.push(0);
        });
    }
    for (order, discard) in [
        (Order::Fifo, Discard::Oldest),
        (Order::Fifo, Discard::Newest),
        (Order::Priority, Discard::LowestPriority),
        (Order::Deadline, Discard::EarliestDeadline),
        (Order::Priority, Discard::EarliestDeadline),
    ] {
        measure(&mut criterion, &format!("discard/{order}/{discard}"), Case::new(order, discard), |full| {
            full.push(0)
        });
    }
    for order in [Order::Fifo, Order::Priority, Order::Deadline] {
        let case = Case { keys: true, ..Case::new(order, Discard::Never) };
        measure(&mut criterion, &format!("conflate/{order}"), case, |full| {
            let key = full.rng.u64(..full.size);
            full.push(key);
        });
    }
    for order in [Order::Fifo, Order::Priority] {
        let case = Case { deadlines: true, ..Case::new(order, Discard::Never) };
        measure(&mut criterion, &format!("expire/{order}"), case, |full| {
            full.sorter.expire(full.sorter.next_deadline(), sink);
            full.push(0);
        });
    }
    criterion.final_summary();
}

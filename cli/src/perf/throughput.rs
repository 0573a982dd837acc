//! `perf source` and `perf sink`: events a second, and one-way latency at a fixed rate.

use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use fanfare::{Fields, Node, Notice};

use super::report::{self, Latencies};
use super::{NUMBERS, Perf, PerfConsumer, PerfSupplier, Sink, Source, send, wait_for};
use crate::exit::Failure;
use crate::notices::say;
use crate::signals::{GLANCE, Stop};

const SUBJECT: &str = "fanfare.perf.data";
/// An unpaced source looks at the clock once for this many bytes.
const BYTES_PER_LOOK: usize = 64 * 1024;
/// A sleep may overrun by about this much, so a paced source stays awake for the last of a wait.
const SLEEP_SLACK: Duration = Duration::from_micros(200);

fn unix_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

pub fn source(args: &Source, node: &Node, stop: &Stop) -> Result<(), Failure> {
    let mut supplier: PerfSupplier = node.supplier(SUBJECT).open()?;
    node.settle();
    wait_for(&mut supplier, args.wait_for, stop)?;
    let padding = vec![0x55; args.size - NUMBERS];
    let (started, epoch) = (Instant::now(), unix_nanos());
    let mut number = 0;
    while !stop.requested() {
        if let Some(rate) = args.rate {
            let due = Duration::from_secs_f64(number as f64 / rate);
            if due >= args.duration {
                break;
            }
            while let Some(left) = due.checked_sub(started.elapsed()).filter(|_| !stop.requested()) {
                left.checked_sub(SLEEP_SLACK)
                    .map_or_else(thread::yield_now, |nap| thread::sleep(nap.min(GLANCE)));
            }
            send(&mut supplier, number, epoch + due.as_nanos() as u64, &padding).map_err(Failure::failed)?;
            number += 1;
        } else if started.elapsed() < args.duration {
            for _ in 0..BYTES_PER_LOOK.div_ceil(args.size) {
                send(&mut supplier, number, 0, &padding).map_err(Failure::failed)?;
                number += 1;
            }
        } else {
            break;
        }
    }
    let closed = supplier.close();
    let report = closed.as_ref().map_or_else(|error| error.report(), |report| *report);
    let fanfare::SupplierStats { datagrams, repairs, .. } = report.stats;
    say(format_args!(
        "sent {number} events to {} sinks, in {datagrams} datagrams and {repairs} repairs",
        report.consumers
    ));
    closed.map(drop).map_err(Failure::incomplete)
}

#[derive(Debug, Default)]
struct Checker {
    next: Option<u64>,
    events: u64,
    skipped: u64,
    repeated: u64,
    latencies: Latencies,
}

impl Perf for Checker {
    #[inline]
    fn sample(&mut self, number: u64, due: u64, _padding: &[u8]) {
        let expected = self.next.replace(number.wrapping_add(1)).unwrap_or(number);
        if number != expected {
            self.skipped += number.saturating_sub(expected);
            self.repeated += u64::from(number < expected);
        }
        self.events += 1;
        if due != 0 {
            self.latencies.record(unix_nanos().saturating_sub(due));
        }
    }
}

pub fn sink(args: &Sink, node: &Node, stop: &Stop) -> Result<(), Failure> {
    let mut consumer: PerfConsumer = node.consumer(SUBJECT).open()?;
    let mut notices = node.notices();
    say(format_args!("listening on {SUBJECT}"));
    let mut checker = Checker::default();
    // The clock starts after the first events, which are left out of the rate.
    let (mut first, mut last) = (None, Instant::now());
    let mut closed = false;
    while !stop.requested() {
        if consumer.dispatch(&mut checker, GLANCE).map_err(Failure::failed)? > 0 {
            last = Instant::now();
            first.get_or_insert((last, checker.events));
            continue;
        }
        closed |= std::iter::from_fn(|| notices.try_recv().ok())
            .any(|notice| matches!(notice, Notice::SupplierClosed { .. }));
        let stats = consumer.stats();
        if (closed || stats.vanished > 0) && stats.queued == 0 {
            break;
        }
    }
    let stats = consumer.stats();
    let lost = checker.skipped.max(stats.lost + stats.invalid);
    let (seconds, timed) =
        first.map_or((0.0, 0), |(at, events)| ((last - at).as_secs_f64(), checker.events - events));
    let mut report = Fields::default();
    report.insert("events", checker.events);
    report.insert("lost", lost);
    report.insert("rate", if timed == 0 { 0 } else { (timed as f64 / seconds) as u64 });
    report.insert("repaired", node.stats().repaired);
    checker.latencies.add_to(&mut report);
    report::print(&report, args.json)?;
    match (lost, checker.repeated, stats.vanished) {
        (0, 0, 0) => Ok(()),
        (0, 0, _) => Err(Failure::incomplete("the source vanished without closing")),
        (_, repeated, _) => {
            Err(Failure::incomplete(format!("{lost} events were lost, and {repeated} came out of order")))
        }
    }
}

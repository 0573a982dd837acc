//! `perf source` and `perf sink`: events a second, and one-way latency at a fixed rate.

use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use fanfare::{Fields, Node, Notice, SendError, SupplierStats};

use super::report::{self, Latencies};
use super::{NUMBER_BYTES, Perf, PerfConsumer, PerfSupplier, Sink, Source, UNPACED, send};
use crate::exit::Failure;
use crate::notices::say;
use crate::publish::wait_for_consumers;
use crate::signals::{STOP_CHECK_INTERVAL, Stop};

const SUBJECT: &str = "fanfare.perf.data";
/// An unpaced source reads the clock only once for this many bytes, because a read costs more than a small
/// send.
const BYTES_PER_CLOCK_READ: usize = 64 * 1024;
/// A sleep may overrun by about this much, so a paced source stays awake for this last part of a wait.
const MAX_OVERSLEEP: Duration = Duration::from_micros(200);

fn unix_nanos() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

pub fn source(args: &Source, node: &Node, stop: &Stop) -> Result<(), Failure> {
    let mut supplier: PerfSupplier = node.supplier(SUBJECT).open()?;
    node.settle();
    wait_for_consumers(stop, |timeout| supplier.wait_for_consumers(args.wait_for, timeout))?;

    let padding = vec![0x55; args.size - NUMBER_BYTES];
    let sent = match args.rate {
        Some(rate) => send_paced(&mut supplier, &padding, rate, args.duration, stop),
        None => send_unpaced(&mut supplier, &padding, args.duration, stop),
    };
    let events = sent.map_err(Failure::failed)?;

    let closed = supplier.close();
    let report = match &closed {
        Ok(report) => *report,
        Err(error) => error.report(),
    };
    let SupplierStats { datagrams, repairs, .. } = report.stats;
    say(format_args!(
        "sent {events} events to {} sinks, in {datagrams} datagrams and {repairs} repairs",
        report.consumers
    ));
    closed.map_err(Failure::incomplete)?;
    Ok(())
}

/// Sends as fast as the sinks take the events, and returns how many were sent.
fn send_unpaced(
    supplier: &mut PerfSupplier,
    padding: &[u8],
    duration: Duration,
    stop: &Stop,
) -> Result<u64, SendError> {
    let events_per_clock_read = BYTES_PER_CLOCK_READ.div_ceil(NUMBER_BYTES + padding.len());
    let started = Instant::now();
    let mut number = 0;
    while !stop.requested() && started.elapsed() < duration {
        for _ in 0..events_per_clock_read {
            send(supplier, number, UNPACED, padding)?;
            number += 1;
        }
    }
    Ok(number)
}

/// Sends `rate` events a second, and returns how many were sent.
///
/// Each event carries the time at which it was due, and not the time at which it was sent. So when the source
/// is held back, that delay shows in the latency of every event which it has made late.
fn send_paced(
    supplier: &mut PerfSupplier,
    padding: &[u8],
    rate: f64,
    duration: Duration,
    stop: &Stop,
) -> Result<u64, SendError> {
    let started = Instant::now();
    let started_unix_nanos = unix_nanos();
    let mut number = 0;
    while !stop.requested() {
        let due = Duration::from_secs_f64(number as f64 / rate);
        if due >= duration {
            break;
        }
        wait_precisely(started + due, stop);
        send(supplier, number, started_unix_nanos + due.as_nanos() as u64, padding)?;
        number += 1;
    }
    Ok(number)
}

/// Waits until `due` without oversleeping, or until a stop is requested.
fn wait_precisely(due: Instant, stop: &Stop) {
    while let Some(time_left) = due.checked_duration_since(Instant::now())
        && !stop.requested()
    {
        match time_left.checked_sub(MAX_OVERSLEEP) {
            Some(sleep) => thread::sleep(sleep.min(STOP_CHECK_INTERVAL)),
            None => thread::yield_now(),
        }
    }
}

/// The handler of `sink`, which checks that the events' numbers are consecutive, and times the paced ones.
#[derive(Debug, Default)]
struct Checker {
    /// The number that the next event should have. A sink may join late, so the first event can have any
    /// number.
    next: Option<u64>,
    events: u64,
    /// How many numbers were left out.
    skipped: u64,
    /// How many events had a lower number than expected.
    out_of_order: u64,
    latencies: Latencies,
}

impl Perf for Checker {
    #[inline]
    fn sample(&mut self, number: u64, due: u64, _padding: &[u8]) {
        let expected = self.next.unwrap_or(number);
        self.next = Some(number.wrapping_add(1));
        if number > expected {
            self.skipped += number - expected;
        } else if number < expected {
            self.out_of_order += 1;
        }
        self.events += 1;
        if due != UNPACED {
            self.latencies.record(unix_nanos().saturating_sub(due));
        }
    }
}

/// A moment at which the sink had handled a batch of events.
#[derive(Clone, Copy)]
struct Reading {
    time: Instant,
    /// All events so far, including the batch.
    events: u64,
}

/// Measures the rate from the end of the first batch to the end of the last. The first batch is left out,
/// because the sink cannot know how long those events took.
#[derive(Default)]
struct RateMeter {
    first: Option<Reading>,
    last: Option<Reading>,
}

impl RateMeter {
    fn record(&mut self, events: u64) {
        let reading = Reading { time: Instant::now(), events };
        self.first.get_or_insert(reading);
        self.last = Some(reading);
    }

    fn events_per_second(&self) -> u64 {
        match (self.first, self.last) {
            (Some(first), Some(last)) if last.events > first.events => {
                let seconds = (last.time - first.time).as_secs_f64();
                ((last.events - first.events) as f64 / seconds) as u64
            }
            _ => 0,
        }
    }
}

pub fn sink(args: &Sink, node: &Node, stop: &Stop) -> Result<(), Failure> {
    let mut consumer: PerfConsumer = node.consumer(SUBJECT).open()?;
    let mut notices = node.notices();
    say(format_args!("listening on {SUBJECT}"));

    let mut checker = Checker::default();
    let mut meter = RateMeter::default();
    let mut has_source_closed = false;
    while !stop.requested() {
        let handled = consumer.dispatch(&mut checker, STOP_CHECK_INTERVAL).map_err(Failure::failed)?;
        if handled > 0 {
            meter.record(checker.events);
            continue;
        }
        while let Ok(notice) = notices.try_recv() {
            if matches!(notice, Notice::SupplierClosed { .. }) {
                has_source_closed = true;
            }
        }
        let stats = consumer.stats();
        if (has_source_closed || stats.vanished > 0) && stats.queued == 0 {
            break;
        }
    }

    let stats = consumer.stats();
    // The numbers cannot show loss after the last event that arrived, but the consumer's counters can.
    let lost = checker.skipped.max(stats.lost + stats.invalid);
    let mut report = Fields::default();
    report.insert("events", checker.events);
    report.insert("lost", lost);
    report.insert("rate", meter.events_per_second());
    report.insert("repaired", node.stats().repaired);
    checker.latencies.add_to(&mut report);
    report::print(&report, args.json)?;

    let out_of_order = checker.out_of_order;
    if lost > 0 || out_of_order > 0 {
        return Err(Failure::incomplete(format!(
            "{lost} events were lost, and {out_of_order} came out of order"
        )));
    }
    if stats.vanished > 0 {
        return Err(Failure::incomplete("the source vanished without closing"));
    }
    Ok(())
}

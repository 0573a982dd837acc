//! `fanfare sub`: prints events as JSON, one a line.

use std::io::{self, BufWriter, Write};
use std::num::NonZeroU64;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fanfare::{ConsumerOptions, ConsumerStats, Fields, Loss, NodeStats, RecvError, StructuredConsumer};
use serde::Serialize;

use crate::args::{Delivery, Network, Sub};
use crate::exit::Failure;
use crate::notices::say;
use crate::output::{OUTPUT_BYTES, print};
use crate::session::Session;
use crate::signals::GLANCE;

#[derive(Serialize)]
struct Counters {
    #[serde(flatten)]
    consumer: ConsumerStats,
    #[serde(flatten)]
    node: NodeStats,
}

pub fn run(args: &Sub, network: &Network) -> Result<ExitCode, Failure> {
    let deadline = args.timeout.map(|timeout| Instant::now() + timeout);
    for path in &args.select {
        Fields::default()
            .select(path)
            .map_err(|error| Failure::invalid(format_args!("--select {path:?}: {error}")))?;
    }
    if let Some(name) = &args.delivery.durable {
        return crate::durable::run(args, name, network, deadline);
    }
    let options = options(&args.delivery).filter(args.delivery.filters.parse()?);
    let options = if args.reply.is_some() { options.replies() } else { options };
    let session = Session::open(network)?;
    let gaps = Arc::new(Mutex::new(Gaps::default()));
    let noted = Arc::clone(&gaps);
    let mut consumer = session
        .node
        .consumer(&args.pattern)
        .options(&options)
        .on_loss(move |loss| noted.lock().unwrap_or_else(PoisonError::into_inner).note(loss))
        .open::<StructuredConsumer>()?;
    say(format_args!("listening to {}", args.pattern));
    let printed = print_all(&mut consumer, &session, args, deadline).map_err(Failure::output);
    let counters = Counters { consumer: consumer.stats(), node: session.node.stats() };
    drop(consumer);
    let gaps = gaps.lock().unwrap_or_else(PoisonError::into_inner);
    let outcome = printed.and_then(|printed| gaps.judge(printed, &counters.consumer, args.count));
    Ok(session.end(outcome, args.stats.then_some(counters)))
}

fn options(args: &Delivery) -> ConsumerOptions {
    let mut options = ConsumerOptions::default().discard(args.discard).order(args.order);
    if let Some(events) = args.capacity {
        options = options.capacity(usize::try_from(events.get()).unwrap_or(usize::MAX));
    }
    if let Some(field) = &args.conflate {
        options = options.conflate_by(field);
    }
    if let Some(name) = &args.group {
        options = options.group(name);
    }
    if args.history {
        options = options.history();
    }
    if args.passive { options.passive() } else { options }
}

/// Prints until the count, the deadline or a stop, and returns how many events that was.
fn print_all(
    consumer: &mut StructuredConsumer,
    session: &Session,
    args: &Sub,
    deadline: Option<Instant>,
) -> io::Result<u64> {
    let mut out = BufWriter::with_capacity(OUTPUT_BYTES, io::stdout().lock());
    let mut printed = 0;
    while args.count.is_none_or(|count| printed < count.get()) {
        let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        if left.is_zero() && args.delivery.group.is_none() {
            break;
        }
        if left.is_zero() || session.stop.requested() {
            // Suppliers were told that the queued events arrived, so those are still printed.
            consumer.leave();
        }
        let mut next = consumer.try_recv();
        if matches!(next, Err(RecvError::Empty)) {
            out.flush()?;
            next = consumer.recv_timeout(if left.is_zero() { GLANCE } else { left.min(GLANCE) });
        }
        match next {
            Ok(received) => print(&mut out, &received, args, Fields::new())?,
            Err(RecvError::TimedOut) => continue,
            Err(_) => break,
        }
        printed += 1;
    }
    out.flush()?;
    Ok(printed)
}

/// What is missing from the output. Loss beyond the last event that was asked for does not count.
#[derive(Default)]
struct Gaps {
    lost: u64,
    first_vanished: Option<Loss>,
}

impl Gaps {
    fn note(&mut self, loss: &Loss) {
        self.lost = self.lost.saturating_add(loss.count());
        if loss.unknown_after().is_some() {
            self.first_vanished.get_or_insert_with(|| loss.clone());
        }
    }

    fn judge(&self, printed: u64, stats: &ConsumerStats, count: Option<NonZeroU64>) -> Result<(), Failure> {
        let (invalid, history) = (stats.invalid, stats.history_lost);
        let unreached = count.filter(|count| printed < count.get());
        let faults = [
            unreached.map(|count| format!("received {printed} of {count} events")),
            (self.lost > 0).then(|| format!("lost {} events", self.lost)),
            (history > 0).then(|| format!("lost {history} events of history")),
            (invalid > 0).then(|| format!("could not read {invalid} events")),
            self.first_vanished.as_ref().map(Loss::to_string),
        ];
        let faults: Vec<_> = faults.into_iter().flatten().collect();
        if faults.is_empty() { Ok(()) } else { Err(Failure::incomplete(faults.join("; "))) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_that_found_no_room_makes_the_output_incomplete() {
        let mut stats = ConsumerStats::default();
        assert_eq!(Gaps::default().judge(1, &stats, None), Ok(()));
        stats.history_lost = 2;
        assert_eq!(
            Gaps::default().judge(1, &stats, None),
            Err(Failure::incomplete("lost 2 events of history"))
        );
    }
}

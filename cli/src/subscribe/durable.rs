//! `fanfare sub --durable`: prints a log's events, and acknowledges each once it has been written out.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare::{Filter, Node, StructuredConsumer};
use fanfare_log::{Delivery, Durable, DurableConsumer, ErrorKind};
use serde::Serialize;

use super::Deadline;
use super::args::Sub;
use super::output::{OUTPUT_BUFFER_BYTES, print_and_reply};
use crate::args::Network;
use crate::exit::Failure;
use crate::log::record_keys;
use crate::notices::{say, warn};
use crate::session::Session;
use crate::signals::{STOP_CHECK_INTERVAL, Stop};

/// The most events that are fetched ahead of the output. A lower `--count` takes its place, so that the
/// command does not hold events which another consumer of the same name could have.
const MAX_PREFETCH: u64 = 256;
/// How long the command looks for a recorder, unless `--timeout` is shorter.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

/// What `--stats` prints.
#[derive(Default, Serialize)]
struct Counters {
    delivered: u64,
    redelivered: u64,
    lost: u64,
}

pub(super) fn run(
    args: &Sub,
    name: &str,
    network: &Network,
    deadline: Deadline,
) -> Result<ExitCode, Failure> {
    let filter = args.delivery.filters.parse()?;
    let session = Session::open(network)?;
    let has_gap = Arc::new(AtomicBool::new(false));
    let mut consumer = open_consumer(&session.node, name, filter, args, Arc::clone(&has_gap))?;
    say(format_args!("listening to {} as {name}", args.pattern));

    let mut printer = Printer::default();
    let printed = printer.print_all(&mut consumer, args, deadline, &session.stop);
    let mut counters = printer.finish();
    counters.lost = consumer.lost();
    let closed = consumer.close().map_err(Failure::failed);

    let outcome = printed.and(closed).and_then(|()| match args.count {
        Some(count) if counters.delivered < count.get() => {
            Err(Failure::incomplete(format_args!("received {} of {count} events", counters.delivered)))
        }
        _ if has_gap.load(Relaxed) => Err(Failure::incomplete("the log lacks some events")),
        _ => Ok(()),
    });
    Ok(session.end(outcome, args.stats.then_some(counters)))
}

/// Opens the durable consumer, which sets `has_gap` when it reaches a note of loss in the log.
fn open_consumer(
    node: &Node,
    name: &str,
    filter: Filter,
    args: &Sub,
    has_gap: Arc<AtomicBool>,
) -> Result<DurableConsumer<StructuredConsumer>, Failure> {
    let prefetch = args.count.map_or(MAX_PREFETCH, |count| count.get().min(MAX_PREFETCH));
    let open_timeout = args.timeout.map_or(OPEN_TIMEOUT, |timeout| timeout.min(OPEN_TIMEOUT));
    let mut builder = Durable::new(node, name, &args.pattern)
        .filter(filter)
        .prefetch(prefetch as usize)
        .open_timeout(open_timeout)
        .on_loss(move |gap| {
            has_gap.store(true, Relaxed);
            warn(gap);
        });
    if let Some(log) = &args.delivery.log {
        builder = builder.log(log);
    }
    builder.open().map_err(|error| match error.kind() {
        // A missing file is bad usage, but a recorder that does not answer is not.
        ErrorKind::NotFound => Failure::failed(error),
        _ => error.into(),
    })
}

/// Prints deliveries, and acknowledges each only after it has left the output buffer. So an event is
/// delivered again if the command dies while the event is still in that buffer.
#[derive(Default)]
struct Printer {
    counters: Counters,
    /// The deliveries that were printed since the last flush.
    unflushed: Vec<Delivery<StructuredConsumer>>,
}

impl Printer {
    /// Prints events until `--count`, the deadline or a stop.
    fn print_all(
        &mut self,
        consumer: &mut DurableConsumer<StructuredConsumer>,
        args: &Sub,
        deadline: Deadline,
        stop: &Stop,
    ) -> Result<(), Failure> {
        let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock());
        let mut last_trouble = None;
        loop {
            let time_left = deadline.time_left();
            let has_reached_count = args.count.is_some_and(|count| self.counters.delivered == count.get());
            if time_left.is_zero() || stop.requested() || has_reached_count {
                return self.flush_and_ack(&mut out);
            }

            // While some output is unflushed, only an event that is at hand may come before the flush.
            let timeout =
                if self.unflushed.is_empty() { time_left.min(STOP_CHECK_INTERVAL) } else { Duration::ZERO };
            if let Some(delivery) = consumer.recv_timeout(timeout).map_err(Failure::failed)? {
                self.print(&mut out, delivery, args)?;
                continue;
            }
            self.flush_and_ack(&mut out)?;

            let trouble = consumer.trouble();
            if trouble != last_trouble
                && let Some(trouble) = &trouble
            {
                warn(trouble);
            }
            last_trouble = trouble;
        }
    }

    fn print(
        &mut self,
        out: &mut impl Write,
        delivery: Delivery<StructuredConsumer>,
        args: &Sub,
    ) -> Result<(), Failure> {
        let printed = print_and_reply(out, &delivery, args, record_keys(delivery.id(), delivery.time()));
        self.counters.delivered += 1;
        if delivery.meta().is_redelivered() {
            self.counters.redelivered += 1;
        }
        // The delivery is kept even if the write has failed, so that `finish` releases it.
        self.unflushed.push(delivery);
        printed.map_err(Failure::output)
    }

    fn flush_and_ack(&mut self, out: &mut impl Write) -> Result<(), Failure> {
        out.flush().map_err(Failure::output)?;
        for delivery in self.unflushed.drain(..) {
            delivery.ack();
        }
        Ok(())
    }

    /// Gives the unflushed deliveries back to the log, and returns the counters. An output that fails is no
    /// fault of those events, so they are released rather than counted as failed attempts.
    fn finish(self) -> Counters {
        for delivery in self.unflushed {
            delivery.release();
        }
        self.counters
    }
}

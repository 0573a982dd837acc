//! `fanfare sub --durable`: prints a log's events, and acknowledges each once it has been written out.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fanfare::StructuredConsumer;
use fanfare_log::{Delivery, Durable, DurableConsumer};
use serde::Serialize;

use crate::args::{Network, Sub};
use crate::exit::Failure;
use crate::notices::{say, warn};
use crate::output::{OUTPUT_BYTES, print};
use crate::session::Session;
use crate::signals::GLANCE;

const PREFETCH: u64 = 256;
/// How long it looks for a recorder, unless `--timeout` is sooner.
const SEARCH: Duration = Duration::from_secs(5);

#[derive(Default, Serialize)]
struct Counters {
    delivered: u64,
    redelivered: u64,
    lost: u64,
}

pub fn run(
    args: &Sub,
    name: &str,
    network: &Network,
    deadline: Option<Instant>,
) -> Result<ExitCode, Failure> {
    let (filter, session, has_gap) =
        (args.delivery.filters.parse()?, Session::open(network)?, Arc::<AtomicBool>::default());
    let noted = Arc::clone(&has_gap);
    let durable = Durable::new(&session.node, name, &args.pattern)
        .filter(filter)
        .prefetch(args.count.map_or(PREFETCH, |count| count.get().min(PREFETCH)) as usize)
        .open_timeout(args.timeout.map_or(SEARCH, |timeout| timeout.min(SEARCH)))
        .on_loss(move |gap| {
            noted.store(true, Relaxed);
            warn(gap);
        });
    let mut consumer =
        args.delivery.log.iter().fold(durable, Durable::log).open().map_err(|error| match error.kind() {
            fanfare_log::ErrorKind::NotFound => Failure::failed(error),
            _ => error.into(),
        })?;
    say(format_args!("listening to {} as {name}", args.pattern));
    let (mut counters, mut unwritten) = (Counters::default(), Vec::new());
    let printed = print_all(&mut consumer, &session, args, deadline, &mut counters, &mut unwritten);
    // An output that fails is no fault of these events.
    unwritten.into_iter().for_each(Delivery::release);
    counters.lost = consumer.lost();
    let outcome = printed.and(consumer.close().map_err(Failure::failed)).and_then(|()| match args.count {
        Some(count) if counters.delivered < count.get() => {
            Err(Failure::incomplete(format_args!("received {} of {count} events", counters.delivered)))
        }
        _ if has_gap.load(Relaxed) => Err(Failure::incomplete("the log lacks some events")),
        _ => Ok(()),
    });
    Ok(session.end(outcome, args.stats.then_some(counters)))
}

fn print_all(
    consumer: &mut DurableConsumer<StructuredConsumer>,
    session: &Session,
    args: &Sub,
    deadline: Option<Instant>,
    counters: &mut Counters,
    unwritten: &mut Vec<Delivery<StructuredConsumer>>,
) -> Result<(), Failure> {
    let (mut out, mut trouble) = (BufWriter::with_capacity(OUTPUT_BYTES, io::stdout().lock()), None);
    loop {
        let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        let is_over = left.is_zero()
            || session.stop.requested()
            || args.count.is_some_and(|count| counters.delivered == count.get());
        let wait = if unwritten.is_empty() { left.min(GLANCE) } else { Duration::ZERO };
        if let Some(delivery) =
            if is_over { None } else { consumer.recv_timeout(wait).map_err(Failure::failed)? }
        {
            let printed = print(&mut out, &delivery, args, crate::log::place(delivery.id(), delivery.time()));
            counters.delivered += 1;
            counters.redelivered += u64::from(delivery.meta().is_redelivered());
            unwritten.push(delivery);
            printed.map_err(Failure::output)?;
            continue;
        }
        out.flush().map_err(Failure::output)?;
        unwritten.drain(..).for_each(Delivery::ack);
        if is_over {
            return Ok(());
        }
        if std::mem::replace(&mut trouble, consumer.trouble()) != trouble {
            trouble.iter().for_each(warn);
        }
    }
}

//! `fanfare pub`: sends the objects of a file or a pipe as events.

use std::io::Read;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use fanfare::{Error, SendError, StructuredSupplier, Value};

use crate::args::{Network, Pub};
use crate::envelope::Envelope;
use crate::exit::Failure;
use crate::input::Stoppable;
use crate::notices::warn;
use crate::pace::Pace;
use crate::session::Session;
use crate::signals::{GLANCE, Stop};

pub fn run(args: &Pub, network: &Network) -> Result<ExitCode, Failure> {
    let source = args.input.open()?;
    let session = Session::open(network)?;
    let mut supplier = open(&session.node, args)?;
    // Until then it would send what no consumer wants.
    session.node.settle();
    let sent = wait_for(&mut supplier, args.wait_for.unwrap_or(0), &session.stop)
        .and_then(|()| send_all(&mut supplier, source, args, &session.stop))
        .and_then(|()| match args.persistent && session.stop.requested() {
            // Success would say that the whole input is safe.
            true => Err(Failure::incomplete("stopped before the end of the input")),
            false => Ok(()),
        });
    if let (Ok(()), Some(linger)) = (&sent, args.linger) {
        session.stop.sleep_until(Instant::now() + linger);
    }
    // Whatever ended the input, the events before it are delivered.
    let closed = supplier.close();
    let stats = closed.as_ref().map_or_else(|error| error.report().stats, |report| report.stats);
    if let (Err(_), Err(unfinished)) = (&sent, &closed) {
        warn(unfinished);
    }
    let outcome = sent.and(closed.map(drop).map_err(Failure::incomplete));
    Ok(session.end(outcome, args.stats.then_some(stats)))
}

fn open(node: &fanfare::Node, args: &Pub) -> Result<StructuredSupplier, Error> {
    let mut builder = node.supplier(&args.subject);
    if args.persistent {
        builder = builder
            .persistent(usize::try_from(args.recorders.get()).unwrap_or(usize::MAX))
            .close_timeout(args.sync_timeout);
    }
    if let Some(events) = args.history {
        builder = builder.history(usize::try_from(events.get()).unwrap_or(usize::MAX));
    }
    if let Some(field) = args.key.as_ref().or(args.last_values.as_ref()) {
        builder = builder.key(field);
    }
    if args.last_values.is_some() { builder.last_values() } else { builder }.open()
}

pub fn wait_for(supplier: &mut StructuredSupplier, consumers: usize, stop: &Stop) -> Result<(), Failure> {
    while !stop.requested() {
        match supplier.wait_for_consumers(consumers, GLANCE) {
            Err(Error::TooFewConsumers { .. }) => {}
            found => return Ok(found.map(drop)?),
        }
    }
    Ok(())
}

fn send_all(
    supplier: &mut StructuredSupplier,
    reader: Box<dyn Read + Send>,
    args: &Pub,
    stop: &Stop,
) -> Result<(), Failure> {
    let reader = Stoppable::new(reader, stop.clone()).map_err(Failure::thread)?;
    let mut pace = args.rate.map(|rate| Pace::new(rate, Instant::now()));
    // Only the first event is checked, which costs nothing and finds a misspelt name.
    let mut unchecked = args.key.as_ref().or(args.last_values.as_ref());
    // A stop cuts the input off anywhere, which is no fault of the input.
    for next in args.input.events(reader).take_while(|_| !stop.requested()) {
        let (at, envelope) = next?;
        if let Some(field) = unchecked.take()
            && matches!(envelope.event.fields().select(field), Ok(None | Some(Value::Null)))
        {
            let fate = if args.key.is_some() { "go to a group's members in turn" } else { "are not kept" };
            warn(format_args!("the first event has no value at {field:?}, and events without a key {fate}"));
        }
        if let Some(pace) = &mut pace {
            stop.sleep_until(pace.next(Instant::now()));
        }
        let (patience, end) = (
            args.persistent.then_some(args.sync_timeout),
            envelope.ttl.and_then(|ttl| SystemTime::now().checked_add(ttl)),
        );
        while let Err(error) = send(supplier, &envelope, end, patience, stop) {
            match error {
                // It may be keeping all that it can for the recorders.
                SendError::TimedOut => supplier.sync(GLANCE).map_err(Failure::incomplete)?,
                SendError::TooLarge { .. } | SendError::TooDeep | SendError::Contradictory(_) => {
                    return Err(args.input.refuse(at, error));
                }
                _ => return Err(Failure::failed(error)),
            }
        }
    }
    Ok(())
}

/// Waits for room until a stop is requested, or for `patience`. The event's lifetime ends at `end`.
fn send(
    supplier: &mut StructuredSupplier,
    envelope: &Envelope,
    end: Option<SystemTime>,
    patience: Option<Duration>,
    stop: &Stop,
) -> Result<(), SendError> {
    let (mut options, mut waited) = (envelope.options(), Duration::ZERO);
    while !stop.requested() {
        match supplier.timeout(GLANCE).with(options).send(&envelope.event) {
            // The wait counts towards the event's lifetime.
            Err(SendError::TimedOut) if patience.is_none_or(|patience| waited < patience) => {
                (options, waited) = (end.map_or(options, |end| options.with_stop_time(end)), waited + GLANCE);
            }
            sent => return sent,
        }
    }
    Ok(())
}

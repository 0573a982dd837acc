//! `fanfare pub`: sends the objects of a file or a pipe as events.

use std::fs::File;
use std::io::{self, Read};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use fanfare::{Error, EventOptions, SendError, StructuredEvent, StructuredSupplier};

use crate::args::{Network, Pub};
use crate::envelope;
use crate::exit::Failure;
use crate::input::{InputError, Objects, Stoppable};
use crate::notices::warn;
use crate::pace::Pace;
use crate::session::Session;
use crate::signals::{GLANCE, Stop};

pub fn run(args: &Pub, network: &Network) -> Result<ExitCode, Failure> {
    let source = Source::open(args)?;
    let session = Session::open(network)?;
    let mut supplier = session.node.supplier(&args.subject).open::<StructuredSupplier>()?;
    let sent = wait_for(&mut supplier, args.wait_for.unwrap_or(0), &session.stop)
        .and_then(|()| send_all(&mut supplier, source, args, &session.stop));
    // Whatever ended the input, the events before it are delivered.
    let closed = supplier.close();
    let stats = closed.as_ref().map_or_else(|error| error.report().stats, |report| report.stats);
    if let (Err(_), Err(unfinished)) = (&sent, &closed) {
        warn(unfinished);
    }
    let outcome = sent.and(closed.map(drop).map_err(Failure::incomplete));
    Ok(session.end(outcome, args.stats.then_some(stats)))
}

/// The input, and what messages call it.
struct Source {
    name: String,
    reader: Box<dyn Read + Send>,
}

impl Source {
    fn open(args: &Pub) -> Result<Self, Failure> {
        let Some(path) = args.file() else {
            return Ok(Self { name: "standard input".to_owned(), reader: Box::new(io::stdin()) });
        };
        let name = path.display().to_string();
        let file = File::open(path)
            .map_err(|error| Failure::invalid(format_args!("cannot open {name}: {error}")))?;
        Ok(Self { name, reader: Box::new(file) })
    }
}

fn wait_for(supplier: &mut StructuredSupplier, consumers: usize, stop: &Stop) -> Result<(), Failure> {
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
    source: Source,
    args: &Pub,
    stop: &Stop,
) -> Result<(), Failure> {
    let Source { name, reader } = source;
    let reader = Stoppable::new(reader, stop.clone()).map_err(Failure::thread)?;
    let mut pace = args.rate.map(|rate| Pace::new(rate, Instant::now()));
    for object in Objects::new(reader).envelopes(args.envelope) {
        // A stop cuts the input off anywhere, which is no fault of the input.
        if stop.requested() {
            break;
        }
        let object = object.map_err(|error| Failure::input(&name, error))?;
        let refuse = |cause: String| Failure::input(&name, InputError::new(object.at, cause));
        let (event, ttl) = if args.envelope {
            let envelope = envelope::parse(object.fields).map_err(|error| refuse(error.to_string()))?;
            (envelope.event, envelope.ttl)
        } else {
            (StructuredEvent::default().with_fields(object.fields), None)
        };
        if let Some(pace) = &mut pace {
            stop.sleep_until(pace.next(Instant::now()));
        }
        send(supplier, &event, ttl, stop).map_err(|error| match error {
            SendError::TooLarge { .. } | SendError::TooDeep | SendError::Contradictory(_) => {
                refuse(error.to_string())
            }
            _ => Failure::failed(error),
        })?;
    }
    Ok(())
}

/// Waits for room until a stop is requested.
fn send(
    supplier: &mut StructuredSupplier,
    event: &StructuredEvent,
    ttl: Option<Duration>,
    stop: &Stop,
) -> Result<(), SendError> {
    let mut options = ttl.map(|ttl| EventOptions::new().with_ttl(ttl));
    let end = ttl.and_then(|ttl| SystemTime::now().checked_add(ttl));
    while !stop.requested() {
        let mut supplier = supplier.timeout(GLANCE);
        let sent = match options {
            Some(options) => supplier.with(options).send(event),
            None => supplier.send(event),
        };
        match sent {
            // The wait counts towards the event's lifetime.
            Err(SendError::TimedOut) => {
                options = end.map(|end| EventOptions::new().with_stop_time(end)).or(options)
            }
            sent => return sent,
        }
    }
    Ok(())
}

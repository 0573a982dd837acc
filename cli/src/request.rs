//! `fanfare request`: sends one structured request, and prints the replies.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fanfare::{Fields, ReplyError, SendError, StructuredSupplier};

use crate::args::{self, Network};
use crate::envelope::{self, Envelope};
use crate::exit::Failure;
use crate::session::Session;
use crate::signals::GLANCE;

#[derive(Debug, clap::Args)]
pub struct Request {
    /// The subject to ask on
    subject: String,
    /// The request's fields, as a JSON object
    #[arg(value_parser = args::object)]
    json: Fields,
    /// Read the object as a whole event, and not as an event's fields
    #[arg(long)]
    envelope: bool,
    /// Wait for a reply from every responder, and not only for the first
    #[arg(long)]
    all: bool,
    /// How long to wait for the replies
    #[arg(long, value_name = "D", value_parser = args::duration, default_value = "5s")]
    timeout: Duration,
}

pub fn run(args: &Request, network: &Network) -> Result<ExitCode, Failure> {
    let request = match args.envelope {
        true => envelope::parse(args.json.clone()).map_err(Failure::invalid)?,
        false => Envelope::of(args.json.clone()),
    };
    let session = Session::open(network)?;
    let outcome = ask(&session, &request, args);
    Ok(session.end(outcome, None::<()>))
}

fn ask(session: &Session, request: &Envelope, args: &Request) -> Result<(), Failure> {
    let mut supplier: StructuredSupplier = session.node.supplier(&args.subject).open()?;
    session.node.settle();
    let deadline = Instant::now() + args.timeout;
    let mut replies =
        supplier.timeout(args.timeout).with(request.options()).request(&request.event).map_err(|error| {
            match error {
                SendError::NoResponder | SendError::TimedOut => Failure::incomplete(error),
                _ => Failure::invalid(error),
            }
        })?;
    let outcome = loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let wait = left.min(GLANCE);
        match if args.all { replies.all(wait) } else { replies.first(wait).map(|reply| vec![reply]) } {
            Err(ReplyError::TimedOut) if wait < left && !session.stop.requested() => {}
            outcome => break outcome,
        }
    };
    let (received, mut out) = (outcome.clone().unwrap_or_else(|_| replies.received()), io::stdout().lock());
    received
        .iter()
        .try_for_each(|reply| envelope::print_fields(&mut out, reply.fields()))
        .and_then(|()| out.flush())
        .map_err(Failure::output)?;
    outcome.map(drop).map_err(|error| match error {
        ReplyError::TimedOut if session.stop.requested() => {
            Failure::incomplete("interrupted before a reply came, so the outcome is unknown")
        }
        _ => Failure::incomplete(error),
    })
}

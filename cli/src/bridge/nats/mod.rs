//! `fanfare bridge nats`: carries subjects between a domain and NATS.
//!
//! This file starts the two directions. Each gets a thread, where it may block on the domain, and the main
//! thread runs the connection to NATS. Modules use only those that are listed after them:
//!
//! - `export` and `import` are the two directions.
//! - `heartbeat` shows importers that an exporter is alive.
//! - `context` is what both directions share.
//! - `jetstream` manages the stream and its consumers, and `stored` is a message that it has fetched.
//! - `connection` connects to NATS and reports breaks, with the servers and credentials from `access`.
//! - `subjects`, `headers`, `batch` and `parts` say how events look in NATS.
//! - `reporter` keeps the counters, prints warnings and decides the exit code.

mod access;
mod batch;
mod connection;
mod context;
mod export;
mod headers;
mod heartbeat;
mod import;
mod jetstream;
mod parts;
mod reporter;
mod stored;
mod subjects;

use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use fanfare::__support::Exposed;
use fanfare::Pattern;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use self::access::Access;
use self::context::Context;
use self::export::Export;
use self::import::Import;
use self::reporter::Reporter;
use super::args::Nats;
use crate::args::Network;
use crate::exit::Failure;
use crate::notices::say;
use crate::session::Session;

pub fn run(args: &Nats, network: &Network) -> Result<ExitCode, Failure> {
    let access = Access::new(args)?;
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Failure::thread)?;
    let session = Session::open(network)?;
    let exposed = Exposed::parse(&args.expose)?;
    for pattern in &args.export {
        exposed.check(&session.node, pattern.as_str(), "in NATS", |_| false)?;
    }
    let reporter = Arc::new(Reporter::default());
    let outcome = runtime.block_on(Context::open(args, access, &session, &reporter)).and_then(|bridge| {
        let outcome = run_directions(&bridge, &runtime);
        runtime.block_on(bridge.connection.close());
        outcome
    });
    // A host name that is being looked up must not hold the exit back.
    runtime.shutdown_background();
    let completeness = reporter.finish();
    let counters = if args.stats { Some(reporter.counters()) } else { None };
    Ok(session.end(outcome.and(completeness), counters))
}

/// Opens both directions, and runs them until a signal comes or one of them fails.
fn run_directions(bridge: &Context<'_>, runtime: &Runtime) -> Result<(), Failure> {
    let export = runtime.block_on(Export::open(bridge))?;
    let import = runtime.block_on(Import::open(bridge))?;
    let args = bridge.args;
    say(format_args!(
        "listening as {}, exporting {} and importing {}",
        args.site,
        list(&args.export),
        list(&args.import)
    ));
    thread::scope(|scope| {
        let export = export.map(|export| spawn_direction(bridge, scope, runtime, "export", || export.run()));
        let import = import.map(|import| spawn_direction(bridge, scope, runtime, "import", || import.run()));
        let mut outcome = Ok(());
        for receiver in [export, import].into_iter().flatten() {
            // Waiting in `block_on`, rather than in a join, is what drives the connection and the timers.
            let received = runtime.block_on(receiver);
            let ended = received.unwrap_or_else(|_| Err(Failure::failed("a thread of the bridge failed")));
            outcome = outcome.and(ended);
        }
        outcome
    })
}

/// Runs a direction on a thread of its own, where it may block without holding the connection up.
///
/// The receiver gets the direction's outcome. It closes empty if the thread does not start, or panics.
fn spawn_direction<'s, F: Future<Output = Result<(), Failure>>>(
    bridge: &'s Context<'_>,
    scope: &'s thread::Scope<'s, '_>,
    runtime: &'s Runtime,
    name: &str,
    direction: impl FnOnce() -> F + Send + 's,
) -> oneshot::Receiver<Result<(), Failure>> {
    let (sender, receiver) = oneshot::channel();
    let stop_guard = bridge.stop_on_drop();
    let _ = thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, move || {
        let _stop_guard = stop_guard;
        let outcome = runtime.handle().block_on(direction());
        let _ = sender.send(outcome);
    });
    receiver
}

fn list(patterns: &[Pattern]) -> String {
    if patterns.is_empty() {
        return "nothing".to_owned();
    }
    patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(" ")
}

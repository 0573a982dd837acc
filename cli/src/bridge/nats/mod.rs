//! `fanfare bridge nats`: carries subjects between a domain and NATS.
//!
//! - `export` and `import` are the two directions. Each has a thread, and the main one runs the connection.
//! - `access` and `link` make that connection, and `stream` speaks JetStream's API over it.
//! - `subjects`, `label`, `batch` and `parts` say how events look in NATS.
//! - `tally` counts and warns.

mod access;
mod batch;
mod export;
mod import;
mod label;
mod link;
mod parts;
mod stream;
mod subjects;
mod tally;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fanfare::{Node, NodeId, Pattern};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use self::access::Access;
use self::export::Export;
use self::import::Import;
use self::link::Link;
use self::stream::Stream;
use self::subjects::Subjects;
use self::tally::Tally;
use super::args::Nats;
use crate::args::Network;
use crate::exit::Failure;
use crate::notices::say;
use crate::session::Session;
use crate::signals::{GLANCE, Stop};

/// How long a bridge that is stopping waits for work that makes no progress.
const CLOSING: Duration = Duration::from_secs(5);

/// The pause before JetStream is asked again after a failure.
const RETRY: Duration = Duration::from_millis(250);

/// What both directions share.
struct Bridge<'a> {
    args: &'a Nats,
    node: &'a Node,
    /// This site, and the subjects under the prefix, among the networks that an event has crossed.
    site: u64,
    nats: u64,
    /// This run of the bridge.
    run: u64,
    subjects: Subjects,
    link: Link,
    stream: Option<Stream>,
    tally: Arc<Tally>,
    stop: &'a Stop,
    /// Whether a direction has ended, which ends the other too.
    has_ended: AtomicBool,
}

pub fn run(args: &Nats, network: &Network) -> Result<ExitCode, Failure> {
    let access = Access::new(args)?;
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Failure::thread)?;
    let session = Session::open(network)?;
    let tally = Arc::new(Tally::default());
    let carried = runtime.block_on(Bridge::open(args, access, &session, &tally)).and_then(|bridge| {
        let carried = bridge.carry(&runtime);
        runtime.block_on(bridge.link.close());
        carried
    });
    // A name that is being looked up must not hold the exit back.
    runtime.shutdown_background();
    Ok(session.end(carried.and(tally.judge()), args.stats.then(|| tally.counters())))
}

/// A node's identity as the number that labels carry.
fn run_of(node: NodeId) -> u64 {
    node.into()
}

/// Why an event goes no further.
fn too_far() -> String {
    format!("it has crossed {} networks, which is the limit", fanfare::limits::HOPS)
}

impl<'a> Bridge<'a> {
    async fn open(
        args: &'a Nats,
        access: Access,
        session: &'a Session,
        tally: &Arc<Tally>,
    ) -> Result<Self, Failure> {
        let subjects = Subjects::new(&args.prefix);
        let link = Link::connect(access, args, tally).await?;
        let stream = args.stream.as_ref().map(|name| Stream::new(&link, name, subjects.all()));
        Ok(Self {
            args,
            node: &session.node,
            site: fanfare::relay::network_id(&args.site),
            nats: fanfare::relay::network_id(&subjects.all()),
            run: run_of(session.node.id()),
            subjects,
            link,
            stream,
            tally: Arc::clone(tally),
            stop: &session.stop,
            has_ended: AtomicBool::new(false),
        })
    }

    /// Opens both directions, and runs them until a signal.
    fn carry(&self, runtime: &Runtime) -> Result<(), Failure> {
        let (export, import) = runtime
            .block_on(async { Ok::<_, Failure>((Export::open(self).await?, Import::open(self).await?)) })?;
        let list = |patterns: &[Pattern]| match patterns {
            [] => "nothing".to_owned(),
            _ => patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(" "),
        };
        let Nats { site, export: exports, import: imports, .. } = self.args;
        say(format_args!("listening as {site}, exporting {} and importing {}", list(exports), list(imports)));
        thread::scope(|scope| {
            let export = export.map(|export| self.start(scope, runtime, "export", || export.run()));
            let import = import.map(|import| self.start(scope, runtime, "import", || import.run()));
            let outcomes = [export, import].into_iter().flatten().map(|ended| {
                runtime
                    .block_on(ended)
                    .unwrap_or_else(|_| Err(Failure::failed("a thread of the bridge failed")))
            });
            outcomes.fold(Ok(()), Result::and)
        })
    }

    /// Runs a direction on a thread of its own, where it may block without holding the connection up.
    fn start<'s, F: Future<Output = Result<(), Failure>>>(
        &'s self,
        scope: &'s thread::Scope<'s, '_>,
        runtime: &'s Runtime,
        name: &str,
        work: impl FnOnce() -> F + Send + 's,
    ) -> oneshot::Receiver<Result<(), Failure>> {
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let ((outcome, ended), ending) = (oneshot::channel(), Ending(&self.has_ended));
        // If the thread does not start, or panics, its end of the channel closes.
        let _ = thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, move || {
            let _ending = ending;
            let _ = outcome.send(runtime.handle().block_on(work()));
        });
        ended
    }

    fn is_stopping(&self) -> bool {
        self.stop.requested() || self.has_ended.load(Ordering::Relaxed)
    }

    async fn stopping(&self) {
        while !self.is_stopping() {
            tokio::time::sleep(GLANCE).await;
        }
    }

    /// Does `work`, unless it is still not done a while after a stop.
    async fn patiently<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = async { self.stopping().await; tokio::time::sleep(CLOSING).await } => None,
        }
    }
}

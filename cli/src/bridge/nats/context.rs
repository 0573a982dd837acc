//! What the export and the import share: the flags, the node, the connection, and whether to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fanfare::Node;

use super::access::Access;
use super::connection::Connection;
use super::jetstream::JetStream;
use super::reporter::Reporter;
use super::subjects::Subjects;
use crate::bridge::args::Nats;
use crate::exit::Failure;
use crate::session::Session;
use crate::signals::{STOP_CHECK_INTERVAL, Stop};

/// How long a bridge that is stopping waits for work that makes no progress.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// One running bridge. Both directions borrow it, and neither changes its public fields.
pub struct Context<'a> {
    pub args: &'a Nats,
    pub node: &'a Node,
    /// This site, among the networks that an event's origin lists as crossed.
    pub site_id: u64,
    /// The subjects under the prefix, which count as one more such network.
    pub nats_id: u64,
    /// This run of the bridge, which is the random id of its node. A restarted bridge numbers its events
    /// afresh.
    pub run_id: u64,
    pub subjects: Subjects,
    pub connection: Connection,
    /// The stream that events go through, or `None` for core NATS.
    pub stream: Option<JetStream>,
    pub reporter: Arc<Reporter>,
    signal: &'a Stop,
    /// Whether a direction has ended, which stops the other too.
    has_direction_ended: AtomicBool,
}

/// Stops the bridge when it is dropped, so that a direction which panics also stops the other.
pub struct StopGuard<'a>(&'a AtomicBool);

impl Drop for StopGuard<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<'a> Context<'a> {
    /// Connects to NATS.
    pub async fn open(
        args: &'a Nats,
        access: Access,
        session: &'a Session,
        reporter: &Arc<Reporter>,
    ) -> Result<Self, Failure> {
        let subjects = Subjects::new(&args.prefix);
        let connection = Connection::open(access, args, reporter).await?;
        let stream =
            args.stream.as_ref().map(|name| JetStream::new(connection.client(), name, subjects.all()));
        Ok(Self {
            args,
            node: &session.node,
            site_id: fanfare::relay::network_id(&args.site),
            nats_id: fanfare::relay::network_id(&subjects.all()),
            run_id: session.node.id().into(),
            subjects,
            connection,
            stream,
            reporter: Arc::clone(reporter),
            signal: &session.stop,
            has_direction_ended: AtomicBool::new(false),
        })
    }

    pub fn stop_on_drop(&self) -> StopGuard<'_> {
        StopGuard(&self.has_direction_ended)
    }

    pub fn is_stopping(&self) -> bool {
        self.signal.requested() || self.has_direction_ended.load(Ordering::Relaxed)
    }

    /// Waits until the bridge is stopping.
    pub async fn stopping(&self) {
        while !self.is_stopping() {
            tokio::time::sleep(STOP_CHECK_INTERVAL).await;
        }
    }

    /// Waits for `work` without limit while the bridge runs, and for [`CLOSE_TIMEOUT`] once it is stopping.
    /// Returns `None` if that time ran out.
    pub async fn with_close_timeout<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let timeout = async {
            self.stopping().await;
            tokio::time::sleep(CLOSE_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = timeout => None,
        }
    }
}

/// Why an event is refused whose origin has no room for one more network.
pub fn too_many_hops() -> String {
    format!("it has crossed {} networks, which is the limit", fanfare::limits::HOPS)
}

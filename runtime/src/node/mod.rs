//! The node: the thin shell of sockets, clocks and threads around the engine.
//!
//! - `shared` holds the engine, and runs it for whichever thread has work for it.
//! - `turn` waits for the sockets and reads them, and `alarm` is its precise timer.
//! - `sockets` are those that it reads, and `egress` is what it sends through.
//! - `driver` decides which thread takes turns: the reactor, or one that is waiting anyway.

mod alarm;
mod builder;
mod driver;
#[cfg(feature = "metrics")]
mod metrics;
mod notices;
mod outbound;
mod shared;
mod sockets;
mod turn;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

pub use builder::NodeBuilder;
use fanfare_multicast::Time;
use fanfare_multicast::seal::KeyScope;

pub(crate) use self::driver::WaitMode;
pub use self::notices::Notices;
pub(crate) use self::shared::Shared;
use crate::base::sync::lock;
use crate::config::Source;
use crate::engine::Engine;
use crate::{Error, Key, NodeId, NodeStats};

/// How long shutdown waits for consumers that a close does not wait for, and then again for peers to
/// acknowledge that this node's consumers have left.
const FAREWELL: Duration = Duration::from_millis(400);

/// A member of a domain, which opens suppliers and consumers.
///
/// Clones share the node. It shuts down when the last clone, supplier and consumer is dropped.
#[derive(Debug, Clone)]
pub struct Node(Arc<Owner>);

#[derive(Debug)]
struct Owner {
    shared: Arc<Shared>,
    /// Held throughout shutdown, so that a second caller waits for the first.
    reactor: Mutex<Option<JoinHandle<()>>>,
}

impl Node {
    /// Settings for a node on loopback, in the domain `default`. The environment is not read.
    pub fn builder() -> NodeBuilder {
        NodeBuilder::default()
    }

    /// Opens a node as the [environment](NodeBuilder::env) and the file that it names say.
    pub fn from_env() -> Result<Self, Error> {
        Self::builder().env().open()
    }

    /// Waits until the node knows the domain's consumers, which takes about 100 ms from its opening.
    ///
    /// Nothing needs this for delivery. Until then suppliers send and keep everything, because they
    /// cannot know what is wanted.
    pub fn settle(&self) {
        self.shared().wait_for_engine(Time::NEVER, Engine::is_settled);
    }

    /// Replaces the [keys](NodeBuilder::keys) of a node that was opened with some, while it runs.
    pub fn set_keys(&self, keys: impl IntoIterator<Item = Key>) -> Result<(), Error> {
        self.set_ring(KeyScope::DOMAIN, keys.into_iter().collect())
    }

    /// Likewise for a pattern that was given [keys of its own](NodeBuilder::subject_keys).
    pub fn set_subject_keys(&self, pattern: &str, keys: impl IntoIterator<Item = Key>) -> Result<(), Error> {
        let unknown =
            || Error::invalid(format!("the node was opened with no keys for the pattern {pattern:?}"));
        self.set_ring(
            self.shared().settings.keyring.ring_named(pattern).ok_or_else(unknown)?,
            keys.into_iter().collect(),
        )
    }

    /// Whether some subject that matches `pattern` has [keys of its own](NodeBuilder::subject_keys) on this node.
    pub fn has_subject_keys(&self, pattern: &str) -> bool {
        self.shared().settings.keyring.guards_any(pattern)
    }

    fn set_ring(&self, scope: KeyScope, keys: Vec<Key>) -> Result<(), Error> {
        let key_store = self
            .shared()
            .network
            .key_store()
            .ok_or_else(|| Error::invalid("the node was opened with no keys"))?;
        Source::Given(keys).load().map(|keys| key_store.replace(scope, &keys))
    }

    /// Its identity, as other nodes' notices give it.
    pub fn id(&self) -> NodeId {
        NodeId(self.shared().inspect(|engine| engine.id))
    }

    /// Its counters.
    pub fn stats(&self) -> NodeStats {
        let sends = self.shared().outbound.counters();
        NodeStats {
            send_errors: sends.errors,
            offload: sends.segmenting,
            ..self.shared().inspect(|engine| engine.stats())
        }
    }

    /// A reader of its notices, starting with the oldest that is still kept.
    pub fn notices(&self) -> Notices {
        Notices::new(Arc::clone(&self.0.shared))
    }

    /// Waits up to `timeout` for datagrams or a timer, and does the work that they bring.
    ///
    /// A [manual](NodeBuilder::manual) node works only in this call and in those that block. With a
    /// zero timeout it can be called in a tight loop.
    pub fn poll(&self, timeout: Duration) -> Result<(), Error> {
        self.shared().poll(timeout);
        if self.shared().is_closed() { Err(Error::Closed) } else { Ok(()) }
    }

    /// For another event loop that hosts a manual node: call [`poll`](Self::poll) when this is readable.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.shared().export().as_fd()
    }

    /// For another event loop that hosts a manual node: call [`poll`](Self::poll) after this long.
    pub fn next_deadline(&self) -> Duration {
        self.shared().time_to_next_turn()
    }

    /// Closes every supplier, which may take their close timeout, and then every consumer.
    ///
    /// Blocked sends fail with `Closed`. Consumers can still take what they had queued.
    pub fn shutdown(&self) {
        self.0.shutdown();
    }

    pub(crate) fn reply_path(&self) -> Arc<dyn crate::event::ReplyPath> {
        Arc::new(self.downgrade())
    }

    pub(crate) fn downgrade(&self) -> Weak<Shared> {
        Arc::downgrade(&self.0.shared)
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

impl Owner {
    fn shutdown(&self) {
        let (shared, mut reactor) = (&self.shared, lock(&self.reactor));
        if shared.is_closed() {
            return;
        }
        let farewell = || shared.now().time + FAREWELL;
        shared.run(|engine, cx| engine.begin_shutdown(cx));
        shared.wait_for_engine(Time::NEVER, Engine::closes_are_decided);
        shared.wait_for_engine(farewell(), Engine::has_no_outlets);
        shared.run(|engine, cx| engine.remove_consumers(cx.now));
        shared.wait_for_engine(farewell(), Engine::links_are_quiet);
        shared.close();
        // A waker that the reactor drops may own the last handle on the node.
        if let Some(thread) =
            reactor.take().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            // If it panicked, the panic has been printed.
            let _ = thread.join();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shutdown();
    }
}

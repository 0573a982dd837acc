//! What is on offer and in demand in a domain, as it is now and as it changes.
//!
//! A [`Survey`] adds the counters of all of it.

mod survey;

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

pub use self::survey::{ConsumerReport, Holder, NodeReport, SupplierReport, Survey};
use crate::engine::{Engine, PATIENCE, Side};
use crate::event::EventType;
use crate::node::Patience;
use crate::schema::Method;
use crate::subject::Pattern;
use crate::{ConsumerId, Error, Filter, Node, NodeId, RecvError, SupplierId};

/// A type of event on a subject, or for a consumer on a pattern.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    pub(crate) subject: Arc<str>,
    event_type: Option<(Arc<str>, Arc<str>)>,
}

impl Topic {
    /// One for each of `types`, or one for any type if there are none.
    pub(crate) fn of(subject: &Arc<str>, types: &[EventType]) -> impl Iterator<Item = Self> + use<> {
        let named: Vec<_> =
            types.iter().map(|known| Some((Arc::clone(&known.family), Arc::clone(&known.name)))).collect();
        let subject = Arc::clone(subject);
        named
            .into_iter()
            .chain(types.is_empty().then_some(None))
            .map(move |event_type| Self { subject: Arc::clone(&subject), event_type })
    }

    /// The supplier's subject, or the consumer's pattern.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The family, or `None` for a structured supplier or consumer that names no types.
    pub fn family(&self) -> Option<&str> {
        self.event_type.as_ref().map(|(family, _)| &**family)
    }

    /// The type within the family, likewise.
    pub fn event_type(&self) -> Option<&str> {
        self.event_type.as_ref().map(|(_, name)| &**name)
    }
}

/// A topic has gained its first supplier or consumer, or lost its last, by a close or a crash.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It has a supplier.
    Offered(Topic),
    /// It has no supplier any more.
    Withdrawn(Topic),
    /// It has a consumer.
    Demanded(Topic),
    /// It has no consumer any more.
    Abandoned(Topic),
}

/// The schema of one method of an interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schema(pub(crate) Arc<Method>);

impl Schema {
    /// The name of the interface.
    pub fn family(&self) -> &str {
        self.0.family()
    }

    /// The name of the method.
    pub fn event_type(&self) -> &str {
        self.0.name()
    }

    /// It is equal for two versions of a method if one reads the other's events in place.
    pub fn fingerprint(&self) -> u64 {
        self.0.fingerprint()
    }

    /// Rust source that declares `schemas`. Of several versions of a method, it has the first.
    pub fn to_rust<'a>(schemas: impl IntoIterator<Item = &'a Self>) -> String {
        crate::schema::to_rust(schemas.into_iter().map(|schema| &*schema.0))
    }
}

/// A node of the domain.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its identity.
    pub id: NodeId,
    /// Where it listens for unicast.
    pub address: SocketAddr,
}

/// An open supplier.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SupplierInfo {
    /// Its identity.
    pub id: SupplierId,
    /// Its node.
    pub node: NodeId,
    /// Its subject.
    pub subject: String,
    /// What it offers.
    pub topics: Vec<Topic>,
    /// Those of its typed events.
    pub schemas: Vec<Schema>,
}

/// An open consumer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConsumerInfo {
    /// Its identity, which includes its node.
    pub id: ConsumerId,
    /// Its patterns.
    pub patterns: Vec<String>,
    /// What it asks for.
    pub topics: Vec<Topic>,
    /// Its filter, without any closure.
    pub filter: Filter,
    /// The group that it is a member of.
    pub group: Option<String>,
    /// Whether suppliers never wait for it.
    pub passive: bool,
}

/// The suppliers and consumers of the subjects that match a pattern, from [`Node::directory`].
///
/// Its changes start with what was there when it opened. As an iterator it blocks, and ends when the
/// node has shut down.
#[derive(Debug)]
pub struct Directory {
    node: Node,
    pattern: Pattern,
    listing: u64,
}

impl Directory {
    pub(crate) fn open(node: Node, pattern: &str) -> Result<Self, Error> {
        let (pattern, shared) = (Pattern::parse(pattern)?, node.shared());
        let listing = shared.run(|engine, _| engine.open_listing(pattern.clone()));
        shared.wait_for_engine(shared.deadline(2 * PATIENCE), Engine::has_full_catalog);
        Ok(Self { node, pattern, listing })
    }

    /// The topics that have a supplier now.
    pub fn offers(&self) -> Vec<Topic> {
        self.node.shared().inspect(|engine| engine.listing(self.listing).topics(Side::Offer))
    }

    /// The topics that have a consumer now, on a pattern that shares a subject with this directory's.
    pub fn demands(&self) -> Vec<Topic> {
        self.node.shared().inspect(|engine| engine.listing(self.listing).topics(Side::Demand))
    }

    /// Every node of the domain, this one included.
    pub fn nodes(&self) -> Vec<NodeInfo> {
        self.node.shared().inspect(|engine| engine.list_nodes())
    }

    /// The suppliers, with their schemas.
    pub fn suppliers(&self) -> Vec<SupplierInfo> {
        self.node.shared().inspect(|engine| engine.list_suppliers(&self.pattern))
    }

    /// The consumers, with their filters.
    pub fn consumers(&self) -> Vec<ConsumerInfo> {
        self.node.shared().inspect(|engine| engine.list_consumers(&self.pattern))
    }

    /// Asks every node for its counters, and returns when all have answered or after `timeout`.
    ///
    /// Nodes send counters only when they are asked. One that still owes an earlier survey its answer is not
    /// asked again, and that answer counts for this one.
    pub fn survey(&self, timeout: Duration) -> Survey {
        let shared = self.node.shared();
        let survey = shared.run(|engine, _| engine.begin_survey());
        shared.wait_for_engine(shared.deadline(timeout), |engine| engine.has_answers(survey));
        shared.inspect(|engine| engine.end_survey(survey, &self.pattern))
    }

    fn check(&self, waker: &Waker) -> Option<Result<Change, RecvError>> {
        let shared = self.node.shared();
        let change = shared.inspect(|engine| engine.listing(self.listing).next_change(waker));
        change.map(Ok).or(shared.is_closed().then_some(Err(RecvError::Closed)))
    }

    /// Waits up to `timeout` for the next change.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Change, RecvError> {
        let shared = self.node.shared();
        shared
            .block_on(shared.deadline(timeout), Patience::Background, |waker| self.check(waker))
            .unwrap_or(Err(RecvError::TimedOut))
    }

    /// The next change, if there is one now.
    pub fn try_recv(&mut self) -> Result<Change, RecvError> {
        self.check(Waker::noop()).unwrap_or(Err(RecvError::Empty))
    }

    /// Awaits the next change, on any executor.
    pub async fn recv_async(&mut self) -> Result<Change, RecvError> {
        std::future::poll_fn(|context| self.check(context.waker()).map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl Iterator for Directory {
    type Item = Change;

    fn next(&mut self) -> Option<Change> {
        self.recv_timeout(Duration::MAX).ok()
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.node.shared().run(|engine, _| engine.close_listing(self.listing));
    }
}

//! What a directory says of a domain. The engine makes these, and `directory` exports them.

mod survey;

use std::net::SocketAddr;
use std::sync::Arc;

pub use self::survey::{ConsumerReport, Holder, NodeReport, SupplierReport, Survey};
use crate::data::schema::Method;
use crate::event::EventType;
use crate::{ConsumerId, Filter, NodeId, SupplierId};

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
        crate::data::schema::to_rust(schemas.into_iter().map(|schema| &*schema.0))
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

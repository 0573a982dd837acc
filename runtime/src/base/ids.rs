//! The names of nodes, suppliers and consumers.

use std::fmt;

use fanfare_multicast as transport;

/// One run of one node. It is random, and prints as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) transport::NodeId);

/// One supplier, from its opening to its close. It is random, and prints as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SupplierId(pub(crate) transport::StreamId);

/// A consumer's number within its node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConsumerIndex(pub u64);

/// One consumer. It prints as its node, a slash and its number there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId {
    pub(crate) node: transport::NodeId,
    pub(crate) index: ConsumerIndex,
}

impl ConsumerId {
    /// The node that it belongs to.
    pub fn node(&self) -> NodeId {
        NodeId(self.node)
    }

    /// Its number within its node, which is printed after the slash.
    pub fn index(&self) -> u64 {
        self.index.0
    }
}

impl From<NodeId> for u64 {
    fn from(id: NodeId) -> Self {
        id.0.0
    }
}

impl From<u64> for SupplierId {
    fn from(bits: u64) -> Self {
        Self(transport::StreamId(bits))
    }
}

impl From<SupplierId> for u64 {
    fn from(id: SupplierId) -> Self {
        id.0.0
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for SupplierId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for ConsumerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.index.0)
    }
}

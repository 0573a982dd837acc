//! The counters of a whole domain, as its nodes gave them.

use std::time::Duration;

use super::NodeInfo;
use crate::{ConsumerId, ConsumerStats, NodeId, NodeStats, SupplierId, SupplierStats};

/// What the nodes of a domain said of themselves, from [`Directory::survey`](crate::Directory::survey).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Survey {
    /// The nodes that answered, this one included.
    pub nodes: Vec<NodeReport>,
    /// Those whose whole answer did not come in time.
    pub silent: Vec<NodeInfo>,
}

/// One node's answer. Its suppliers and consumers are those that the directory lists.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeReport {
    /// Its identity.
    pub id: NodeId,
    /// Where it listens for unicast.
    pub address: std::net::SocketAddr,
    /// The name that its process was started with, without the folder.
    pub program: String,
    /// The id of that process on its host.
    pub pid: u32,
    /// How long it had been open when it answered. Divide by the change in this to get a rate.
    pub uptime: Duration,
    /// Its counters.
    pub stats: NodeStats,
    /// Its suppliers.
    pub suppliers: Vec<SupplierReport>,
    /// Its consumers.
    pub consumers: Vec<ConsumerReport>,
}

/// What a node said of one of its suppliers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SupplierReport {
    /// Its identity.
    pub id: SupplierId,
    /// Its subject.
    pub subject: String,
    /// Its counters.
    pub stats: SupplierStats,
    /// Who held it back at that moment, on at most 16 nodes.
    pub holders: Vec<Holder>,
}

/// Who keeps a supplier from sending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Holder {
    /// A consumer whose queue has no room for more.
    Consumer(ConsumerId),
    /// A node that has not acknowledged what was sent, or that did not say which of its consumers is full.
    Node(NodeId),
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Consumer(consumer) => consumer.fmt(f),
            Self::Node(node) => node.fmt(f),
        }
    }
}

/// What a node said of one of its consumers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConsumerReport {
    /// Its identity.
    pub id: ConsumerId,
    /// Its patterns.
    pub patterns: Vec<String>,
    /// Its counters. The batch that its thread is working on still counts as queued.
    pub stats: ConsumerStats,
    /// The most events in its queue.
    pub capacity: u64,
    /// The events that its node has heard of and it has not finished with: those that are queued, that
    /// wait in front of the queue, or that are being repaired.
    pub lag: u64,
}

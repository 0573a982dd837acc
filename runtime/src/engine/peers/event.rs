//! What happens among the peers, as the router hands it to the other parts.

use fanfare_multicast::NodeId;
use fanfare_multicast::link::Link;

use super::{Peer, RemoteConsumer};
use crate::base::ids::ConsumerId;
use crate::base::subject::Pattern;

/// Something that has happened among the peers, which the other parts must follow.
#[derive(Debug)]
pub(in crate::engine) enum PeerEvent {
    /// There is a link to a new peer. Nothing is known of its consumers yet.
    Met(NodeId),
    /// A peer has described all the consumers that it had when the two nodes met. Streams may be offered to
    /// it.
    Introduced(NodeId),
    /// A peer has been removed from the table, with all its consumers.
    Gone(Box<DepartedPeer>),
    /// A consumer has been added to the table.
    ConsumerAdded { id: ConsumerId, is_node_introduced: bool },
    /// A consumer has been removed from the table, and its node is still there.
    ConsumerGone { id: ConsumerId, consumer: Box<RemoteConsumer> },
    /// A consumer has another filter. If the change `widens` the filter, the consumer waits for an answer.
    FilterChanged { id: ConsumerId, widens: bool },
    /// A consumer has other patterns than the `earlier` ones, and waits for an answer.
    PatternsChanged { id: ConsumerId, earlier: Vec<Pattern> },
    /// A member of a consumer group wants no more events.
    MemberLeaving(ConsumerId),
    /// This node has settled: it knows the consumers that were in the domain when it started.
    Settled,
    /// The largest datagram that all paths carry has changed.
    DatagramChanged(Option<usize>),
    /// About a second has passed, so it is time for housekeeping.
    Tick,
}

/// Why a peer is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Departure {
    /// It said goodbye.
    Closed,
    /// It has given this node up and started their link anew. It is about to describe its consumers again.
    Restarted,
    /// It fell silent, died, broke a limit, or cannot work with this node's build.
    Vanished,
}

/// A peer that has been removed, while the other parts clean up after it.
#[derive(Debug)]
pub(in crate::engine) struct DepartedPeer {
    pub node: NodeId,
    pub departure: Departure,
    pub peer: Peer,
    /// The link on which the same node is met again, once nothing is left of its earlier self.
    pub(super) next_link: Option<Link>,
}

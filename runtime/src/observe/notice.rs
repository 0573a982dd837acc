//! What a node has to say when there is no call to return it through.

use std::collections::VecDeque;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::task::Waker;
use std::time::Duration;

use fanfare_multicast::Time;

use crate::{ConsumerId, Loss, NodeId, SupplierId, SyncError, limits};

/// At most this many notices a second go to `tracing`, of warnings and of others.
const TRACED_PER_SECOND: u32 = 20;

/// Something that happened to a node. Read them with [`Node::notices`](crate::Node::notices).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Notice {
    /// One of this node's consumers lost events.
    #[non_exhaustive]
    Loss { consumer: ConsumerId, loss: Loss },
    /// A consumer made no progress for the stall timeout, and its supplier no longer waits for it.
    /// The nodes of both are told.
    #[non_exhaustive]
    SlowConsumer { consumer: ConsumerId, supplier: SupplierId, subject: String },
    /// A method differs between a supplier and a typed consumer, which counts its events as
    /// invalid. `detail` names the method and the first field that differs. The nodes of both are told.
    #[non_exhaustive]
    SchemaMismatch { consumer: ConsumerId, supplier: SupplierId, subject: String, detail: String },
    /// A supplier that this node received from has closed, after its event number `last`.
    #[non_exhaustive]
    SupplierClosed { supplier: SupplierId, subject: String, last: u64 },
    /// Another node was found.
    #[non_exhaustive]
    PeerArrived { node: NodeId, address: SocketAddr },
    /// Another node has shut down.
    #[non_exhaustive]
    PeerClosed { node: NodeId, address: SocketAddr },
    /// Another node fell silent, or has forgotten this one.
    #[non_exhaustive]
    PeerVanished { node: NodeId, address: SocketAddr },
    /// Opening a node or a consumer went ahead without this peer, which did not answer in time.
    /// Events between the two may start later than promised.
    #[non_exhaustive]
    PeerUnresponsive { node: NodeId, address: SocketAddr },
    /// No node runs on any of the `hosts` that were given as [peers](crate::NodeBuilder::peer), or none is
    /// heard. Until one is, this node and new ones cannot find each other. It keeps calling.
    #[non_exhaustive]
    NoPeerAnswers { hosts: Vec<IpAddr> },
    /// The kernel granted a smaller socket buffer than was asked for. Windows follow what it granted.
    #[non_exhaustive]
    BufferClamped { requested: usize, granted: usize },
    /// The host refused a network operation, for example because the interface is down.
    #[non_exhaustive]
    NetworkError { detail: String },
    /// Heartbeats of a supplier arrive and its repairs do not, so the path probably has a smaller MTU.
    #[non_exhaustive]
    LargeDatagramsBlocked { supplier: SupplierId, subject: String, address: SocketAddr },
    /// A peer answers by unicast, and its multicast does not arrive. The node keeps joining its groups again.
    #[non_exhaustive]
    MulticastBlocked { node: NodeId, address: SocketAddr },
    /// That peer's multicast arrives again.
    #[non_exhaustive]
    MulticastRestored { node: NodeId, address: SocketAddr },
    /// The node's interface is down or gone. The node keeps looking for it.
    #[non_exhaustive]
    InterfaceLost { interface: String },
    /// The interface is back or has changed, and the node has rejoined.
    #[non_exhaustive]
    InterfaceRestored { interface: String },
    /// This node and the one at `address` do not have the same key, for the domain or for `subject`.
    #[non_exhaustive]
    KeyMismatch { address: SocketAddr, subject: Option<String>, detail: String },
    /// A limit, or a group's filter, keeps `subject` from flowing between this node and the one at `address`.
    #[non_exhaustive]
    NotAdmitted { address: SocketAddr, subject: String, detail: String },
    /// A member of a group died, or was dropped, before it had acknowledged its events among these
    /// sequences. The nodes of the other members and of the supplier are told.
    #[non_exhaustive]
    PossiblyUnhandled {
        group: String,
        member: ConsumerId,
        supplier: SupplierId,
        subject: String,
        range: std::ops::Range<u64>,
    },
    /// A persistent supplier of this node has closed, and its events were not all synced.
    #[non_exhaustive]
    Unsynced { supplier: SupplierId, subject: String, error: SyncError },
    /// A consumer's lease was not renewed in time, and it has been closed.
    #[non_exhaustive]
    LeaseExpired { consumer: ConsumerId },
    /// The limit called `limit` in [`limits`] was reached, and something was ignored.
    #[non_exhaustive]
    LimitReached { limit: &'static str, value: usize },
    /// The reader fell behind, and `count` notices are gone.
    #[non_exhaustive]
    Missed { count: u64 },
}

impl Notice {
    /// Whether it tells of trouble, and not of an ordinary arrival or departure.
    pub fn is_warning(&self) -> bool {
        !matches!(
            self,
            Self::SupplierClosed { .. }
                | Self::PeerArrived { .. }
                | Self::PeerClosed { .. }
                | Self::MulticastRestored { .. }
                | Self::InterfaceRestored { .. }
        )
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loss { consumer, loss } => write!(f, "consumer {consumer}: {loss}"),
            Self::SlowConsumer { consumer, supplier, subject } => {
                write!(
                    f,
                    "consumer {consumer} has stalled, and supplier {supplier} of {subject} has left it behind"
                )
            }
            Self::SchemaMismatch { consumer, supplier, subject, detail } => {
                write!(f, "consumer {consumer} cannot read supplier {supplier} of {subject}: {detail}")
            }
            Self::SupplierClosed { supplier, subject, last } => {
                write!(f, "supplier {supplier} of {subject} closed after {last} events")
            }
            Self::PeerArrived { node, address } => write!(f, "node {node} at {address} arrived"),
            Self::PeerClosed { node, address } => write!(f, "node {node} at {address} shut down"),
            Self::PeerVanished { node, address } => write!(f, "node {node} at {address} vanished"),
            Self::PeerUnresponsive { node, address } => {
                write!(f, "node {node} at {address} did not answer in time; going ahead without it")
            }
            Self::NoPeerAnswers { hosts } => write!(
                f,
                "no node of this domain answers at {}; one must run there, with a peer setting of its own",
                hosts.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(" or ")
            ),
            Self::BufferClamped { requested, granted } => write!(
                f,
                "the kernel granted a socket buffer of {granted} bytes, not {requested}, which limits \
                 throughput; raise it with `sysctl -w net.core.rmem_max={requested}`"
            ),
            Self::NetworkError { detail } => f.write_str(detail),
            Self::LargeDatagramsBlocked { supplier, subject, address } => write!(
                f,
                "heartbeats of supplier {supplier} of {subject} arrive from {address}, and its data does not; the likely \
                 cause is a smaller MTU on the path, so lower `mtu` in that node's settings"
            ),
            Self::MulticastBlocked { node, address } => write!(
                f,
                "node {node} at {address} answers by unicast, and its multicast does not arrive; check the \
                 firewall, and that the switch has an IGMP querier"
            ),
            Self::MulticastRestored { node, address } => {
                write!(f, "multicast from node {node} at {address} arrives again")
            }
            Self::InterfaceLost { interface } => {
                write!(f, "the interface {interface} is down or gone; waiting for it")
            }
            Self::InterfaceRestored { interface } => write!(f, "rejoined on the interface {interface}"),
            Self::KeyMismatch { address, subject: None, detail } => {
                write!(f, "wrong or missing key: the node at {address} is ignored, because {detail}")
            }
            Self::KeyMismatch { address, subject: Some(subject), detail } => {
                write!(f, "wrong or missing key for {subject}, with the node at {address}: {detail}")
            }
            Self::NotAdmitted { address, subject, detail } => {
                write!(f, "{subject} is not exchanged with the node at {address}: {detail}")
            }
            Self::PossiblyUnhandled { group, member, supplier, subject, range } => write!(
                f,
                "member {member} of the group {group} is gone, and may not have handled its events from {} to {} of \
                 supplier {supplier} of {subject}",
                range.start,
                range.end.saturating_sub(1)
            ),
            Self::Unsynced { supplier, subject, error } => {
                write!(f, "supplier {supplier} of {subject} has closed, and {error}")
            }
            Self::LeaseExpired { consumer } => write!(f, "the lease of consumer {consumer} has run out"),
            Self::LimitReached { limit, value } => write!(f, "the limit {limit} of {value} is reached"),
            Self::Missed { count } => write!(f, "{count} notices were dropped before they were read"),
        }
    }
}

/// A node's latest notices.
#[derive(Debug, Default)]
pub(crate) struct NoticeQueue {
    notices: VecDeque<Notice>,
    /// How many were posted in all.
    posted: u64,
    readers: Vec<Waker>,
    /// When the current second of tracing began, and how many notices of each level it has seen.
    traced: (Time, [u32; 2]),
}

impl NoticeQueue {
    pub fn post(&mut self, notice: Notice, now: Time, wakers: &mut Vec<Waker>) {
        if now.since(self.traced.0) >= Duration::from_secs(1) {
            self.traced = (now, [0; 2]);
        }
        let seen = &mut self.traced.1[usize::from(notice.is_warning())];
        *seen = seen.saturating_add(1);
        match (*seen <= TRACED_PER_SECOND, notice.is_warning()) {
            (true, true) => tracing::warn!("{notice}"),
            (true, false) => tracing::debug!("{notice}"),
            (false, true) if *seen == TRACED_PER_SECOND + 1 => {
                tracing::warn!("more notices this second are not logged")
            }
            (false, _) => {}
        }
        if self.notices.len() == limits::NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(notice);
        self.posted += 1;
        self.wake(wakers);
    }

    pub fn wake(&mut self, wakers: &mut Vec<Waker>) {
        wakers.append(&mut self.readers);
    }

    /// The notice after the first `read`, or else `waker` is woken when there is one.
    pub fn read(&mut self, read: &mut u64, waker: &Waker) -> Option<Notice> {
        let first = self.posted - self.notices.len() as u64;
        if *read < first {
            return Some(Notice::Missed { count: first - std::mem::replace(read, first) });
        }
        let notice = self.notices.get((*read - first) as usize).cloned();
        match notice {
            Some(_) => *read += 1,
            None => crate::base::sync::enlist(&mut self.readers, waker),
        }
        notice
    }
}

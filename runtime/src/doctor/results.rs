//! What probing finds out about this host and about the path to each other node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::socket::SendCounters;

/// The way that a probe takes to a node, and that its echo takes back. Its number is in the probe's token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ProbeKind {
    /// By unicast both ways.
    Unicast,
    /// Out by multicast, and back by unicast.
    MulticastOut,
    /// Out by unicast, and back by multicast.
    MulticastIn,
    /// By multicast both ways.
    Multicast,
    /// By unicast, with a probe that is padded to some size.
    LargeOut,
    /// By unicast, with an echo that is padded to some size.
    LargeIn,
}

impl ProbeKind {
    /// Every kind, at the index that is its number.
    pub const ALL: [Self; 6] = [
        Self::Unicast,
        Self::MulticastOut,
        Self::MulticastIn,
        Self::Multicast,
        Self::LargeOut,
        Self::LargeIn,
    ];
}

/// Why a node's datagrams cannot be read.
#[derive(Debug, Clone, Copy)]
pub(super) enum Unreadable {
    /// The node speaks this other version of the wire format.
    Version(u8),
    /// The node encrypts, and this one has no key.
    HasKey,
    /// The node does not encrypt, and this one has a key.
    HasNoKey,
    /// The node encrypts with a key that this one lacks.
    HasOtherKey(KeyId),
    /// The setting `accept` does not list the node's address.
    NotAccepted,
}

/// What is known of the path to one other node and back.
#[derive(Debug, Default)]
pub(super) struct Path {
    /// The kinds of probe that the node's echoes have answered.
    pub passed: BTreeSet<ProbeKind>,
    /// Whether anything from the node came through the discovery group.
    pub multicast_heard: bool,
    pub unreadable: Option<Unreadable>,
    /// The largest frame that the node sends, as its echoes tell.
    pub max_frame: u16,
    /// The largest frame that has reached the node.
    pub largest_out: u16,
    /// The largest frame that has come back from the node.
    pub largest_in: u16,
}

/// All that a run of the prober has found.
#[derive(Debug)]
pub(super) struct ProbeResults {
    /// The address of the prober's unicast socket.
    pub own: SocketAddr,
    /// The largest frame that a node on this host would send.
    pub max_frame: u16,
    /// The receive buffer that the kernel granted, in bytes.
    pub granted_buffer: usize,
    pub sends: SendCounters,
    /// Whether the prober's own multicast came back.
    pub multicast_looped_back: bool,
    /// The paths that had a fair test, by the address of the other node.
    pub paths: BTreeMap<SocketAddr, Path>,
}

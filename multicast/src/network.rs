//! The two traits through which datagrams leave, so that protocol logic needs no socket.
//!
//! The state machines hand *frames* to a [`Network`], each with a [`Destination`] that also names the keys
//! for it. A `Network` encrypts the frames if the node has keys, and passes the resulting *bytes* to a
//! [`DatagramSocket`]. A test implements whichever of the two it wants to observe.

use std::net::SocketAddr;

use crate::wire::DATA_HEADER;

/// What the state machines send their frames through. Any frame may be lost.
pub trait Network {
    /// Sends one control frame.
    fn send(&self, to: Destination, frame: &[u8]);

    /// Sends a burst of data frames. Returns how many were taken, as [`DatagramSocket::send_burst`] does.
    fn send_burst(&self, to: Destination, burst: &[Datagram<'_>]) -> usize;
}

/// Sends bytes as they are. Any datagram may be lost.
pub trait DatagramSocket {
    /// Sends one datagram.
    fn send(&self, to: SocketAddr, datagram: &[u8]);

    /// Sends a burst, in which all datagrams but the last may be padded to the size of the longest.
    ///
    /// Returns how many datagrams were taken, counted from the first. The others found the host's send buffer
    /// full, and the caller may offer them again later.
    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize;
}

/// Where a frame goes, and which keys protect it on the way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Destination {
    /// A node's address, or that of a multicast group.
    pub address: SocketAddr,
    /// The keys that encrypt the frame, if the node has any.
    pub scope: KeyScope,
}

impl From<SocketAddr> for Destination {
    /// The destination of a frame that belongs to no subject, and so travels under the domain's keys.
    fn from(address: SocketAddr) -> Self {
        Self { address, scope: KeyScope::DOMAIN }
    }
}

/// Names one of a node's lists of keys: the domain's, or a subject pattern's.
///
/// Each node numbers its own lists, so a scope never travels on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyScope(pub u8);

impl KeyScope {
    /// The keys of every frame whose subject has no keys of its own.
    pub const DOMAIN: Self = Self(0);
    /// The most scopes that a node can have, because a set of scopes is one bit each in a `u64`.
    pub const MAX_COUNT: usize = u64::BITS as usize;
}

/// One datagram of a burst. It has two parts, so that its records need not be copied out of the send buffer.
#[derive(Debug, Clone, Copy)]
pub struct Datagram<'a> {
    /// The first bytes: the encoded header, unless the frame is sealed.
    pub head: [u8; DATA_HEADER],
    /// The other bytes: the records, unless the frame is sealed.
    pub body: &'a [u8],
}

impl Datagram<'_> {
    /// A placeholder for filling arrays.
    pub const EMPTY: Self = Self { head: [0; DATA_HEADER], body: &[] };

    /// The most datagrams in one burst, which is the most that the kernel will segment.
    pub const MAX_BURST: usize = 64;

    /// The most bytes in one burst: the largest UDP payload over IPv4 and IPv6 alike.
    pub const MAX_BURST_BYTES: usize = 65_487;
}

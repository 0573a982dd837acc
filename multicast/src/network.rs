//! What the state machines send through.

use std::net::SocketAddr;

use crate::seal::KeyScope;
use crate::wire::DATA_HEADER;

/// One data datagram: its header, and a part of the send buffer.
#[derive(Debug, Clone, Copy)]
pub struct Datagram<'a> {
    /// The encoded header.
    pub head: [u8; DATA_HEADER],
    /// The records.
    pub body: &'a [u8],
}

impl Datagram<'_> {
    /// A placeholder for filling arrays.
    pub const EMPTY: Self = Self { head: [0; DATA_HEADER], body: &[] };

    /// The most datagrams in one burst, which is the most that the kernel will segment.
    pub const BURST: usize = 64;

    /// The most bytes in one burst: the largest UDP payload over IPv4 and IPv6 alike.
    pub const BURST_BYTES: usize = 65_487;
}

/// A way to send datagrams, any of which may be lost. It sends the bytes as they are.
pub trait DatagramSocket {
    /// Sends one datagram.
    fn send(&self, to: SocketAddr, frame: &[u8]);

    /// Sends a burst, in which all datagrams but the last may be padded to the size of the longest.
    ///
    /// Returns how many were taken. The rest found the host's send buffer full.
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

/// What the state machines send their frames through. Any frame may be lost.
pub trait Network {
    /// Sends one control frame.
    fn send(&self, to: Destination, frame: &[u8]);

    /// Sends a burst of data frames. Returns how many were taken, as [`DatagramSocket::send_burst`] does.
    fn send_burst(&self, to: Destination, burst: &[Datagram<'_>]) -> usize;
}

//! What the state machines send through.

use std::net::SocketAddr;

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

/// A way to send datagrams, any of which may be lost.
pub trait Network {
    /// Sends one control frame.
    fn send(&self, to: SocketAddr, frame: &[u8]);

    /// Sends a burst, in which all datagrams but the last may be padded to the size of the longest.
    ///
    /// Returns how many were taken. The rest found the host's send buffer full.
    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize;
}

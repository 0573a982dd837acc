//! The settings of a sent stream.

use std::net::SocketAddr;
use std::time::Duration;

use super::batching::Batch;
use crate::ids::{Domain, StreamId};
use crate::network::{Datagram, Destination, KeyScope};
use crate::wire::DATA_HEADER;

/// A packet counts as full if it leaves at most one part in this many of its room empty.
///
/// All datagrams of a burst but the last are padded to one size. So a burst ends with the first packet that
/// is not full, and the log splits a record rather than leave more room than this.
pub(super) const MAX_PADDING_DIVISOR: usize = 8;

/// The settings of a sent stream, which never change.
#[derive(Debug, Clone)]
pub struct Config {
    /// The stream's domain.
    pub domain: Domain,
    /// The keys that protect the stream's frames.
    pub scope: KeyScope,
    /// The stream's id.
    pub stream: StreamId,
    /// The address at which one datagram reaches every receiver: usually that of a multicast group. Without
    /// one, each receiver is sent a copy.
    pub group: Option<SocketAddr>,
    /// The size of the largest data frame, a multiple of 8.
    pub datagram: usize,
    /// How many bytes the network adds to each frame to seal it.
    pub overhead: usize,
    /// The most bytes that are kept for repair. One record may go beyond this.
    pub repair_bytes: usize,
    /// How many of those bytes are allocated at the start, and kept while the stream is idle.
    pub reserved_bytes: usize,
    /// The stall timeout: how long a receiver may make no progress before it is left behind.
    pub stall: Duration,
    /// The most bytes of data frames in a second, if there is a limit.
    pub rate: Option<u64>,
    /// Explicit batching, if any.
    pub batch: Option<Batch>,
}

impl Config {
    /// The destination of one of the stream's frames that is sent to `address`.
    #[inline]
    pub(super) fn destination(&self, address: SocketAddr) -> Destination {
        Destination { address, scope: self.scope }
    }

    /// How many bytes of records fit in one packet.
    #[inline]
    pub(super) fn packet_room(&self) -> usize {
        self.datagram - DATA_HEADER
    }

    /// How many packets make a full burst.
    #[inline]
    pub(super) fn burst_packets(&self) -> usize {
        (Datagram::MAX_BURST_BYTES / (self.datagram + self.overhead)).min(Datagram::MAX_BURST)
    }

    /// How many bytes of records make a full burst.
    #[inline]
    pub(super) fn burst_bytes(&self) -> u64 {
        (self.burst_packets() * self.packet_room()) as u64
    }

    /// Whether a packet with `size` bytes of records is worth padding, so that a burst can go on after it.
    #[inline]
    pub(super) fn is_nearly_full(&self, size: usize) -> bool {
        let room = self.packet_room();
        size >= room - room / MAX_PADDING_DIVISOR
    }
}

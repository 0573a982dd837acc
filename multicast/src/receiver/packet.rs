//! What a receiver takes in.

use crate::buffer::Bytes;
use crate::wire::Data;

/// A data frame that arrived.
#[derive(Debug)]
pub struct Packet {
    /// The frame's header.
    pub data: Data,
    /// The bytes of records that follow the header.
    pub bytes: Bytes,
    /// The packet's share, in bytes, of the buffer that it keeps alive.
    pub footprint: usize,
}

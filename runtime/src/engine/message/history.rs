//! The format of a history transfer: a unicast stream that carries a supplier's kept events to one consumer.
//!
//! The transfer numbers its own records from the start. So each of them wraps one event: its payload is the
//! event's original sequence, the time at which it was sent, and then the event's own record.

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::record::{self, Header};
use fanfare_multicast::wire::{Put, Reader};
use fanfare_multicast::{Sequence, WallTime};

/// The most transfers from one node to another at a time. They share the receiver's unicast socket with its
/// links.
pub const MAX_TRANSFERS_PER_PEER: usize = 4;

/// Stands for the sequence of an event that was kept, but never sent live because no consumer wanted it.
pub const NO_SEQUENCE: Sequence = Sequence(0);

/// The size of the sequence and the time that precede the event's record.
const PREFIX_BYTES: usize = 16;

/// Appends to `out` the transfer's record for an event whose own record is `event`.
pub fn wrap(event: &[u8], sequence: Sequence, sent: WallTime, out: &mut Vec<u8>) {
    let header = Header { len: (PREFIX_BYTES + event.len()) as u32, ..Header::default() };
    out.put(&header.to_bytes()).u64(sequence.0).u64(sent.0).put(event);
}

/// Returns the events in a chunk of a transfer, each as a chunk of its own. A damaged record ends them.
pub fn unwrap_all(mut transfer: Chunk) -> impl Iterator<Item = Chunk> {
    (0..transfer.count).map_while(move |_| {
        let (wrapper, rest) = record::split(&transfer.bytes)?;
        let wrapper_len = transfer.bytes.len() - rest.len();
        let mut prefix = Reader::new(wrapper.payload);
        let sequence = Sequence(prefix.count().ok()?);
        let sent = WallTime(prefix.u64().ok()?);
        let bytes = transfer.bytes.slice(wrapper.header.payload_offset() + PREFIX_BYTES..wrapper_len);
        transfer.bytes.advance(wrapper_len);
        let footprint = transfer.footprint / transfer.count as usize;
        Some(Chunk { bytes, sequence, sent, count: 1, footprint, ..transfer })
    })
}

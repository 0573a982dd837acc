//! What a node of a later build adds to its traffic. All of it may be skipped.

use fanfare_multicast::wire::{DATAGRAM_HEADER, FRAME_ALIGN};

use crate::engine::raw_message::{item, tag};

/// Where a datagram's header has its flags and its length.
const FLAGS_OFFSET: usize = 3;
const LENGTH_OFFSET: usize = 6;
const FLAG_SEALED: u8 = 0x10;
const FLAG_PIECE: u8 = 0x20;

/// A type of frame, and a number of a field, that this build does not know.
const UNKNOWN_FRAME: u8 = 0x7f;
const UNKNOWN_FIELD: u64 = 1000;

/// A frame of the type `kind`, whose body is zeros.
pub fn unknown_frame(kind: u8) -> [u8; FRAME_ALIGN] {
    let mut frame = [0; FRAME_ALIGN];
    frame[..4].copy_from_slice(&[kind, 0, FRAME_ALIGN as u8, 0]);
    frame
}

/// Puts an unknown frame before the others, unless `datagram` is sealed or would exceed `max_len`.
pub fn add_unknown_frame(datagram: &mut Vec<u8>, max_len: usize) {
    if datagram[FLAGS_OFFSET] & (FLAG_SEALED | FLAG_PIECE) != 0 || datagram.len() + FRAME_ALIGN > max_len {
        return;
    }
    let len = u16::from_le_bytes([datagram[LENGTH_OFFSET], datagram[LENGTH_OFFSET + 1]]) + FRAME_ALIGN as u16;
    datagram[LENGTH_OFFSET..][..2].copy_from_slice(&len.to_le_bytes());
    datagram.splice(DATAGRAM_HEADER..DATAGRAM_HEADER, unknown_frame(UNKNOWN_FRAME));
}

/// The link `message`, with an unknown field at its end.
pub fn add_unknown_field(message: Vec<u8>) -> Vec<Vec<u8>> {
    vec![[message, tag(UNKNOWN_FIELD, false), item(b"later")].concat()]
}

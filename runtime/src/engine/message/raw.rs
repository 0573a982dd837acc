//! Builds link messages piece by piece, for tests and fuzz targets that play a peer of another build.

use super::tagged::{Tag, write_varint};

pub(crate) fn varint(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_varint(number, &mut bytes);
    bytes
}

/// What begins a message or a field.
pub(crate) fn tag(number: u64, must_understand: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    Tag { number, must_understand }.write(&mut bytes);
    bytes
}

/// `value` after its length, as an item of a list is.
pub(crate) fn item(value: &[u8]) -> Vec<u8> {
    [&varint(value.len() as u64), value].concat()
}

/// A field that must be understood.
pub(crate) fn field(number: u64, value: &[u8]) -> Vec<u8> {
    [tag(number, true), item(value)].concat()
}

/// A message that must be understood.
pub(crate) fn message(message_type: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    [tag(message_type, true), fields.concat()].concat()
}

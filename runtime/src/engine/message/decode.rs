//! Reads a peer's message, and works out the answer to one that needs a later build.

use fanfare_multicast::StreamId;
use fanfare_multicast::wire::Malformed;

use super::field::Field;
use super::layouts::ReceivedLayouts;
use super::tagged::{Input, Tag, Unreadable, read_varint};
use super::{LinkMessage, Message, NotUnderstood};
use crate::base::ids::ConsumerIndex;

/// In every message, the field for a stream that cannot go on if the message is not understood.
const STREAM_FIELD: u64 = 1;
/// In every message, the field that begins with the index of a consumer which waits for a
/// [`Known`](super::Known).
const CONSUMER_FIELD: u64 = 2;

/// What a peer's bytes turned out to be.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::engine) enum Decoded {
    Message(Message),
    /// A message of an unknown type that may be skipped.
    Skipped,
    /// A message with an unknown type or field that must be understood. This is the answer to it.
    NotUnderstood(NotUnderstood),
}

/// Reads bytes from a peer, which may be anything. `layouts` are those that the peer has defined on its link.
pub(in crate::engine) fn decode(bytes: &[u8], layouts: &ReceivedLayouts) -> Result<Decoded, Malformed> {
    let mut fields = Input { bytes, layouts };
    let tag = fields.take(Tag::read)?;
    let field = match Message::read(tag.number, fields) {
        Ok(Some(message)) => return Ok(Decoded::Message(message)),
        Ok(None) if !tag.must_understand => return Ok(Decoded::Skipped),
        Ok(None) => None,
        Err(Unreadable::UnknownField(number)) => Some(number),
        Err(Unreadable::Malformed) => return Err(Malformed),
    };
    let stream = fields.find(STREAM_FIELD)?.map(StreamId::read).transpose().map_err(|_| Malformed)?;
    let consumer = match fields.find(CONSUMER_FIELD)? {
        Some(mut value) => Some(ConsumerIndex(value.take(read_varint)?)),
        None => None,
    };
    Ok(Decoded::NotUnderstood(NotUnderstood { message_type: tag.number, field, stream, consumer }))
}

impl NotUnderstood {
    /// Whether the message that was not understood is itself such an answer.
    pub fn is_about_an_answer(&self) -> bool {
        self.message_type == Self::TYPE
    }

    /// Says for a notice what was not understood, and what follows from that.
    pub fn describe(&self) -> String {
        let message = match Message::name_of(self.message_type) {
            Some(name) => format!("the message {name}"),
            None => format!("the message of type {}", self.message_type),
        };
        let unknown = match self.field {
            Some(number) => format!("field {number} in {message}"),
            None => message,
        };
        let outcome = match (self.stream, self.consumer) {
            (Some(stream), _) => format!("the events of supplier {stream} do not pass between the two nodes"),
            (None, Some(index)) => format!("the other node's consumer {} is not served as it asks", index.0),
            (None, None) => "the message has no effect".to_owned(),
        };
        format!("it does not know {unknown}, so {outcome}")
    }
}

//! The handle by which a consumer replies to a request.

use std::fmt;

use super::meta::Meta;
use crate::base::limits::REPLY_BYTES;
use crate::data::Layout;
use crate::data::codec::Data;
use crate::data::codec::archive_bytes;
use crate::data::structured::StructuredEvent;

/// Replies to one request with an `R`. A responder may be cloned, kept and sent to another thread.
///
/// The caller takes one reply from each consumer, and learns if that reply cannot be sent. If the event
/// was not sent as a request, as when it is replayed, replying does nothing.
pub struct Responder<R> {
    request: Meta,
    /// Returns `None` if the reply is too large or nests too deep. As a pointer, the encoder spares the
    /// methods a bound on `R`, which may be typed or structured.
    encode: fn(&R) -> Option<Vec<u8>>,
}

/// The responder of a typed request, which generated code passes to the handler.
pub fn responder<R: Data>(meta: &Meta) -> Responder<R> {
    Responder { request: meta.clone(), encode: |reply| Some(archive_bytes(reply).to_vec()) }
}

impl Meta {
    /// The way to reply, if the event is a structured request.
    pub fn responder(&self) -> Option<Responder<StructuredEvent>> {
        if !self.flags.request {
            return None;
        }
        let is_structured = self.binding.layouts.iter().any(|bound| bound.layout == Layout::Structured);
        if !is_structured {
            return None;
        }
        Some(Responder { request: self.clone(), encode: StructuredEvent::to_bytes })
    }
}

impl<R> Responder<R> {
    /// Sends `reply` to the caller alone, without waiting.
    pub fn send(self, reply: &R) {
        let Meta { binding, sequence, flags, .. } = &self.request;
        if !flags.request {
            return;
        }
        let Some(reply_path) = &binding.reply_path else { return };
        let answer = match (self.encode)(reply) {
            Some(bytes) if bytes.len() <= REPLY_BYTES => Ok(bytes),
            Some(bytes) => Err(format!("it takes {} bytes, and the limit is {REPLY_BYTES}", bytes.len())),
            None => Err("it is too large or nests too deep".to_owned()),
        };
        reply_path.send(binding, *sequence, answer);
    }
}

// Deriving these two traits would demand them of `R`.
impl<R> Clone for Responder<R> {
    fn clone(&self) -> Self {
        Self { request: self.request.clone(), encode: self.encode }
    }
}

impl<R> fmt::Debug for Responder<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").field("request", &self.request).finish()
    }
}

//! The way back from a request to its caller.

use std::fmt;
use std::marker::PhantomData;

use super::{Meta, StreamBinding};
use crate::base::limits;
use crate::data::Layout;
use crate::data::schema::Data;
use crate::data::structured::StructuredEvent;

/// Takes a reply or a receipt to the node that an event came from.
pub(crate) trait ReplyPath: fmt::Debug + Send + Sync {
    fn send(&self, binding: &StreamBinding, sequence: u64, answer: Result<Vec<u8>, String>);
    fn give_receipt(&self, binding: &StreamBinding, word: super::RecorderAck);
    fn ask_for_resend(&self, binding: &StreamBinding);
}

/// Replies to one request with an `R`. It may be cloned, kept and sent to another thread.
///
/// The caller takes one reply from each consumer, and learns if that cannot be sent. If the event
/// was not sent as a request, as when it is replayed, nothing happens.
pub struct Responder<R> {
    meta: Meta,
    encode: fn(&R) -> Option<Vec<u8>>,
    reply: PhantomData<fn(R)>,
}

/// The responder of a typed request.
pub fn responder<R: Data>(meta: &Meta) -> Responder<R> {
    Responder {
        meta: meta.clone(),
        encode: |reply| Some(crate::data::codec::archive_bytes(reply).to_vec()),
        reply: PhantomData,
    }
}

impl Meta {
    /// The way to reply, if the event is a structured request.
    pub fn responder(&self) -> Option<Responder<StructuredEvent>> {
        let is_structured = self.binding.slots.iter().any(|slot| slot.layout == Layout::Structured);
        (self.flags.request && is_structured).then(|| Responder {
            meta: self.clone(),
            encode: StructuredEvent::to_bytes,
            reply: PhantomData,
        })
    }
}

impl<R> Responder<R> {
    /// Sends `reply` to the caller alone. It does not wait.
    pub fn send(self, reply: &R) {
        let Meta { binding, sequence, flags, .. } = &self.meta;
        let Some(path) = binding.reply_path.as_ref().filter(|_| flags.request) else { return };
        let answer = match (self.encode)(reply) {
            Some(bytes) if bytes.len() <= limits::REPLY_BYTES => Ok(bytes),
            Some(bytes) => {
                Err(format!("it takes {} bytes, and the limit is {}", bytes.len(), limits::REPLY_BYTES))
            }
            None => Err("it is too large or nests too deep".to_owned()),
        };
        path.send(binding, *sequence, answer);
    }
}

impl<R> Clone for Responder<R> {
    fn clone(&self) -> Self {
        Self { meta: self.meta.clone(), ..*self }
    }
}

impl<R> fmt::Debug for Responder<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").field("request", &self.meta).finish()
    }
}

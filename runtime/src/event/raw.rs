//! An event as it travelled: its schema, its bytes and its origin.

use std::sync::Arc;

use fanfare_multicast::buffer::{Bytes, Pool};
use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{StreamId, WallTime};

use super::kind::{ConsumerType, HandledBy, Incoming, Kind};
use super::{Fit, Layout, Meta, Route, Slot};
use crate::StructuredEvent;
use crate::codec::{Encode, EncodeError, Encoder};
use crate::structured::View;

/// The first bytes of a stored event: a mark, and the version of the format.
const STORED: [u8; 4] = *b"FfE\x01";

/// Why a [`RawEvent`] could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the event: {0}")]
pub struct InvalidEvent(String);

impl From<Malformed> for InvalidEvent {
    fn from(_: Malformed) -> Self {
        Self("it is cut short or damaged".into())
    }
}

/// A valid event of any schema, which can be stored, republished unchanged, or dispatched.
///
/// A [`RawConsumer`](crate::RawConsumer) yields them, and
/// [`StructuredSupplier::send_raw`](crate::StructuredSupplier::send_raw) sends them again.
#[derive(Debug, Clone)]
pub struct RawEvent {
    pub(crate) meta: Meta,
    pub(crate) layout: Layout,
    pub(crate) bytes: Bytes,
}

impl RawEvent {
    /// Where it came from, and when.
    pub fn meta(&self) -> &Meta {
        &self.meta
    }

    /// The name of its trait, or the family of a structured event.
    pub fn family(&self) -> &str {
        self.names().0
    }

    /// The name of its method, or the type of a structured event.
    pub fn event_type(&self) -> &str {
        self.names().1
    }

    fn names(&self) -> (&str, &str) {
        match &self.layout {
            Layout::Typed(method) => (method.family(), method.name()),
            _ => View::parse(&self.bytes).map_or(("", ""), |view| (view.family(), view.event_type())),
        }
    }

    /// Its content, exactly as the supplier encoded it.
    pub fn payload(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads it as a structured consumer would. It fails if that would take too much memory.
    pub fn to_structured(&self) -> Result<StructuredEvent, InvalidEvent> {
        self.layout
            .read(&self.bytes)
            .map(|event| event.with_priority(self.meta.priority))
            .ok_or_else(|| InvalidEvent("it is too large to read as values".into()))
    }

    /// Calls `handler` as a consumer of type `C` would: `raw.dispatch::<QuotesConsumer, _>(&mut handler)`.
    ///
    /// Returns false if `C`'s interface has no such method, and an error if the method differs.
    pub fn dispatch<C, H>(&self, handler: &mut H) -> Result<bool, InvalidEvent>
    where
        C: ConsumerType<Kind: HandledBy<H>>,
        H: ?Sized,
    {
        let expected = C::Kind::expected().map_err(|error| InvalidEvent(error.to_string()))?;
        let slot = Slot::new(self.layout.clone(), expected.as_deref(), None);
        let method = match &slot.fit {
            Fit::Read(method) => *method,
            Fit::Unknown => return Ok(false),
            Fit::Mismatch(detail) => return Err(InvalidEvent(detail.to_string())),
        };
        let (slot, copy) =
            slot.prepare(&self.bytes, &mut Pool::default(), &mut Vec::new()).ok_or(Malformed)?;
        let buffer = copy.as_ref().unwrap_or(&self.bytes);
        let incoming = Incoming { slot, method, payload: buffer, buffer, meta: &self.meta };
        if C::Kind::handle(handler, incoming) { Ok(true) } else { Err(Malformed.into()) }
    }

    /// Everything about it, in a form that [`from_bytes`](Self::from_bytes) reads in any later version.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Meta { route, sequence, sent, received, priority, missed, traits, .. } = &self.meta;
        let mut out = STORED.to_vec();
        out.u64(route.stream.0).u64(*sequence).u64(sent.0).u64(received.0).u64(*missed).u16(*priority as u16);
        out.u8(traits.removal.into());
        out.blob(route.subject.as_bytes()).blob(&self.layout.encode()).blob(&self.bytes);
        out
    }

    /// Reads and validates what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(stored: &[u8]) -> Result<Self, InvalidEvent> {
        let mut input = Reader::new(stored);
        if input.array() != Ok(STORED) {
            return Err(InvalidEvent("it was not stored by this or an earlier version of Fanfare".into()));
        }
        let (stream, sequence) = (StreamId(input.u64()?), input.u64()?);
        let (sent, received) = (WallTime(input.u64()?), WallTime(input.u64()?));
        let (missed, priority) = (input.u64()?, input.u16()? as i16);
        let traits = super::marks::Traits { removal: input.u8()? & 1 != 0, request: false };
        let subject = input.text()?;
        crate::subject::check_subject(subject).map_err(|error| InvalidEvent(error.to_string()))?;
        let route = Arc::new(Route { stream, subject: subject.into(), ..Route::default() });
        let (layout, bytes) = (Layout::decode(input.blob()?), Bytes::copy_of(input.blob()?));
        match &layout {
            Layout::Unreadable(reason) => Err(InvalidEvent(reason.to_string())),
            _ if !input.rest().is_empty() || !layout.accepts(&bytes) => Err(Malformed.into()),
            _ => Ok(Self {
                meta: Meta { route, sequence, sent, received, priority, missed, traits, ..Meta::default() },
                layout,
                bytes,
            }),
        }
    }
}

impl Encode for RawEvent {
    fn encode(&self, out: &mut Encoder<'_>) -> Result<usize, EncodeError> {
        // It was within the limit once, by whatever part of it was fixed.
        out.write(&self.bytes).map(|()| crate::limits::EVENT_FIXED_BYTES)
    }

    fn own_priority(&self) -> Option<i16> {
        matches!(self.layout, Layout::Structured).then(|| crate::structured::priority(&self.bytes))
    }
}

//! An event as it travelled: its schema, its bytes and its origin.

use std::time::SystemTime;

use fanfare_multicast::WallTime;
use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::wire::{Malformed, Put, Reader};

use super::{Decoder, Parts};
use crate::data::Layout;
use crate::data::codec::{Encode, EncodeError, Encoder};
use crate::data::structured::{StructuredEvent, View};
use crate::event::kind::{ConsumerType, HandledBy};
use crate::event::{InvalidEvent, Meta};

/// The first bytes of a stored event: a mark, and the version of the format.
const STORED: [u8; 4] = *b"FfE\x01";

/// A valid event of any schema, which can be stored, republished unchanged, or dispatched.
///
/// A [`RawConsumer`](crate::RawConsumer) yields them, and
/// [`StructuredSupplier::send_raw`](crate::StructuredSupplier::send_raw) sends them again.
#[derive(Debug, Clone)]
pub struct RawEvent {
    pub(crate) meta: Meta,
    pub(crate) layout: super::Layout,
    pub(crate) bytes: Bytes,
}

impl RawEvent {
    /// A structured event on `subject` that no supplier has sent. Its source and sequence are 0, and its
    /// times are the present. It fails if the subject or the event could not be sent.
    pub fn new(subject: &str, event: &StructuredEvent) -> Result<Self, InvalidEvent> {
        let bytes = event.to_bytes().ok_or_else(|| InvalidEvent::new("it is too large or nests too deep"))?;
        let (layout, now) = (super::Layout(Layout::Structured), SystemTime::now());
        Parts { sent: now, received: now, priority: event.priority(), ..Parts::new(subject, &layout, &bytes) }
            .to_event()
    }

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
        match &self.layout.0 {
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
            .0
            .read(&self.bytes)
            .map(|event| event.with_priority(self.meta.priority))
            .ok_or_else(|| InvalidEvent::new("it is too large to read as values"))
    }

    /// Calls `handler` as a consumer of type `C` would: `raw.dispatch::<QuotesConsumer, _>(&mut handler)`.
    ///
    /// Returns false if `C`'s interface has no such method, and an error if the method differs. For many
    /// events, a [`Decoder`] is quicker.
    pub fn dispatch<C, H>(&self, handler: &mut H) -> Result<bool, InvalidEvent>
    where
        C: ConsumerType<Kind: HandledBy<H>>,
        H: ?Sized,
    {
        Decoder::<C>::new().map_err(InvalidEvent::new)?.dispatch(self, handler)
    }

    /// Everything about it, in a form that [`from_bytes`](Self::from_bytes) reads in any later version.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Meta { binding, sequence, sent, received, priority, missed, flags, .. } = &self.meta;
        let mut out = STORED.to_vec();
        out.u64(binding.stream.0)
            .u64(*sequence)
            .u64(sent.0)
            .u64(received.0)
            .u64(*missed)
            .u16(*priority as u16);
        out.u8(flags.removal.into());
        out.blob(binding.subject.as_bytes()).blob(&self.layout.to_bytes()).blob(&self.bytes);
        out
    }

    /// Reads and validates what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(stored: &[u8]) -> Result<Self, InvalidEvent> {
        let mut input = Reader::new(stored);
        if input.array() != Ok(STORED) {
            return Err(InvalidEvent::new("it was not stored by this or an earlier version of Fanfare"));
        }
        let (source, sequence) = (input.u64()?.into(), input.u64()?);
        let (sent, received) = (WallTime(input.u64()?).into(), WallTime(input.u64()?).into());
        let (missed, priority, is_removal) = (input.u64()?, input.u16()? as i16, input.u8()? & 1 != 0);
        let (subject, layout) = (input.text()?, super::Layout::from_bytes(input.blob()?)?);
        let blank = Parts::new(subject, &layout, input.blob()?);
        let mut event =
            Parts { source, sequence, sent, received, priority, is_removal, ..blank }.to_event()?;
        event.meta.missed = missed;
        if input.rest().is_empty() { Ok(event) } else { Err(Malformed.into()) }
    }
}

impl Encode for RawEvent {
    fn encode(&self, out: &mut Encoder<'_>) -> Result<usize, EncodeError> {
        // It was within the limit once, by whatever part of it was fixed.
        out.write(&self.bytes).map(|()| crate::base::limits::EVENT_FIXED_BYTES)
    }

    fn own_priority(&self) -> Option<i16> {
        matches!(self.layout.0, Layout::Structured).then(|| crate::data::structured::priority(&self.bytes))
    }
}

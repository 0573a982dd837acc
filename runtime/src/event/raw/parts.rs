//! An event taken apart.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::wire::Malformed;

use crate::base::ids::SupplierId;
use crate::data;
use crate::event::extensions::EventFlags;
use crate::event::{Arrival, InvalidEvent, Meta, RawEvent, StreamBinding};

/// What the bytes of an event mean: that it is structured, or the schema of its method.
#[derive(Debug, Clone, PartialEq)]
pub struct Layout(pub(crate) data::Layout);

impl Layout {
    /// A form that [`from_bytes`](Self::from_bytes) reads in any later version.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode()
    }

    /// Reads and validates what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, InvalidEvent> {
        match data::Layout::decode(bytes) {
            data::Layout::Unreadable(reason) => Err(InvalidEvent::new(reason)),
            data::Layout::Extended => Err(Malformed.into()),
            layout => Ok(Self(layout)),
        }
    }
}

/// An event's bytes and what is known of them, borrowed and not validated.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Parts<'a> {
    /// What the payload means.
    pub layout: &'a Layout,
    /// The content, as the supplier encoded it. It need not be aligned.
    pub payload: &'a [u8],
    /// See [`Meta::subject`].
    pub subject: &'a str,
    /// See [`Meta::source`].
    pub source: SupplierId,
    /// See [`Meta::sequence`].
    pub sequence: u64,
    /// See [`Meta::sent`].
    pub sent: SystemTime,
    /// See [`Meta::received`].
    pub received: SystemTime,
    /// See [`Meta::priority`].
    pub priority: i16,
    /// See [`Meta::is_removal`].
    pub is_removal: bool,
    /// See [`Meta::is_redelivered`].
    pub is_redelivered: bool,
    /// Its id and time in a log, which filters name as `$record_id` and `$record_time`.
    pub record: Option<(u64, SystemTime)>,
}

impl<'a> Parts<'a> {
    /// Parts whose other fields are zero.
    #[inline]
    pub fn new(subject: &'a str, layout: &'a Layout, payload: &'a [u8]) -> Self {
        Self {
            layout,
            payload,
            subject,
            source: SupplierId::default(),
            sequence: 0,
            sent: UNIX_EPOCH,
            received: UNIX_EPOCH,
            priority: 0,
            is_removal: false,
            is_redelivered: false,
            record: None,
        }
    }

    /// Validates the subject and the payload, and copies them into an event.
    pub fn to_event(&self) -> Result<RawEvent, InvalidEvent> {
        crate::base::subject::check_subject(self.subject).map_err(InvalidEvent::new)?;
        if !self.layout.0.accepts(self.payload) {
            return Err(Malformed.into());
        }
        let meta = Meta {
            binding: Arc::new(StreamBinding {
                stream: self.source.0,
                subject: self.subject.into(),
                ..StreamBinding::default()
            }),
            sequence: self.sequence,
            sent: self.sent.into(),
            received: self.received.into(),
            priority: self.priority,
            flags: EventFlags { removal: self.is_removal, request: false },
            arrival: if self.is_redelivered { Arrival::Redelivery } else { Arrival::Live },
            ..Meta::default()
        };
        Ok(RawEvent { meta, layout: self.layout.clone(), bytes: Bytes::copy_of(self.payload) })
    }
}

impl RawEvent {
    /// Takes it apart, without a copy.
    #[inline]
    pub fn parts(&self) -> Parts<'_> {
        let meta = &self.meta;
        Parts {
            source: meta.source(),
            sequence: meta.sequence(),
            sent: meta.sent(),
            received: meta.received(),
            priority: meta.priority(),
            is_removal: meta.is_removal(),
            is_redelivered: meta.is_redelivered(),
            ..Parts::new(meta.subject(), &self.layout, &self.bytes)
        }
    }
}

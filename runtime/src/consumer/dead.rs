//! Events that a consumer took and did not handle, and where they go.

use std::fmt;
use std::sync::Arc;

use crate::{RawEvent, StructuredSupplier};

/// Why an event is a dead letter.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The queue's policy dropped it, or the consumer was suspended and dropping.
    Discarded,
    /// Its lifetime ended before it could be handled.
    Expired,
    /// A fallible handler failed on every attempt. This is its last error.
    GivenUp(Arc<str>),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Discarded => f.write_str("discarded"),
            Self::Expired => f.write_str("expired"),
            Self::GivenUp(error) => write!(f, "given up: {error}"),
        }
    }
}

/// An event that was not handled, and why.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The event.
    pub event: RawEvent,
    /// Why it was not handled.
    pub cause: Cause,
}

/// Takes a dead letter, and says whether it could.
pub(super) type Outbox = Box<dyn FnMut(&DeadLetter) -> bool + Send>;

pub(super) fn republisher(mut supplier: StructuredSupplier) -> Outbox {
    Box::new(move |DeadLetter { event, cause }| {
        let Ok(structured) = event.to_structured() else { return false };
        let letter = structured
            .with_header("dead_reason", cause.to_string())
            .with_header("dead_subject", event.meta().subject())
            .with_header("dead_source", event.meta().source().to_string())
            .with_header("dead_seq", event.meta().sequence());
        supplier.nonblocking().send(&letter).is_ok()
    })
}

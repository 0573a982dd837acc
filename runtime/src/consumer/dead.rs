//! Events that a consumer took and did not handle, and where they go.

use crate::queue::Cause;
use crate::{RawEvent, StructuredSupplier};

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

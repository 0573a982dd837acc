//! Events that a consumer was sent and did not handle, and where they go.

use crate::event::RawEvent;
use crate::queue::Cause;
use crate::supplier::StructuredSupplier;

/// An event that was not handled, and why.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The event.
    pub event: RawEvent,
    /// Why it was not handled.
    pub cause: Cause,
}

/// A destination for dead letters. It returns false if it could not take one.
pub(super) type DeadLetterSink = Box<dyn FnMut(&DeadLetter) -> bool + Send>;

/// A sink that sends each dead letter through `supplier`, as a structured event. It never waits for room.
pub(super) fn republisher(mut supplier: StructuredSupplier) -> DeadLetterSink {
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

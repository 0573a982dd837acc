//! Works out the [`Origin`] that an event or a loss takes along when it leaves a network.
//!
//! An origin names the first supplier and every network that has been left since. Relays use that list to
//! keep an event from going round a ring, and consumers use the supplier and the sequence to drop repeats.

use std::time::SystemTime;

use crate::event::{Loss, Origin, RawEvent};

/// The origin that `event` has once it leaves `network`, to [send it on](crate::EventOptions::with_origin)
/// with.
///
/// The result is `None` if the event has left [`HOPS`](crate::limits::HOPS) networks already.
pub fn leave(event: &RawEvent, network: u64) -> Option<Origin> {
    let meta = event.meta();
    let origin = match meta.origin() {
        Some(origin) => *origin,
        None => Origin::new(meta.source(), meta.sequence(), meta.sent()),
    };
    origin.leaving(network)
}

/// The origin that the first event of `loss` has once the loss leaves `network`, to
/// [report](crate::StructuredSupplier::report_loss) the loss with.
///
/// The result is `None` if the loss has left [`HOPS`](crate::limits::HOPS) networks already.
pub fn leave_loss(loss: &Loss, network: u64) -> Option<Origin> {
    let origin = match loss.origin() {
        Some(origin) => *origin,
        // Events that were never sent have no sequence.
        None if loss.withheld > 0 => Origin::new(loss.source(), 0, SystemTime::now()),
        None => Origin::new(loss.source(), loss.range().start, SystemTime::now()),
    };
    origin.leaving(network)
}

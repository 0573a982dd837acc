//! What an event or a loss takes along when it leaves a network.

use std::time::SystemTime;

use crate::{Loss, Origin, RawEvent};

/// The id of the network with this name, as [`Origin::crossed`] gives it.
///
/// A network is the nodes that hear each other directly. Its name is its domain, unless two networks that
/// are joined have the same domain. Every relay and bridge on a network must use the same name for it.
pub fn network_id(name: &str) -> u64 {
    fanfare_multicast::Domain::named(name).0
}

/// The origin that `event` has once it leaves `network`, to [send it on](crate::EventOptions::with_origin) with.
///
/// It is `None` if the event has left [`HOPS`](crate::limits::HOPS) networks already.
pub fn leave(event: &RawEvent, network: u64) -> Option<Origin> {
    let meta = event.meta();
    let own = || Origin::new(meta.source(), meta.sequence(), meta.sent());
    meta.origin().copied().unwrap_or_else(own).leaving(network)
}

/// Likewise the origin of the first event of `loss`, to [report](crate::StructuredSupplier::report_loss) it with.
pub fn leave_loss(loss: &Loss, network: u64) -> Option<Origin> {
    let own = || Origin::new(loss.source(), loss.range().start, SystemTime::now());
    loss.origin().copied().unwrap_or_else(own).leaving(network)
}

//! The sockets of a node.
//!
//! - [`sockets`] holds the sockets that the node reads, and sets them up again when the interface changes.
//! - [`poller`] finds out which of those sockets are readable, and reads them.
//! - [`outbound`] holds the one socket that every thread sends on.
//! - [`lookup`] looks the names of seeds up again.

mod lookup;
mod outbound;
mod poller;
mod sockets;

pub(super) use self::lookup::SeedLookup;
pub(super) use self::outbound::{OffloadWatch, OutboundSocket, SendErrorReporter};
pub(super) use self::poller::{Poller, ReadMode, WAKE_TOKEN};
pub(super) use self::sockets::Sockets;

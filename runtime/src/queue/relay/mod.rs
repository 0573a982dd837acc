//! What a queue needs only because there are relays.
//!
//! - `purpose`: whether a consumer is an application's or a relay's.
//! - `filter`: recognises events and loss reports that have come before by another path.
//! - `repeats`: the bounded memory behind that filter.
//! - `carriers`: which streams bring each origin's events, so that one of several may end.
//! - `identity`: whether an event has been in a network before.
//!
//! What a relay does to its own consumer's queue is the last block of methods in `consumer_queue.rs`.

mod carriers;
mod filter;
mod identity;
mod purpose;
mod repeats;

pub(super) use self::filter::{LossReport, RepeatFilter};
pub(crate) use self::identity::NetworkIdentity;
pub(crate) use self::purpose::Purpose;

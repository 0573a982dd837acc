//! Structured events, and their self-describing encoding.
//!
//! - `event` has the owned [`StructuredEvent`] that users build and read.
//! - `encode` writes one into a send buffer.
//! - `view` validates an encoded event, and `cursor` reads its values in place, as filters do.
//! - `wire` has the tags and the varints of the encoding.

mod cursor;
mod encode;
mod event;
#[cfg(test)]
mod tests;
mod view;
mod wire;

pub(crate) use cursor::{ListRef, MapRef, ValueRef};
pub use event::StructuredEvent;
pub(crate) use view::{View, priority};

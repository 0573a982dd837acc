//! Structured events, and their self-describing encoding.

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

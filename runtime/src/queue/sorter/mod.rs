//! The data structure under a consumer's queue: it orders, conflates, discards and expires entries.
//!
//! It has no locks and no clock. Entries live in a slab, linked in arrival order, and the heaps and
//! the table of keys refer to them by slot.

mod arrivals;
mod heap;
mod keys;
mod policy;
mod queue;
mod rank;
mod rankings;
#[cfg(test)]
mod tests;

pub use self::policy::{Discard, Order, ParsePolicyError};
pub use self::queue::Sorter;
pub use self::rank::{Dropped, Load, Rank};

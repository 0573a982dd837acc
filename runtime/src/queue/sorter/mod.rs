//! The data structure under a consumer's queue: it orders, conflates, discards and expires entries.
//!
//! It has no locks and no clock. Entries live in a slab, linked in arrival order, and the heaps and
//! the table of keys refer to them by id.
//!
//! - `policy`: the public choices, [`Order`] and [`Discard`].
//! - `queue`: the [`Sorter`], which applies those choices.
//! - `rank`: what the sorter knows about an entry.
//! - `arrivals`: the slab.
//! - `rankings`, `heap`: the entries by priority and by deadline.
//! - `keys`: the entries by conflation key.
//!
//! The parent module lists the steps for adding a discard policy.

mod arrivals;
mod heap;
mod keys;
mod policy;
mod queue;
mod rank;
mod rankings;
#[cfg(test)]
mod tests;

pub(crate) use self::policy::Overflow;
pub use self::policy::{Discard, Order, ParsePolicyError};
pub use self::queue::Sorter;
pub use self::rank::{Dropped, Load, Rank};

//! One consumer's queue, where the node's engine and the consumer's thread meet.
//!
//! The engine puts chunks in and gets credit out. The consumer takes batches of whole chunks, so the
//! lock is taken once for many events. Nothing here reads a clock, touches a socket or calls the
//! engine: what must happen elsewhere is collected in [`Effects`].
//!
//! # Contents
//!
//! A module imports only from the modules below it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `consumer_queue` | Start here: the lock, and the engine's, the consumer's and a relay's methods. |
//! | `stream` | One stream's way into the queue: its position, losses and credit, and splitting chunks. |
//! | `backlog` | All that waits for the consumer, from every stream. |
//! | `store` | The queued events themselves, as a line of chunks or as a sorted index. |
//! | `partial` | An atomic sequence that has not arrived whole yet. |
//! | `accounting`, `counts` | What became of each event: counters, dead letters, and changes of credit. |
//! | `spec`, `policy` | What the consumer asks of suppliers, and what it asks of its own queue. |
//! | `relay` | What only relays and relayed events need. |
//! | `item`, `effects`, `progress` | What is queued, what a call leaves to do, and a sign of life. |
//! | `sorter` | The data structure that orders, conflates, discards and expires. |
//!
//! `handling` stands apart. It tells a supplier which consumer's handler is running on its thread.
//!
//! # Adding a discard policy
//!
//! 1. Add a variant to [`Discard`](sorter::Discard), in `sorter/policy.rs`, and list it in `Discard::ALL`.
//!    A test fails until the list is complete.
//! 2. Compile the tests. The compiler points at every other place:
//!    - `Discard::name` gives the policy's name in text.
//!    - `Discard::overflow` says which kind of [`Overflow`](sorter::Overflow) the policy is. Code outside
//!      `sorter/` asks only for that kind. A policy that chooses among the queued events is `DropChosen`,
//!      which by itself gets the consumer a sorted store and suppliers that do not wait.
//!    - `Rankings::new` sets up the heap that the policy needs, and `Sorter::victim` chooses the entry to
//!      drop.
//!    - The model in `sorter/tests/model.rs` states the same rule naively. The property tests then compare
//!      the two under every order.
//! 3. Add the policy to the list in the simulator's `workload.rs`, and to the manual.
//!
//! A policy may look only at an entry's [`Rank`](sorter::Rank) and at its order of arrival. If it needs to
//! know more, add a field to `Rank` and fill it in `store/sorted.rs`. A policy never touches counters, credit
//! or dead letters, because `accounting` sees every entry that the sorter drops. The wire does not change
//! either: suppliers learn only whether a consumer discards.

mod accounting;
mod backlog;
mod consumer_queue;
mod counts;
mod effects;
mod handling;
mod item;
mod partial;
mod policy;
mod progress;
mod relay;
pub(crate) mod sorter;
mod spec;
mod store;
mod stream;
#[cfg(test)]
mod tests;

pub use self::consumer_queue::Suspend;
pub(crate) use self::consumer_queue::{ConsumerQueue, Delivery, Ending};
pub(crate) use self::counts::BatchCounts;
pub(crate) use self::effects::{ConsumerLoss, ConsumerTimer, Effects};
pub(crate) use self::handling::{Handling, handling};
pub use self::item::Cause;
pub(crate) use self::item::{Item, Run};
pub(crate) use self::policy::Policy;
pub(crate) use self::relay::Purpose;
pub(crate) use self::spec::ConsumerSpec;
pub(crate) use self::stream::{Attachment, Grant, Handled, Verdicts};

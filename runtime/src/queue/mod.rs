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
//! | `state` | What the lock guards, and the rules that keep those parts in step. |
//! | `departures` | Holds the report that a supplier has gone back, until its events are finished. |
//! | `stream` | One stream's way into the queue: its position, losses and credit, and splitting chunks. |
//! | `backlog` | All that waits for the consumer, from every stream. |
//! | `store` | The queued events themselves, as a line of chunks or as a sorted index. |
//! | `feed` | The one order of the events of redundant suppliers. |
//! | `partial` | An atomic sequence that has not arrived whole yet. |
//! | `accounting`, `counts` | What became of each event: counters, dead letters, and changes of credit. |
//! | `spec`, `policy` | What the consumer asks of suppliers, and what it asks of its own queue. |
//! | `relay` | What only relays and relayed events need. |
//! | `newest`, `silence` | Each key's newest event, and which keys have fallen silent. |
//! | `item`, `effects`, `progress` | What is queued, what a call leaves to do, and a sign of life. |
//! | `loan` | How a consumer reads ahead in a sorted queue. |
//! | `catching_up` | Whether the consumer has had a value of every key. |
//! | `census` | How far the queue has got with each supplier, for the log. |
//! | `suspend` | The two ways to suspend a consumer. |
//! | `overlaps` | Which keys share a subject, so that their events must stay in order. |
//! | `sorter` | The data structure that orders, conflates, discards and expires. |
//!
//! `handling` stands apart. It tells a supplier which consumer's handler is running on its thread.
//!
//! `docs/internals/architecture.md` has the steps for a new discard policy, which begin in `sorter/policy.rs`.

mod accounting;
mod backlog;
mod catching_up;
mod census;
mod consumer_queue;
mod counts;
mod departures;
mod effects;
mod feed;
mod handling;
mod item;
mod loan;
mod newest;
mod overlaps;
mod partial;
mod policy;
mod progress;
mod relay;
mod silence;
pub(crate) mod sorter;
mod spec;
mod state;
mod store;
mod stream;
mod suspend;
#[cfg(test)]
mod tests;

pub use self::census::{Census, SupplierProgress};
pub(crate) use self::consumer_queue::{ConsumerQueue, Delivery, Taken};
pub(crate) use self::counts::BatchCounts;
pub(crate) use self::effects::{ConsumerTimer, Effects, Unanswered};
pub(crate) use self::feed::{EndedCopy, Ending, FeedRun};
pub(crate) use self::handling::{Handling, handling, is_handling};
pub use self::item::Cause;
pub(crate) use self::item::{Item, Run};
pub(crate) use self::overlaps::Overlaps;
pub(crate) use self::policy::Policy;
pub(crate) use self::relay::{NetworkIdentity, Purpose};
pub(crate) use self::spec::ConsumerSpec;
pub(crate) use self::stream::{Attachment, Grant, Handled, Missed, RedeliveryProgress, Selection, Verdicts};
pub use self::suspend::Suspend;

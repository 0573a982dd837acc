//! Typed events fanned out over reliable UDP multicast, with no broker.

// Lets the macros' absolute paths resolve in this crate's own tests.
extern crate self as fanfare;

mod codec;
mod consumer;
mod event;
pub mod limits;
mod schema;
mod structured;
pub mod supplier;
mod value;

pub use codec::{ArchiveBuf, archive, unarchive};
pub use consumer::Consumer;
pub use event::Meta;
pub use fanfare_macros::{data, interface};
pub use schema::{Archived, Data};
pub use supplier::{SendError, Supplier};
pub use structured::StructuredEvent;
pub use value::{Fields, FieldsIter, Value, ValueError};

#[doc(hidden)]
#[path = "support.rs"]
pub mod __support;

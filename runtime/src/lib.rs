//! Typed events fanned out over reliable UDP multicast, with no broker.

// Lets the macros' absolute paths resolve in this crate's own tests.
extern crate self as fanfare;

mod codec;
mod event;
pub mod limits;
mod structured;
pub mod supplier;
mod value;

pub use event::Meta;
pub use structured::StructuredEvent;
pub use supplier::SendError;
pub use value::{Fields, FieldsIter, Value, ValueError};

#[doc(hidden)]
#[path = "support.rs"]
pub mod __support;

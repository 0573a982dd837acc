//! Received events: where they come from, how they are read, and what is said of those that are lost.

mod binding;
pub(crate) mod extensions;
mod interface;
mod invalid;
pub(crate) mod kind;
mod loss;
mod meta;
mod options;
mod origin;
pub mod raw;
mod receipt;
mod received;
mod responder;
mod rules;
mod types;

pub(crate) use binding::{BoundLayout, Compatibility, StreamBinding};
pub(crate) use extensions::Extensions;
pub use interface::{Declared, Dispatch, Interface, no_such_method};
pub use invalid::InvalidEvent;
pub use loss::Loss;
pub use meta::Meta;
pub(crate) use meta::{Arrival, Extra};
pub use options::EventOptions;
pub use origin::Origin;
pub use raw::raw_event::RawEvent;
pub use receipt::Receipt;
pub(crate) use receipt::RecorderAck;
pub use received::Received;
pub(crate) use responder::ReplyPath;
pub use responder::{Responder, responder};
pub(crate) use rules::{Mapping, Rules};
pub(crate) use types::EventType;

//! Received events: where they come from, how they are read, and what is said of those that are lost.

pub(crate) mod kind;
mod layout;
mod loss;
pub(crate) mod marks;
mod meta;
mod options;
mod origin;
mod raw;
mod receipt;
mod responder;
mod route;
mod rules;
mod types;

pub(crate) use layout::Layout;
pub use loss::Loss;
pub(crate) use marks::Marks;
pub use meta::Meta;
pub(crate) use meta::{Arrival, Extra};
pub use options::EventOptions;
pub use origin::Origin;
pub use raw::{InvalidEvent, RawEvent};
pub use receipt::Receipt;
pub(crate) use receipt::Word;
pub(crate) use responder::ReplyPath;
pub use responder::{Responder, responder};
pub(crate) use route::{Fit, Route, Slot};
pub(crate) use rules::{Mapping, Rules};
pub(crate) use types::EventType;

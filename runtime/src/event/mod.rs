//! Received events: where they come from, how they are read, and what is said of those that are lost.

pub(crate) mod kind;
mod layout;
mod loss;
pub(crate) mod marks;
mod meta;
mod options;
mod raw;
mod route;

pub(crate) use layout::Layout;
pub use loss::Loss;
pub(crate) use marks::Marks;
pub use meta::Meta;
pub use options::EventOptions;
pub use raw::{InvalidEvent, RawEvent};
pub(crate) use route::{Fit, Route, Slot};

//! Consumers that read a log over the network, from a position that the log keeps.
//!
//! - `protocol` is the requests between the two sides.
//! - `builder`, `consumer` and `delivery` are what the application uses. They share a `tray` with the `courier`,
//!   a thread that talks to the recorder.
//! - `desk` answers for the recorder. `dealer` decides what each consumer gets, and `parcel` carries that.

mod builder;
mod consumer;
mod courier;
mod dealer;
mod delivery;
mod desk;
mod parcel;
mod protocol;
mod tray;

pub use builder::Durable;
pub use consumer::DurableConsumer;
pub use delivery::Delivery;
pub(crate) use desk::{Desk, Waiters};

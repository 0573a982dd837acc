//! Consumers that read a log over the network, from a position that the log keeps.
//!
//! - `protocol` is the requests that a consumer makes of a recorder, and the recorder's replies.
//! - `client` is the consumer's side, with the public types.
//! - `server` is the recorder's side.
//!
//! The two sides share only `protocol`.

mod client;
mod protocol;
pub(crate) mod server;

pub use self::client::{Delivery, Durable, DurableConsumer};

//! Fanfare's transport: frames, reliable streams and sockets.
//!
//! This crate is internal and promises no stable API. Depend on `fanfare`.
//!
//! Only [`socket`] touches the operating system. Everything else is a state machine that is given
//! the time and the frames that arrived, sends through a [`Network`], and says when to call again.

#[cfg(not(unix))]
compile_error!("Fanfare needs a Unix system, and is tested on Linux");

pub mod buffer;
mod ids;
pub mod link;
mod network;
pub mod receiver;
pub mod record;
pub mod seal;
pub mod sender;
pub mod socket;
mod subnet;
mod time;
pub mod wire;

pub use ids::{Domain, NodeId, PacketNumber, Position, Sequence, StreamId, stable_hash};
pub use network::{Datagram, DatagramSocket, Destination, Network};
pub use subnet::Subnet;
pub use time::{Now, Time, WallTime};

//! The sockets of one node.
//!
//! One unicast socket sends everything, and receives what is meant for this node alone. Multicast sockets
//! share the domain's port with other nodes on the host, and receive what is sent to multicast groups. On a
//! network without multicast, a *seed listener* takes their place: a socket on a known port, at which nodes
//! that know only this host's address can say hello.
//!
//! - `interface` finds the network interface that a user named.
//! - `address` maps a multicast group to its address over IPv4 and IPv6.
//! - `inbound` reads datagrams, and `outbound` sends them.
//! - `setup` opens each kind of socket with the options that it needs.
//! - `multicast_groups` joins and leaves multicast groups.

mod address;
mod inbound;
mod interface;
#[cfg(target_os = "linux")]
mod linux;
mod multicast_groups;
mod outbound;
mod setup;
#[cfg(all(test, target_os = "linux"))]
mod tests;

pub use address::{group_address, ipv6_group};
pub use inbound::{Arrival, Inbound, ReadBuffers};
pub use interface::{Interface, InterfaceError};
pub use multicast_groups::MulticastGroups;
pub use outbound::{Outbound, SendCounters};
pub use setup::{Options, open, open_seed_listener};

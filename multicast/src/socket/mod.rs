//! The sockets of one node.
//!
//! One unicast socket sends everything and receives what is meant for this node alone. Group
//! sockets share the domain's port with other nodes on the host, and receive multicast.

mod groups;
mod inbound;
mod interface;
mod outbound;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

pub use groups::Groups;
pub use inbound::{Arrival, Inbound, ReadBuffers};
pub use interface::{Interface, InterfaceError};
pub use outbound::{Outbound, SendCounters};
use socket2::{Protocol, Socket, Type};

/// How a node's sockets are set up.
#[derive(Debug, Clone)]
pub struct Options {
    /// The only interface that is used.
    pub interface: Interface,
    /// The port of every group.
    pub port: u16,
    /// How many routers multicast may cross, plus one.
    pub ttl: u8,
    /// The differentiated services code point of everything sent.
    pub dscp: u8,
    /// The size that is asked for each socket buffer.
    pub buffer: usize,
    /// Whether segmentation offload is used, where the host has it.
    pub offload: bool,
}

/// Opens the unicast socket, as its sending and its receiving half.
pub fn open(options: &Options) -> io::Result<(Outbound, Inbound)> {
    let socket = udp(options)?;
    let address = options.interface.address();
    socket.bind(&SocketAddr::from((address, 0)).into())?;
    socket.set_multicast_if_v4(&address)?;
    socket.set_multicast_ttl_v4(options.ttl.into())?;
    socket.set_multicast_loop_v4(true)?;
    socket.set_tos_v4(u32::from(options.dscp) << 2)?;
    socket.set_send_buffer_size(options.buffer)?;
    let inbound = Inbound::new(socket.try_clone()?, options.offload, false)?;
    Ok((Outbound::new(socket, inbound.can_segment()), inbound))
}

fn udp(options: &Options) -> io::Result<Socket> {
    let socket = Socket::new(socket2::Domain::IPV4, Type::DGRAM, Some(Protocol::UDP))?;
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(options.buffer)?;
    Ok(socket)
}

fn open_group_socket(options: &Options) -> io::Result<Inbound> {
    let socket = udp(options)?;
    socket.set_reuse_address(true)?;
    // Without this, Linux hands a socket the groups that any other socket on the host has joined.
    #[cfg(target_os = "linux")]
    socket.set_multicast_all_v4(false)?;
    #[cfg(not(target_os = "linux"))]
    socket.set_reuse_port(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, options.port)).into())?;
    Inbound::new(socket, options.offload, true)
}

//! The sockets of one node.
//!
//! One unicast socket sends everything and receives what is meant for this node alone. Group
//! sockets share the domain's port with other nodes on the host, and receive multicast. On a network without
//! multicast, a bell takes their place: a socket on a known port, at which strangers can say hello.

mod groups;
mod inbound;
mod interface;
mod outbound;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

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

/// A group is named by an IPv4 address. Over IPv6, that is its id among the transient groups of a site.
pub fn ipv6_group(group: Ipv4Addr) -> Ipv6Addr {
    Ipv6Addr::from_bits(0xff15 << 112 | u128::from(group.to_bits()))
}

/// Where the node at `own` sends what is meant for `group`.
pub fn group_address(own: SocketAddr, group: Ipv4Addr, port: u16) -> SocketAddr {
    if own.is_ipv4() { (group, port).into() } else { (ipv6_group(group), port).into() }
}

/// Opens the unicast socket, as its sending and its receiving half.
pub fn open(options: &Options) -> io::Result<(Outbound, Inbound)> {
    let (socket, class) = (udp(options)?, u32::from(options.dscp) << 2);
    socket.bind(&options.interface.on_port(0).into())?;
    options.interface.send_multicast_of(&socket)?;
    if options.interface.address().is_ipv4() {
        socket.set_multicast_ttl_v4(options.ttl.into())?;
        socket.set_multicast_loop_v4(true)?;
        socket.set_tos_v4(class)?;
    } else {
        socket.set_multicast_hops_v6(options.ttl.into())?;
        socket.set_multicast_loop_v6(true)?;
        socket.set_tclass_v6(class)?;
    }
    socket.set_send_buffer_size(options.buffer)?;
    let inbound = Inbound::new(socket.try_clone()?, options.offload, false)?;
    Ok((Outbound::new(socket, inbound.can_segment()), inbound))
}

/// Opens a bell on the first of `ports` that is free.
pub fn open_bell(options: &Options, ports: impl IntoIterator<Item = u16>) -> io::Result<Inbound> {
    let socket = udp(options)?;
    let mut bound = Err(io::ErrorKind::AddrInUse.into());
    for port in ports {
        bound = bound.or_else(|_| socket.bind(&options.interface.on_port(port).into()));
    }
    bound.and_then(|()| Inbound::new(socket, false, false))
}

fn udp(options: &Options) -> io::Result<Socket> {
    let own = options.interface.on_port(0);
    let socket = Socket::new(socket2::Domain::for_address(own), Type::DGRAM, Some(Protocol::UDP))?;
    if own.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_nonblocking(true)?;
    socket.set_recv_buffer_size(options.buffer)?;
    Ok(socket)
}

fn open_group_socket(options: &Options) -> io::Result<Inbound> {
    let (socket, is_ipv4) = (udp(options)?, options.interface.address().is_ipv4());
    socket.set_reuse_address(true)?;
    // Without this, Linux hands a socket the groups that any other socket on the host has joined.
    #[cfg(target_os = "linux")]
    if is_ipv4 {
        socket.set_multicast_all_v4(false)?;
    } else {
        socket.set_multicast_all_v6(false)?;
        // Over IPv6 it would also get its own groups from every interface on which they are joined.
        socket.bind_device_by_index_v6(options.interface.index().try_into().ok())?;
    }
    #[cfg(not(target_os = "linux"))]
    socket.set_reuse_port(true)?;
    let any = if is_ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    socket.bind(&SocketAddr::new(any, options.port).into())?;
    Inbound::new(socket, options.offload, true)
}

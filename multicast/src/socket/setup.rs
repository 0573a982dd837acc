//! Opens each kind of socket, with the socket options that it needs.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
#[cfg(target_os = "linux")]
use std::os::fd::AsFd;

use socket2::{Protocol, Socket, Type};

use super::inbound::{Accept, Inbound};
use super::interface::Interface;
use super::outbound::Outbound;

/// How a node's sockets are set up.
#[derive(Debug, Clone)]
pub struct Options {
    /// The only interface that is used.
    pub interface: Interface,
    /// The port of every multicast group.
    pub port: u16,
    /// The ports of which the unicast socket takes one. With `None` the kernel picks any.
    pub own_ports: Option<RangeInclusive<u16>>,
    /// How many routers multicast may cross, plus one.
    pub ttl: u8,
    /// The differentiated services code point of everything sent.
    pub dscp: u8,
    /// The size that is asked for each socket buffer.
    pub buffer: usize,
    /// Whether the host splits bursts on sending (GSO) and coalesces them on receiving (GRO), where it can.
    pub offload: bool,
}

/// Opens the unicast socket, and returns its sending and its receiving half.
pub fn open(options: &Options) -> io::Result<(Outbound, Inbound)> {
    let socket = new_udp_socket(options)?;
    bind_first_free(&socket, &options.interface, options.own_ports.clone().unwrap_or(0..=0))?;
    // The socket is told when a host refuses one of its datagrams, which shows that a process there has died.
    #[cfg(target_os = "linux")]
    {
        let is_ipv4 = options.interface.address().is_ipv4();
        let (level, name) =
            if is_ipv4 { (libc::SOL_IP, libc::IP_RECVERR) } else { (libc::SOL_IPV6, libc::IPV6_RECVERR) };
        super::linux::set_flag(socket.as_fd(), level, name, true)?;
    }
    options.interface.use_for_multicast(&socket)?;
    // The code point is the upper six bits of the traffic class.
    let traffic_class = u32::from(options.dscp) << 2;
    // Multicast is looped back, so that it reaches the nodes on this host too.
    if options.interface.address().is_ipv4() {
        socket.set_multicast_ttl_v4(options.ttl.into())?;
        socket.set_multicast_loop_v4(true)?;
        socket.set_tos_v4(traffic_class)?;
    } else {
        socket.set_multicast_hops_v6(options.ttl.into())?;
        socket.set_multicast_loop_v6(true)?;
        socket.set_tclass_v6(traffic_class)?;
    }
    ask_for_buffer(options.buffer, |size| socket.set_send_buffer_size(size))?;
    let inbound = open_inbound(socket.try_clone()?, options, Accept::Any)?;
    let outbound = Outbound::new(socket, inbound.can_segment())?;
    Ok((outbound, inbound))
}

/// Opens a seed listener on the first of `ports` that is free. It hears only hellos, so it uses no offload.
pub fn open_seed_listener(options: &Options, ports: impl IntoIterator<Item = u16>) -> io::Result<Inbound> {
    let socket = new_udp_socket(options)?;
    bind_first_free(&socket, &options.interface, ports)?;
    Inbound::plain(socket, Accept::Any)
}

fn bind_first_free(
    socket: &Socket,
    interface: &Interface,
    ports: impl IntoIterator<Item = u16>,
) -> io::Result<()> {
    let mut last_error = io::ErrorKind::AddrInUse.into();
    for port in ports {
        match socket.bind(&interface.on_port(port).into()) {
            Ok(()) => return Ok(()),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// Has `set` ask for `size` bytes, or for ever less. Linux clamps a size above its limit, and FreeBSD refuses it.
fn ask_for_buffer(mut size: usize, set: impl Fn(usize) -> io::Result<()>) -> io::Result<()> {
    const MIN_SIZE: usize = 32 * 1024;
    loop {
        match set(size) {
            Err(_) if size / 2 >= MIN_SIZE => size /= 2,
            result => return result,
        }
    }
}

/// Opens a socket on the port that all multicast groups share. It has joined none of them yet.
pub(super) fn open_multicast_socket(options: &Options) -> io::Result<Inbound> {
    let socket = new_udp_socket(options)?;
    let is_ipv4 = options.interface.address().is_ipv4();
    socket.set_reuse_address(true)?;
    // Without this, Linux hands a socket the multicast groups that any other socket on the host has joined.
    #[cfg(target_os = "linux")]
    if is_ipv4 {
        socket.set_multicast_all_v4(false)?;
    } else {
        socket.set_multicast_all_v6(false)?;
        // Over IPv6 the socket would also get its own multicast groups from every interface that has joined
        // them.
        socket.bind_device_by_index_v6(options.interface.index().try_into().ok())?;
    }
    #[cfg(not(target_os = "linux"))]
    socket.set_reuse_port(true)?;
    let any = if is_ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    socket.bind(&SocketAddr::new(any, options.port).into())?;
    open_inbound(socket, options, Accept::MulticastOnly)
}

fn open_inbound(socket: Socket, options: &Options, accept: Accept) -> io::Result<Inbound> {
    if options.offload { Inbound::offloaded(socket, accept) } else { Inbound::plain(socket, accept) }
}

/// An unbound, non-blocking socket of the interface's IP version.
fn new_udp_socket(options: &Options) -> io::Result<Socket> {
    let own = options.interface.on_port(0);
    let socket = Socket::new(socket2::Domain::for_address(own), Type::DGRAM, Some(Protocol::UDP))?;
    if own.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_nonblocking(true)?;
    ask_for_buffer(options.buffer, |size| socket.set_recv_buffer_size(size))?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_buffer_that_the_host_refuses_is_halved_until_it_is_accepted() {
        let granted = Cell::new(0);
        let up_to = |limit: usize| {
            ask_for_buffer(4 << 20, |size| {
                granted.set(size);
                if size <= limit { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ENOBUFS)) }
            })
        };
        assert!(up_to(1_800_000).is_ok());
        assert_eq!(granted.get(), 1 << 20);
        assert!(up_to(1000).is_err());
    }
}

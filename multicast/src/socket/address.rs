//! The addresses of multicast groups. A multicast group is always named by an IPv4 address, even over IPv6.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

/// The first 16 bits of a transient multicast group whose scope is one site.
const SITE_MULTICAST_PREFIX: u128 = 0xff15 << 112;

/// The IPv6 address of the multicast group `group`, which has the IPv4 address as its last 32 bits.
pub fn ipv6_group(group: Ipv4Addr) -> Ipv6Addr {
    Ipv6Addr::from_bits(SITE_MULTICAST_PREFIX | u128::from(group.to_bits()))
}

/// Where the node at `own` sends what is meant for the multicast group `group`, in that node's IP version.
pub fn group_address(own: SocketAddr, group: Ipv4Addr, port: u16) -> SocketAddr {
    if own.is_ipv4() { (group, port).into() } else { (ipv6_group(group), port).into() }
}

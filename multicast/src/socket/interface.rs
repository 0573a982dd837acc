//! Finds the network interface that a user named.

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use socket2::Socket;

use crate::subnet::Subnet;

/// Ethernet's MTU, which is assumed where the host cannot be asked.
const ETHERNET_MTU: usize = 1500;

/// A network interface, and one of its addresses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interface {
    name: String,
    address: IpAddr,
    /// The kernel's number for the interface. It changes if the interface is removed and made anew.
    index: Option<u32>,
    up: bool,
    /// Whether the address is still being checked for duplicates, or is on its way out.
    is_transient: bool,
}

/// Why no interface was chosen.
#[derive(Debug, thiserror::Error)]
pub enum InterfaceError {
    /// The host would not list its interfaces.
    #[error("cannot list the network interfaces: {0}")]
    List(#[source] io::Error),
    /// No interface matches.
    #[error(
        "no interface with an address matches {wanted:?}; give a name, address or subnet from: {present}"
    )]
    Unknown {
        /// What was asked for.
        wanted: String,
        /// The interfaces that the host has.
        present: String,
    },
    /// More than one interface has an address in the subnet that was asked for.
    #[error("{wanted:?} matches several interfaces; name one of: {matches}")]
    Ambiguous {
        /// What was asked for.
        wanted: String,
        /// The interfaces that match.
        matches: String,
    },
}

impl Interface {
    /// Every address of every interface.
    pub fn all() -> Result<Vec<Self>, InterfaceError> {
        let transient = transient_addresses();
        let describe = |found: if_addrs::Interface| Self {
            address: found.ip(),
            is_transient: transient.contains(&found.ip()),
            up: found.is_oper_up(),
            index: found.index,
            name: found.name,
        };
        let found = if_addrs::get_if_addrs().map_err(InterfaceError::List)?;
        Ok(found.into_iter().map(describe).collect())
    }

    /// The interface with this name or address, or with an address in this subnet.
    ///
    /// A name stands for its IPv4 address, unless it has none or `ipv6` is preferred. It never stands for an
    /// IPv6 link-local one, which an interface has even while it waits for a proper address. Tentative, deprecated and
    /// self-assigned addresses come last.
    pub fn find(wanted: &str, ipv6: bool) -> Result<Self, InterfaceError> {
        Self::choose(wanted, ipv6, &Self::all()?)
    }

    /// The interface with this name and address as it is now, if it still has the address.
    pub fn find_again(&self) -> Option<Self> {
        Self::all().ok()?.into_iter().find(|found| found.name == self.name && found.address == self.address)
    }

    /// Whether `wanted` is an address or a subnet, or the name of an interface that the host has. An interface
    /// may then come to match it.
    pub fn may_appear(wanted: &str) -> bool {
        let exists = || {
            let socket = Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).ok()?;
            #[cfg(target_os = "linux")]
            rustix::net::netdevice::name_to_index(&socket, wanted).ok()?;
            Some(socket)
        };
        wanted.parse::<Subnet>().is_ok() || exists().is_some()
    }

    fn choose(wanted: &str, ipv6: bool, present: &[Self]) -> Result<Self, InterfaceError> {
        let list = |all: &[Self]| all.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        let matches: Vec<_> = present.iter().filter(|interface| interface.matches(wanted)).cloned().collect();
        let wanted = wanted.to_owned();
        let rank = |interface: &&Self| {
            let is_self_assigned =
                matches!(interface.address, IpAddr::V4(address) if address.is_link_local());
            (interface.address.is_ipv6() != ipv6, is_self_assigned, interface.is_transient)
        };
        match matches.iter().min_by_key(rank) {
            None => Err(InterfaceError::Unknown { wanted, present: list(present) }),
            Some(best) if matches.iter().all(|other| other.name == best.name) => Ok(best.clone()),
            Some(_) => Err(InterfaceError::Ambiguous { wanted, matches: list(&matches) }),
        }
    }

    fn matches(&self, wanted: &str) -> bool {
        match wanted.parse::<Subnet>() {
            Ok(subnet) => subnet.contains(self.address),
            Err(()) => self.name == wanted && !self.is_link_local(),
        }
    }

    /// Whether its address is an IPv6 one that holds on this link alone.
    pub fn is_link_local(&self) -> bool {
        matches!(self.address, IpAddr::V6(address) if address.is_unicast_link_local())
    }

    /// The kernel's number for the interface, or zero, which lets the kernel choose.
    pub(super) fn index(&self) -> u32 {
        self.index.unwrap_or(0)
    }

    /// The interface's address with `port`. A link-local address also names the interface, as it must.
    pub fn on_port(&self, port: u16) -> SocketAddr {
        match self.address {
            IpAddr::V6(address) if self.is_link_local() => {
                SocketAddrV6::new(address, port, 0, self.index()).into()
            }
            address => (address, port).into(),
        }
    }

    /// Makes `socket` send its multicast through this interface.
    pub(super) fn use_for_multicast(&self, socket: &Socket) -> io::Result<()> {
        match self.address {
            IpAddr::V4(address) => socket.set_multicast_if_v4(&address),
            IpAddr::V6(_) => socket.set_multicast_if_v6(self.index()),
        }
    }

    /// The name of the interface, such as `eth0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the interface could carry traffic when it was found.
    pub fn is_up(&self) -> bool {
        self.up
    }

    /// The address of the interface that this value stands for.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The interface's MTU, or Ethernet's if the host does not tell.
    pub fn mtu(&self) -> usize {
        self.ask_for_mtu().unwrap_or(ETHERNET_MTU)
    }

    #[cfg(target_os = "linux")]
    fn ask_for_mtu(&self) -> io::Result<usize> {
        use rustix::net::sockopt::{ip_mtu, ipv6_mtu};

        use super::address::group_address;

        let group = group_address(self.on_port(0), [239, 77, 0, 0].into(), 1);
        let socket = Socket::new(socket2::Domain::for_address(group), socket2::Type::DGRAM, None)?;
        self.use_for_multicast(&socket)?;
        // Connecting a UDP socket sends nothing. It only looks up the route.
        socket.connect(&group.into())?;
        let mtu = if group.is_ipv4() { ip_mtu(&socket)? } else { ipv6_mtu(&socket)? };
        Ok(mtu as usize)
    }

    #[cfg(not(target_os = "linux"))]
    fn ask_for_mtu(&self) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The IPv6 addresses that Linux lists as tentative or deprecated.
fn transient_addresses() -> Vec<IpAddr> {
    const DEPRECATED_OR_TENTATIVE: u32 = 0x20 | 0x40;
    let table = std::fs::read_to_string("/proc/thread-self/net/if_inet6").unwrap_or_default();
    let read = |line: &str| {
        let mut columns = line.split_whitespace();
        let address = u128::from_str_radix(columns.next()?, 16).ok()?;
        let flags = u32::from_str_radix(columns.nth(3)?, 16).ok()?;
        (flags & DEPRECATED_OR_TENTATIVE != 0).then(|| IpAddr::V6(address.into()))
    };
    table.lines().filter_map(read).collect()
}

impl std::fmt::Display for Interface {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.name, self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(wanted: &str, ipv6: bool) -> Result<String, String> {
        let present = [
            ("red", "10.1.0.5"),
            ("blue", "fd00::5"),
            ("blue", "10.2.0.5"),
            ("bare", "fe80::5"),
            ("six", "fe80::6"),
            ("six", "fd01::6"),
        ]
        .map(|(name, address)| Interface {
            name: name.into(),
            address: address.parse().unwrap(),
            index: None,
            up: true,
            is_transient: false,
        });
        let chosen = Interface::choose(wanted, ipv6, &present);
        chosen.map(|found| found.address.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn an_interface_is_found_by_name_address_or_subnet() {
        for wanted in ["blue", "10.2.0.5", "10.2.0.0/16"] {
            assert_eq!(choose(wanted, false).as_deref(), Ok("10.2.0.5"));
        }
        for wanted in ["fd00::5", "fd00::/64"] {
            assert_eq!(choose(wanted, false).as_deref(), Ok("fd00::5"));
        }
    }

    #[test]
    fn a_name_stands_for_ipv6_only_if_it_must_or_is_asked_to_and_never_for_a_link_local_address() {
        assert_eq!(choose("blue", true).as_deref(), Ok("fd00::5"));
        assert_eq!(choose("six", false).as_deref(), Ok("fd01::6"));
        assert!(choose("bare", true).unwrap_err().contains("bare (fe80::5)"));
        assert_eq!(choose("fe80::5", false).as_deref(), Ok("fe80::5"));
    }

    #[test]
    fn an_unknown_or_ambiguous_interface_is_refused_with_the_choices() {
        assert!(choose("green", false).unwrap_err().contains("from: red (10.1.0.5), blue (fd00::5), blue"));
        let ambiguous = choose("10.0.0.0/8", false).unwrap_err();
        assert!(ambiguous.ends_with("name one of: red (10.1.0.5), blue (10.2.0.5)"));
    }
}

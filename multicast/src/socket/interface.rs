//! Finds the network interface that a user named.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use crate::Subnet;

/// Ethernet's MTU, which is assumed where the host cannot be asked.
const ETHERNET_MTU: usize = 1500;

/// A network interface, and one of its addresses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interface {
    name: String,
    address: Ipv4Addr,
    /// It differs once the interface has been made anew.
    index: Option<u32>,
    up: bool,
}

/// Why no interface was chosen.
#[derive(Debug, thiserror::Error)]
pub enum InterfaceError {
    /// The host would not list its interfaces.
    #[error("cannot list the network interfaces: {0}")]
    List(#[source] io::Error),
    /// None matches.
    #[error(
        "no interface with an IPv4 address matches {wanted:?}; give a name, address or subnet from: {present}"
    )]
    Unknown {
        /// What was asked for.
        wanted: String,
        /// What there is.
        present: String,
    },
    /// A subnet holds more than one.
    #[error("{wanted:?} matches several interfaces; name one of: {matches}")]
    Ambiguous {
        /// What was asked for.
        wanted: String,
        /// What matches.
        matches: String,
    },
}

impl Interface {
    /// The interface with this name or address, or with an address in this subnet.
    pub fn find(wanted: &str) -> Result<Self, InterfaceError> {
        let present =
            if_addrs::get_if_addrs().map_err(InterfaceError::List)?.into_iter().filter_map(|found| {
                let IpAddr::V4(address) = found.ip() else { return None };
                let up = found.is_oper_up();
                Some(Self { name: found.name, address, index: found.index, up })
            });
        Self::choose(wanted, &present.collect::<Vec<_>>())
    }

    fn choose(wanted: &str, present: &[Self]) -> Result<Self, InterfaceError> {
        let list = |all: &[Self]| all.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        let matches: Vec<_> = present.iter().filter(|interface| interface.matches(wanted)).cloned().collect();
        let wanted = wanted.to_owned();
        match matches.first() {
            None => Err(InterfaceError::Unknown { wanted, present: list(present) }),
            Some(first) if matches.iter().all(|other| other.name == first.name) => Ok(first.clone()),
            Some(_) => Err(InterfaceError::Ambiguous { wanted, matches: list(&matches) }),
        }
    }

    fn matches(&self, wanted: &str) -> bool {
        wanted.parse().map_or(self.name == wanted, |subnet: Subnet| subnet.contains(self.address.into()))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it could carry traffic when it was found.
    pub fn is_up(&self) -> bool {
        self.up
    }

    /// Its address.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// The MTU towards `group`.
    pub fn mtu(&self, group: std::net::SocketAddr) -> usize {
        #[cfg(target_os = "linux")]
        let ask = || -> io::Result<usize> {
            // Connecting a UDP socket sends nothing. It only looks up the route.
            let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
            socket.set_multicast_if_v4(&self.address)?;
            socket.connect(&group.into())?;
            Ok(rustix::net::sockopt::ip_mtu(&socket)? as usize)
        };
        #[cfg(not(target_os = "linux"))]
        let ask = || -> io::Result<usize> { Err(io::Error::other(group.to_string())) };
        ask().unwrap_or(ETHERNET_MTU)
    }
}

impl std::fmt::Display for Interface {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.name, self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(wanted: &str) -> Result<String, String> {
        let present = [("lo", [127, 0, 0, 1]), ("red", [10, 1, 0, 5]), ("blue", [10, 2, 0, 5])].map(
            |(name, address)| Interface { name: name.into(), address: address.into(), index: None, up: true },
        );
        Interface::choose(wanted, &present).map(|found| found.name).map_err(|error| error.to_string())
    }

    #[test]
    fn an_interface_is_found_by_name_address_or_subnet() {
        for wanted in ["blue", "10.2.0.5", "10.2.0.0/16"] {
            assert_eq!(choose(wanted).as_deref(), Ok("blue"));
        }
    }

    #[test]
    fn an_unknown_or_ambiguous_interface_is_refused_with_the_choices() {
        assert!(choose("green").unwrap_err().ends_with("lo (127.0.0.1), red (10.1.0.5), blue (10.2.0.5)"));
        assert!(choose("10.0.0.0/8").unwrap_err().ends_with("name one of: red (10.1.0.5), blue (10.2.0.5)"));
    }
}

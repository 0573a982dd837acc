//! The hosts at which a node looks for others on a network without multicast.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use fanfare_multicast::Domain;
use fanfare_multicast::socket::Interface;

use super::require;
use crate::{Error, limits};

/// A name stands for at most this many addresses of each IP version: the lowest, so that all nodes agree.
const ADDRESSES_OF_A_NAME: usize = 4;

/// A domain has four bells on each host, among this many ports above its `port`.
const BELL_SPAN: u16 = 1024;

/// The ports at which a domain's nodes can be called. With four, neither a hung node nor another domain
/// is likely to have them all.
pub(crate) fn bell_ports(domain: Domain, port: u16) -> [u16; 4] {
    std::array::from_fn(|at| port + 1 + (domain.0 >> (16 * at)) as u16 % BELL_SPAN)
}

/// What `peers` names: hosts, each with the `port` of its nodes. It is empty on a multicast network.
#[derive(Debug, Clone, Default)]
pub(crate) struct Seeds(Vec<SocketAddr>);

impl Seeds {
    /// Looks names up, which may block.
    pub fn resolve(peers: &[String], port: u16) -> Result<Self, Error> {
        let mut seeds = Vec::new();
        for peer in peers {
            let refuse = |why: &dyn std::fmt::Display| Error::invalid(format!("the peer {peer:?} {why}"));
            for seed in resolve(peer.trim(), port).map_err(|why| refuse(&why))? {
                if !is_host(seed.ip()) {
                    return Err(refuse(&"is not the address of one host"));
                }
                if [port, seed.port()].iter().any(|port| !(1..=u16::MAX - BELL_SPAN).contains(port)) {
                    return Err(refuse(&format_args!("needs a port from 1 to {}", u16::MAX - BELL_SPAN)));
                }
                seeds.extend((!seeds.contains(&seed)).then_some(seed));
            }
        }
        require(seeds.len() <= limits::SEEDS, || {
            format!(
                "peers has {} addresses, and the limit is {}; a few are enough",
                seeds.len(),
                limits::SEEDS
            )
        })?;
        Ok(Self(seeds))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_ipv6(&self) -> bool {
        !self.is_empty() && self.0.iter().all(SocketAddr::is_ipv6)
    }

    pub fn includes(&self, host: IpAddr) -> bool {
        self.0.iter().any(|seed| seed.ip() == host)
    }

    /// Those that the node at `own` can send to. A name may also have addresses of the other IP version.
    pub fn reached_from(&self, own: SocketAddr) -> impl Iterator<Item = SocketAddr> {
        self.0.iter().filter_map(move |seed| as_seen_from(own, *seed))
    }

    /// The bells that the node at `own` rings in this `round`: the first, which a new node takes if it is free,
    /// and the others in turn.
    pub fn bells(&self, domain: Domain, own: SocketAddr, round: u32) -> impl Iterator<Item = SocketAddr> {
        self.reached_from(own).flat_map(move |mut seed| {
            let ports = bell_ports(domain, seed.port());
            [ports[0], ports[1 + round as usize % 3]].map(|port| {
                seed.set_port(port);
                seed
            })
        })
    }

    pub fn check_reach(&self, interface: &Interface) -> Result<(), Error> {
        require(self.is_empty() || self.reached_from(interface.on_port(0)).next().is_some(), || {
            format!(
                "the peer {} cannot be reached from the interface {interface}; name the interface that leads to it",
                self.0[0].ip()
            )
        })
    }
}

fn resolve(peer: &str, port: u16) -> Result<Vec<SocketAddr>, String> {
    let bare = peer.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(peer);
    if let Ok(address) = peer.parse().or_else(|_| bare.parse().map(|host| SocketAddr::new(host, port))) {
        return Ok(vec![address]);
    }
    let (name, port) = peer.split_once(':').map_or((peer, Ok(port)), |(name, port)| (name, port.parse()));
    let is_name = name.chars().all(|char| char.is_ascii_alphanumeric() || "-_.".contains(char))
        && name.contains(|char: char| char.is_ascii_alphabetic());
    let port =
        port.ok().filter(|_| is_name).ok_or("is not an address or a host's name, with an optional port")?;
    let found = (name, port).to_socket_addrs().map_err(|error| format!("cannot be looked up: {error}"))?;
    let found: BTreeSet<_> = found.collect();
    let lowest = |ipv6| found.iter().filter(move |found| found.is_ipv6() == ipv6).take(ADDRESSES_OF_A_NAME);
    Ok(lowest(false).chain(lowest(true)).copied().collect())
}

fn is_host(address: IpAddr) -> bool {
    !address.is_multicast() && !address.is_unspecified() && address != IpAddr::from([255; 4])
}

/// `address` in the form in which its datagrams reach the node at `own`, if the two can exchange any.
pub(crate) fn as_seen_from(own: SocketAddr, mut address: SocketAddr) -> Option<SocketAddr> {
    let (here, there) = (own.ip(), address.ip());
    if let (SocketAddr::V6(own), SocketAddr::V6(address)) = (own, &mut address) {
        let [here, there] = [own.ip(), address.ip()].map(Ipv6Addr::is_unicast_link_local);
        address.set_scope_id((here == there).then_some(own.scope_id())?);
    }
    let is_alike = here.is_ipv4() == there.is_ipv4() && here.is_loopback() == there.is_loopback();
    (is_alike && is_host(there) && address.port() != 0).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeds(peer: &str) -> Result<Vec<String>, String> {
        let seeds = Seeds::resolve(&[peer.to_owned()], 700).map_err(|error| error.to_string())?;
        Ok(seeds.0.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn a_peer_is_an_address_with_an_optional_port() {
        let forms = [
            ("10.0.0.1", "10.0.0.1:700"),
            (" 10.0.0.1:9 ", "10.0.0.1:9"),
            ("fd00::1", "[fd00::1]:700"),
            ("[fd00::1]", "[fd00::1]:700"),
            ("[fd00::1]:9", "[fd00::1]:9"),
        ];
        forms.iter().for_each(|(peer, seed)| assert_eq!(seeds(peer).unwrap(), [*seed]));
    }

    #[test]
    fn what_is_not_one_host_is_refused_with_the_reason() {
        let refusals = [
            ("", "is not an address"),
            ("10.0.0", "is not an address"),
            ("10.0.0.0/24", "is not an address"),
            ("udp://host", "is not an address"),
            ("10.0.0.1:70000", "is not an address"),
            ("10.0.0.1:65000", "needs a port from 1 to 64511"),
            ("10.0.0.1:0", "needs a port"),
            ("239.1.1.1", "one host"),
            ("::", "one host"),
        ];
        refusals.iter().for_each(|(peer, why)| assert!(seeds(peer).unwrap_err().contains(why), "{peer}"));
    }

    #[test]
    fn an_address_is_reached_only_from_one_of_its_kind() {
        let seen = |own: &str, other: &str| {
            as_seen_from(own.parse().unwrap(), other.parse().unwrap()).map(|seen| seen.to_string())
        };
        assert_eq!(seen("[fe80::1%3]:1", "[fe80::2%9]:2").as_deref(), Some("[fe80::2%3]:2"));
        assert_eq!(seen("[fd00::1]:1", "[fd00::2%9]:2").as_deref(), Some("[fd00::2]:2"));
        for other in ["127.0.0.1:2", "[fd00::2]:2", "239.0.0.1:2", "255.255.255.255:2", "10.0.0.2:0"] {
            assert_eq!(seen("10.0.0.1:1", other), None, "{other}");
        }
    }
}

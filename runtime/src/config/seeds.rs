//! Seeds: the hosts at which a node looks for other nodes on a network without multicast.
//!
//! A node's own port is picked by the kernel, so others cannot guess it. The first few nodes of a domain on
//! each host therefore also open a *seed listener*: a socket that only receives hellos, on a port that
//! follows from the settings.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use fanfare_multicast::Domain;
use fanfare_multicast::socket::Interface;

use crate::base::error::Error;
use crate::base::limits;
use crate::base::sync::lock;

/// The most addresses of each IP version that one host name stands for. The lowest are taken, so that all
/// nodes agree.
const MAX_ADDRESSES_PER_NAME: usize = 4;

/// Seed listeners have their ports among this many ports above the `port` setting.
const LISTENER_PORT_SPAN: u16 = 1024;

/// The highest `port` setting that leaves room for seed listeners above it.
const MAX_PORT: u16 = u16::MAX - LISTENER_PORT_SPAN;

/// The ports of a domain's seed listeners, on a host whose nodes have this `port` setting.
///
/// There are four, so that neither a hung node nor another domain is likely to hold them all.
pub(crate) fn seed_listener_ports(domain: Domain, port: u16) -> [u16; 4] {
    std::array::from_fn(|index| {
        // Each port comes from another 16 bits of the domain's hash.
        let bits = (domain.0 >> (16 * index)) as u16;
        port + 1 + bits % LISTENER_PORT_SPAN
    })
}

/// The hosts that the `peers` setting names, each with the `port` setting of the nodes there.
///
/// There are none on a multicast network.
#[derive(Debug, Clone, Default)]
pub(crate) struct Seeds {
    /// The entries of the setting.
    peers: Vec<String>,
    port: u16,
    /// The addresses of each entry. Those of a name change when it is looked up again.
    addresses: Arc<Mutex<Vec<Vec<SocketAddr>>>>,
    /// A sentence for each name that could not be looked up at first.
    failures: Vec<String>,
}

/// Why an entry of `peers` has no address. Each text completes the sentence "the peer …".
enum Unresolved {
    Wrong(String),
    /// The name may yet come to have one.
    NotFound(String),
}

impl Seeds {
    /// Parses `peers`, and looks up the host names among them, which may block. `port` is this node's own
    /// setting, and the default for a peer that names no port. One entry that has an address is enough.
    pub fn resolve(peers: &[String], port: u16) -> Result<Self, Error> {
        let mut addresses = Vec::new();
        let mut failures = Vec::new();
        for peer in peers {
            addresses.push(match usable_addresses(peer, port) {
                Ok(found) => found,
                Err(Unresolved::Wrong(why)) => {
                    return Err(Error::invalid(format!("the peer {peer:?} {why}")));
                }
                Err(Unresolved::NotFound(why)) => {
                    failures.push(format!("the peer {peer:?} {why}"));
                    Vec::new()
                }
            });
        }
        let count = addresses.iter().flatten().collect::<BTreeSet<_>>().len();
        if count == 0 && !failures.is_empty() {
            return Err(Error::io("find any peer")(std::io::Error::other(failures.join("; "))));
        }
        if count > limits::SEEDS {
            return Err(Error::invalid(format!(
                "peers has {count} addresses, and the limit is {}; a few are enough",
                limits::SEEDS
            )));
        }
        Ok(Self { peers: peers.to_vec(), port, addresses: Arc::new(Mutex::new(addresses)), failures })
    }

    pub fn failures(&self) -> &[String] {
        &self.failures
    }

    /// Whether any entry is a host's name.
    pub fn has_names(&self) -> bool {
        self.peers.iter().any(|peer| parse_address(peer.trim(), self.port).is_none())
    }

    /// Looks the names up, which may block. A name that is not found keeps the addresses that it had.
    pub fn look_up_again(&self) {
        for (position, peer) in self.peers.iter().enumerate() {
            if let Ok(found) = usable_addresses(peer, self.port) {
                lock(&self.addresses)[position] = found;
            }
        }
    }

    /// The present addresses, each once.
    fn all(&self) -> Vec<SocketAddr> {
        let mut all = Vec::new();
        for address in lock(&self.addresses).iter().flatten() {
            if !all.contains(address) && all.len() < limits::SEEDS {
                all.push(*address);
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.peers.is_empty()
    }

    /// Whether there are seeds, and all of them have IPv6 addresses.
    pub fn are_ipv6(&self) -> bool {
        !self.is_empty() && self.all().iter().all(SocketAddr::is_ipv6)
    }

    /// Whether `host` is a seed.
    pub fn includes(&self, host: IpAddr) -> bool {
        !self.is_empty() && lock(&self.addresses).iter().flatten().any(|seed| seed.ip() == host)
    }

    /// The seeds that the node at `own` can send to. A host name may also have addresses of the other IP
    /// version.
    pub fn reached_from(&self, own: SocketAddr) -> impl Iterator<Item = SocketAddr> {
        self.all().into_iter().filter_map(move |seed| as_seen_from(own, seed))
    }

    /// The seed listeners to which the node at `own` says hello in this `round`.
    ///
    /// They are two on each seed: always the first port, which a new node takes if it is free, and one of the
    /// other ports in turn.
    pub fn listeners_for_round(
        &self,
        domain: Domain,
        own: SocketAddr,
        round: u32,
    ) -> impl Iterator<Item = SocketAddr> {
        self.reached_from(own).flat_map(move |seed| {
            let [first, others @ ..] = seed_listener_ports(domain, seed.port());
            let in_turn = others[round as usize % others.len()];
            [first, in_turn].map(|port| {
                // A copy keeps the scope of an IPv6 address.
                let mut listener = seed;
                listener.set_port(port);
                listener
            })
        })
    }

    /// Refuses an interface from which none of the seeds can be reached.
    pub(super) fn check_reachable_from(&self, interface: &Interface) -> Result<(), Error> {
        let Some(first) = self.all().into_iter().next() else { return Ok(()) };
        if self.reached_from(interface.on_port(0)).next().is_none() {
            return Err(Error::invalid(format!(
                "the peer {} cannot be reached from the interface {interface}; name the interface that leads to it",
                first.ip()
            )));
        }
        Ok(())
    }
}

/// The addresses that one entry of `peers` stands for, if a node can listen on each.
fn usable_addresses(peer: &str, port: u16) -> Result<Vec<SocketAddr>, Unresolved> {
    let is_usable_port = |port| (1..=MAX_PORT).contains(&port);
    let addresses = resolve_peer(peer.trim(), port)?;
    if !addresses.iter().all(|seed| is_single_host(seed.ip())) {
        return Err(Unresolved::Wrong("is not the address of one host".into()));
    }
    if !is_usable_port(port) || !addresses.iter().all(|seed| is_usable_port(seed.port())) {
        return Err(Unresolved::Wrong(format!("needs a port from 1 to {MAX_PORT}")));
    }
    Ok(addresses)
}

fn parse_address(peer: &str, default_port: u16) -> Option<SocketAddr> {
    let unbracketed = peer.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(peer);
    peer.parse().ok().or_else(|| Some(SocketAddr::new(unbracketed.parse().ok()?, default_port)))
}

fn resolve_peer(peer: &str, default_port: u16) -> Result<Vec<SocketAddr>, Unresolved> {
    let malformed = || Unresolved::Wrong("is not an address or a host's name, with an optional port".into());
    if let Some(address) = parse_address(peer, default_port) {
        return Ok(vec![address]);
    }
    let (name, port) = match peer.split_once(':') {
        Some((name, port)) => (name, port.parse().map_err(|_| malformed())?),
        None => (peer, default_port),
    };
    if !is_host_name(name) {
        return Err(malformed());
    }
    let found = (name, port)
        .to_socket_addrs()
        .map_err(|error| Unresolved::NotFound(format!("cannot be looked up: {error}")))?;
    let sorted: BTreeSet<_> = found.collect();
    let ipv4 = sorted.iter().filter(|address| address.is_ipv4()).take(MAX_ADDRESSES_PER_NAME);
    let ipv6 = sorted.iter().filter(|address| address.is_ipv6()).take(MAX_ADDRESSES_PER_NAME);
    Ok(ipv4.chain(ipv6).copied().collect())
}

/// Whether `text` is worth looking up. It needs a letter, or the resolver would take `10.0.0` for an address.
fn is_host_name(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
        && text.contains(|character: char| character.is_ascii_alphabetic())
}

fn is_single_host(address: IpAddr) -> bool {
    !address.is_multicast() && !address.is_unspecified() && address != Ipv4Addr::BROADCAST
}

/// Returns `address` as the node at `own` sees it on arriving datagrams, or `None` if the two cannot exchange
/// any.
///
/// Both must have the same IP version, and be alike in being loopback or link-local. The scope of an IPv6
/// address has a meaning only on one host, so the scope of `own` replaces it.
pub(crate) fn as_seen_from(own: SocketAddr, mut address: SocketAddr) -> Option<SocketAddr> {
    if own.is_ipv4() != address.is_ipv4() || own.ip().is_loopback() != address.ip().is_loopback() {
        return None;
    }
    if !is_single_host(address.ip()) || address.port() == 0 {
        return None;
    }
    if let (SocketAddr::V6(own), SocketAddr::V6(address)) = (own, &mut address) {
        if own.ip().is_unicast_link_local() != address.ip().is_unicast_link_local() {
            return None;
        }
        address.set_scope_id(own.scope_id());
    }
    Some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeds(peer: &str) -> Result<Vec<String>, String> {
        let seeds = Seeds::resolve(&[peer.to_owned()], 700).map_err(|error| error.to_string())?;
        Ok(seeds.all().iter().map(ToString::to_string).collect())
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
        for (peer, seed) in forms {
            assert_eq!(seeds(peer).unwrap(), [seed]);
        }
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
        for (peer, why) in refusals {
            assert!(seeds(peer).unwrap_err().contains(why), "{peer}");
        }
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

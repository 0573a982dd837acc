//! Checks the choice of interface, by listening for the domain on the host's others. It sends nothing there.

use std::net::{Ipv6Addr, SocketAddr};
use std::thread;

use fanfare_multicast::socket::{Interface, MulticastGroups, Options};
use fanfare_multicast::wire::{Frames, Rejected};

use super::prober::{LISTEN_TIMEOUT, drain};
use super::results::ProbeResults;
use super::{Check, Finding};
use crate::config::Settings;

/// The interfaces that a node could use in the place of `own`, once for each name and IP version.
fn other_interfaces(own: &Interface) -> Vec<Interface> {
    let identity = |interface: &Interface| (interface.name().to_owned(), interface.address().is_ipv6());
    let mut others = Interface::all().unwrap_or_default();
    others.retain(|other| other.is_up() && !other.is_link_local() && identity(other) != identity(own));
    others.retain(|other| other.address() != Ipv6Addr::LOCALHOST);
    others.sort_by_key(identity);
    others.dedup_by_key(|other| identity(other));
    others
}

/// Sockets that have joined the discovery group on interfaces other than the chosen one. The kernel keeps
/// what arrives until [`first_heard`](Self::first_heard) reads it.
pub(super) struct Listeners(Vec<Listener>);

struct Listener {
    interface: Interface,
    sockets: MulticastGroups,
}

/// A node of the domain that a listener has heard.
struct HeardNode {
    interface: Interface,
    address: SocketAddr,
}

impl Listeners {
    /// Listens on each of `interfaces` on which the discovery group can be joined.
    fn open(settings: &Settings, options: &Options, interfaces: Vec<Interface>) -> Self {
        let mut listeners = Vec::new();
        for interface in interfaces {
            let mut sockets =
                MulticastGroups::new(Options { interface: interface.clone(), ..options.clone() });
            if sockets.join(settings.discovery_group).is_ok() {
                listeners.push(Listener { interface, sockets });
            }
        }
        Self(listeners)
    }

    /// Listens for nodes of this host that were started without an interface.
    pub fn on_loopback(settings: &Settings, options: &Options) -> Self {
        if !settings.uses_multicast() {
            return Self(Vec::new());
        }
        let mut loopback = other_interfaces(&options.interface);
        loopback.retain(|other| other.address().is_loopback());
        Self::open(settings, options, loopback)
    }

    fn first_heard(self, settings: &Settings) -> Option<HeardNode> {
        let is_of_domain =
            |bytes: &[u8]| Frames::new(bytes, settings.domain).next() != Some(Err(Rejected::Foreign));
        self.0.into_iter().find_map(|Listener { interface, sockets }| {
            let arrival = sockets.sockets().flat_map(drain).find(|arrival| is_of_domain(&arrival.bytes))?;
            Some(HeardNode { interface, address: arrival.from })
        })
    }
}

/// Checks that the chosen interface is the one that the domain uses. `loopback` has listened while the prober
/// ran.
pub(super) fn check(
    settings: &Settings,
    options: &Options,
    loopback: Listeners,
    results: &ProbeResults,
) -> Finding {
    let own = &options.interface;
    if let Some(HeardNode { address: node, .. }) = loopback.first_heard(settings) {
        return Check::Interface.broken(
            format!("wrong interface: the node at {node} uses loopback, where it hears nobody on {own}"),
            format!("start that program with `FANFARE_INTERFACE={}`", own.address()),
        );
    }
    if results.paths.is_empty()
        && settings.uses_multicast()
        && let Some(finding) = check_external_interfaces(settings, options)
    {
        return finding;
    }
    let reach = if own.address().is_loopback() { ", and reaches only this host" } else { "" };
    Check::Interface.ok(format!("{own} is up{reach}"))
}

/// After no node was found on the chosen interface, says whether another that leaves the host would do
/// better.
fn check_external_interfaces(settings: &Settings, options: &Options) -> Option<Finding> {
    let own = &options.interface;
    let mut external = other_interfaces(own);
    external.retain(|other| !other.address().is_loopback());
    let first = external.first()?;
    // Joining a multicast group is announced, and nothing may leave the host until an interface is named.
    if settings.interface.is_none() {
        let choices = external.iter().map(Interface::to_string).collect::<Vec<_>>().join(", ");
        return Some(Check::Interface.broken(
            "wrong interface: none was named, so only this host is reached, and no node of the domain is on it",
            format!("name the one that leads to the others: `--interface {}`; there are {choices}", first.name()),
        ));
    }
    let listeners = Listeners::open(settings, options, external);
    thread::sleep(LISTEN_TIMEOUT);
    let HeardNode { interface: other, address: node } = listeners.first_heard(settings)?;
    Some(Check::Interface.broken(
        format!("wrong interface: nobody is on {own}, and the node at {node} is heard on {other}"),
        format!("`--interface {}`", other.address()),
    ))
}

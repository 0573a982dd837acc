//! Listens for the domain on the host's other interfaces, and sends nothing there.

use std::net::SocketAddr;

use fanfare_multicast::socket::{Groups, Interface, Options};
use fanfare_multicast::wire::{Frame, Rejected};

use super::sounder::{LISTEN_FOR, drain};
use super::{Check, Finding};
use crate::config::Settings;

/// The interfaces that a node could use in the place of `own`.
fn others(own: &Interface) -> Vec<Interface> {
    let kind = |interface: &Interface| (interface.name().to_owned(), interface.address().is_ipv6());
    let mut others = Interface::all().unwrap_or_default();
    others.retain(|other| other.is_up() && !other.is_link_local() && kind(other) != kind(own));
    others.retain(|other| other.address() != std::net::Ipv6Addr::LOCALHOST);
    others.sort_by_key(kind);
    others.dedup_by_key(|other| kind(other));
    others
}

/// Sockets that have joined the discovery group.
pub(super) struct Ears(Vec<(Interface, Groups)>);

impl Ears {
    fn open(settings: &Settings, options: &Options, loopback: bool) -> Self {
        let chosen =
            |other: &Interface| settings.uses_multicast() && other.address().is_loopback() == loopback;
        let join = |interface: Interface| {
            let mut groups = Groups::new(Options { interface: interface.clone(), ..options.clone() });
            groups.join(settings.discovery_group).is_ok().then_some((interface, groups))
        };
        Self(others(&options.interface).into_iter().filter(chosen).filter_map(join).collect())
    }

    pub fn on_loopback(settings: &Settings, options: &Options) -> Self {
        Self::open(settings, options, true)
    }

    /// A node of the domain that has been heard, and where.
    fn heard(self, settings: &Settings) -> Option<(Interface, SocketAddr)> {
        self.0.into_iter().find_map(|(interface, groups)| {
            let is_ours =
                |bytes: &[u8]| !matches!(Frame::parse(bytes, settings.domain), Err(Rejected::Foreign));
            let from = groups.sockets().flat_map(drain).find(|arrival| is_ours(&arrival.bytes))?.from;
            Some((interface, from))
        })
    }
}

/// Whether the interface is the one that the domain uses. `loopback` has listened while nodes were looked for.
pub(super) fn judge(settings: &Settings, options: &Options, loopback: Ears, is_alone: bool) -> Finding {
    let own = &options.interface;
    let outer: Vec<_> = others(own).into_iter().filter(|other| !other.address().is_loopback()).collect();
    if let Some((_, node)) = loopback.heard(settings) {
        return Check::Interface.broken(
            format!("wrong interface: the node at {node} uses loopback, where it hears nobody on {own}"),
            format!("start that program with `FANFARE_INTERFACE={}`", own.address()),
        );
    }
    match outer.first().filter(|_| is_alone && settings.uses_multicast()) {
        // Joining a group is announced, and nothing may leave the host until an interface is named.
        Some(first) if settings.interface.is_none() => {
            let choices = outer.iter().map(Interface::to_string).collect::<Vec<_>>().join(", ");
            return Check::Interface.broken(
                "wrong interface: none was named, so only this host is reached, and no node of the domain is on it",
                format!("name the one that leads to the others: `--interface {}`; there are {choices}", first.name()),
            );
        }
        Some(_) => {
            let ears = Ears::open(settings, options, false);
            std::thread::sleep(LISTEN_FOR);
            if let Some((other, node)) = ears.heard(settings) {
                return Check::Interface.broken(
                    format!(
                        "wrong interface: nobody is on {own}, and the node at {node} is heard on {other}"
                    ),
                    format!("`--interface {}`", other.address()),
                );
            }
        }
        None => {}
    }
    let reach = if own.address().is_loopback() { ", and reaches only this host" } else { "" };
    Check::Interface.ok(format!("{own} is up{reach}"))
}

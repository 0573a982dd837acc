//! Joins multicast groups, on as many sockets as the kernel's limit needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr};

use super::{Inbound, Interface, Options, ipv6_group};

/// Linux lets one socket join this many groups by default.
const GROUPS_PER_SOCKET: usize = 20;

/// A node's group sockets.
#[derive(Debug)]
pub struct Groups {
    options: Options,
    /// Each socket, and how many more groups it can join.
    sockets: Vec<(Inbound, usize)>,
    /// The socket that each group is joined on.
    joined: BTreeMap<Ipv4Addr, usize>,
    /// These, and those that could not be joined.
    wanted: BTreeSet<Ipv4Addr>,
}

impl Groups {
    /// No sockets yet.
    pub fn new(options: Options) -> Self {
        Self { options, sockets: Vec::new(), joined: BTreeMap::new(), wanted: BTreeSet::new() }
    }

    /// Closes every socket, and joins the same groups on new ones.
    pub fn renew(&mut self, options: Options) -> io::Result<()> {
        *self = Self { wanted: std::mem::take(&mut self.wanted), ..Self::new(options) };
        self.wanted.clone().into_iter().try_for_each(|group| self.join(group))
    }

    /// The sockets, in the order in which they were opened.
    pub fn sockets(&self) -> impl ExactSizeIterator<Item = &Inbound> {
        self.sockets.iter().map(|(socket, _)| socket)
    }

    /// Joins `group`, which may open a socket.
    pub fn join(&mut self, group: Ipv4Addr) -> io::Result<()> {
        self.wanted.insert(group);
        while !self.joined.contains_key(&group) {
            let with_room = self.sockets.iter().position(|(_, room)| *room > 0);
            if with_room.is_none() {
                self.sockets.push((super::open_group_socket(&self.options)?, GROUPS_PER_SOCKET));
            }
            let index = with_room.unwrap_or(self.sockets.len() - 1);
            let (inbound, room) = &mut self.sockets[index];
            match set_membership(inbound, &self.options.interface, group, true) {
                Ok(()) => {
                    *room -= 1;
                    self.joined.insert(group, index);
                }
                // This host's limit is lower than the default.
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) && *room < GROUPS_PER_SOCKET => {
                    *room = 0
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Leaves `group`, if it was joined.
    pub fn leave(&mut self, group: Ipv4Addr) {
        self.wanted.remove(&group);
        if let Some(index) = self.joined.remove(&group) {
            let (inbound, room) = &mut self.sockets[index];
            *room += 1;
            // It fails only if the interface is gone, and the membership with it.
            let _ = set_membership(inbound, &self.options.interface, group, false);
        }
    }
}

fn set_membership(inbound: &Inbound, interface: &Interface, group: Ipv4Addr, member: bool) -> io::Result<()> {
    let socket = inbound.socket();
    match (interface.address(), member) {
        (IpAddr::V4(own), true) => socket.join_multicast_v4(&group, &own),
        (IpAddr::V4(own), false) => socket.leave_multicast_v4(&group, &own),
        (IpAddr::V6(_), true) => socket.join_multicast_v6(&ipv6_group(group), interface.index()),
        (IpAddr::V6(_), false) => socket.leave_multicast_v6(&ipv6_group(group), interface.index()),
    }
}

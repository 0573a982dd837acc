//! Joins multicast groups, on as many sockets as the kernel's limit for one socket makes necessary.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr};

use super::address::ipv6_group;
use super::inbound::Inbound;
use super::interface::Interface;
use super::setup::{Options, open_multicast_socket};

/// Linux lets one socket join this many multicast groups by default.
const MAX_GROUPS_PER_SOCKET: usize = 20;

/// The multicast groups that a node has joined, and the sockets on which it receives them.
#[derive(Debug)]
pub struct MulticastGroups {
    options: Options,
    /// A socket is never removed, so its index stays valid until [`renew`](Self::renew).
    sockets: Vec<MulticastSocket>,
    /// For each joined multicast group, the index of its socket.
    joined: BTreeMap<Ipv4Addr, usize>,
    /// The joined multicast groups, and those whose joining failed. [`renew`](Self::renew) joins all of them.
    wanted: BTreeSet<Ipv4Addr>,
}

impl MulticastGroups {
    /// No multicast groups, and no sockets yet.
    pub fn new(options: Options) -> Self {
        Self { options, sockets: Vec::new(), joined: BTreeMap::new(), wanted: BTreeSet::new() }
    }

    /// Closes every socket, and joins the same multicast groups on new ones.
    pub fn renew(&mut self, options: Options) -> io::Result<()> {
        self.options = options;
        self.sockets.clear();
        self.joined.clear();
        for group in self.wanted.clone() {
            self.join(group)?;
        }
        Ok(())
    }

    /// The sockets, in the order in which they were opened.
    pub fn sockets(&self) -> impl ExactSizeIterator<Item = &Inbound> {
        self.sockets.iter().map(|socket| &socket.inbound)
    }

    /// Joins the multicast group `group`, which may open a socket.
    pub fn join(&mut self, group: Ipv4Addr) -> io::Result<()> {
        self.wanted.insert(group);
        while !self.joined.contains_key(&group) {
            let index = self.socket_with_room()?;
            let socket = &mut self.sockets[index];
            let has_memberships = socket.room < MAX_GROUPS_PER_SOCKET;
            match socket.join(group, &self.options.interface) {
                Ok(()) => {
                    self.joined.insert(group, index);
                }
                // This host's limit is lower than the default. The next round tries another socket.
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) && has_memberships => {
                    socket.room = 0
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Leaves the multicast group `group`, if it was joined.
    pub fn leave(&mut self, group: Ipv4Addr) {
        self.wanted.remove(&group);
        if let Some(index) = self.joined.remove(&group) {
            self.sockets[index].leave(group, &self.options.interface);
        }
    }

    /// The index of a socket that can join one more multicast group. Opens a socket if there is none.
    fn socket_with_room(&mut self) -> io::Result<usize> {
        if let Some(index) = self.sockets.iter().position(|socket| socket.room > 0) {
            return Ok(index);
        }
        let inbound = open_multicast_socket(&self.options)?;
        self.sockets.push(MulticastSocket { inbound, room: MAX_GROUPS_PER_SOCKET });
        Ok(self.sockets.len() - 1)
    }
}

#[derive(Debug)]
struct MulticastSocket {
    inbound: Inbound,
    /// How many more multicast groups the socket can join.
    room: usize,
}

impl MulticastSocket {
    fn join(&mut self, group: Ipv4Addr, interface: &Interface) -> io::Result<()> {
        let socket = self.inbound.socket();
        match interface.address() {
            IpAddr::V4(own) => socket.join_multicast_v4(&group, &own)?,
            IpAddr::V6(_) => socket.join_multicast_v6(&ipv6_group(group), interface.index())?,
        }
        self.room -= 1;
        Ok(())
    }

    fn leave(&mut self, group: Ipv4Addr, interface: &Interface) {
        let socket = self.inbound.socket();
        // Leaving fails only if the interface is gone, and the membership with it.
        let _ = match interface.address() {
            IpAddr::V4(own) => socket.leave_multicast_v4(&group, &own),
            IpAddr::V6(_) => socket.leave_multicast_v6(&ipv6_group(group), interface.index()),
        };
        self.room += 1;
    }
}

//! The sockets that a node reads, and their renewal when the interface changes under them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::socket::{self, Groups, Inbound, Interface, Options, SendCounters};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::outbound::OutboundSocket;
use super::shared::Core;
use crate::Notice;
use crate::engine::Egress;
use crate::engine::{Context, Membership};

/// Failed sends come in floods, and are one notice in this long.
const SEND_ERROR_NOTICE_EVERY: Duration = Duration::from_secs(10);

const UNICAST: usize = 0;

/// The unicast socket, and then those of the groups or else the bell. Tokens count them.
#[derive(Debug)]
pub(super) struct Sockets {
    registry: Registry,
    options: Options,
    unicast: Inbound,
    groups: Groups,
    /// On a network without multicast, the ports for a bell, and the bell once one of them was free.
    bell_ports: Option<[u16; 4]>,
    bell: Option<Inbound>,
    registered: usize,
    /// Whether the interface was found to be unusable, and has not been found again.
    lost: bool,
}

impl Sockets {
    pub fn new(registry: &Registry, unicast: Inbound, options: Options) -> io::Result<Self> {
        let (registry, groups) = (registry.try_clone()?, Groups::new(options.clone()));
        let (bell_ports, bell) = (None, None);
        let mut sockets =
            Self { registry, options, unicast, groups, bell_ports, bell, registered: 0, lost: false };
        sockets.register_new().map(|()| sockets)
    }

    pub fn get(&self, token: usize) -> Option<&Inbound> {
        std::iter::once(&self.unicast).chain(self.groups.sockets()).chain(&self.bell).nth(token)
    }

    /// Whether live events arrive on the socket with this token.
    #[inline]
    pub fn carries_events(&self, token: usize) -> bool {
        (token == UNICAST) == self.bell_ports.is_some()
    }

    pub fn use_bell(&mut self, ports: [u16; 4]) {
        self.bell_ports = Some(ports);
        self.take_bell();
    }

    /// While other nodes of this host have all the ports, strangers find this one through them.
    fn take_bell(&mut self) {
        if let Some(ports) = self.bell_ports.filter(|_| self.bell.is_none()) {
            self.bell = socket::open_bell(&self.options, ports).ok();
            if self.register_new().is_err() {
                self.bell = None;
            }
        }
    }

    /// Frees the port at once, though handles on a node that has shut down may live on.
    pub fn close_bell(&mut self) {
        (self.bell_ports, self.bell) = (None, None);
    }

    pub fn join(&mut self, group: Ipv4Addr) -> io::Result<()> {
        let joined = self.groups.join(group);
        self.register_new().and(joined)
    }

    fn register(&self, socket: &Inbound, token: usize) -> io::Result<()> {
        self.registry.register(&mut SourceFd(&socket.as_fd().as_raw_fd()), Token(token), Interest::READABLE)
    }

    fn register_new(&mut self) -> io::Result<()> {
        while let Some(socket) = self.get(self.registered) {
            self.register(socket, self.registered)?;
            self.registered += 1;
        }
        Ok(())
    }

    /// Sets everything up again on `interface`. Returns the unicast socket's address if that is new.
    fn renew(&mut self, interface: Interface, egress: &OutboundSocket) -> io::Result<Option<SocketAddr>> {
        let options = Options { interface, ..self.options.clone() };
        // Closing a socket takes it out of the poll set.
        (self.registered, self.bell) = (UNICAST + 1, None);
        let joined = self.groups.renew(options.clone());
        self.register_new().and(joined)?;
        let moved = options.interface.address() != self.options.interface.address();
        if moved {
            let (outbound, inbound) = socket::open(&options)?;
            self.register(&inbound, UNICAST)?;
            self.unicast = inbound;
            egress.replace(outbound);
        } else {
            self.unicast.send_multicast_on(&options.interface)?;
        }
        self.options = options;
        self.take_bell();
        moved.then(|| self.unicast.address()).transpose()
    }
}

impl Core {
    #[inline]
    pub(super) fn change_memberships(&mut self) {
        let output = &mut self.engine.output;
        for change in output.memberships.drain(..) {
            match change {
                Membership::TakeBell => self.sockets.take_bell(),
                Membership::Leave(group) => self.sockets.groups.leave(group),
                Membership::Join(group) => {
                    if let Err(error) = self.sockets.join(group) {
                        output.notices.push(Notice::NetworkError {
                            detail: format!("cannot join the group {group}: {error}"),
                        });
                    }
                }
            }
        }
    }

    /// Multicast is not arriving. Looks for the interface, by what the user `wanted` or else by its last name.
    #[cold]
    pub(super) fn renew(&mut self, wanted: &str, outbound: &OutboundSocket, cx: &Context<'_, Egress>) {
        let old = self.sockets.options.interface.clone();
        let ipv6 = old.address().is_ipv6();
        let found = [wanted, old.name()].into_iter().find_map(|wanted| Interface::find(wanted, ipv6).ok());
        let found = found.filter(|found| found.is_up() && found.address().is_ipv6() == ipv6);
        let renewed = found.and_then(|interface| self.sockets.renew(interface, outbound).ok());
        let (was_lost, interface) =
            (std::mem::replace(&mut self.sockets.lost, renewed.is_none()), &self.sockets.options.interface);
        if renewed.is_none() && !was_lost {
            self.engine.output.notices.push(Notice::InterfaceLost { interface: old.to_string() });
        } else if renewed.is_some() && (was_lost || *interface != old) {
            self.engine.output.notices.push(Notice::InterfaceRestored { interface: interface.to_string() });
        }
        if let Some(address) = renewed.flatten() {
            self.engine.move_to(address, cx);
        }
    }

    /// Whether the sockets should be renewed now.
    pub(super) fn wants_renewal(&mut self) -> bool {
        let tick = std::mem::take(&mut self.engine.output.ticked);
        if tick {
            self.sockets.take_bell();
        }
        std::mem::take(&mut self.engine.output.renew) || (tick && self.sockets.lost)
    }

    #[inline]
    pub(super) fn check_sends(&mut self, sends: SendCounters, now: Time) {
        self.engine.note_sends(sends.errors, sends.segmenting);
        let (reported, at) = self.send_errors;
        if sends.errors > reported && at.is_none_or(|at| now.since(at) >= SEND_ERROR_NOTICE_EVERY) {
            self.send_errors = (sends.errors, Some(now));
            let (count, cause) = (sends.errors - reported, io::Error::from_raw_os_error(sends.last_error));
            let detail =
                format!("{count} sends failed, the last with: {cause}; check that the interface is up");
            self.engine.output.notices.push(Notice::NetworkError { detail });
        }
    }
}

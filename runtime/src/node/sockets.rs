//! The sockets that a node reads, and their renewal when the interface changes under them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::socket::{self, Groups, Inbound, Interface, Options, SendCounters};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::egress::Egress;
use super::shared::Core;
use crate::Notice;
use crate::engine::{Context, Membership};

/// Failed sends come in floods, and are one notice in this long.
const SEND_ERROR_NOTICE_EVERY: Duration = Duration::from_secs(10);

pub(super) const UNICAST: usize = 0;

/// The unicast socket, and then those of the groups. Tokens count them.
#[derive(Debug)]
pub(super) struct Sockets {
    registry: Registry,
    options: Options,
    unicast: Inbound,
    groups: Groups,
    registered: usize,
    /// Whether the interface was found to be unusable, and has not been found again.
    lost: bool,
}

impl Sockets {
    pub fn new(registry: &Registry, unicast: Inbound, options: Options) -> io::Result<Self> {
        let groups = Groups::new(options.clone());
        Ok(Self { registry: registry.try_clone()?, options, unicast, groups, registered: 0, lost: false })
    }

    pub fn get(&self, token: usize) -> Option<&Inbound> {
        std::iter::once(&self.unicast).chain(self.groups.sockets()).nth(token)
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
    fn renew(&mut self, interface: Interface, egress: &Egress) -> io::Result<Option<SocketAddr>> {
        let options = Options { interface, ..self.options.clone() };
        // Closing a socket takes it out of the poll set.
        self.registered = UNICAST + 1;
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
        moved.then(|| self.unicast.address()).transpose()
    }
}

impl Core {
    #[inline]
    pub(super) fn change_memberships(&mut self) {
        let output = &mut self.engine.output;
        for change in output.memberships.drain(..) {
            match change {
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
    pub(super) fn renew(&mut self, wanted: &str, cx: &Context<'_, Egress>) {
        let old = self.sockets.options.interface.clone();
        let found =
            Interface::find(wanted).or_else(|_| Interface::find(old.name())).ok().filter(Interface::is_up);
        let renewed = found.and_then(|interface| self.sockets.renew(interface, cx.network).ok());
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
        std::mem::take(&mut self.engine.output.renew) || (tick && self.sockets.lost)
    }

    #[inline]
    pub(super) fn check_sends(&mut self, sends: SendCounters, now: Time) {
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

//! The sockets that a node reads, and their renewal when the interface changes under them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};

use fanfare_multicast::socket::{self, Inbound, Interface, MulticastGroups, Options};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::outbound::OutboundSocket;
use crate::observe::notice::Notice;

const UNICAST_TOKEN: Token = Token(0);

/// The sockets that a node reads: the unicast socket, and after it either the sockets of the multicast
/// groups or the seed listener. A socket's position in that order is its token in the poll set.
#[derive(Debug)]
pub(in crate::node) struct Sockets {
    registry: Registry,
    options: Options,
    unicast: Inbound,
    multicast: MulticastGroups,
    /// Only a node that uses no multicast has a seed listener.
    seed_listener: Option<SeedListener>,
    /// How many sockets are in the poll set, counted from the first.
    registered: usize,
    /// Whether the last renewal found no usable interface.
    interface_is_lost: bool,
}

/// The socket at which other nodes say hello on a network without multicast. The unicast socket cannot
/// serve for that, because the kernel picks its port and strangers do not know it.
#[derive(Debug)]
struct SeedListener {
    /// The well-known ports of the domain, of which the listener takes one.
    ports: [u16; 4],
    /// `None` while other nodes of this host hold all the ports. Strangers then find this node through them.
    socket: Option<Inbound>,
}

/// What came of [`Sockets::renew`].
#[derive(Debug)]
pub(in crate::node) struct Renewal {
    /// Tells the application that the interface was lost or restored, if it was.
    pub notice: Option<Notice>,
    /// The address of the unicast socket, if the address has changed.
    pub new_address: Option<SocketAddr>,
}

impl Sockets {
    pub fn new(registry: &Registry, unicast: Inbound, options: Options) -> io::Result<Self> {
        let mut sockets = Self {
            registry: registry.try_clone()?,
            multicast: MulticastGroups::new(options.clone()),
            interface_is_lost: !options.interface.is_up(),
            options,
            unicast,
            seed_listener: None,
            registered: 0,
        };
        sockets.register_new()?;
        Ok(sockets)
    }

    /// The socket with this token, unless it has been closed since the poll named it.
    pub(super) fn get(&self, token: Token) -> Option<&Inbound> {
        let seed_listener = self.seed_listener.as_ref().and_then(|listener| listener.socket.as_ref());
        std::iter::once(&self.unicast).chain(self.multicast.sockets()).chain(seed_listener).nth(token.0)
    }

    pub(super) fn take_refusals(&self, out: &mut Vec<SocketAddr>) {
        self.unicast.take_refusals(out);
    }

    /// How many datagrams the kernel has dropped at the sockets that are open now.
    pub fn drops(&self) -> u64 {
        std::iter::once(&self.unicast)
            .chain(self.multicast.sockets())
            .map(|socket| u64::from(socket.drops()))
            .sum()
    }

    /// Whether live events arrive on the socket with this token.
    #[inline]
    pub(super) fn carries_events(&self, token: Token) -> bool {
        let uses_multicast = self.seed_listener.is_none();
        if uses_multicast { token != UNICAST_TOKEN } else { token == UNICAST_TOKEN }
    }

    /// Listens for hellos on one of `ports`, now or as soon as one is free.
    pub fn enable_seed_listener(&mut self, ports: [u16; 4]) {
        self.seed_listener = Some(SeedListener { ports, socket: None });
        self.try_open_seed_listener();
    }

    /// Takes a port for the seed listener, if the node needs one and one is free.
    pub fn try_open_seed_listener(&mut self) {
        let Some(SeedListener { ports, socket: unopened @ None }) = &mut self.seed_listener else { return };
        *unopened = socket::open_seed_listener(&self.options, *ports).ok();
        if self.register_new().is_err() {
            self.release_seed_port();
        }
    }

    /// Closes the seed listener's socket, which [`try_open_seed_listener`](Self::try_open_seed_listener)
    /// may open again.
    fn release_seed_port(&mut self) {
        if let Some(listener) = &mut self.seed_listener {
            listener.socket = None;
        }
    }

    /// Frees the seed listener's port for good. Handles on a node that has shut down may live on, so the
    /// port cannot wait for the sockets to be dropped.
    pub fn disable_seed_listener(&mut self) {
        self.seed_listener = None;
    }

    /// Joins a multicast group, which may take a new socket.
    pub fn join(&mut self, multicast_group: Ipv4Addr) -> io::Result<()> {
        let joined = self.multicast.join(multicast_group);
        // A join that fails may still have opened a socket.
        self.register_new()?;
        joined
    }

    pub fn leave(&mut self, multicast_group: Ipv4Addr) {
        self.multicast.leave(multicast_group);
    }

    fn register(&self, socket: &Inbound, token: Token) -> io::Result<()> {
        self.registry.register(&mut SourceFd(&socket.as_fd().as_raw_fd()), token, Interest::READABLE)
    }

    /// Adds the sockets that were opened since the last call to the poll set.
    fn register_new(&mut self) -> io::Result<()> {
        while let Some(socket) = self.get(Token(self.registered)) {
            self.register(socket, Token(self.registered))?;
            self.registered += 1;
        }
        Ok(())
    }

    /// Whether the last [`renew`](Self::renew) failed, and should be tried again.
    pub fn interface_is_lost(&self) -> bool {
        self.interface_is_lost
    }

    /// Looks for the interface and sets the sockets up again on it, because multicast is not arriving. The
    /// interface may have gone down, been created anew or been given another address.
    ///
    /// `wanted` is the interface as the user named it.
    #[cold]
    pub fn renew(&mut self, wanted: &str, outbound: &OutboundSocket) -> Renewal {
        let old = self.options.interface.clone();
        let was_lost = self.interface_is_lost;
        let reopened = find_interface(wanted, &old).map(|interface| self.reopen(interface, outbound));
        let Some(Ok(new_address)) = reopened else {
            self.interface_is_lost = true;
            let notice =
                if was_lost { None } else { Some(Notice::InterfaceLost { interface: old.to_string() }) };
            return Renewal { notice, new_address: None };
        };
        self.interface_is_lost = false;
        let interface = &self.options.interface;
        let notice = if was_lost || *interface != old {
            Some(Notice::InterfaceRestored { interface: interface.to_string() })
        } else {
            None
        };
        Renewal { notice, new_address }
    }

    /// Sets every socket up again on `interface`. Returns the unicast socket's address if that is new.
    fn reopen(&mut self, interface: Interface, outbound: &OutboundSocket) -> io::Result<Option<SocketAddr>> {
        let options = Options { interface, ..self.options.clone() };
        // Closing a socket takes it out of the poll set, so only the unicast socket stays registered.
        self.registered = UNICAST_TOKEN.0 + 1;
        self.release_seed_port();
        let joined = self.multicast.renew(options.clone());
        self.register_new()?;
        joined?;

        let address_changed = options.interface.address() != self.options.interface.address();
        if address_changed {
            let (sending, unicast) = socket::open(&options)?;
            self.register(&unicast, UNICAST_TOKEN)?;
            self.unicast = unicast;
            outbound.replace(sending);
        } else {
            self.unicast.send_multicast_on(&options.interface)?;
        }
        self.options = options;
        self.try_open_seed_listener();
        if address_changed { Ok(Some(self.unicast.address()?)) } else { Ok(None) }
    }
}

/// `old` as long as it has its address, and otherwise the interface that the user `wanted`, or the one with the name
/// of `old`. It must be up, and have the IP version of `old`.
fn find_interface(wanted: &str, old: &Interface) -> Option<Interface> {
    let is_ipv6 = old.address().is_ipv6();
    let find = |name| Interface::find(name, is_ipv6).ok();
    let found = old.find_again().or_else(|| find(wanted)).or_else(|| find(old.name()));
    found.filter(|found| found.is_up() && found.address().is_ipv6() == is_ipv6)
}

//! What every thread of a node sends through.

use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use fanfare_multicast::seal::{Sealing, Vault};
use fanfare_multicast::socket::{Outbound, SendCounters};
use fanfare_multicast::{Datagram, Network};

/// The sending socket, which is replaced when the host's address changes, behind the node's keys.
#[derive(Debug)]
pub(crate) struct Egress {
    /// With the errors of the sockets before it.
    socket: RwLock<(Outbound, SendCounters)>,
    pub vault: Option<Arc<Vault>>,
}

impl Egress {
    pub fn new(socket: Outbound, vault: Option<Arc<Vault>>) -> Self {
        Self { socket: RwLock::new((socket, SendCounters::default())), vault }
    }

    fn socket(&self) -> RwLockReadGuard<'_, (Outbound, SendCounters)> {
        self.socket.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn replace(&self, socket: Outbound) {
        let earlier = self.counters();
        *self.socket.write().unwrap_or_else(PoisonError::into_inner) = (socket, earlier);
    }

    pub fn counters(&self) -> SendCounters {
        let (socket, earlier) = &*self.socket();
        let counters = socket.counters();
        let last_error = if counters.errors > 0 { counters.last_error } else { earlier.last_error };
        SendCounters { errors: counters.errors + earlier.errors, last_error, ..counters }
    }
}

impl Network for Egress {
    fn send(&self, to: SocketAddr, frame: &[u8]) {
        match (&self.vault, &self.socket().0) {
            (None, socket) => socket.send(to, frame),
            (Some(vault), socket) => Sealing(vault, socket).send(to, frame),
        }
    }

    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        match (&self.vault, &self.socket().0) {
            (None, socket) => socket.send_burst(to, burst),
            (Some(vault), socket) => Sealing(vault, socket).send_burst(to, burst),
        }
    }
}

//! The socket that every thread of a node sends on.

use std::net::SocketAddr;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use fanfare_multicast::socket::{Outbound, SendCounters};
use fanfare_multicast::{Datagram, DatagramSocket};

/// The sending socket, which is replaced when the host's address changes.
#[derive(Debug)]
pub(crate) struct OutboundSocket {
    /// Senders share this lock. Only [`replace`](Self::replace) takes it alone.
    current: RwLock<Current>,
}

#[derive(Debug)]
struct Current {
    socket: Outbound,
    /// The errors of the sockets that came before `socket`, so that the node's count never falls.
    earlier: SendCounters,
}

impl OutboundSocket {
    pub fn new(socket: Outbound) -> Self {
        Self { current: RwLock::new(Current { socket, earlier: SendCounters::default() }) }
    }

    fn current(&self) -> RwLockReadGuard<'_, Current> {
        self.current.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends on `socket` from now on.
    pub(super) fn replace(&self, socket: Outbound) {
        let earlier = self.counters();
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Current { socket, earlier };
    }

    /// The counters of the current socket, with the errors of all earlier ones added.
    pub fn counters(&self) -> SendCounters {
        let Current { socket, earlier } = &*self.current();
        let counters = socket.counters();
        let last_error = if counters.errors > 0 { counters.last_error } else { earlier.last_error };
        SendCounters { errors: counters.errors + earlier.errors, last_error, ..counters }
    }
}

impl DatagramSocket for OutboundSocket {
    fn send(&self, to: SocketAddr, datagram: &[u8]) {
        self.current().socket.send(to, datagram);
    }

    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        self.current().socket.send_burst(to, burst)
    }
}

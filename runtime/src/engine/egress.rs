//! The one place through which every frame leaves a node.

use std::fmt;
use std::sync::Arc;

use fanfare_multicast::seal::{KeyStore, Sealing};
use fanfare_multicast::{Datagram, DatagramSocket, Destination, Network};

/// Turns frames into datagrams, and hands them to the socket.
///
/// Each frame becomes one datagram, which is encrypted if the node has keys. The engine and the suppliers'
/// threads share one `Egress`, so whatever must happen to all outgoing frames belongs here. It has no lock of
/// its own, and can be called under the engine's or a stream's.
pub(crate) struct Egress {
    /// A real socket in a node, and a list of datagrams in the simulator.
    socket: Arc<dyn DatagramSocket + Send + Sync>,
    key_store: Option<Arc<KeyStore>>,
}

impl Egress {
    pub fn new(socket: Arc<dyn DatagramSocket + Send + Sync>, key_store: Option<Arc<KeyStore>>) -> Self {
        Self { socket, key_store }
    }

    /// The node's encryption keys, if it has any.
    pub fn key_store(&self) -> Option<&Arc<KeyStore>> {
        self.key_store.as_ref()
    }
}

impl Network for Egress {
    fn send(&self, to: Destination, frame: &[u8]) {
        match &self.key_store {
            None => self.socket.send(to.address, frame),
            Some(key_store) => Sealing::new(key_store, &*self.socket).send(to, frame),
        }
    }

    fn send_burst(&self, to: Destination, burst: &[Datagram<'_>]) -> usize {
        match &self.key_store {
            None => self.socket.send_burst(to.address, burst),
            Some(key_store) => Sealing::new(key_store, &*self.socket).send_burst(to, burst),
        }
    }
}

impl fmt::Debug for Egress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Egress").field("is_encrypting", &self.key_store.is_some()).finish_non_exhaustive()
    }
}

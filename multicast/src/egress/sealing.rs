//! Encrypts every datagram on its way to the socket, if the node has keys.

use std::cell::Cell;
use std::sync::Arc;

use crate::network::{Datagram, DatagramSocket, Destination};
use crate::seal::{KeyStore, OVERHEAD};

/// A socket that seals each datagram with the keys of its destination's scope.
pub(super) struct SealingSocket {
    /// A real socket in a node, and a list of datagrams in a test.
    socket: Arc<dyn DatagramSocket + Send + Sync>,
    key_store: Option<Arc<KeyStore>>,
}

impl SealingSocket {
    pub fn new(socket: Arc<dyn DatagramSocket + Send + Sync>, key_store: Option<Arc<KeyStore>>) -> Self {
        Self { socket, key_store }
    }

    pub fn key_store(&self) -> Option<&Arc<KeyStore>> {
        self.key_store.as_ref()
    }

    /// How many bytes each datagram grows by.
    pub fn overhead(&self) -> usize {
        if self.key_store.is_some() { OVERHEAD } else { 0 }
    }

    /// Like [`DatagramSocket::send_burst`].
    #[inline]
    pub fn send_burst(&self, to: Destination, burst: &[Datagram<'_>]) -> usize {
        match &self.key_store {
            None => self.socket.send_burst(to.address, burst),
            Some(key_store) => self.send_sealed(key_store, to, burst),
        }
    }

    fn send_sealed(&self, key_store: &KeyStore, to: Destination, burst: &[Datagram<'_>]) -> usize {
        with_scratch(|sealed| {
            key_store.seal(to.scope, burst, sealed);
            let mut datagrams = [Datagram::EMPTY; Datagram::MAX_BURST];
            let mut rest = &sealed[..];
            for (datagram, plain) in datagrams.iter_mut().zip(burst) {
                let (bytes, later) = rest.split_at(plain.size() + OVERHEAD);
                *datagram = Datagram::whole(bytes);
                rest = later;
            }
            self.socket.send_burst(to.address, &datagrams[..burst.len()])
        })
    }
}

/// Lends `work` an empty buffer that the thread keeps between calls, so that sealing allocates nothing.
///
/// A thread may send while its thread-locals are being destroyed. It then gets a new buffer.
fn with_scratch<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    thread_local! {
        static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    scratch.clear();
    let result = work(&mut scratch);
    let _ = SCRATCH.try_with(|kept| kept.set(scratch));
    result
}

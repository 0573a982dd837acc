//! Encrypts every datagram on its way to the socket, if the node has keys.

use std::cell::Cell;
use std::sync::Arc;

use super::splitting::{SplittingSocket, Traffic};
use crate::network::{Datagram, Destination};
use crate::seal::{KeyStore, OVERHEAD};

/// A socket that seals each datagram with the keys of its destination's scope.
pub(super) struct SealingSocket {
    socket: SplittingSocket,
    key_store: Option<Arc<KeyStore>>,
}

impl SealingSocket {
    pub fn new(socket: SplittingSocket, key_store: Option<Arc<KeyStore>>) -> Self {
        Self { socket, key_store }
    }

    pub fn key_store(&self) -> Option<&Arc<KeyStore>> {
        self.key_store.as_ref()
    }

    /// Has data leave in pieces if it has more than `max_datagram` bytes before sealing.
    pub fn set_max_datagram(&self, max_datagram: Option<usize>) {
        self.socket.set_max_size(max_datagram.map_or(usize::MAX, |size| size + self.overhead()));
    }

    /// How many bytes each datagram grows by.
    pub fn overhead(&self) -> usize {
        if self.key_store.is_some() { OVERHEAD } else { 0 }
    }

    /// Like [`SplittingSocket::send_burst`].
    #[inline]
    pub fn send_burst(&self, to: Destination, burst: &[Datagram<'_>], traffic: Traffic) -> usize {
        match &self.key_store {
            None => self.socket.send_burst(to.address, burst, traffic),
            Some(key_store) => self.send_sealed(key_store, to, burst, traffic),
        }
    }

    fn send_sealed(
        &self,
        key_store: &KeyStore,
        to: Destination,
        burst: &[Datagram<'_>],
        traffic: Traffic,
    ) -> usize {
        with_scratch(|sealed| {
            key_store.seal(to.scope, burst, sealed);
            let mut datagrams = [Datagram::EMPTY; Datagram::MAX_BURST];
            let mut rest = &sealed[..];
            for (datagram, plain) in datagrams.iter_mut().zip(burst) {
                let (bytes, later) = rest.split_at(plain.size() + OVERHEAD);
                *datagram = Datagram::whole(bytes);
                rest = later;
            }
            self.socket.send_burst(to.address, &datagrams[..burst.len()], traffic)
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

//! Encrypts every frame on its way from a state machine to a socket.

use std::cell::Cell;

use super::OVERHEAD;
use super::key_store::KeyStore;
use crate::network::{Datagram, DatagramSocket, Destination, Network};
use crate::wire::DATA_HEADER;

/// A [`Network`] that seals each frame with the keys of its destination's scope.
#[derive(Debug)]
pub struct Sealing<'a, S: ?Sized> {
    key_store: &'a KeyStore,
    socket: &'a S,
}

impl<'a, S: ?Sized> Sealing<'a, S> {
    /// A network that seals with the keys in `key_store`, and sends the result on `socket`.
    #[inline]
    pub fn new(key_store: &'a KeyStore, socket: &'a S) -> Self {
        Self { key_store, socket }
    }
}

impl<S: DatagramSocket + ?Sized> Network for Sealing<'_, S> {
    fn send(&self, to: Destination, frame: &[u8]) {
        with_scratch(|sealed| {
            self.key_store.seal(to.scope, std::iter::once([frame, &[]]), sealed);
            self.socket.send(to.address, sealed);
        });
    }

    fn send_burst(&self, to: Destination, burst: &[Datagram<'_>]) -> usize {
        with_scratch(|sealed| {
            let frames = burst.iter().map(|datagram| [&datagram.head[..], datagram.body]);
            self.key_store.seal(to.scope, frames, sealed);

            // The sealed frames lie end to end. A socket wants each as a head of fixed size and a body.
            let mut datagrams = [Datagram::EMPTY; Datagram::MAX_BURST];
            let mut rest = &sealed[..];
            for (datagram, plain) in datagrams.iter_mut().zip(burst) {
                let (frame, later) = rest.split_at(DATA_HEADER + plain.body.len() + OVERHEAD);
                datagram.head.copy_from_slice(&frame[..DATA_HEADER]);
                datagram.body = &frame[DATA_HEADER..];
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

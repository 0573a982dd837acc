//! The one place through which every frame leaves a node.
//!
//! A frame can take either of two ways. [`Egress`] itself sends it at once, in a datagram of its own, which
//! is right for a lone event and for a stream that fills datagrams by itself. [`Egress::packing`] keeps it
//! until [`Egress::flush`], so that the frames of many streams share datagrams and system calls.
//!
//! - `packer` gathers frames into datagrams, by destination.
//! - `sealing` encrypts datagrams, if the node has keys, and `splitting` hands them to the socket.

mod packer;
mod sealing;
mod splitting;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::packer::Packer;
use self::sealing::SealingSocket;
use self::splitting::{SplittingSocket, Traffic};
use crate::network::{DataFrame, Datagram, DatagramSocket, Destination, Network};
use crate::seal::KeyStore;
use crate::wire::{DATAGRAM_HEADER, MAX_CONTROL_FRAME, PACKET_OVERHEAD, Source};

/// A burst of at least this many packets is worth a system call of its own, and is not copied to be packed.
pub const MIN_UNPACKED_BURST: usize = 8;
/// How long to wait when the host's send buffer is full.
pub const HOST_BUSY_DELAY: Duration = Duration::from_micros(100);

/// Turns frames into datagrams, and hands them to the socket. The engine and the suppliers' threads share it.
///
/// As a [`Network`] it sends each frame at once, but after any packets that were packed earlier. So a
/// heartbeat never overtakes a packet that another thread has yet to flush, which a receiver would take for
/// loss.
#[derive(Debug)]
pub struct Egress {
    packing: Packing,
}

impl Egress {
    /// The egress of the node `source`, whose datagrams have at most `max_datagram` bytes before sealing.
    pub fn new(
        socket: Arc<dyn DatagramSocket + Send + Sync>,
        source: Source,
        max_datagram: usize,
        key_store: Option<Arc<KeyStore>>,
    ) -> Self {
        let socket = SealingSocket::new(SplittingSocket::new(socket, source.domain), key_store);
        let packing = Packing {
            source,
            packer: Mutex::new(Packer::new(source, max_datagram, socket.overhead())),
            socket,
            has_data: AtomicBool::new(false),
            has_control: AtomicBool::new(false),
        };
        Self { packing }
    }

    /// The node's encryption keys, if it has any.
    pub fn key_store(&self) -> Option<&Arc<KeyStore>> {
        self.packing.socket.key_store()
    }

    /// A [`Network`] whose frames wait for the next flush.
    #[inline]
    pub fn packing(&self) -> &Packing {
        &self.packing
    }

    /// Sends every frame that was packed. Returns false if the host had no room for some packets, which then
    /// need another flush after [`HOST_BUSY_DELAY`].
    #[inline]
    pub fn flush(&self) -> bool {
        let packing = &self.packing;
        let has_frames = packing.has_control.load(Acquire) || packing.has_data.load(Acquire);
        !has_frames || packing.with_packer(|packer| packer.flush(&packing.socket))
    }

    /// Sends the packets that were packed. Those that the host's buffer has no room for wait for the next
    /// flush.
    #[inline]
    pub fn flush_data(&self) {
        self.packing.flush_data();
    }

    /// Says that some path carries only datagrams of `max_datagram` bytes before sealing, or with `None` that all
    /// carry the largest. Data that is larger leaves in [pieces](crate::wire::pieces).
    pub fn limit_datagrams(&self, max_datagram: Option<usize>) {
        self.packing.socket.set_max_datagram(max_datagram);
    }

    /// Frees the memory that packing has needed, if it was not needed since the last call.
    pub fn trim(&self) {
        self.packing.lock_packer().trim();
    }
}

impl Network for Egress {
    fn send(&self, to: Destination, frame: &[u8]) {
        self.packing.send_alone(to, frame);
    }

    #[inline]
    fn send_burst(&self, to: Destination, burst: &[DataFrame<'_>]) -> usize {
        self.packing.send_unpacked(to, burst)
    }
}

/// The way through an [`Egress`] on which frames share datagrams. Whoever uses it must flush afterwards.
pub struct Packing {
    source: Source,
    socket: SealingSocket,
    /// All threads pack into this one, so that the packets of a stream leave in order whoever has cut them.
    packer: Mutex<Packer>,
    /// Copies of what the packer holds, so that a send with nothing to wait for takes no lock. They change
    /// only under the packer's lock, and fall only after the frames have left.
    has_data: AtomicBool,
    has_control: AtomicBool,
}

impl Packing {
    fn lock_packer(&self) -> MutexGuard<'_, Packer> {
        self.packer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_packer<T>(&self, change: impl FnOnce(&mut Packer) -> T) -> T {
        let mut packer = self.lock_packer();
        let result = change(&mut packer);
        self.has_data.store(packer.has_data(), Release);
        self.has_control.store(packer.has_control(), Release);
        result
    }

    /// Returns whether no packet waits any more.
    #[inline]
    fn flush_data(&self) -> bool {
        !self.has_data.load(Acquire) || self.with_packer(|packer| packer.flush_data(&self.socket))
    }

    fn send_alone(&self, to: Destination, frame: &[u8]) {
        self.flush_data();
        let head = &self.source.header(DATAGRAM_HEADER + frame.len());
        // A control frame that the host has no room for counts as lost. Each is repeated until it has had its
        // effect.
        self.socket.send_burst(to, &[Datagram { head, body: frame }], Traffic::Control);
    }

    /// Sends each packet in a datagram of its own, without copying its records.
    fn send_unpacked(&self, to: Destination, burst: &[DataFrame<'_>]) -> usize {
        if !self.flush_data() {
            return 0;
        }
        match burst {
            // A lone packet should not pay for filling arrays of several kilobytes.
            [_] => self.send_up_to::<1>(to, burst),
            _ => self.send_up_to::<{ Datagram::MAX_BURST }>(to, burst),
        }
    }

    #[inline]
    fn send_up_to<const N: usize>(&self, to: Destination, burst: &[DataFrame<'_>]) -> usize {
        let mut heads = [[0; PACKET_OVERHEAD]; N];
        let mut datagrams = [Datagram::EMPTY; N];
        for ((frame, head), datagram) in burst.iter().zip(&mut heads).zip(&mut datagrams) {
            let header = self.source.header(PACKET_OVERHEAD + frame.records.len());
            head[..DATAGRAM_HEADER].copy_from_slice(&header);
            head[DATAGRAM_HEADER..].copy_from_slice(&frame.head);
            *datagram = Datagram { head, body: frame.records };
        }
        self.socket.send_burst(to, &datagrams[..burst.len()], Traffic::Data)
    }
}

impl Network for Packing {
    fn send(&self, to: Destination, frame: &[u8]) {
        if frame.len() > MAX_CONTROL_FRAME {
            self.send_alone(to, frame);
        } else {
            self.with_packer(|packer| packer.push_control(to, frame, &self.socket));
        }
    }

    fn send_burst(&self, to: Destination, burst: &[DataFrame<'_>]) -> usize {
        if burst.len() >= MIN_UNPACKED_BURST {
            self.send_unpacked(to, burst)
        } else {
            self.with_packer(|packer| packer.push_data(to, burst, &self.socket))
        }
    }

    fn open_room(&self, to: Destination) -> Option<usize> {
        if !self.has_data.load(Acquire) {
            return None;
        }
        self.lock_packer().open_room(to)
    }
}

impl fmt::Debug for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_encrypting = self.socket.key_store().is_some();
        f.debug_struct("Packing").field("is_encrypting", &is_encrypting).finish_non_exhaustive()
    }
}

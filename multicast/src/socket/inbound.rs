//! Reads datagrams into pooled buffers, many for each system call.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use quinn_udp::{RecvMeta, UdpSocketState};
use socket2::{SockRef, Socket};

use super::interface::Interface;
#[cfg(target_os = "linux")]
use super::linux;
use crate::buffer::{Buffer, Bytes, Pool};
use crate::network::Datagram;

/// The size of each read buffer. Any read may be a whole burst that the kernel has kept together (GRO).
const BUFFER_SIZE: usize = 64 * 1024;
/// The most buffers that one system call fills.
const LARGE_BATCH: usize = 16;
/// The buffers that a system call fills unless small datagrams are piling up. Light traffic needs no more,
/// and more whole bursts than this would not stay in the cache until they are handled.
const SMALL_BATCH: usize = 2;
/// A buffer that is less than half full is lent as it is only while fewer than this many are lent.
/// Beyond that its bytes are copied to a small one, so a backlog of lone datagrams stays small.
const MAX_SPARSE_LOANS: usize = 2 * LARGE_BATCH;

/// The most entries of a socket's error queue that are read at once, so that a flood of them ends the turn.
#[cfg(target_os = "linux")]
const MAX_FAILURES: usize = 1024;

/// Datagrams from one sender, end to end.
#[derive(Debug)]
pub struct Arrival {
    /// The address of their sender.
    pub from: SocketAddr,
    /// The datagrams.
    pub bytes: Bytes,
    /// The size of each datagram but the last, which may be shorter. It is not zero.
    pub stride: usize,
}

/// The buffers that the next read fills.
#[derive(Debug)]
pub struct ReadBuffers {
    buffers: [Buffer; LARGE_BATCH],
    /// Whether the last read found several small datagrams, so that many more are likely to be waiting.
    wants_large_batch: bool,
}

impl Default for ReadBuffers {
    fn default() -> Self {
        Self { buffers: std::array::from_fn(|_| Buffer::new(BUFFER_SIZE)), wants_large_batch: false }
    }
}

/// Which datagrams a socket hands on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Accept {
    Any,
    /// A multicast socket is bound to every address, so unicast from any network can reach it. That is
    /// dropped.
    MulticastOnly,
}

/// The receiving half of a socket.
#[derive(Debug)]
pub struct Inbound {
    socket: UdpSocket,
    /// The state for batched, coalesced reads. Without it, each system call reads one datagram.
    offload: Option<UdpSocketState>,
    accept: Accept,
}

impl Inbound {
    /// Reads `socket` in batches, and lets the kernel coalesce datagrams.
    pub(super) fn offloaded(socket: Socket, accept: Accept) -> io::Result<Self> {
        let offload = UdpSocketState::new((&socket).into())?;
        Self::new(socket, Some(offload), accept)
    }

    /// Reads `socket` without letting the kernel coalesce datagrams.
    pub(super) fn plain(socket: Socket, accept: Accept) -> io::Result<Self> {
        if accept == Accept::Any {
            return Self::new(socket, None, accept);
        }
        // Only the batched read tells a datagram's destination. A kernel that refuses this call never coalesces.
        let inbound = Self::offloaded(socket, accept)?;
        #[cfg(target_os = "linux")]
        let _ = linux::set_flag(inbound.as_fd(), libc::SOL_UDP, libc::UDP_GRO, false);
        Ok(inbound)
    }

    fn new(socket: Socket, offload: Option<UdpSocketState>, accept: Accept) -> io::Result<Self> {
        // quinn-udp asks for the traffic class and a time stamp with every datagram. Nothing here reads them.
        #[cfg(target_os = "linux")]
        if socket.local_addr()?.is_ipv4() {
            socket.set_recv_tos_v4(false)?;
        } else {
            socket.set_recv_tclass_v6(false)?;
        }
        // If the kernel refuses, datagrams only cost a little more.
        #[cfg(target_os = "linux")]
        let _ = linux::set_flag(socket.as_fd(), libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, false);
        Ok(Self { socket: socket.into(), offload, accept })
    }

    pub(super) fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    /// Whether offload is on, and the kernel can split a whole burst.
    pub(super) fn can_segment(&self) -> bool {
        self.offload.as_ref().is_some_and(|state| state.max_gso_segments() >= Datagram::MAX_BURST)
    }

    /// Chooses the interface again, which the kernel remembers by a number that may have changed.
    pub fn send_multicast_on(&self, interface: &Interface) -> io::Result<()> {
        interface.use_for_multicast(&SockRef::from(&self.socket))
    }

    /// The address that the socket is bound to.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The receive buffer that the kernel granted, in the unit in which it was asked for.
    pub fn granted_buffer(&self) -> io::Result<usize> {
        let reported = SockRef::from(&self.socket).recv_buffer_size()?;
        // Linux doubles the figure, for its own bookkeeping.
        Ok(if cfg!(target_os = "linux") { reported / 2 } else { reported })
    }

    /// How many datagrams the kernel has dropped because the socket was full, modulo 2^32. Only Linux tells.
    pub fn drops(&self) -> u32 {
        #[cfg(target_os = "linux")]
        return linux::drops(self.as_fd());
        #[cfg(not(target_os = "linux"))]
        0
    }

    /// Adds to `out` each address whose host has refused a datagram from this socket, because nothing listens on
    /// that port. Only Linux tells. Call it whenever the socket has an error, or they fill its buffer.
    pub fn take_refusals(&self, out: &mut Vec<SocketAddr>) {
        #[cfg(target_os = "linux")]
        for failure in std::iter::from_fn(|| linux::take_send_failure(self.as_fd())).take(MAX_FAILURES) {
            out.extend(failure.to.filter(|_| failure.code == libc::ECONNREFUSED));
        }
        #[cfg(not(target_os = "linux"))]
        let _ = out;
    }

    /// Adds one batch of arrivals to `out`, and returns whether more may be waiting.
    ///
    /// With `only_one`, it does not even look for a second arrival, which gets the first to its handler
    /// sooner.
    pub fn read(
        &self,
        buffers: &mut ReadBuffers,
        only_one: bool,
        pool: &mut Pool,
        out: &mut Vec<Arrival>,
    ) -> io::Result<bool> {
        let (count, batch_size) = match buffers.buffers.first_chunk_mut::<SMALL_BATCH>() {
            Some([first, _]) if only_one => (self.read_into(std::array::from_mut(first), pool, out)?, 1),
            Some(few) if !buffers.wants_large_batch => (self.read_into(few, pool, out)?, SMALL_BATCH),
            _ => (self.read_into(&mut buffers.buffers, pool, out)?, LARGE_BATCH),
        };
        let ends_with_burst = out.last().is_some_and(|last| last.bytes.len() >= BUFFER_SIZE / 2);
        buffers.wants_large_batch = count >= SMALL_BATCH && !ends_with_burst;
        // Only Linux fills as many buffers as it can, so only there does a short batch prove the socket
        // empty.
        Ok(if cfg!(target_os = "linux") { count == batch_size } else { count > 0 })
    }

    /// Fills up to `N` buffers, adds their contents to `out`, and returns how many it filled.
    fn read_into<const N: usize>(
        &self,
        buffers: &mut [Buffer; N],
        pool: &mut Pool,
        out: &mut Vec<Arrival>,
    ) -> io::Result<usize> {
        let mut metas = [RecvMeta::default(); N];
        let mut slices = buffers.each_mut().map(|buffer| IoSliceMut::new(buffer.bytes_mut()));
        let read = match &self.offload {
            Some(state) => state.recv((&self.socket).into(), &mut slices, &mut metas),
            None => self.read_plainly(&mut slices, &mut metas),
        };
        let count = match read {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(0),
            read => read?,
        };
        for (buffer, meta) in buffers.iter_mut().zip(&metas[..count]) {
            let is_unwanted =
                self.accept == Accept::MulticastOnly && meta.dst_ip.is_some_and(|to| !to.is_multicast());
            if meta.len == 0 || is_unwanted {
                continue;
            }
            let bytes = if meta.len >= BUFFER_SIZE / 2 || pool.lent(BUFFER_SIZE) < MAX_SPARSE_LOANS {
                let filled = std::mem::replace(buffer, pool.take(BUFFER_SIZE));
                pool.lend(filled, meta.len)
            } else {
                pool.copy(&buffer.bytes_mut()[..meta.len])
            };
            out.push(Arrival { from: meta.addr, bytes, stride: meta.stride.max(1) });
        }
        Ok(count)
    }

    /// Reads one datagram into each slice until none is waiting. Returns how many it read.
    fn read_plainly(&self, slices: &mut [IoSliceMut<'_>], metas: &mut [RecvMeta]) -> io::Result<usize> {
        for (count, (slice, meta)) in slices.iter_mut().zip(metas).enumerate() {
            match self.socket.recv_from(slice) {
                Ok((len, from)) => {
                    meta.len = len;
                    meta.stride = len;
                    meta.addr = from;
                }
                Err(error) if count == 0 => return Err(error),
                Err(_) => return Ok(count),
            }
        }
        Ok(slices.len())
    }
}

impl AsFd for Inbound {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

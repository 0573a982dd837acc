//! Reads datagrams into pooled buffers, many for each system call.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use quinn_udp::{RecvMeta, UdpSocketState};
use socket2::{SockRef, Socket};

use crate::buffer::{Buffer, Bytes, Pool};

/// Any read may be a whole burst that the kernel has kept together.
const BUFFER: usize = 64 * 1024;
/// The most buffers that one system call fills.
const BATCH: usize = 16;
/// Lone datagrams need no more than this, and more whole bursts would not stay in the cache.
const SMALL_BATCH: usize = 2;
/// A buffer that is less than half full is lent as it is only while fewer than this many are out.
/// Beyond that its bytes are copied to a small one, so a backlog of lone datagrams stays small.
const SPARSE_LOANS: usize = 2 * BATCH;

/// Datagrams from one sender, end to end.
#[derive(Debug)]
pub struct Arrival {
    /// Who sent them.
    pub from: SocketAddr,
    /// The datagrams.
    pub bytes: Bytes,
    /// The size of each but the last.
    pub stride: usize,
}

/// The buffers that the next read fills.
#[derive(Debug)]
pub struct ReadBuffers {
    buffers: [Buffer; BATCH],
    /// Whether the last read found many small datagrams.
    many: bool,
}

impl Default for ReadBuffers {
    fn default() -> Self {
        Self { buffers: std::array::from_fn(|_| Buffer::new(BUFFER)), many: false }
    }
}

/// The receiving half of a socket.
#[derive(Debug)]
pub struct Inbound {
    socket: UdpSocket,
    /// `None` on the plain path.
    offload: Option<UdpSocketState>,
    multicast_only: bool,
}

impl Inbound {
    pub(super) fn new(socket: Socket, offload: bool, multicast_only: bool) -> io::Result<Self> {
        let offload = offload.then(|| UdpSocketState::new((&socket).into())).transpose()?;
        // quinn-udp asks for these with every datagram, and nothing here reads them.
        if socket.local_addr()?.is_ipv4() {
            socket.set_recv_tos_v4(false)?;
        } else {
            socket.set_recv_tclass_v6(false)?;
        }
        #[cfg(target_os = "linux")]
        stop_time_stamps(&socket);
        Ok(Self { socket: socket.into(), offload, multicast_only })
    }

    pub(super) fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    pub(super) fn can_segment(&self) -> bool {
        self.offload.as_ref().is_some_and(|state| state.max_gso_segments() >= crate::Datagram::BURST)
    }

    /// Chooses the interface again, which the kernel remembers by a number that may have changed.
    pub fn send_multicast_on(&self, interface: &super::Interface) -> io::Result<()> {
        interface.send_multicast_of(&SockRef::from(&self.socket))
    }

    /// Its own address.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The receive buffer that the kernel granted, in the unit in which it was asked for.
    pub fn granted_buffer(&self) -> io::Result<usize> {
        // Linux doubles the figure, for its own bookkeeping.
        Ok(SockRef::from(&self.socket).recv_buffer_size()? / if cfg!(target_os = "linux") { 2 } else { 1 })
    }

    /// Adds one batch to `out`, and says whether more may be waiting. With `one` it does not even
    /// look for a second datagram, for a caller to whom the first is urgent.
    pub fn read(
        &self,
        buffers: &mut ReadBuffers,
        one: bool,
        pool: &mut Pool,
        out: &mut Vec<Arrival>,
    ) -> io::Result<bool> {
        let (count, most) = match buffers.buffers.first_chunk_mut::<SMALL_BATCH>() {
            Some([first, _]) if one => (self.read_into(std::array::from_mut(first), pool, out)?, 1),
            Some(few) if !buffers.many => (self.read_into(few, pool, out)?, SMALL_BATCH),
            _ => (self.read_into(&mut buffers.buffers, pool, out)?, BATCH),
        };
        let large = out.last().is_some_and(|last| last.bytes.len() >= BUFFER / 2);
        buffers.many = count >= SMALL_BATCH && !large;
        // Only Linux fills as many buffers as it can.
        Ok(count == most || (count > 0 && !cfg!(target_os = "linux")))
    }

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
            // A group socket is bound to every address, so unicast from any network can reach it.
            if meta.len == 0 || (self.multicast_only && meta.dst_ip.is_some_and(|to| !to.is_multicast())) {
                continue;
            }
            let bytes = if meta.len >= BUFFER / 2 || pool.lent(BUFFER) < SPARSE_LOANS {
                let filled = std::mem::replace(buffer, pool.take(BUFFER));
                pool.lend(filled, meta.len)
            } else {
                pool.copy(&buffer.bytes_mut()[..meta.len])
            };
            out.push(Arrival { from: meta.addr, bytes, stride: meta.stride.max(1) });
        }
        Ok(count)
    }

    fn read_plainly(&self, slices: &mut [IoSliceMut<'_>], metas: &mut [RecvMeta]) -> io::Result<usize> {
        for (count, (slice, meta)) in slices.iter_mut().zip(metas).enumerate() {
            match self.socket.recv_from(slice) {
                Ok((len, from)) => (meta.len, meta.stride, meta.addr) = (len, len, from),
                Err(error) if count == 0 => return Err(error),
                Err(_) => return Ok(count),
            }
        }
        Ok(slices.len())
    }
}

/// If the kernel refuses, datagrams only cost a little more.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn stop_time_stamps(socket: &Socket) {
    use std::os::fd::AsRawFd;

    let (off, size): (libc::c_int, _) = (0, size_of::<libc::c_int>() as libc::socklen_t);
    // SAFETY: the socket is open, and the option is an integer of the given size that outlives the call.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_TIMESTAMPNS,
            (&raw const off).cast(),
            size,
        )
    };
}

impl AsFd for Inbound {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

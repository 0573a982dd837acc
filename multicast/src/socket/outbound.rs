//! Sends datagrams, a whole burst for each system call where the host can segment it.
//!
//! Sends go through socket2, although reads go through quinn-udp. quinn-udp needs a burst in one piece, which
//! would cost a copy, and it overwrites the socket's DSCP.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use socket2::{SockAddr, Socket};

use crate::network::{Datagram, DatagramSocket};

/// At most this much of the send buffer is kept from data. It is more than one burst can overdraw the rest by.
const MAX_CONTROL_BUFFER: usize = 256 * 1024;

/// What went wrong in sending.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SendCounters {
    /// Sends that the host refused. Their datagrams count as lost on the way, and are repaired.
    pub errors: u64,
    /// The operating system's code for the latest of them.
    pub last_error: i32,
    /// Whether bursts are segmented by the host.
    pub segmenting: bool,
    /// Datagrams of control that found no room in the send buffer, even in the part that is kept for them.
    pub control_refused: u64,
}

/// The sending half of a node's unicast socket. Any thread may use it.
///
/// The atomics are statistics and a hint, and guard no other memory, so all accesses are `Relaxed`.
#[derive(Debug)]
pub struct Outbound {
    socket: Socket,
    /// Whether bursts are handed to the host in one piece (GSO). It is cleared when the host refuses a burst and
    /// takes its datagrams one by one.
    segmenting: AtomicBool,
    can_segment: bool,
    /// The size of the send buffer for data, and the larger one that is set while control needs it.
    data_buffer: usize,
    whole_buffer: usize,
    control_refused: AtomicU64,
    errors: AtomicU64,
    last_error: AtomicI32,
}

impl Outbound {
    pub(super) fn new(socket: Socket, can_segment: bool) -> io::Result<Self> {
        // Linux doubles the figure, for its own bookkeeping.
        let whole_buffer = socket.send_buffer_size()? / if cfg!(target_os = "linux") { 2 } else { 1 };
        let data_buffer = whole_buffer - (whole_buffer / 2).min(MAX_CONTROL_BUFFER);
        socket.set_send_buffer_size(data_buffer)?;
        Ok(Self {
            socket,
            segmenting: can_segment.into(),
            can_segment,
            data_buffer,
            whole_buffer,
            control_refused: 0.into(),
            errors: 0.into(),
            last_error: 0.into(),
        })
    }

    /// Hands the next burst to the host in one piece again, since the route that refused one may have changed.
    pub fn retry_segmenting(&self) {
        self.segmenting.store(self.can_segment, Relaxed);
    }

    /// What has gone wrong so far.
    pub fn counters(&self) -> SendCounters {
        SendCounters {
            errors: self.errors.load(Relaxed),
            last_error: self.last_error.load(Relaxed),
            segmenting: self.segmenting.load(Relaxed),
            control_refused: self.control_refused.load(Relaxed),
        }
    }

    /// Counts a failed send, and returns whether the send is over with: done, or refused for good.
    ///
    /// Otherwise the host was only busy, and the send can be tried again.
    fn is_final(&self, result: io::Result<usize>) -> bool {
        let Err(error) = result else { return true };
        if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) {
            return false;
        }
        // A full queue in the host and a smaller MTU are faults of the path, with which the protocol deals.
        if matches!(error.raw_os_error(), Some(libc::ENOBUFS | libc::EMSGSIZE)) {
            return true;
        }
        self.last_error.store(error.raw_os_error().unwrap_or(0), Relaxed);
        self.errors.fetch_add(1, Relaxed);
        true
    }

    /// Sends a burst in one system call. The kernel cuts it at equal distances, so every datagram but the
    /// last is padded to the size of the longest.
    #[cfg(target_os = "linux")]
    fn send_segmented(&self, to: &SockAddr, burst: &[Datagram<'_>]) -> io::Result<usize> {
        static PADDING: [u8; 16 * 1024] = [0; 16 * 1024];

        let longest = burst.iter().map(Datagram::size).max().unwrap_or(0);
        let mut parts = [IoSlice::new(&[]); 3 * Datagram::MAX_BURST];
        let mut count = 0;
        for (index, datagram) in burst.iter().enumerate() {
            let padding = if index + 1 < burst.len() { longest - datagram.size() } else { 0 };
            for part in [datagram.head, datagram.body, &PADDING[..padding]] {
                if !part.is_empty() {
                    parts[count] = IoSlice::new(part);
                    count += 1;
                }
            }
        }
        let control = segment_control_message(longest as u16);
        let message =
            socket2::MsgHdr::new().with_addr(to).with_buffers(&parts[..count]).with_control(control.as_ref());
        self.socket.sendmsg(&message, 0)
    }

    #[cfg(not(target_os = "linux"))]
    fn send_segmented(&self, _: &SockAddr, _: &[Datagram<'_>]) -> io::Result<usize> {
        Err(io::Error::from_raw_os_error(libc::EINVAL))
    }
}

/// The control message that makes the kernel split a send into datagrams of `segment_size` bytes.
///
/// It is a `cmsghdr` (a length, a level and a type), and then the size, padded to a whole word.
#[cfg(target_os = "linux")]
fn segment_control_message(segment_size: u16) -> impl AsRef<[u8]> {
    const WORD: usize = size_of::<usize>();
    const INT: usize = size_of::<libc::c_int>();
    const HEADER: usize = WORD + 2 * INT;

    let mut message = [0; HEADER + WORD];
    let len = HEADER + size_of::<u16>();
    message[..WORD].copy_from_slice(&len.to_ne_bytes());
    message[WORD..][..INT].copy_from_slice(&libc::SOL_UDP.to_ne_bytes());
    message[WORD + INT..][..INT].copy_from_slice(&libc::UDP_SEGMENT.to_ne_bytes());
    message[HEADER..len].copy_from_slice(&segment_size.to_ne_bytes());
    message
}

/// Calls `send`, and again if it fails. The error of an earlier datagram, such as a refusal by another host, is
/// reported by the next send, which then sends nothing.
#[inline]
fn past_earlier_errors(send: impl Fn() -> io::Result<usize>) -> io::Result<usize> {
    const TRIES: usize = 3;
    let mut result = send();
    for _ in 1..TRIES {
        match &result {
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::ENOBUFS)) => {
                result = send()
            }
            _ => break,
        }
    }
    result
}

impl DatagramSocket for Outbound {
    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        let to = SockAddr::from(to);
        let mut has_refused_segments = false;
        if burst.len() > 1 && self.segmenting.load(Relaxed) {
            match past_earlier_errors(|| self.send_segmented(&to, burst)) {
                // Some drivers and routes refuse segmentation only when it is tried.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL)) => {
                    has_refused_segments = true;
                }
                result => return if self.is_final(result) { burst.len() } else { 0 },
            }
        }
        for (taken, datagram) in burst.iter().enumerate() {
            let parts = [IoSlice::new(datagram.head), IoSlice::new(datagram.body)];
            let result = past_earlier_errors(|| self.socket.send_to_vectored(&parts, &to));
            // A route that refuses everything says nothing about segmentation.
            has_refused_segments &= result.is_ok();
            if !self.is_final(result) {
                return taken;
            }
        }
        if has_refused_segments {
            self.segmenting.store(false, Relaxed);
        }
        burst.len()
    }

    fn send_control(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        let mut taken = self.send_burst(to, burst);
        if taken < burst.len() {
            // Both sizes were accepted when the socket opened.
            let _ = self.socket.set_send_buffer_size(self.whole_buffer);
            taken += self.send_burst(to, &burst[taken..]);
            let _ = self.socket.set_send_buffer_size(self.data_buffer);
            self.control_refused.fetch_add((burst.len() - taken) as u64, Relaxed);
        }
        taken
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};
    use std::os::fd::AsFd;
    use std::time::Duration;

    use super::*;

    /// Linux refuses to segment for a socket that sends no checksums.
    fn break_segmentation(socket: &Socket) {
        crate::socket::linux::set_flag(socket.as_fd(), libc::SOL_SOCKET, libc::SO_NO_CHECK, true).unwrap();
    }

    #[test]
    fn a_destination_that_refuses_every_send_leaves_segmentation_on() {
        let outbound =
            Outbound::new(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().into(), true).unwrap();
        // The kernel refuses the port 0 with the same error as a blackhole route.
        outbound.send_burst((Ipv4Addr::LOCALHOST, 0).into(), &[Datagram::whole(&[1; 800]); 2]);
        let SendCounters { segmenting, last_error, .. } = outbound.counters();
        assert_eq!((segmenting, last_error), (true, libc::EINVAL));
    }

    #[test]
    fn a_burst_that_the_host_stops_segmenting_goes_out_plainly() {
        let [from, to] = [(); 2].map(|()| UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        to.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let outbound = Outbound::new(from.into(), true).unwrap();
        let bodies = [[1; 800], [2; 800], [3; 800]];
        for (round, segmenting) in [(0, true), (1, false), (2, false)] {
            let head = &[round; 80];
            let burst = bodies.each_ref().map(|body| Datagram { head, body });
            assert_eq!(outbound.send_burst(to.local_addr().unwrap(), &burst), burst.len());
            for datagram in burst {
                let mut buffer = [0; 4096];
                let len = to.recv(&mut buffer).unwrap();
                assert_eq!(buffer[..len], [datagram.head, datagram.body].concat());
            }
            assert_eq!(outbound.counters(), SendCounters { segmenting, ..SendCounters::default() });
            break_segmentation(&outbound.socket);
        }
        outbound.retry_segmenting();
        assert!(outbound.counters().segmenting);
    }
}

//! Sends datagrams, a whole burst for each system call where the host can segment it.
//!
//! This goes through socket2 and not quinn-udp, whose send needs a burst in one piece, which would
//! cost a copy, and overwrites the socket's DSCP.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use socket2::{SockAddr, Socket};

use crate::{Datagram, DatagramSocket};

/// What went wrong in sending.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SendCounters {
    /// Sends that the host refused. Their datagrams count as lost on the way, and are repaired.
    pub errors: u64,
    /// The operating system's code for the latest of them.
    pub last_error: i32,
    /// Whether bursts are segmented by the host.
    pub segmenting: bool,
}

/// The sending half of a node's unicast socket. Any thread may use it.
#[derive(Debug)]
pub struct Outbound {
    socket: Socket,
    segmenting: AtomicBool,
    errors: AtomicU64,
    last_error: AtomicI32,
}

impl Outbound {
    pub(super) fn new(socket: Socket, segmenting: bool) -> Self {
        Self { socket, segmenting: segmenting.into(), errors: 0.into(), last_error: 0.into() }
    }

    /// What has gone wrong so far.
    pub fn counters(&self) -> SendCounters {
        SendCounters {
            errors: self.errors.load(Relaxed),
            last_error: self.last_error.load(Relaxed),
            segmenting: self.segmenting.load(Relaxed),
        }
    }

    /// Whether a send is over with, for better or worse, rather than to be tried again.
    fn is_done(&self, result: io::Result<usize>) -> bool {
        let Err(error) = result else { return true };
        if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) {
            return false;
        }
        self.last_error.store(error.raw_os_error().unwrap_or(0), Relaxed);
        self.errors.fetch_add(1, Relaxed);
        true
    }

    #[cfg(target_os = "linux")]
    fn send_segmented(&self, to: &SockAddr, burst: &[Datagram<'_>]) -> io::Result<usize> {
        static PADDING: [u8; 16 * 1024] = [0; 16 * 1024];
        const WORD: usize = size_of::<usize>();

        let longest = burst.iter().map(|datagram| datagram.body.len()).max().unwrap_or(0);
        let mut parts = [IoSlice::new(&[]); 3 * Datagram::BURST];
        let mut count = 0;
        for (index, datagram) in burst.iter().enumerate() {
            let padding = if index + 1 < burst.len() { longest - datagram.body.len() } else { 0 };
            for part in [&datagram.head[..], datagram.body, &PADDING[..padding]] {
                parts[count] = IoSlice::new(part);
                count += usize::from(!part.is_empty());
            }
        }
        // The kernel's `cmsghdr` (length, level, type), and the segment size.
        let mut control = [0; WORD + 8 + WORD];
        control[..WORD].copy_from_slice(&(WORD + 8 + 2).to_ne_bytes());
        control[WORD..][..4].copy_from_slice(&libc::SOL_UDP.to_ne_bytes());
        control[WORD + 4..][..4].copy_from_slice(&libc::UDP_SEGMENT.to_ne_bytes());
        control[WORD + 8..][..2]
            .copy_from_slice(&((crate::wire::DATA_HEADER + longest) as u16).to_ne_bytes());
        let message =
            socket2::MsgHdr::new().with_addr(to).with_buffers(&parts[..count]).with_control(&control);
        self.socket.sendmsg(&message, 0)
    }

    #[cfg(not(target_os = "linux"))]
    fn send_segmented(&self, _: &SockAddr, _: &[Datagram<'_>]) -> io::Result<usize> {
        Err(io::Error::from_raw_os_error(libc::EINVAL))
    }
}

impl DatagramSocket for Outbound {
    fn send(&self, to: SocketAddr, frame: &[u8]) {
        // Every control frame is repeated until it has had its effect.
        self.is_done(self.socket.send_to(frame, &to.into()));
    }

    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        let to = SockAddr::from(to);
        if burst.len() > 1 && self.segmenting.load(Relaxed) {
            match self.send_segmented(&to, burst) {
                // Some drivers and routes refuse segmentation only when it is tried.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL)) => {
                    self.segmenting.store(false, Relaxed);
                }
                result => return if self.is_done(result) { burst.len() } else { 0 },
            }
        }
        let send = |datagram: &&Datagram<'_>| {
            let parts = [IoSlice::new(&datagram.head), IoSlice::new(datagram.body)];
            self.is_done(self.socket.send_to_vectored(&parts, &to))
        };
        burst.iter().take_while(send).count()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};
    use std::os::fd::AsRawFd;
    use std::time::Duration;

    use super::*;
    use crate::wire::DATA_HEADER;

    /// Linux refuses to segment for a socket that sends no checksums.
    #[allow(unsafe_code)]
    fn break_segmentation(socket: &Socket) {
        let on: libc::c_int = 1;
        let (value, len) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
        // SAFETY: the descriptor is open, and `value` points to `len` bytes that outlive the call.
        let result =
            unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_NO_CHECK, value, len) };
        assert_eq!(result, 0);
    }

    #[test]
    fn a_burst_that_the_host_stops_segmenting_goes_out_plainly() {
        let [from, to] = [(); 2].map(|()| UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        to.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let outbound = Outbound::new(from.into(), true);
        let bodies = [[1; 800], [2; 800], [3; 800]];
        for (round, segmenting) in [(0, true), (1, false), (2, false)] {
            let burst = bodies.each_ref().map(|body| Datagram { head: [round; DATA_HEADER], body });
            assert_eq!(outbound.send_burst(to.local_addr().unwrap(), &burst), burst.len());
            for datagram in burst {
                let mut buffer = [0; 4096];
                let len = to.recv(&mut buffer).unwrap();
                assert_eq!(buffer[..len], [&datagram.head, datagram.body].concat());
            }
            assert_eq!(outbound.counters(), SendCounters { errors: 0, last_error: 0, segmenting });
            break_segmentation(&outbound.socket);
        }
    }
}

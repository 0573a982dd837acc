//! Sends datagrams, a whole burst for each system call where the host can segment it.
//!
//! This goes through socket2 and not quinn-udp, whose send needs a burst in one piece, which would
//! cost a copy, and overwrites the socket's DSCP.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use socket2::{MsgHdr, SockAddr, Socket};

use super::Options;
use crate::{Datagram, Network};

/// The most groups that get a socket of their own. The default pool has this many.
const LANES: usize = 64;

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
    /// Sockets that are connected to a group, by its low bits. The kernel keeps the route of a
    /// connected socket, and builds that of multicast anew for each datagram of any other.
    lanes: [OnceLock<Option<(SocketAddr, Socket)>>; LANES],
    options: Options,
    segmenting: AtomicBool,
    errors: AtomicU64,
    last_error: AtomicI32,
}

impl Outbound {
    pub(super) fn new(socket: Socket, options: Options, segmenting: bool) -> Self {
        let lanes = [const { OnceLock::new() }; LANES];
        Self { socket, lanes, options, segmenting: segmenting.into(), errors: 0.into(), last_error: 0.into() }
    }

    /// Sends `message` through the socket of its group, if that can have one.
    fn send_message(&self, to: SocketAddr, message: MsgHdr<'_, '_, '_>) -> io::Result<usize> {
        let connect = || {
            let socket = super::open_sending_socket(&self.options).ok()?;
            socket.connect(&to.into()).ok()?;
            Some((to, socket))
        };
        let lane = match to.ip() {
            IpAddr::V4(group) if group.is_multicast() => Some(&self.lanes[group.to_bits() as usize % LANES]),
            _ => None,
        };
        match lane.map(|lane| lane.get_or_init(connect)) {
            Some(Some((group, socket))) if *group == to => socket.sendmsg(&message, 0),
            _ => self.socket.sendmsg(&message.with_addr(&SockAddr::from(to)), 0),
        }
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
    fn send_segmented(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> io::Result<usize> {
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
        self.send_message(to, MsgHdr::new().with_buffers(&parts[..count]).with_control(&control))
    }

    #[cfg(not(target_os = "linux"))]
    fn send_segmented(&self, _: SocketAddr, _: &[Datagram<'_>]) -> io::Result<usize> {
        Err(io::Error::from_raw_os_error(libc::EINVAL))
    }
}

impl Network for Outbound {
    fn send(&self, to: SocketAddr, frame: &[u8]) {
        // Every control frame is repeated until it has had its effect.
        if crate::wire::is_heartbeat(frame) {
            // It must not overtake the data that it tells of.
            self.is_done(self.send_message(to, MsgHdr::new().with_buffers(&[IoSlice::new(frame)])));
        } else {
            // Peers learn this node's address from these.
            self.is_done(self.socket.send_to(frame, &to.into()));
        }
    }

    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        if burst.len() > 1 && self.segmenting.load(Relaxed) {
            match self.send_segmented(to, burst) {
                // Some drivers and routes refuse segmentation only when it is tried.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL)) => {
                    self.segmenting.store(false, Relaxed);
                }
                result => return if self.is_done(result) { burst.len() } else { 0 },
            }
        }
        let send = |datagram: &&Datagram<'_>| {
            let parts = [IoSlice::new(&datagram.head), IoSlice::new(datagram.body)];
            self.is_done(self.send_message(to, MsgHdr::new().with_buffers(&parts)))
        };
        burst.iter().take_while(send).count()
    }
}

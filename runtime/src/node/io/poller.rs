//! Finds out which of a node's sockets are readable, and reads them.
//!
//! Normally the kernel is asked through the poll set. A thread that spins reads the *busy socket*, the one
//! on which events last arrived, without asking. Such a *direct read* saves a system call between a
//! datagram's arrival and its handler.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::buffer::Pool;
use fanfare_multicast::socket::{Arrival, ReadBuffers};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};

use super::sockets::Sockets;

/// The token of whatever is in the poll set only to end a wait, and has nothing to be read.
pub(in crate::node) const WAKE_TOKEN: Token = Token(usize::MAX);

/// A thread that spins asks the kernel about all sockets this often, and reads directly in between.
const SPIN_POLL_INTERVAL: Duration = Duration::from_micros(25);

/// After this many direct reads with no sleep between them, the busy socket is *detached*: taken out of the
/// poll set. Telling the set of each datagram costs the datagram's sender time, and nobody waits there.
const MAX_ATTACHED_DIRECT_READS: u32 = 4096;

/// How a turn reads its sockets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::node) enum ReadMode {
    /// One batch from each socket that the poll set has named.
    Polled,
    /// One datagram from the busy socket. Timers are left to the polled turns in between.
    Direct,
}

/// Of the sockets that carry events, the one that last had datagrams.
#[derive(Debug, Clone, Copy)]
struct BusySocket {
    token: Token,
    descriptor: RawFd,
    /// The direct reads since a thread last slept on the poll set.
    direct_reads: u32,
}

impl BusySocket {
    fn is_detached(&self) -> bool {
        self.direct_reads >= MAX_ATTACHED_DIRECT_READS
    }
}

/// The poll set and the read buffers. A node has one, and the thread that holds it takes the turns.
#[derive(Debug)]
pub(in crate::node) struct Poller {
    poll: Poll,
    events: Events,
    /// The sockets that may hold more datagrams. The poll set is edge-triggered and names a socket only
    /// once, so a socket stays here until a read has emptied it.
    readable: Vec<Token>,
    busy: Option<BusySocket>,
    /// When a turn with no time to wait last asked about all sockets.
    last_spin_poll: Time,
    buffers: ReadBuffers,
    /// What has been read, and not yet given to the engine.
    arrivals: Vec<Arrival>,
    /// Whether a socket has had an error since the last read, which may be a host's refusal of a datagram.
    has_error: bool,
    /// The addresses that have refused datagrams, and that the engine has not been told of.
    refusals: Vec<SocketAddr>,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(64),
            readable: Vec::new(),
            busy: None,
            last_spin_poll: Time::ZERO,
            buffers: ReadBuffers::default(),
            arrivals: Vec::new(),
            has_error: false,
            refusals: Vec::new(),
        })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// A descriptor of the poll set, which is readable whenever one of its members is.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.poll.registry().as_fd().try_clone_to_owned()
    }

    /// Whether a socket may hold datagrams that the poll set will not tell of again.
    pub fn has_backlog(&self) -> bool {
        !self.readable.is_empty()
    }

    /// Asks the kernel which sockets are readable, and waits up to `timeout` for the first.
    pub fn poll(&mut self, timeout: Option<Duration>) {
        let detached = self.detached_socket();
        // A detached socket could not end the wait, so there is no wait and the socket is simply read.
        let timeout = if detached.is_some() { Some(Duration::ZERO) } else { timeout };
        // The only error that can come is an interrupting signal, after which the turn goes on.
        let _ = self.poll.poll(&mut self.events, timeout);
        self.has_error |= self.events.iter().any(|event| event.is_error());
        for token in self.events.iter().map(|event| event.token()).chain(detached) {
            if token != WAKE_TOKEN && !self.readable.contains(&token) {
                self.readable.push(token);
            }
        }
    }

    /// Chooses the sockets to read for a turn that has no time to wait.
    #[inline]
    pub fn spin(&mut self, now: Time) -> ReadMode {
        if now < self.last_spin_poll + SPIN_POLL_INTERVAL
            && let Some(busy) = &mut self.busy
        {
            busy.direct_reads = busy.direct_reads.saturating_add(1);
            if busy.direct_reads == MAX_ATTACHED_DIRECT_READS {
                let deregistered = self.poll.registry().deregister(&mut SourceFd(&busy.descriptor));
                if deregistered.is_err() {
                    busy.direct_reads = 0;
                }
            }
            self.readable.push(busy.token);
            return ReadMode::Direct;
        }
        self.last_spin_poll = now;
        self.poll(Some(Duration::ZERO));
        ReadMode::Polled
    }

    /// Puts the busy socket back in the poll set, which tells at once if the socket is readable. Should the
    /// kernel refuse, the socket stays detached, and every turn reads it.
    pub fn attach_busy_socket(&mut self) {
        let Some(busy) = &mut self.busy else { return };
        if busy.is_detached() {
            let source = &mut SourceFd(&busy.descriptor);
            if self.poll.registry().register(source, busy.token, Interest::READABLE).is_err() {
                return;
            }
        }
        busy.direct_reads = 0;
    }

    /// Lets go of the busy socket's descriptor, which a renewal of the sockets is about to close.
    pub fn forget_busy_socket(&mut self) {
        self.attach_busy_socket();
        self.busy = None;
    }

    fn detached_socket(&self) -> Option<Token> {
        self.busy.filter(BusySocket::is_detached).map(|busy| busy.token)
    }

    /// Reads each readable socket once, so that a busy one starves no other socket and no timer.
    #[inline]
    pub fn read(&mut self, sockets: &Sockets, mode: ReadMode, pool: &mut Pool) {
        let Self { readable, buffers, arrivals, has_error, .. } = self;
        let one_datagram = mode == ReadMode::Direct;
        let mut latest = None;
        readable.retain(|&token| {
            let Some(socket) = sockets.get(token) else { return false };
            let arrivals_before = arrivals.len();
            // An error is one that an earlier send left on the socket. Reading has cleared the error, and
            // datagrams may wait behind it.
            let read = socket.read(buffers, one_datagram, pool, arrivals);
            *has_error |= read.is_err();
            let may_hold_more = read.unwrap_or(true);
            if arrivals.len() > arrivals_before && sockets.carries_events(token) {
                latest = Some(BusySocket { token, descriptor: socket.as_fd().as_raw_fd(), direct_reads: 0 });
            }
            may_hold_more
        });
        if std::mem::take(&mut self.has_error) {
            sockets.take_refusals(&mut self.refusals);
        }
        if let Some(latest) = latest
            && self.busy.is_none_or(|busy| busy.token != latest.token)
        {
            self.attach_busy_socket();
            // A socket that could not be attached is read only as long as it counts as the busy one.
            if self.detached_socket().is_none() {
                self.busy = Some(latest);
            }
        }
    }

    #[inline]
    pub fn has_arrivals(&self) -> bool {
        !self.arrivals.is_empty() || !self.refusals.is_empty()
    }

    #[inline]
    pub fn next_refusal(&mut self) -> Option<SocketAddr> {
        self.refusals.pop()
    }

    /// Takes out what [`read`](Self::read) has read.
    #[inline]
    pub fn drain_arrivals(&mut self) -> impl Iterator<Item = Arrival> {
        self.arrivals.drain(..)
    }
}

//! One turn of the reactor: wait for the sockets, read each once, and let the engine act.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::socket::{Arrival, Groups, Inbound, Options, ReadBuffers, SendCounters};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};

use super::alarm;
use super::shared::{Core, Shared};
use crate::Notice;
use crate::engine::{Context, Membership};
use crate::sync::lock;

/// Failed sends come in floods, and are one notice in this long.
const SEND_ERROR_NOTICE_EVERY: Duration = Duration::from_secs(10);

/// A caller that spins asks the kernel about all sockets this often. In between it reads the busy one
/// directly, which saves a system call between a datagram's arrival and its handler.
const ASK_EVERY: Duration = Duration::from_micros(25);

/// After this many direct reads with no sleep between them, the busy socket is taken out of the poll
/// set. Telling the set of each datagram costs its sender time, and nobody is listening there.
const DETACH_AFTER: u32 = 4096;

/// The group socket that last had datagrams.
#[derive(Debug, Clone, Copy)]
struct Busy {
    token: usize,
    descriptor: RawFd,
    direct_reads: u32,
}

/// The right to take turns, which one thread has at a time.
#[derive(Debug)]
pub(super) struct Poller {
    poll: Poll,
    events: Events,
    /// The sockets that may hold more. The kernel tells of each only once.
    ready: Vec<usize>,
    busy: Option<Busy>,
    /// When a turn with no time to wait last asked about all sockets.
    asked: Time,
    buffers: ReadBuffers,
    arrivals: Vec<Arrival>,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let (poll, events) = (Poll::new()?, Events::with_capacity(64));
        Ok(Self {
            poll,
            events,
            ready: Vec::new(),
            busy: None,
            asked: Time::ZERO,
            buffers: ReadBuffers::default(),
            arrivals: Vec::new(),
        })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        self.poll.registry().as_fd().try_clone_to_owned()
    }

    pub fn has_backlog(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Makes this turn read the busy socket without asking, if there is one.
    fn read_directly(&mut self) -> bool {
        let Some(busy) = &mut self.busy else { return false };
        busy.direct_reads = busy.direct_reads.saturating_add(1);
        if busy.direct_reads == DETACH_AFTER
            && self.poll.registry().deregister(&mut SourceFd(&busy.descriptor)).is_err()
        {
            busy.direct_reads = 0;
        }
        self.ready.push(busy.token);
        true
    }

    /// Puts the busy socket back in the poll set, which tells at once if it is readable. Should the
    /// kernel refuse, the socket stays on the list of those to read.
    fn attach(&mut self) {
        let Some(Busy { token, descriptor, direct_reads }) = &mut self.busy else { return };
        if *direct_reads < DETACH_AFTER
            || self
                .poll
                .registry()
                .register(&mut SourceFd(descriptor), Token(*token), Interest::READABLE)
                .is_ok()
        {
            *direct_reads = 0;
        }
    }

    fn detached(&self) -> Option<usize> {
        self.busy.filter(|busy| busy.direct_reads >= DETACH_AFTER).map(|busy| busy.token)
    }

    /// Finds out which sockets are readable, within `timeout`.
    fn wait(&mut self, timeout: Option<Duration>) {
        let detached = self.detached();
        let timeout = detached.map_or(timeout, |_| Some(Duration::ZERO));
        // The only error that can come is an interrupting signal, after which the turn goes on.
        let _ = self.poll.poll(&mut self.events, timeout);
        for token in self.events.iter().map(|event| event.token().0).chain(detached) {
            if token != alarm::TOKEN.0 && !self.ready.contains(&token) {
                self.ready.push(token);
            }
        }
    }
}

const UNICAST: usize = 0;

/// The sockets that are read: the unicast one, and then those of the groups. Tokens count them.
#[derive(Debug)]
pub(super) struct Sockets {
    registry: Registry,
    unicast: Inbound,
    groups: Groups,
    registered: usize,
}

impl Sockets {
    pub fn new(registry: &Registry, unicast: Inbound, options: Options) -> io::Result<Self> {
        Ok(Self { registry: registry.try_clone()?, unicast, groups: Groups::new(options), registered: 0 })
    }

    fn get(&self, token: usize) -> Option<&Inbound> {
        std::iter::once(&self.unicast).chain(self.groups.sockets()).nth(token)
    }

    pub fn join(&mut self, group: Ipv4Addr) -> io::Result<()> {
        self.groups.join(group)?;
        while let Some(socket) = self.get(self.registered) {
            self.registry.register(
                &mut SourceFd(&socket.as_fd().as_raw_fd()),
                Token(self.registered),
                Interest::READABLE,
            )?;
            self.registered += 1;
        }
        Ok(())
    }
}

impl Core {
    #[inline]
    pub(super) fn change_memberships(&mut self) {
        let output = &mut self.engine.output;
        for change in output.memberships.drain(..) {
            match change {
                Membership::Leave(group) => self.sockets.groups.leave(group),
                Membership::Join(group) => {
                    if let Err(error) = self.sockets.join(group) {
                        output.notices.push(Notice::NetworkError {
                            detail: format!("cannot join the group {group}: {error}"),
                        });
                    }
                }
            }
        }
    }

    #[inline]
    pub(super) fn check_sends(&mut self, sends: SendCounters, now: Time) {
        let (reported, at) = self.send_errors;
        if sends.errors > reported && at.is_none_or(|at| now.since(at) >= SEND_ERROR_NOTICE_EVERY) {
            self.send_errors = (sends.errors, Some(now));
            let (count, cause) = (sends.errors - reported, io::Error::from_raw_os_error(sends.last_error));
            let detail =
                format!("{count} sends failed, the last with: {cause}; check that the interface is up");
            self.engine.output.notices.push(Notice::NetworkError { detail });
        }
    }
}

impl Shared {
    /// Sleeps until a socket is readable, a timer is due, `deadline` has come or it is interrupted.
    /// Returns whether the turn is one of a spinning caller's direct reads.
    pub(super) fn sleep(&self, poller: &mut Poller, deadline: Time) -> bool {
        if poller.has_backlog() {
            poller.wait(Some(Duration::ZERO));
            return false;
        }
        let now = self.time();
        if deadline != Time::ZERO || self.alarm.is_exported() {
            poller.attach();
            poller.wait(self.alarm.before_sleep(&self.agenda, deadline, now));
            self.alarm.after_sleep();
        } else if now < poller.asked + ASK_EVERY && poller.read_directly() {
            return true;
        } else {
            poller.asked = now;
            poller.wait(Some(Duration::ZERO));
        }
        false
    }

    /// Reads one batch from each readable socket, so that a busy one starves no other and no timer.
    /// A `direct` read takes one datagram, and leaves the timers to the turns in between.
    pub(super) fn work(&self, poller: &mut Poller, direct: bool) {
        let timer_is_due = || !direct && self.agenda.earliest() <= self.time();
        if !poller.has_backlog() && !timer_is_due() {
            return;
        }
        let mut core = lock(&self.core);
        let Core { engine, sockets, .. } = &mut *core;
        let Poller { ready, buffers, arrivals, .. } = poller;
        let mut latest = None;
        ready.retain(|&token| {
            let Some(socket) = sockets.get(token) else { return false };
            let before = arrivals.len();
            // An error is one that an earlier send left on the socket. Reading has cleared it.
            let more = socket.read(buffers, direct, &mut engine.pool, arrivals).unwrap_or(true);
            if arrivals.len() > before && token != UNICAST {
                latest = Some(Busy { token, descriptor: socket.as_fd().as_raw_fd(), direct_reads: 0 });
            }
            more
        });
        if latest.is_some_and(|latest| poller.busy.is_none_or(|busy| busy.token != latest.token)) {
            poller.attach();
            if poller.detached().is_none() {
                poller.busy = latest;
            }
        }
        if poller.arrivals.is_empty() && !timer_is_due() {
            return;
        }
        let cx = Context { now: self.now(), network: &self.network };
        for Arrival { from, bytes, stride } in poller.arrivals.drain(..) {
            engine.handle(from, &bytes, stride, &cx);
        }
        self.conclude(core, &cx, !direct);
    }
}

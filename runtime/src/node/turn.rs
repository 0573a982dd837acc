//! One turn of the reactor: wait for the sockets, read each once, and let the engine act.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::socket::{Arrival, ReadBuffers};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};

use super::alarm;
use super::shared::{Core, Shared};
use crate::base::sync::lock;
use crate::engine::Context;

/// A caller that spins asks the kernel about all sockets this often. In between it reads the busy one
/// directly, which saves a system call between a datagram's arrival and its handler.
const ASK_EVERY: Duration = Duration::from_micros(25);

/// After this many direct reads with no sleep between them, the busy socket is taken out of the poll
/// set. Telling the set of each datagram costs its sender time, and nobody is listening there.
const DETACH_AFTER: u32 = 4096;

/// Of the sockets that carry events, the one that last had datagrams.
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
            poller.wait(self.alarm.before_sleep(&self.timers, deadline, now));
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
        let timer_is_due = || !direct && self.timers.earliest() <= self.time();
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
            if arrivals.len() > before && sockets.carries_events(token) {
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
        if !direct && self.timers.earliest() <= cx.now.time && !self.is_closed() {
            core.change_memberships();
            core.engine.poll(&cx, true);
            if core.wants_renewal() {
                poller.attach();
                poller.busy = None;
                core.renew(self.settings.wanted_interface(), &self.outbound, &cx);
            }
        }
        self.conclude(core, &cx);
    }
}

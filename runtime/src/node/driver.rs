//! Decides which thread takes the reactor's turns, and blocks the others.
//!
//! A thread that waits for events or for room would be woken by the reactor, which has just been
//! woken itself. If it is the only one waiting, it takes the turns instead, which saves a wake-up and
//! keeps the data in one core's cache. The reactor thread stands by, and takes over whenever nobody
//! has come back for [`ABSENCE`], so a slow handler never leaves the sockets unread.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use fanfare_multicast::Time;

use super::shared::Shared;
use super::turn::Poller;
use crate::base::sync::lock;

/// How long the sockets and timers may go unattended while the application is busy.
const ABSENCE: Duration = Duration::from_millis(1);
/// Each look is a wake-up that disturbs the application. So while it comes back many times between
/// two looks, and no supplier has the tail of a burst to send, they stretch to this far apart.
const LONGEST_ABSENCE: Duration = Duration::from_millis(16);
const BRISK_RETURNS: u64 = 8;
/// Once several wait at a time, the reactor serves them all for this long, because one that took the
/// turns would leave the others waiting whenever it ran a handler.
const CROWDED_FOR: Duration = Duration::from_millis(100);

/// After a busy wait in vain, a thread sleeps at once until this many of its waits were short.
const SHORT_WAITS: u8 = 4;

/// How much a wait cares about latency.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitMode {
    /// It is on the path of events, and takes turns itself if it can.
    Urgent,
    /// It is urgent, and follows a send of the same thread, so an answer may be about to come.
    Expectant,
    /// It leaves the turns to others, unless the node is manual.
    Background,
}

/// A thread as something to wake, whether it is parked or asleep on the sockets.
#[derive(Debug)]
struct Sleeper {
    thread: Thread,
    woken: AtomicBool,
    polling: Mutex<Option<Arc<mio::Waker>>>,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        match &*lock(&self.polling) {
            // It can fail only if the counter is full, and then a wake-up is pending.
            Some(interrupt) => drop(interrupt.wake()),
            None => self.thread.unpark(),
        }
    }
}

fn new_sleeper() -> (Arc<Sleeper>, Waker) {
    let sleeper = Arc::new(Sleeper { thread: thread::current(), woken: false.into(), polling: None.into() });
    (Arc::clone(&sleeper), sleeper.into())
}

thread_local! {
    static SLEEPER: (Arc<Sleeper>, Waker) = new_sleeper();
    /// How many of this thread's latest waits for an answer were short.
    static SHORT: Cell<u8> = const { Cell::new(0) };
}

#[derive(Debug)]
pub(super) struct Roles {
    /// `None` while a thread is taking turns.
    poller: Option<Box<Poller>>,
    reactor: Option<Thread>,
    reactor_is_driving: bool,
    /// The reactor stands by with no timeout, because an application thread is asleep on the sockets.
    reactor_is_parked: bool,
    /// Threads that would take turns if they could.
    followers: Vec<Thread>,
    crowded_until: Time,
    /// Rises whenever an application thread puts the poller back.
    returns: u64,
    /// The time between the reactor's looks.
    absence: Duration,
    /// Whether a supplier has begun a burst, or has waited, since the last look.
    bursting: bool,
}

impl Roles {
    pub fn new(poller: Poller) -> Self {
        Self {
            poller: Some(Box::new(poller)),
            reactor: None,
            reactor_is_driving: false,
            reactor_is_parked: false,
            followers: Vec::new(),
            crowded_until: Time::ZERO,
            returns: 0,
            absence: ABSENCE,
            bursting: false,
        }
    }

    fn wake_reactor(&mut self) {
        self.reactor_is_parked = false;
        self.reactor.iter().for_each(Thread::unpark);
    }
}

impl Shared {
    /// Calls `check` until it has a result or `deadline` has passed. `check` must see to it that the
    /// waker is woken when it is worth calling again.
    pub fn block_on<T>(
        &self,
        deadline: Time,
        patience: WaitMode,
        mut check: impl FnMut(&Waker) -> Option<T>,
    ) -> Option<T> {
        let mut wait = |(sleeper, waker): &(Arc<Sleeper>, Waker)| {
            let mut expired = false;
            loop {
                sleeper.woken.store(false, SeqCst);
                let result = check(waker);
                if result.is_some() || expired {
                    return result;
                }
                self.wait_once(sleeper, deadline, patience);
                expired = deadline == Time::ZERO || (deadline != Time::NEVER && self.time() >= deadline);
            }
        };
        // A node may be dropped by another thread-local's destructor, after this one is gone.
        SLEEPER.try_with(&mut wait).unwrap_or_else(|_| wait(&new_sleeper()))
    }

    /// Takes a turn if it can, and otherwise waits for whoever is taking them.
    pub(super) fn poll(&self, timeout: Duration) {
        let deadline = self.deadline(timeout);
        SLEEPER.with(|(sleeper, _)| {
            sleeper.woken.store(false, SeqCst);
            self.wait_once(sleeper, deadline, WaitMode::Urgent);
        });
    }

    fn wait_once(&self, sleeper: &Sleeper, deadline: Time, patience: WaitMode) {
        let mut roles = lock(&self.roles);
        let wants_turns = (self.manual || patience != WaitMode::Background) && !self.is_closed();
        let alone = roles.followers.is_empty()
            && (roles.crowded_until == Time::ZERO || self.time() >= roles.crowded_until);
        if alone {
            roles.crowded_until = Time::ZERO;
        }
        if wants_turns
            && (self.manual || alone)
            && let Some(mut poller) = roles.poller.take()
        {
            drop(roles);
            if patience == WaitMode::Expectant && deadline != Time::ZERO {
                self.await_answer(&mut poller, sleeper, deadline);
            } else {
                self.take_turn(&mut poller, sleeper, deadline);
            }
            return self.put_back(poller);
        }
        if deadline == Time::ZERO {
            return;
        }
        if wants_turns {
            roles.followers.push(sleeper.thread.clone());
            if alone && roles.reactor_is_driving {
                let _ = self.alarm.interrupt.wake();
            } else if !self.manual && (roles.followers.len() > 1 || alone) {
                self.crowd(&mut roles);
            }
        }
        drop(roles);
        if !sleeper.woken.load(SeqCst) {
            match deadline {
                Time::NEVER => thread::park(),
                _ => thread::park_timeout(deadline.since(self.time())),
            }
        }
        if wants_turns {
            let mut roles = lock(&self.roles);
            roles.followers.retain(|follower| follower.id() != sleeper.thread.id());
            // It may have been woken to take over, and be about to leave instead.
            if self.manual && roles.poller.is_some() {
                roles.followers.iter().take(1).for_each(Thread::unpark);
            }
        }
    }

    fn crowd(&self, roles: &mut MutexGuard<'_, Roles>) {
        roles.crowded_until = self.time() + CROWDED_FOR;
        if roles.poller.is_some() {
            roles.wake_reactor();
        }
    }

    /// A task is waiting, and needs the reactor to wake it.
    pub fn task_is_waiting(&self) {
        if !self.manual {
            self.crowd(&mut lock(&self.roles));
        }
    }

    /// A supplier depends on a timer to send the tail of its burst, so turns must not pause for long.
    pub fn supplier_is_bursting(&self) {
        let mut roles = lock(&self.roles);
        roles.bursting = true;
        if std::mem::replace(&mut roles.absence, ABSENCE) > ABSENCE {
            roles.wake_reactor();
        }
    }

    /// Going to sleep and waking take longer than a round trip on a LAN. So a thread whose answers
    /// have been coming within the `busy_wait` setting keeps taking turns for that long first.
    fn await_answer(&self, poller: &mut Poller, sleeper: &Sleeper, deadline: Time) {
        let (started, longest) = (self.time(), self.settings.busy_wait);
        let short = SHORT.get();
        if short >= SHORT_WAITS {
            let until = deadline.min(started + longest);
            for turn in 1_u32.. {
                self.take_turn(poller, sleeper, Time::ZERO);
                if sleeper.woken.load(SeqCst) {
                    return;
                }
                if self.time() >= until {
                    break;
                }
                // The thread that is to answer may be waiting for this very core.
                if turn % 8 == 0 {
                    thread::yield_now();
                }
            }
        }
        self.take_turn(poller, sleeper, deadline);
        // A wait that included a wake-up is allowed that much more.
        SHORT.set(if self.time().since(started) < longest * 2 { (short + 1).min(SHORT_WAITS) } else { 0 });
    }

    fn take_turn(&self, poller: &mut Poller, sleeper: &Sleeper, deadline: Time) {
        let direct = if deadline == Time::ZERO || poller.has_backlog() {
            self.sleep(poller, Time::ZERO)
        } else {
            *lock(&sleeper.polling) = Some(Arc::clone(&self.alarm.interrupt));
            let direct = self.sleep(poller, if sleeper.woken.load(SeqCst) { Time::ZERO } else { deadline });
            *lock(&sleeper.polling) = None;
            direct
        };
        self.work(poller, direct);
        if self.manual {
            self.alarm.ring_if_exported(&self.timers, || self.time());
        }
    }

    fn put_back(&self, poller: Box<Poller>) {
        let mut roles = lock(&self.roles);
        roles.poller = Some(poller);
        roles.returns += 1;
        if self.manual {
            roles.followers.iter().take(1).for_each(Thread::unpark);
        } else if roles.reactor_is_parked || roles.crowded_until != Time::ZERO {
            roles.wake_reactor();
        }
    }

    pub(super) fn time_to_next_turn(&self) -> Duration {
        let backlog = lock(&self.roles).poller.as_ref().is_some_and(|poller| poller.has_backlog());
        if backlog { Duration::ZERO } else { self.timers.earliest().since(self.time()) }
    }

    /// The node has closed, so nobody must go on waiting for it.
    pub(super) fn dismiss_drivers(&self) {
        let mut roles = lock(&self.roles);
        roles.wake_reactor();
        roles.followers.iter().for_each(Thread::unpark);
        let _ = self.alarm.interrupt.wake();
    }

    pub(super) fn run_reactor(&self) {
        lock(&self.roles).reactor = Some(thread::current());
        let mut seen = 0;
        while !self.is_closed() {
            let mut roles = lock(&self.roles);
            let returns = roles.returns - std::mem::replace(&mut seen, roles.returns);
            let brisk = !std::mem::take(&mut roles.bursting) && returns >= BRISK_RETURNS;
            roles.absence = if brisk { (roles.absence * 2).min(LONGEST_ABSENCE) } else { ABSENCE };
            let (idle, absence) = (returns == 0, roles.absence);
            let needed = idle || self.time() < roles.crowded_until;
            if let Some(poller) = roles.poller.take_if(|_| needed) {
                roles.reactor_is_driving = true;
                drop(roles);
                self.drive(poller);
                thread::park_timeout(ABSENCE);
            } else {
                roles.reactor_is_parked = idle;
                drop(roles);
                if idle { thread::park() } else { thread::park_timeout(absence) }
            }
        }
    }

    /// Takes turns until a lone waiting thread can take them instead.
    fn drive(&self, mut poller: Box<Poller>) {
        loop {
            let mut roles = lock(&self.roles);
            let relieved = roles.followers.len() == 1 && self.time() >= roles.crowded_until;
            if relieved || self.is_closed() {
                (roles.poller, roles.reactor_is_driving) = (Some(poller), false);
                return roles.followers.iter().for_each(Thread::unpark);
            }
            drop(roles);
            self.sleep(&mut poller, Time::NEVER);
            self.work(&mut poller, false);
        }
    }
}

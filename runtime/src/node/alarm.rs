//! Ends a wait for the sockets: at a deadline, to the microsecond, or at once.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanfare_multicast::Time;
use mio::{Registry, Token};

use crate::base::sync::lock;
use crate::engine::TimerQueue;

/// Neither event needs handling. Waking up is all that they are for.
pub(super) const TOKEN: Token = Token(usize::MAX);

#[derive(Debug)]
struct State {
    /// Setting the timer costs a system call, which is spared while no thread sleeps on it.
    sleeping: bool,
    armed: Time,
}

#[derive(Debug)]
pub(super) struct Alarm {
    pub interrupt: Arc<mio::Waker>,
    #[cfg(target_os = "linux")]
    timer: std::os::fd::OwnedFd,
    state: Mutex<State>,
    /// Another event loop may be sleeping on it at any time.
    exported: AtomicBool,
}

impl Alarm {
    pub fn new(registry: &Registry) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let timer = {
            use std::os::fd::AsRawFd;

            use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
            let timer =
                timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
            registry.register(
                &mut mio::unix::SourceFd(&timer.as_raw_fd()),
                TOKEN,
                mio::Interest::READABLE,
            )?;
            timer
        };
        Ok(Self {
            interrupt: Arc::new(mio::Waker::new(registry, TOKEN)?),
            #[cfg(target_os = "linux")]
            timer,
            state: Mutex::new(State { sleeping: false, armed: Time::NEVER }),
            exported: AtomicBool::new(false),
        })
    }

    pub fn keep_armed(&self) {
        self.exported.store(true, SeqCst);
    }

    pub fn is_exported(&self) -> bool {
        self.exported.load(SeqCst)
    }

    /// Makes sure that a sleeping thread is awake for the agenda's earliest entry.
    pub fn ring_by(&self, timers: &TimerQueue, now: Time) {
        let state = &mut *lock(&self.state);
        if (state.sleeping || self.is_exported()) && self.arm(state, timers.earliest(), now).is_some() {
            // Where there is no timer to set, the sleeper has to work out its timeout again.
            let _ = self.interrupt.wake();
        }
    }

    /// Sets the timer for another event loop, after a turn has moved the agenda on.
    pub fn ring_if_exported(&self, timers: &TimerQueue, now: impl FnOnce() -> Time) {
        if self.is_exported() {
            self.arm(&mut lock(&self.state), timers.earliest(), now());
        }
    }

    /// A thread is about to sleep until the agenda's earliest entry, or `deadline` at the latest.
    /// Returns the timeout that it must give to its poll.
    pub fn before_sleep(&self, timers: &TimerQueue, deadline: Time, now: Time) -> Option<Duration> {
        let state = &mut *lock(&self.state);
        state.sleeping = true;
        if cfg!(not(target_os = "linux")) {
            state.armed = Time::NEVER;
        }
        match timers.earliest().min(deadline) {
            due if due <= now => Some(Duration::ZERO),
            due => self.arm(state, due, now),
        }
    }

    pub fn after_sleep(&self) {
        lock(&self.state).sleeping = false;
    }

    /// Sets the timer, unless it rings earlier anyway. Returns the time left if it cannot be set.
    fn arm(&self, state: &mut State, due: Time, now: Time) -> Option<Duration> {
        if state.armed > now && state.armed <= due {
            return None;
        }
        state.armed = due;
        // Zero would stop the timer.
        let left = due.since(now).max(Duration::from_nanos(1));
        #[cfg(target_os = "linux")]
        {
            use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
            let it_value = Timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ };
            let once = Itimerspec { it_interval: Timespec { tv_sec: 0, tv_nsec: 0 }, it_value };
            if timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).is_ok() {
                return None;
            }
        }
        Some(left)
    }
}

//! One turn: wait for the sockets or a timer, *receive* what has arrived, and *maintain* the protocol.

use std::sync::MutexGuard;
use std::time::Duration;

use fanfare_multicast::{Now, Time};

use super::wake_timer::WakeTimer;
use crate::node::core::Core;
use crate::node::io::{Poller, ReadMode};
use crate::node::runner::Runner;

/// Sleeps until a socket is readable, a timer is due, `deadline` has come or `wake_timer` is interrupted.
/// Returns how the turn is to read.
pub(super) fn wait(runner: &Runner, wake_timer: &WakeTimer, poller: &mut Poller, deadline: Time) -> ReadMode {
    if poller.has_backlog() {
        poller.poll(Some(Duration::ZERO));
        return ReadMode::Polled;
    }
    let now = runner.clock().time();
    // Another event loop relies on the poll set to tell of every socket, so a node that it hosts never spins.
    if deadline == Time::ZERO && !wake_timer.is_exported() {
        return poller.spin(now);
    }
    poller.attach_busy_socket();
    let timeout = wake_timer.before_sleep(runner.timers(), deadline, now);
    poller.poll(timeout);
    wake_timer.after_sleep();
    ReadMode::Polled
}

/// Does the work that [`wait`] has found, under one hold of the core's lock. A turn with no socket to read
/// and no timer to run takes no lock.
pub(super) fn work(runner: &Runner, poller: &mut Poller, mode: ReadMode) {
    if !poller.has_backlog() && !has_timer_to_run(runner, mode) {
        return;
    }
    let mut core = runner.lock_core();
    if let Some(now) = receive(runner, &mut core, poller, mode) {
        maintain(runner, core, poller, mode, now);
    }
}

/// The first half of a turn, from the sockets to chunks in the consumers' queues.
///
/// Returns the time for the second half, or `None` if nothing has arrived and no timer is due.
#[inline]
fn receive(runner: &Runner, core: &mut Core, poller: &mut Poller, mode: ReadMode) -> Option<Now> {
    core.read_sockets(poller, mode);
    if !poller.has_arrivals() && !has_timer_to_run(runner, mode) {
        return None;
    }
    let now = runner.engine_time(core);
    core.handle_arrivals(poller, now);
    Some(now)
}

/// The second half of a turn: runs the timers that are due, sends link messages and statuses, unlocks the
/// core, and wakes whoever waits for what either half has done.
#[inline]
fn maintain(runner: &Runner, mut core: MutexGuard<'_, Core>, poller: &mut Poller, mode: ReadMode, now: Now) {
    if mode == ReadMode::Polled {
        runner.run_due_timers(&mut core, poller, now);
    }
    runner.finish(core, now);
}

#[inline]
fn has_timer_to_run(runner: &Runner, mode: ReadMode) -> bool {
    mode == ReadMode::Polled && runner.timers().earliest() <= runner.clock().time()
}

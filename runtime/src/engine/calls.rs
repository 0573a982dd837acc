//! The requests that this node's suppliers have sent, and the replies that have come.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Mutex;
use std::task::Waker;

use fanfare_multicast::{Sequence, StreamId, Time};

use super::timers::{Task, Timer, TimerQueue};
use crate::ConsumerId;
use crate::base::sync::lock;

/// A request is known by its place in its stream.
pub(crate) type CallId = (StreamId, Sequence);

/// The bytes of a reply, or why the responder could not send them.
pub(crate) type Answer = Result<Vec<u8>, String>;

#[derive(Debug, Default)]
pub(crate) struct Call {
    /// The responders that have neither answered nor gone.
    pub awaited: Vec<ConsumerId>,
    pub gone: usize,
    pub answers: VecDeque<Answer>,
    waker: Option<Waker>,
    /// When a task that awaits it gives up.
    alarm: Option<Time>,
}

#[derive(Debug, Default)]
struct Table {
    calls: BTreeMap<CallId, Call>,
    alarms: BTreeSet<(Time, CallId)>,
    timer: Timer,
}

/// Callers' threads and the engine both use it. An entry lasts as long as its caller's handle.
#[derive(Debug, Default)]
pub(crate) struct Calls(Mutex<Table>);

impl Calls {
    pub fn begin(&self, id: CallId, awaited: Vec<ConsumerId>) {
        lock(&self.0).calls.insert(id, Call { awaited, ..Call::default() });
    }

    pub fn end(&self, id: CallId) {
        let table = &mut *lock(&self.0);
        if let Some(alarm) = table.calls.remove(&id).and_then(|call| call.alarm) {
            table.alarms.remove(&(alarm, id));
        }
    }

    /// Looks at a call, and has `waker` woken when it changes.
    pub fn check<T>(
        &self,
        id: CallId,
        waker: &Waker,
        look: impl FnOnce(&mut Call) -> Option<T>,
    ) -> Option<T> {
        let table = &mut *lock(&self.0);
        let call = table.calls.get_mut(&id)?;
        look(call).or_else(|| call.waker.replace(waker.clone()).and(None))
    }

    /// Has a call's waker woken `at` this time in any case.
    pub fn set_alarm(&self, id: CallId, at: Time, timers: &TimerQueue) {
        let Table { calls, alarms, timer } = &mut *lock(&self.0);
        if let Some(call) = calls.get_mut(&id) {
            call.alarm.replace(at).inspect(|old| _ = alarms.remove(&(*old, id)));
            alarms.insert((at, id));
            timer.set(at, Task::Calls, timers);
        }
    }

    pub(super) fn run_alarms(&self, at: Time, now: Time, timers: &TimerQueue, wakers: &mut Vec<Waker>) {
        let Table { calls, alarms, timer } = &mut *lock(&self.0);
        timer.fire(at);
        while let Some(&(due, id)) = alarms.first() {
            if due > now {
                timer.set(due, Task::Calls, timers);
                break;
            }
            alarms.pop_first();
            wakers.extend(calls.get_mut(&id).and_then(|call| call.waker.take()));
        }
    }

    /// Only a responder that is awaited can answer, and only once.
    pub(super) fn answer(&self, id: CallId, from: ConsumerId, answer: Answer, wakers: &mut Vec<Waker>) {
        if let Some(call) = lock(&self.0).calls.get_mut(&id)
            && let Some(at) = call.awaited.iter().position(|awaited| *awaited == from)
        {
            call.awaited.swap_remove(at);
            call.answers.push_back(answer);
            wakers.extend(call.waker.take());
        }
    }

    /// These responders will not answer.
    pub(super) fn forget(&self, is_gone: impl Fn(&ConsumerId) -> bool, wakers: &mut Vec<Waker>) {
        for call in lock(&self.0).calls.values_mut() {
            let gone = call.awaited.extract_if(.., |responder| is_gone(responder)).count();
            call.gone += gone;
            wakers.extend(call.waker.take_if(|_| gone > 0));
        }
    }
}

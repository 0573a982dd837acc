//! A caller's task, which awaits all the replies to one request, and the checks on how that ends.

use std::collections::BTreeMap;
use std::time::Duration;

use super::node::{Life, Node};
use super::review::Pair;
use super::sleeper::Sleeper;
use super::{Moment, NEVER, millis, seconds};
use crate::ConsumerId;
use crate::engine::CallId;

/// What `responder` replies to `call`, and to no other.
pub fn reply(call: CallId, responder: ConsumerId) -> Vec<u8> {
    format!("{call:?} {responder}").into_bytes()
}

pub struct Call {
    id: CallId,
    awaited: Vec<ConsumerId>,
    answered: Vec<ConsumerId>,
    deadline: Moment,
    /// Those that it was still waiting for when it last looked.
    silent: Vec<ConsumerId>,
    sleeper: Sleeper,
}

impl Call {
    pub fn begin(node: &Node, id: CallId, awaited: Vec<ConsumerId>, timeout: Duration) -> Self {
        node.engine.calls().begin(id, awaited.clone());
        node.engine.calls().set_deadline(id, node.clocks().time + timeout, &node.timers);
        let deadline = node.now + timeout;
        Self {
            id,
            silent: awaited.clone(),
            awaited,
            answered: Vec::new(),
            deadline,
            sleeper: Sleeper::awake(),
        }
    }

    /// Says whether it has ended. Only the engine wakes it, also for its timeout.
    fn attend(&mut self, node: &Node) -> bool {
        if !self.sleeper.rises(node.now) {
            return false;
        }
        node.engine.calls().check(self.id, &self.sleeper.waker, |call| {
            for answer in call.take_answers() {
                let from = self.awaited.iter().find(|id| answer == Ok(reply(self.id, **id)));
                let from = *from.unwrap_or_else(|| panic!("call {:?} gets another's reply", self.id));
                assert!(!self.answered.contains(&from), "call {:?} gets a reply twice", self.id);
                self.answered.push(from);
            }
            assert_eq!(call.awaited().len() + call.gone_count() + self.answered.len(), self.awaited.len());
            self.silent = call.awaited().to_vec();
            None::<()>
        });
        let has_ended = self.silent.is_empty() || node.now >= self.deadline;
        if has_ended {
            node.engine.calls().end(self.id);
        }
        has_ended
    }
}

/// The calls of one node.
#[derive(Default)]
pub struct Desk {
    pub pending: Vec<Call>,
    ended: BTreeMap<CallId, Call>,
}

impl Node {
    pub fn attend_calls(&mut self) {
        let mut pending = std::mem::take(&mut self.desk.pending);
        let ended: Vec<_> = pending.extract_if(.., |call| call.attend(self)).collect();
        self.desk.ended.extend(ended.into_iter().map(|call| (call.id, call)));
        self.desk.pending = pending;
    }

    pub fn check_calls_end(&self, now: Moment) {
        let overdue = self.desk.pending.iter().find(|call| call.deadline + millis(1) < now);
        assert!(overdue.is_none(), "call {:?} outlasts its timeout", overdue.map(|call| call.id));
    }
}

impl Pair<'_> {
    pub fn check_calls(&self) {
        let Self { consumer, supplier, here, there, track, name } = self;
        let (id, plan, desk) = (consumer.queue.id, consumer.plan, &there.desk);
        let is_steady = plan.replies && consumer.filters.len() == 1;
        let must_answer = |class, time| {
            is_steady && plan.group.is_none() && plan.classes.contains(class) && self.is_owed(time)
        };
        for &(class, time) in &supplier.journal.unanswerable {
            assert!(!must_answer(class, time), "{name} was there for a request that found no responder");
        }
        if there.life != Life::Running {
            return;
        }
        let calls = desk.ended.values().chain(&desk.pending);
        for call in calls.filter(|call| call.id.stream == supplier.send_stream.id()) {
            let (sequence, entry) = (call.id.sequence.0, supplier.journal.get(call.id.sequence.0));
            if !call.awaited.contains(&id) {
                assert!(
                    !must_answer(entry.event.class, entry.accepted),
                    "{name} is not awaited for {sequence}"
                );
                continue;
            }
            assert!(plan.replies, "{name} is awaited, and is no responder");
            if call.answered.contains(&id) || self.sound_from() != Moment::ZERO {
                continue;
            }
            let is_given_up = !call.silent.contains(&id);
            let in_time = |time: Moment| time.saturating_add(seconds(1)) < call.deadline;
            assert!(
                is_given_up || !in_time(consumer.left),
                "call {sequence} waits for {name}, which has gone"
            );
            assert!(!is_given_up || consumer.left != NEVER, "call {sequence} gives {name} up for no reason");
            let replied = track.replies.get(&sequence).copied().unwrap_or(NEVER);
            assert!(
                !in_time(replied) || here.life != Life::Running,
                "the reply of {name} to {sequence} is lost"
            );
            if is_steady && consumer.left == NEVER && !plan.conflate {
                assert!(
                    track.fate(sequence).is_some(),
                    "{name} is awaited for request {sequence}, and never hears of it"
                );
            }
        }
    }
}

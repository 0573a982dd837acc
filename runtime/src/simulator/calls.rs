//! A caller's task, which awaits all the replies to one request, and the checks on how that ends.

use std::collections::BTreeMap;
use std::time::Duration;

use super::audit::Outcome;
use super::journal::{Event, Unsent};
use super::node::{Node, NodeState};
use super::review::Pair;
use super::thread::SimThread;
use super::{NEVER, SimTime, millis, seconds};
use crate::ConsumerId;
use crate::engine::CallId;

/// The bytes that `responder` replies to `call`. They name both, so that a misdirected reply is noticed.
pub fn reply(call: CallId, responder: ConsumerId) -> Vec<u8> {
    format!("({:?}, {:?}) {responder}", call.stream, call.sequence).into_bytes()
}

/// A task that waits for the replies to one request.
pub struct Call {
    id: CallId,
    /// The responders that the request was sent to.
    awaited: Vec<ConsumerId>,
    answered: Vec<ConsumerId>,
    deadline: SimTime,
    /// The responders that the call was still waiting for when it was last polled.
    silent: Vec<ConsumerId>,
    thread: SimThread,
}

impl Call {
    pub fn begin(node: &Node, id: CallId, awaited: Vec<ConsumerId>, timeout: Duration) -> Self {
        node.engine.calls().begin(id, fanfare_multicast::seal::KeyScope::DOMAIN, awaited.clone());
        node.engine.calls().set_deadline(id, node.clocks().time + timeout, &node.timers);
        let deadline = node.now + timeout;
        Self {
            id,
            silent: awaited.clone(),
            awaited,
            answered: Vec::new(),
            deadline,
            thread: SimThread::awake(),
        }
    }

    /// Takes new replies, and says whether the call has ended. Only the engine wakes the task, also for its
    /// timeout.
    fn poll(&mut self, node: &Node) -> bool {
        if !self.thread.should_run(node.now) {
            return false;
        }
        node.engine.calls().check(self.id, &self.thread.waker, |call| {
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
pub struct CallTasks {
    pub pending: Vec<Call>,
    ended: BTreeMap<CallId, Call>,
}

impl Node {
    /// Polls each pending call of the node.
    pub fn poll_calls(&mut self) {
        let mut pending = std::mem::take(&mut self.calls.pending);
        let ended: Vec<_> = pending.extract_if(.., |call| call.poll(self)).collect();
        self.calls.ended.extend(ended.into_iter().map(|call| (call.id, call)));
        self.calls.pending = pending;
    }

    /// Checks that no call is still pending after its timeout.
    pub fn check_calls_end(&self, now: SimTime) {
        let overdue = self.calls.pending.iter().find(|call| call.deadline + millis(1) < now);
        assert!(overdue.is_none(), "call {:?} outlasts its timeout", overdue.map(|call| call.id));
    }
}

impl Pair<'_> {
    /// Checks that the consumer was awaited for exactly the requests that it could answer, and that no call
    /// lost its reply or kept waiting after it had gone.
    pub fn check_calls(&self) {
        let Self { consumer, supplier, here, there, observed, name } = self;
        let id = consumer.queue.id;
        let plan = consumer.plan;
        let is_fixed_responder = plan.replies && consumer.filters.len() == 1;
        let must_answer = |event: Event, time| {
            is_fixed_responder
                && plan.group.is_none()
                && plan.classes.contains(event.class)
                && consumer.latest().subjects.meets(event.subjects)
                && self.is_owed(time)
        };
        for &Unsent { event, time } in &supplier.journal.unanswerable {
            assert!(!must_answer(event, time), "{name} was there for a request that found no responder");
        }
        if there.state != NodeState::Running {
            return;
        }
        let all_calls = there.calls.ended.values().chain(&there.calls.pending);
        for call in all_calls.filter(|call| call.id.stream == supplier.send_stream.id()) {
            let sequence = call.id.sequence.0;
            let entry = supplier.journal.get(sequence);
            if !call.awaited.contains(&id) {
                assert!(!must_answer(entry.event, entry.accepted), "{name} is not awaited for {sequence}");
                continue;
            }
            assert!(plan.replies, "{name} is awaited, and is no responder");
            if call.answered.contains(&id) || self.healthy_from() != SimTime::ZERO {
                continue;
            }
            let is_given_up = !call.silent.contains(&id);
            let in_time = |time: SimTime| time.saturating_add(seconds(1)) < call.deadline;
            assert!(
                is_given_up || !in_time(consumer.left),
                "call {sequence} waits for {name}, which has gone"
            );
            assert!(
                !is_given_up
                    || consumer.left != NEVER
                    || self.was_detached()
                    || observed.outcome(sequence).is_some_and(|outcome| outcome != Outcome::Delivered)
                    || observed.reported_in_hindsight.contains(&sequence)
                    || plan.conflate,
                "call {sequence} gives {name} up for no reason"
            );
            let replied = observed.replies.get(&sequence).copied().unwrap_or(NEVER);
            assert!(
                !in_time(replied) || here.state != NodeState::Running,
                "the reply of {name} to {sequence} is lost"
            );
            if is_fixed_responder && consumer.left == NEVER && !plan.conflate {
                assert!(
                    observed.outcome(sequence).is_some(),
                    "{name} is awaited for request {sequence}, and never hears of it"
                );
            }
        }
    }
}

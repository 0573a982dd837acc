//! All outputs of one route: opening and closing them, and passing their back-pressure on to the near
//! network.
//!
//! An output is *blocked* while it has a backlog. An event in a backlog keeps taking the credit of its near
//! supplier, so a blocked output holds back only the suppliers whose events wait in it.
//!
//! A subject has one output for each number of networks that its events have left. An output therefore waits
//! only for outputs with a higher number, in later relays, and a ring of full queues cannot deadlock.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::{Duration, Instant};

use fanfare_multicast::StreamId;

use super::origin::{leave, leave_loss};
use super::output::{Content, Pending, RouteOutput, SendOutcome};
use super::route::CheckedRoute;
use super::stats::RelayStats;
use crate::base::limits;
use crate::event::{Loss, Origin, RawEvent};
use crate::queue::sorter::Load;
use crate::queue::{ConsumerLoss, ConsumerQueue, Effects};

/// Each check closes the outputs that were not used since the check before it. So an idle output is closed
/// after one to two intervals.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// Selects the output for an event or a loss report.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct OutputKey {
    /// The subject in the near network.
    subject: Arc<str>,
    /// How many networks the event has left, including the near one.
    hops: usize,
}

/// The outputs that serve one input of a route.
#[derive(Debug)]
pub(super) struct RouteOutputs<'a> {
    route: &'a CheckedRoute,
    /// The queue of the input, which keeps the credit of the near suppliers.
    input_queue: &'a ConsumerQueue,
    /// Wakes the forwarder when a blocked output has room.
    waker: &'a Waker,
    open: HashMap<OutputKey, RouteOutput>,
    /// The keys of the open outputs that have a backlog.
    blocked: BTreeSet<OutputKey>,
    /// The sum of [`Pending::memory`] over all backlogs.
    backlog_bytes: usize,
    /// Counts the attempts to send. It orders the outputs by their last use, without a clock read for each
    /// event.
    attempts: u64,
    last_idle_check: Instant,
    attempts_at_last_idle_check: u64,
    stats: RelayStats,
}

impl<'a> RouteOutputs<'a> {
    pub fn new(route: &'a CheckedRoute, input_queue: &'a ConsumerQueue, waker: &'a Waker) -> Self {
        Self {
            route,
            input_queue,
            waker,
            open: HashMap::new(),
            blocked: BTreeSet::new(),
            backlog_bytes: 0,
            attempts: 0,
            last_idle_check: Instant::now(),
            attempts_at_last_idle_check: 0,
            stats: RelayStats::default(),
        }
    }

    pub fn stats(&self) -> RelayStats {
        RelayStats { suppliers: self.open.len() as u64, ..self.stats }
    }

    /// Whether any output has a backlog.
    pub fn are_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// Whether the forwarder should stop taking events: either the backlogs are at their limit, or the route
    /// may open no more outputs and has no unblocked one to evict.
    pub fn are_full(&self) -> bool {
        self.backlog_bytes >= limits::RELAY_WAITING_BYTES || self.blocked.len() >= self.route.max_suppliers
    }

    /// Sends `event` into the far network, or adds it to the backlog of its output.
    pub fn forward_event(&mut self, event: &RawEvent) {
        let subject = &event.meta.binding.subject;
        if let Some(origin) = leave(event, self.route.near.id) {
            self.send_or_queue(subject, Pending { origin, content: Content::Event(event.clone()) });
            return;
        }

        // The event has left as many networks as an origin can list, so it is reported as lost.
        let Some(full_origin) = event.meta.origin() else { return };
        self.stats.too_far += 1;
        self.record_lost_event(subject, full_origin);
        // The report starts a list of networks of its own, since the event's list has no room left.
        let report_origin = Origin::new(full_origin.source(), full_origin.sequence(), full_origin.sent());
        if let Some(origin) = report_origin.leaving(self.route.near.id) {
            self.send_or_queue(subject, Pending { origin, content: Content::Loss { count: 1 } });
        }
    }

    /// Reports to the far network a loss that the input has had.
    pub fn forward_loss(&mut self, loss: &Loss) {
        if let Some(origin) = leave_loss(loss, self.route.near.id) {
            self.send_or_queue(
                &loss.subject,
                Pending { origin, content: Content::Loss { count: loss.count() } },
            );
        }
    }

    /// Counts an event that the relay cannot send on, and posts a notice of the loss in the near node.
    fn record_lost_event(&mut self, subject: &Arc<str>, origin: &Origin) {
        self.stats.lost += 1;
        let loss = Loss {
            subject: Arc::clone(subject),
            source: origin.source(),
            range: origin.sequence()..origin.sequence().saturating_add(1),
            origin: Some(Arc::new(*origin)),
        };
        self.apply_in_near_node(Effects {
            losses: vec![ConsumerLoss { consumer: self.input_queue.id, loss }],
            ..Effects::default()
        });
    }

    fn apply_in_near_node(&self, mut effects: Effects) {
        self.route.near.node.shared().apply(&mut effects);
    }

    /// Sends `pending` at once if its output has room and no backlog, and otherwise adds it to that backlog.
    fn send_or_queue(&mut self, subject: &Arc<str>, mut pending: Pending) {
        let key = OutputKey { subject: Arc::clone(subject), hops: pending.origin.crossed().len() };
        if !self.blocked.contains(&key) && self.poll_send(&key, &mut pending).is_ready() {
            return;
        }
        pending.detach_from_receive_buffer();
        if let Some((stream, load)) = pending.credit() {
            self.apply_in_near_node(self.input_queue.keep_credit(stream, load));
            self.stats.waiting += 1;
        }
        self.backlog_bytes += pending.memory();
        self.blocked_output(&key).push_backlog(pending);
        self.blocked.insert(key);
    }

    /// The output for `key`, which is blocked or has just been found to have no room.
    fn blocked_output(&mut self, key: &OutputKey) -> &mut RouteOutput {
        self.open.get_mut(key).expect("an output is neither evicted nor closed as idle while it is blocked")
    }

    /// Tries to send `pending`, opens its output if necessary, and counts the outcome. The result is ready
    /// unless `pending` has to wait for room.
    ///
    /// If the supplier refuses an event, `pending` turns into the report of that event's loss, which may have
    /// to wait.
    fn poll_send(&mut self, key: &OutputKey, pending: &mut Pending) -> Poll<()> {
        self.attempts += 1;
        let Some(output) = self.open.get_mut(key) else { return self.open_and_poll_send(key, pending) };
        let outcome = ready!(output.poll_send(pending, self.attempts, self.waker));
        if !pending.is_event() {
            return Poll::Ready(());
        }
        match outcome {
            Ok(SendOutcome::Sent) => self.stats.forwarded += 1,
            Ok(SendOutcome::Withheld) => self.stats.withheld += 1,
            Err(_) => {
                self.record_lost_event(&key.subject, &pending.origin);
                pending.content = Content::Loss { count: 1 };
                return self.poll_send(key, pending);
            }
        }
        Poll::Ready(())
    }

    /// The part of `poll_send` for a key that has no output yet.
    fn open_and_poll_send(&mut self, key: &OutputKey, pending: &mut Pending) -> Poll<()> {
        let Some(far_subject) = self.route.subjects.far_name(&key.subject) else {
            // No consumer can want a subject that has no name in the far network.
            if pending.is_event() {
                self.stats.withheld += 1;
            }
            return Poll::Ready(());
        };
        if self.open.len() >= self.route.max_suppliers {
            self.evict_longest_idle();
        }
        match self.route.far.node.supplier(far_subject).open() {
            Ok(supplier) => {
                self.open.insert(key.clone(), RouteOutput::new(supplier, self.attempts));
                self.poll_send(key, pending)
            }
            Err(error) => {
                tracing::debug!("the relay cannot supply {}: {error}", key.subject);
                if pending.is_event() {
                    self.record_lost_event(&key.subject, &pending.origin);
                }
                Poll::Ready(())
            }
        }
    }

    /// Closes the unblocked output that was used longest ago, if there is one.
    fn evict_longest_idle(&mut self) {
        let unblocked = self.open.iter().filter(|(key, _)| !self.blocked.contains(*key));
        let Some((key, _)) = unblocked.min_by_key(|(_, output)| output.last_attempt()) else { return };
        let key = key.clone();
        if let Some(output) = self.open.remove(&key) {
            self.stats.evicted += 1;
            // Waiting for the close keeps the subject's next supplier from overtaking this one.
            self.close_and_wait(vec![output]);
        }
    }

    /// Sends from each backlog until its output has no room, or `max_per_output` entries have gone. Returns
    /// whether any entry has gone.
    pub fn send_backlogs(&mut self, max_per_output: usize) -> bool {
        let mut has_sent = false;
        let mut freed_credit = Vec::new();
        for key in self.blocked.clone() {
            for _ in 0..max_per_output {
                if !self.send_oldest(&key, &mut freed_credit) {
                    break;
                }
                has_sent = true;
            }
            let output = self.blocked_output(&key);
            if !output.has_backlog() {
                output.release_backlog();
                self.blocked.remove(&key);
            }
        }
        debug_assert_eq!(self.blocked.is_empty(), self.backlog_bytes == 0);

        if !freed_credit.is_empty() {
            self.stats.waiting -= freed_credit.len() as u64;
            self.apply_in_near_node(self.input_queue.free_credit(freed_credit));
        }
        has_sent
    }

    /// Tries to send the oldest entry in the backlog of a blocked output, and returns whether an entry has
    /// gone. The credit of an event that no longer waits is added to `freed_credit`.
    fn send_oldest(&mut self, key: &OutputKey, freed_credit: &mut Vec<(StreamId, Load)>) -> bool {
        let Some(mut pending) = self.blocked_output(key).pop_backlog() else { return false };
        let credit = pending.credit();
        self.backlog_bytes -= pending.memory();
        if self.poll_send(key, &mut pending).is_ready() {
            freed_credit.extend(credit);
            return true;
        }

        // A refused event has turned into a loss report, which takes less memory and no credit.
        if !pending.is_event() {
            freed_credit.extend(credit);
        }
        self.backlog_bytes += pending.memory();
        self.blocked_output(key).unpop_backlog(pending);
        false
    }

    /// How long the forwarder may sleep before [`close_idle`](Self::close_idle) has work to do.
    pub fn time_to_idle_check(&self) -> Duration {
        if self.open.is_empty() {
            return Duration::MAX;
        }
        IDLE_CHECK_INTERVAL.saturating_sub(self.last_idle_check.elapsed())
    }

    /// If a check is due, closes the unblocked outputs that were not used since the previous check.
    pub fn close_idle(&mut self) {
        if !self.time_to_idle_check().is_zero() {
            return;
        }
        let attempts_at_previous_check = self.attempts_at_last_idle_check;
        self.last_idle_check = Instant::now();
        self.attempts_at_last_idle_check = self.attempts;
        self.open
            .retain(|_, output| output.last_attempt() > attempts_at_previous_check || output.has_backlog());
    }

    /// Closes every output, and returns the final counters. Events that are still in a backlog are lost.
    pub fn close(mut self) -> RelayStats {
        let mut outputs: Vec<_> = self.open.drain().map(|(_, output)| output).collect();
        for output in &mut outputs {
            output.report_backlog_as_lost();
        }
        self.stats.lost += self.stats.waiting;
        self.stats.waiting = 0;
        self.close_and_wait(outputs);
        self.stats
    }

    /// Closes `outputs` side by side, so that all of them together take at most one close timeout.
    fn close_and_wait(&mut self, outputs: Vec<RouteOutput>) {
        for output in &outputs {
            output.begin_close();
        }
        for output in outputs {
            self.stats.unfinished += output.finish_close();
        }
    }
}

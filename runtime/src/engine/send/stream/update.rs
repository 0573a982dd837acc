//! How the engine changes a sent stream.
//!
//! Almost any change can have consequences elsewhere in the stream: a status frees room for the supplier, a
//! subscriber that leaves may decide the close, a recorder's answer may end the stream. So each change only
//! does its own step, and [`StreamUpdate::run`] then works out all that follows, in one place.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare_multicast::sender::Resumed;
use fanfare_multicast::wire::{Naks, Status};
use fanfare_multicast::{NodeId, Sequence, Time};

use super::groups::{GroupsReview, Reviewed};
use super::leftovers::Redelivery;
use super::lifecycle::StreamEnd;
use super::route::RouteReview;
use super::{SendState, SendStream};
use crate::base::ids::{ConsumerId, ConsumerIndex, SupplierId};
use crate::config::Flow;
use crate::engine::context::Context;
use crate::engine::message;
use crate::engine::peers::PeerView;
use crate::observe::notice::{Names, Notice};
use crate::observe::outcome::Unfinished;

/// A silent node whose consumers discard events anyway holds a stream back for only this long.
const PATIENCE_WITH_DISCARDING_NODES: Duration = Duration::from_millis(100);
/// How long nodes have to finish, when a close has spent its time on waiting for the members of groups.
const FINISH_TIMEOUT: Duration = Duration::from_millis(500);

/// Why a node leaves a stream, which decides how the close counts its subscribers.
#[derive(Debug, Clone, Copy)]
pub(in crate::engine::send) enum NodeExit<'a> {
    /// The node has all of the stream that it will get. Only the `incomplete` subscribers lost some.
    Finished { incomplete: &'a [ConsumerIndex], unreadable: &'a [message::UnreadEvents] },
    /// The node cannot take the stream, so its subscribers get nothing.
    Refused,
    /// The node has vanished.
    Died,
    /// The node has closed, or a rule keeps the stream from it. Its subscribers are owed nothing, and are not
    /// counted.
    NotOwed,
}

/// What [`Sending`](crate::engine::send::Sending) must know after an update.
#[derive(Debug)]
pub(in crate::engine::send) struct UpdateResult {
    /// The stream was open before this update, and is not after it.
    pub has_just_ended: bool,
    pub has_groups: bool,
    /// Nobody needs the stream any more.
    pub is_done: bool,
    pub redeliveries: Vec<Redelivery>,
}

/// One locked stream, with all that a change of it may touch. It cannot reach any other stream.
#[derive(Debug)]
pub(in crate::engine::send) struct StreamUpdate<'a> {
    pub(super) stream: &'a SendStream,
    pub(super) state: &'a mut SendState,
    pub(super) peers: PeerView<'a>,
    pub(super) cx: Context<'a>,
    redeliveries: Vec<Redelivery>,
    /// Whether the change is known to leave the groups nothing to do.
    are_groups_unchanged: bool,
}

/// Running an update.
impl StreamUpdate<'_> {
    /// Locks `stream`, runs `change`, and does whatever follows from the stream's new state.
    pub fn run(
        stream: &SendStream,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
        change: impl FnOnce(&mut StreamUpdate<'_>),
    ) -> UpdateResult {
        let state = &mut *stream.lock();
        let was_open = state.is_open();
        let nodes_before = state.subscribers.node_count();
        let mut update = StreamUpdate {
            stream,
            state,
            peers: peers.reborrow(),
            cx: cx.reborrow(),
            redeliveries: Vec::new(),
            are_groups_unchanged: false,
        };
        change(&mut update);
        update.follow_up(was_open, nodes_before);
        UpdateResult {
            redeliveries: update.redeliveries,
            has_just_ended: was_open && !state.is_open(),
            has_groups: !state.groups.is_empty(),
            is_done: state.lifecycle.is_done(),
        }
    }

    /// Each step here can give the later ones something to do. The stream had subscribers on `nodes_before`
    /// nodes.
    fn follow_up(&mut self, was_open: bool, nodes_before: usize) {
        let nodes = self.state.subscribers.node_count();
        if nodes < nodes_before {
            // The node that has gone may have been the one that held the sender back.
            self.poll_sender();
        }
        self.report_nodes_left_behind();
        while let Some((node, alarm)) = self.state.sender.take_alarm() {
            self.peers.handle_alarm(node, alarm, &mut self.cx);
        }
        self.review_close_deadline();
        self.review_recorders();
        if !self.are_groups_unchanged {
            self.review_groups();
        }
        self.review_route(nodes != nodes_before);
        if was_open && !self.state.is_open() {
            // The stream has ended in this very update. Directories hear of that first, and the remaining
            // steps then run in a second update, within the same call on the engine.
            return;
        }
        self.advance_close();
        self.wake_supplier_if_due(nodes != nodes_before);
        self.stream.schedule(self.state);
    }

    /// A close times out only when nothing has moved for that long while this node was running.
    #[inline]
    fn review_close_deadline(&mut self) {
        let SendState { lifecycle, sender, .. } = &mut *self.state;
        let resumed_at = self.cx.local.condition.resumed_at();
        lifecycle.postpone(|| sender.last_progress().max(resumed_at) + self.stream.pacing.close_timeout);
    }

    #[inline]
    fn postpone_close(&mut self, last_progress: Time) {
        self.state.lifecycle.postpone(|| last_progress + self.stream.pacing.close_timeout);
    }

    fn poll_sender(&mut self) {
        self.state.sender.poll(self.cx.now, self.cx.egress());
    }

    pub(super) fn wake_supplier(&mut self) {
        self.cx.out.wake(self.state.take_waker());
    }

    fn wake_supplier_if_due(&mut self, have_nodes_changed: bool) {
        let is_timed_out = self.cx.now.time >= self.state.waiter.deadline;
        if is_timed_out {
            self.state.waiter.deadline = Time::NEVER;
        }
        if self.state.waiter.waker.is_none() {
            return;
        }
        let has_room = self.state.sender.is_open();
        if is_timed_out || has_room || have_nodes_changed || !self.state.is_open() {
            self.wake_supplier();
        }
    }
}

/// The reliable stream.
impl StreamUpdate<'_> {
    pub fn handle_status(&mut self, status: &Status, naks: Naks<'_>) {
        self.state.sender.handle_status(status, naks, self.cx.now, self.cx.egress());
    }

    pub fn handle_timer(&mut self, deadline: Time) {
        if self.state.timer.fire(deadline) {
            self.poll_sender();
        }
    }

    /// Gives the stream its turn on the path to `node`.
    pub fn resume(&mut self, node: NodeId) -> Resumed {
        self.state.sender.resume(node, self.cx.now, self.cx.egress())
    }

    /// `node` has joined the multicast group that the stream is about to move to.
    pub fn note_joined(&mut self, node: NodeId, multicast_group: Ipv4Addr) {
        self.state.route.note_joined(node, multicast_group, self.cx.now.time);
    }

    #[inline]
    fn review_route(&mut self, has_audience_changed: bool) {
        let is_open = self.state.is_open();
        let SendState { route, sender, subscribers, .. } = &mut *self.state;
        let review =
            RouteReview { stream: self.stream.id, sender, subscribers, is_open, has_audience_changed };
        route.review(review, &mut self.peers, &self.cx);
    }

    /// The node has settled, so the sender may drop the events that it kept for consumers that it did not
    /// know of yet.
    pub fn settle(&mut self) {
        // Groups take their copies of those events first.
        self.review_groups();
        self.state.sender.settle();
        self.poll_sender();
    }

    /// Reports the subscribers on each node that the sender has stopped waiting for.
    fn report_nodes_left_behind(&mut self) {
        while let Some(node) = self.state.sender.take_left_behind() {
            for consumer in self.state.subscribers.ids_on(node) {
                self.report_left_behind(consumer);
            }
        }
    }

    pub(super) fn report_left_behind(&mut self, consumer: ConsumerId) {
        self.state.subscribers.count_left_behind();
        self.cx.out.post(self.stream.slow_consumer_notice(consumer));
    }

    /// Tells the sender whether to wait for `node`, after the subscribers there have changed.
    pub(super) fn update_waiting_for(&mut self, node: NodeId) {
        let is_waited_for =
            self.stream.pacing.flow == Flow::Slowest && self.state.subscribers.has_active_on(node);
        self.state.sender.set_waited(node, is_waited_for);
        let patience = self.state.subscribers.all_discard_on(node).then_some(PATIENCE_WITH_DISCARDING_NODES);
        self.state.sender.set_patience(node, patience);
    }
}

/// Subscribers. `offer.rs` adds them, and `patterns.rs` follows their patterns.
impl StreamUpdate<'_> {
    pub fn review_filters(&mut self) {
        self.state.review_filters(self.peers.table());
    }

    pub fn mark_attached(&mut self, node: NodeId, consumers: &[ConsumerIndex]) {
        for &index in consumers {
            self.state.subscribers.mark_attached(ConsumerId { node, index });
        }
        // The supplier may be waiting for a number of consumers.
        self.wake_supplier();
    }

    /// Removes a consumer that has closed. It is owed nothing more, so the close does not count it.
    pub fn remove_consumer(&mut self, consumer: ConsumerId) {
        if !self.state.subscribers.remove(consumer) {
            return;
        }
        if self.state.subscribers.has_node(consumer.node) {
            self.update_waiting_for(consumer.node);
            self.poll_sender();
        } else {
            self.state.sender.leave(consumer.node);
        }
    }

    /// Keeps the events of the subscribers on `node` until it is offered the stream again.
    pub fn suspend_node(&mut self, node: NodeId) {
        self.state.subscribers.suspend_node(node);
        self.state.groups.cancel_rounds_to(node);
    }

    /// Removes all subscribers on `node`, and notes for the close how each has fared.
    pub fn remove_node(&mut self, node: NodeId, exit: NodeExit<'_>) {
        let (now, patience) = (self.cx.now.time, self.stream.pacing.close_timeout / 2);
        if matches!(exit, NodeExit::Finished { .. })
            && self.state.lifecycle.end().is_some_and(|end| now >= end.time + patience)
        {
            self.state.sender.note_late_progress(node, now);
        }
        self.state.sender.leave(node);
        for (index, subscriber) in self.state.subscribers.remove_node(node) {
            let reason = match exit {
                NodeExit::NotOwed => continue,
                _ if subscriber.is_retiring() => continue,
                // What a member has left goes to another, or else its group names it.
                NodeExit::Refused | NodeExit::Died
                    if self.state.groups.has_member(ConsumerId { node, index }) =>
                {
                    continue;
                }
                NodeExit::Finished { incomplete, unreadable } if !incomplete.contains(&index) => {
                    let Some(unread) = unreadable.iter().find(|unread| unread.consumer == index) else {
                        self.state.lifecycle.note_complete(ConsumerId { node, index });
                        continue;
                    };
                    Unfinished::Unreadable { events: unread.count }
                }
                NodeExit::Finished { .. } | NodeExit::Refused => Unfinished::LeftBehind,
                NodeExit::Died if subscriber.is_recorder => continue,
                NodeExit::Died => Unfinished::Died,
            };
            if !subscriber.is_passive {
                self.state.lifecycle.note_unfinished(ConsumerId { node, index }, reason);
            }
        }
    }
}

/// Consumer groups.
impl StreamUpdate<'_> {
    /// `member` has handled its events before `end`.
    pub fn note_handled(&mut self, member: ConsumerId, end: Sequence) {
        if self.state.groups.note_handled(member, end, self.cx.now.time) {
            self.postpone_close(self.cx.now.time);
        }
        // Every member reports all the time, and a review looks at every member.
        self.are_groups_unchanged = self.state.groups.are_calm(self.cx.now.time);
    }

    /// A member on `node` has got further with the events that another has left.
    pub fn note_redelivered(&mut self, node: NodeId, report: &message::Redelivered) {
        if self.state.groups.note_redelivered(
            ConsumerId { node, index: report.consumer },
            report,
            self.cx.now.time,
        ) {
            self.postpone_close(self.cx.now.time);
        }
    }

    fn note_abandoned(&mut self, members: Vec<ConsumerId>) {
        for member in members {
            self.state.lifecycle.note_unfinished(member, Unfinished::Unhandled);
        }
    }

    fn review_groups(&mut self) {
        if self.state.groups.is_empty() {
            return;
        }
        // The table lacks the members that are suspended, so the lineup stays as it is until they are back or gone.
        if self.state.subscribers.has_suspended() {
            self.state.groups.clear_deadline();
            return;
        }
        let is_close_overdue = self.state.lifecycle.end().is_some_and(|end| self.cx.now.time >= end.deadline);
        let review = GroupsReview {
            stream: self.stream,
            subscribers: &self.state.subscribers,
            sender: &self.state.sender,
            is_close_overdue,
        };
        let Reviewed { retired, abandoned, redeliveries, has_silent_member } =
            self.state.groups.review(&review, &mut self.peers, &mut self.cx);
        // Another member must get its chance when a silent one is given up, unless the close is meant to be quicker.
        if has_silent_member && self.stream.pacing.close_timeout >= self.cx.local.settings.peer_timeout {
            self.postpone_close(self.cx.now.time);
        }
        self.redeliveries.extend(redeliveries);
        self.note_abandoned(abandoned);
        for member in retired {
            self.remove_consumer(member);
            self.review_filters();
            self.poll_sender();
        }
    }
}

/// The recorders of a persistent stream.
impl StreamUpdate<'_> {
    /// The log with the id `log` has synced the events in `synced`, and lacks the one before them.
    pub fn note_synced(&mut self, log: u64, synced: Range<Sequence>) {
        let Some(persistence) = &mut self.state.persistence else { return };
        persistence.note_synced(log, synced, self.state.sender.next_sequence());
        self.postpone_close(self.cx.now.time);
        self.wake_supplier();
    }

    /// `recorder` stores nothing for now. When it can again, it asks once more for the events that are not
    /// synced.
    pub fn note_declined(&mut self, log: u64, recorder: ConsumerId, reason: Arc<str>) {
        let Some(persistence) = &mut self.state.persistence else { return };
        if persistence.note_declined(log, recorder, reason)
            && let Some(subscriber) = self.state.subscribers.get_mut(recorder)
        {
            subscriber.allow_history();
        }
        self.wake_supplier();
    }

    /// Drops the events that enough recorders have synced, and ends a stream whose close was waiting for
    /// that.
    fn review_recorders(&mut self) {
        let state = &mut *self.state;
        let Some(persistence) = &mut state.persistence else { return };
        persistence.review(|recorder| state.subscribers.contains(recorder));
        state.signals.awaits_recorders.store(persistence.is_full(), Relaxed);

        let Some(deadline) = state.lifecycle.recorders_deadline() else { return };
        let is_overdue = self.cx.now.time >= deadline;
        let Some(result) = persistence.sync_result(state.sender.next_sequence(), is_overdue) else { return };
        if let Err(error) = result {
            state.lifecycle.note_unsynced(error.clone());
            let (supplier, subject) = (SupplierId(self.stream.id), self.stream.subject.to_string());
            self.cx.out.post(Notice::Unsynced { supplier, subject, error, names: Names::default() });
        }
        self.end_stream();
    }
}

/// The close. `lifecycle.rs` shows its phases.
impl StreamUpdate<'_> {
    pub fn begin_close(&mut self) {
        if !self.state.is_open() {
            return;
        }
        if self.state.is_persistent() {
            self.state.lifecycle.await_recorders(self.cx.now.time + self.stream.pacing.close_timeout);
            self.state.sender.flush(self.cx.now, self.cx.egress());
        } else {
            self.end_stream();
        }
    }

    /// Sends what is left, and takes no more events.
    fn end_stream(&mut self) {
        // Only a shutdown ends a stream without the supplier's knowledge.
        if self.cx.local.is_shutting_down {
            self.state.sender.interrupt(self.cx.now, self.cx.egress());
        } else {
            self.state.sender.finish(self.cx.now, self.cx.egress());
        }
        let end = self.state.sender.next_sequence();
        self.state.lifecycle.begin_closing(
            end,
            self.cx.now.time,
            self.cx.now.time + self.stream.pacing.close_timeout,
        );
        // `advance_close` announces the end to all, but with groups that can take a while. The nodes that
        // have no member need not wait for it.
        if !self.state.groups.is_empty() {
            for node in self.state.subscribers.nodes() {
                if !self.state.groups.has_member_on(node) {
                    self.peers.send(node, &self.stream.end_message(end));
                }
            }
        }
    }

    fn advance_close(&mut self) {
        let Some(end) = self.state.lifecycle.end() else { return };
        let mut is_overdue = self.cx.now.time >= end.deadline;
        if !end.is_announced && is_overdue && !self.state.groups.is_empty() {
            self.give_up_on_groups();
            // The members' nodes have not been told of the end, and their other consumers are not to blame.
            self.state
                .lifecycle
                .postpone(|| self.cx.now.time + self.stream.pacing.close_timeout.min(FINISH_TIMEOUT));
            is_overdue = false;
        }
        let groups = &self.state.groups;
        if !end.is_announced && groups.are_all_released() && groups.are_all_handled() {
            self.announce_end(end);
        }
        // Until the node has settled, a consumer may yet turn up that is owed the stream from its start.
        if !is_overdue && !self.peers.table().is_settled() {
            return;
        }
        if !self.state.lifecycle.is_decided() && (is_overdue || !self.has_subscriber_to_wait_for()) {
            self.decide_close();
        }
        if is_overdue || self.state.subscribers.is_empty() {
            self.abandon();
        }
    }

    fn give_up_on_groups(&mut self) {
        let next = self.state.sender.next_sequence();
        let abandoned = self.state.groups.give_up(self.stream, next, &mut self.peers, &self.cx);
        self.note_abandoned(abandoned);
    }

    fn announce_end(&mut self, end: StreamEnd) {
        self.state.lifecycle.mark_announced();
        for node in self.state.subscribers.nodes() {
            self.peers.send(node, &self.stream.end_message(end.sequence));
        }
    }

    fn has_subscriber_to_wait_for(&self) -> bool {
        let SendState { sender, subscribers, groups, .. } = &*self.state;
        !groups.are_all_handled()
            || subscribers.nodes().any(|node| !sender.is_behind(node) && subscribers.has_active_on(node))
    }

    /// Lets the supplier's `close` return. Every active subscriber that is still here has not finished.
    fn decide_close(&mut self) {
        let state = &mut *self.state;
        let mut consumers = 0;
        for (consumer, subscriber) in state.subscribers.iter() {
            if subscriber.is_passive {
                continue;
            }
            let is_behind = state.sender.is_behind(consumer.node);
            let reason = if is_behind { Unfinished::LeftBehind } else { Unfinished::Unacknowledged };
            state.lifecycle.note_unfinished(consumer, reason);
            // One that was left behind has had a notice of its own.
            consumers += usize::from(!is_behind);
        }
        state.lifecycle.decide();
        if consumers > 0 && !state.lifecycle.is_awaited {
            let (supplier, subject) = (SupplierId(self.stream.id), self.stream.subject.to_string());
            self.cx.out.post(Notice::Unacknowledged {
                supplier,
                subject,
                consumers,
                names: Names::default(),
            });
        }
        self.cx.out.wake_watchers();
    }

    /// Stops repairing the stream, and tells whoever has not finished.
    fn abandon(&mut self) {
        for node in self.state.subscribers.nodes() {
            self.peers.send(node, &message::Abandon { stream: self.stream.id });
        }
        self.give_up_on_groups();
        self.state.sender.abandon();
        self.state.lifecycle.finish();
        self.cx.out.wake_watchers();
    }
}

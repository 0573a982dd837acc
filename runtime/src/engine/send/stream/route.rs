//! The multicast group that a sent stream travels on, and its moves to another.
//!
//! Light streams share the group of their node, so that they can share datagrams. But every host that has
//! joined a group is sent all of its traffic. So a stream that turns *heavy* moves to the group of its
//! *audience*, the set of nodes that receive it. Heavy streams with one audience still share datagrams, and
//! reach no host that has no use for them.
//!
//! A move has three steps, so that no packet is sent to a group that a receiver has not joined:
//!
//! 1. [`Move`](message::Move) asks each receiver to join the new group as well.
//! 2. Each answers with [`Joined`](message::Joined).
//! 3. The stream changes groups, and [`Moved`](message::Moved) says at which packet, so that the receivers
//!    can leave the old one.

use std::net::Ipv4Addr;
use std::time::Duration;

use fanfare_multicast::sender::Sender;
use fanfare_multicast::{NodeId, StreamId, Time};

use super::subscribers::Subscribers;
use crate::engine::context::{Context, Local};
use crate::engine::message::{self, owner::mix};
use crate::engine::peers::PeerView;

/// A stream is heavy if it sends this many bytes within [`HEAVY_INTERVAL`].
const HEAVY_BYTES: u64 = 256 * 1024;
const HEAVY_INTERVAL: Duration = Duration::from_secs(2);
/// A host tells the switch of a new group some milliseconds after the program has joined it. So a stream
/// moves only this long after the last answer.
const SWITCH_DELAY: Duration = Duration::from_millis(30);
/// A move waits this long for a receiver that does not answer. That one then asks for repairs once it has
/// joined.
const MOVE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug)]
struct PendingMove {
    to: Ipv4Addr,
    /// The receivers that have not answered.
    awaited: Vec<NodeId>,
    switch_at: Time,
}

#[derive(Debug)]
pub(super) struct Route {
    multicast_group: Ipv4Addr,
    /// A stream stays where it is if its subject has a named group, or if the node uses no multicast.
    can_move: bool,
    /// When the present measurement of the stream's rate began, and the bytes that it had sent by then.
    measured_since: Time,
    bytes_before: u64,
    is_heavy: bool,
    /// The audience that the stream's group was chosen for, unless that is the group of the light streams.
    chosen_for: Option<u64>,
    pending: Option<Box<PendingMove>>,
}

/// What a review of the route may touch in its stream.
#[derive(Debug)]
pub(super) struct RouteReview<'a> {
    pub stream: StreamId,
    pub sender: &'a mut Sender,
    pub subscribers: &'a Subscribers,
    /// A stream that has ended begins no move.
    pub is_open: bool,
    pub has_audience_changed: bool,
}

impl Route {
    /// The route of a new stream of `subject`.
    pub fn new(subject: &str, local: &Local, now: Time) -> Self {
        let named = local.settings.named_multicast_group(subject);
        Self {
            multicast_group: named.unwrap_or(local.settings.light_multicast_group(local.id)),
            can_move: named.is_none() && local.settings.uses_multicast(),
            measured_since: now,
            bytes_before: 0,
            is_heavy: false,
            chosen_for: None,
            pending: None,
        }
    }

    pub fn multicast_group(&self) -> Ipv4Addr {
        self.multicast_group
    }

    /// When [`review`](Self::review) is due, whatever else happens.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.pending.as_ref().map_or(Time::NEVER, |pending| pending.switch_at)
    }

    /// Lets `node`, which has just been offered the stream, take part in a move that is under way.
    pub fn add_receiver(&mut self, stream: StreamId, node: NodeId, peers: &mut PeerView<'_>) {
        if let Some(pending) = &self.pending {
            peers.send(node, &message::Move { stream, multicast_group: pending.to });
        }
    }

    pub fn note_joined(&mut self, node: NodeId, multicast_group: Ipv4Addr, now: Time) {
        let Some(pending) = self.pending.as_mut().filter(|pending| pending.to == multicast_group) else {
            return;
        };
        pending.awaited.retain(|awaited| *awaited != node);
        if pending.awaited.is_empty() {
            pending.switch_at = pending.switch_at.min(now + SWITCH_DELAY);
        }
    }

    /// Ends a move whose time has come, and begins one if the stream belongs in another group.
    #[inline]
    pub fn review(&mut self, mut review: RouteReview<'_>, peers: &mut PeerView<'_>, cx: &Context<'_>) {
        if !self.can_move {
            return;
        }
        let has_switched = cx.now.time >= self.deadline();
        if has_switched {
            self.switch(&mut review, peers, cx.local);
        }
        let has_measured = self.measure(review.sender.counters().bytes, cx.now.time);
        let may_belong_elsewhere = has_switched || has_measured || review.has_audience_changed;
        if may_belong_elsewhere && review.is_open && self.pending.is_none() {
            self.choose(&review, peers, cx);
        }
    }

    /// Takes in the `bytes` that the stream has sent in all. Returns whether that ends a measurement.
    #[inline]
    fn measure(&mut self, bytes: u64, now: Time) -> bool {
        let has_enough = bytes - self.bytes_before >= HEAVY_BYTES;
        let is_overdue = now > self.measured_since + HEAVY_INTERVAL;
        if !has_enough && !is_overdue {
            return false;
        }
        // A stream is not looked at while it is idle, so one large send after a pause counts as heavy.
        self.is_heavy = has_enough;
        self.measured_since = now;
        self.bytes_before = bytes;
        true
    }

    fn choose(&mut self, review: &RouteReview<'_>, peers: &mut PeerView<'_>, cx: &Context<'_>) {
        if !self.is_heavy && self.chosen_for.is_none() {
            return;
        }
        let audience = review.subscribers.nodes().map(|node| mix(node.0)).fold(0, u64::wrapping_add);
        // A stream that has turned light harms nobody where it is, until it gains or loses a receiver.
        if self.chosen_for == Some(audience) {
            return;
        }
        let settings = &cx.local.settings;
        let to = if self.is_heavy {
            self.chosen_for = Some(audience);
            settings.heavy_multicast_group(audience)
        } else {
            self.chosen_for = None;
            settings.light_multicast_group(cx.local.id)
        };
        if to == self.multicast_group {
            return;
        }
        let awaited: Vec<_> = review.subscribers.nodes().collect();
        for &node in &awaited {
            peers.send(node, &message::Move { stream: review.stream, multicast_group: to });
        }
        let wait = if awaited.is_empty() { SWITCH_DELAY } else { MOVE_TIMEOUT };
        self.pending = Some(Box::new(PendingMove { to, awaited, switch_at: cx.now.time + wait }));
    }

    fn switch(&mut self, review: &mut RouteReview<'_>, peers: &mut PeerView<'_>, local: &Local) {
        let Some(pending) = self.pending.take() else { return };
        let Some(address) = local.settings.address_of(pending.to, local.host.address) else { return };
        self.multicast_group = pending.to;
        let first_packet = review.sender.move_to(address);
        for node in review.subscribers.nodes() {
            peers.send(node, &message::Moved { stream: review.stream, first_packet });
        }
    }
}

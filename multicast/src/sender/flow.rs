//! Who receives a stream, and how far they let it run.

use std::net::SocketAddr;
use std::time::Duration;

use super::Sender;
use super::budget::Budget;
use super::congestion::Congestion;
use super::copies::Copies;
use super::member::{Member, Standing};
use crate::{NodeId, PacketNumber, Position, Sequence, Time};

/// How far the appender may run ahead of the wire: a few bursts.
const BACKLOG_BYTES: u64 = 256 * 1024;
/// How much is accepted before the node has settled. A consumer with the default queue, found a
/// moment later, can take all of it at once.
const UNSETTLED_RECORDS: u64 = 65_536;
const UNSETTLED_BYTES: u64 = 4 * 1024 * 1024;
/// The packets that may be sent to a member before its first status says how many it can take.
const JOINING_WINDOW: u64 = 64;
/// A stream's first packets wait at most this long for its first members to join the group.
const JOINING_PAUSE: Duration = Duration::from_millis(10);
/// A timer that fires this late means that this node was not running, which is not its members' fault.
const OVERSLEPT: Duration = Duration::from_millis(250);

/// A node that is to receive a stream.
#[derive(Debug, Clone, Copy)]
pub struct Joiner {
    /// Its identity.
    pub node: NodeId,
    /// Where it listens.
    pub address: SocketAddr,
    /// Whether it is owed the stream from its start, which only an unsettled stream can give.
    pub from_start: bool,
    /// How many records its new consumers have room for, until it says so itself.
    pub records: u64,
    /// The same in bytes.
    pub bytes: u64,
}

/// Where a member's part of a stream begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Start {
    /// The first packet that it needs.
    pub packet: PacketNumber,
    /// The first record that it is owed. Earlier ones may share packets with it.
    pub sequence: Sequence,
}

impl Sender {
    /// Adds a member, or more consumers on one. Follow it with [`set_waited`](Self::set_waited).
    pub fn join(&mut self, joiner: Joiner, now: Time) -> Start {
        let (start, position) = if joiner.from_start && !self.settled {
            (Start { packet: PacketNumber::FIRST, sequence: Sequence::FIRST }, Position::FIRST)
        } else {
            // The appender shows a record's bytes before it counts it, so one may have left uncounted.
            let sequence = self.next_sequence().max(self.log.uncut_sequence());
            (Start { packet: self.sent, sequence }, self.log.end())
        };
        if self.members.is_empty() {
            self.paused_until = now + JOINING_PAUSE;
        }
        let member = self.members.entry(joiner.node).or_insert_with(|| {
            Box::new(Member {
                address: joiner.address,
                standing: Standing::Waited,
                serial: None,
                acked: start.packet,
                heard: start.packet,
                limit: PacketNumber::MAX,
                socket_window: JOINING_WINDOW,
                congestion: Congestion::new(start.packet),
                budget: Budget::new(&self.config, self.sent, now),
                round_trip: Duration::ZERO,
                credit: (Sequence::MAX, Position::MAX),
                owing_since: now,
                copies: Copies::new(self.sent, now),
            })
        });
        let (sequence, bytes) = member.credit;
        member.credit = (sequence.min(start.sequence + joiner.records), bytes.min(position + joiner.bytes));
        self.restart_heartbeats(now);
        self.update_gate();
        start
    }

    /// Says whether a member may hold the stream back.
    pub fn set_waited(&mut self, node: NodeId, waited: bool) {
        match (self.members.get_mut(&node), waited) {
            (Some(member), true) if member.standing == Standing::Passive => {
                (member.standing, member.owing_since) = (Standing::Waited, Time::NEVER);
                member.budget.pardon();
            }
            (Some(member), false) => member.standing = Standing::Passive,
            _ => {}
        }
        self.update_gate();
    }

    /// Removes a member. Follow it with [`poll`](Self::poll).
    pub fn leave(&mut self, node: NodeId) {
        self.members.remove(&node);
    }

    /// No more members will be owed the stream from its start. Follow it with [`poll`](Self::poll).
    pub fn settle(&mut self) {
        self.settled = true;
    }

    /// Whether `node` has stalled and not yet caught up.
    pub fn is_behind(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(|member| member.standing == Standing::Behind)
    }

    /// The members that hold the stream back now: by their credit, their window or the repair buffer.
    pub fn holders(&self) -> impl Iterator<Item = NodeId> {
        let (next, end) = (self.next_sequence(), self.log.end());
        let has_unsent = self.log.position_of(self.sent) < self.flush_to || self.has_full_burst();
        let holds = move |member: &Member| {
            let buffer = self.log.position_of(member.acked) + self.config.repair_bytes as u64;
            next >= member.credit.0
                || end >= member.credit.1.min(buffer)
                || (has_unsent && member.send_limit() <= self.sent)
        };
        self.members
            .iter()
            .filter(move |(_, member)| member.is_waited() && holds(member))
            .map(|(node, _)| *node)
    }

    /// How many bytes are kept for sending and repair.
    pub fn retained_bytes(&self) -> u64 {
        self.log.end().since(self.log.position_of(self.log.oldest()))
    }

    pub(super) fn waited(&self) -> impl Iterator<Item = &Member> {
        self.members.values().map(Box::as_ref).filter(|member| member.is_waited())
    }

    /// The first packet that must be kept whatever it costs.
    fn needed(&self) -> PacketNumber {
        let floor = if self.settled { self.sent } else { PacketNumber::FIRST };
        self.waited().map(|member| member.acked).fold(floor, Ord::min)
    }

    fn credit(&self) -> (Sequence, Position) {
        let own = if self.settled {
            (Sequence::MAX, Position::MAX)
        } else {
            (Sequence::FIRST + UNSETTLED_RECORDS, Position(UNSETTLED_BYTES))
        };
        let buffer = self.log.position_of(self.needed()) + self.config.repair_bytes as u64;
        self.waited().fold((own.0, own.1.min(buffer)), |(sequence, position), member| {
            (sequence.min(member.credit.0), position.min(member.credit.1))
        })
    }

    pub(super) fn is_out_of_credit(&self) -> bool {
        let (sequence, position) = self.credit();
        self.next_sequence() >= sequence || self.log.end() >= position
    }

    /// Whether only a status can let the stream go on.
    pub(super) fn is_waiting(&self) -> bool {
        let unsent = self.log.position_of(self.sent) < self.flush_to || self.has_full_burst();
        // What only the rate holds back needs no status.
        let unsent =
            unsent && (self.pacer.is_none() || self.waited().any(|member| member.send_limit() <= self.sent));
        self.waited().next().is_some() && (unsent || (!self.finishing && self.is_out_of_credit()))
    }

    pub(super) fn is_unacknowledged(&self) -> bool {
        self.members.values().any(|member| member.acked < self.sent)
    }

    /// Forgets what every member has, and what only those that are not waited for lack if the
    /// buffer is full.
    pub(super) fn release(&mut self) {
        let needed = self.needed();
        let wanted = self.members.values().map(|member| member.acked).fold(needed, Ord::min);
        let affordable =
            if wanted < needed { self.log.oldest_within(self.config.repair_bytes as u64) } else { wanted };
        self.log.release(wanted.max(affordable).min(needed));
    }

    /// Tells the appender when to stop, and when to report.
    pub(super) fn update_gate(&self) {
        let (sequence, position) = self.credit();
        let backlog = self.pacer.as_ref().map_or(BACKLOG_BYTES, |pacer| pacer.backlog().min(BACKLOG_BYTES));
        let position = position.min(self.log.position_of(self.sent) + backlog);
        self.gate.full.set(sequence, if self.finishing { Position::FIRST } else { position });
        match self.batching.report_at().filter(|_| !self.finishing) {
            None => self.gate.due.set(Sequence::FIRST, Position::FIRST),
            // While the window is closed a whole burst is already waiting, and a status will send it.
            Some(at) if self.has_full_burst() => self.gate.due.set(at, self.log.end() + self.burst_bytes()),
            Some(at) => self.gate.due.set(at, self.log.uncut() + self.burst_bytes()),
        }
    }

    pub(super) fn expect_answers(&mut self, now: Time) {
        for member in self.members.values_mut() {
            member.owing_since = member.owing_since.min(now);
        }
    }

    /// Nothing is outstanding, so the silence that follows is nobody's stall.
    pub(super) fn expect_nothing(&mut self) {
        for member in self.members.values_mut() {
            member.owing_since = Time::NEVER;
        }
    }

    pub(super) fn find_stalled(&mut self, now: Time) {
        let overslept = now.since(self.heartbeat_at) > OVERSLEPT;
        for (node, member) in &mut self.members {
            // A member's clock stands still while the rate holds back the repair that it needs next.
            let queued = self.pacer.as_ref().and_then(|pacer| pacer.urgent.get(&member.acked));
            if overslept {
                member.owing_since = member.owing_since.max(now);
            } else if member.is_waited() && *queued.unwrap_or(&now) >= member.owing_since + self.config.stall
            {
                member.standing = Standing::Behind;
                self.left_behind.push(*node);
            }
        }
    }
}

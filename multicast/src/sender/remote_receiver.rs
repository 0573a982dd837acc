//! What a sender knows of one receiving node.

use std::net::SocketAddr;
use std::time::Duration;

use super::config::Config;
use super::congestion::Congestion;
use super::copy_state::CopyState;
use super::limits::Limit;
use super::log::Log;
use super::repair_budget::RepairBudget;
use crate::ids::PacketNumber;
use crate::time::Time;
use crate::wire::Status;

/// The packets that may be sent to a receiver before its first status says how many it can take.
const INITIAL_SOCKET_WINDOW: u64 = 64;
/// A gap that lasts this long, and two round trips, has outlived the receiver's first, quick requests.
const STUCK_TIMEOUT: Duration = Duration::from_millis(2);
/// The bounds on how long a repair is taken to be on its way.
const MIN_REPAIR_DELAY: Duration = Duration::from_micros(100);
const MAX_REPAIR_DELAY: Duration = Duration::from_millis(50);

/// Whether a receiver holds the sender back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FlowState {
    /// The sender stays within the receiver's window and credit, and keeps every packet that it lacks.
    Waited,
    /// The receiver made no progress for the stall timeout, or overdrew its repair budget for as long. It is
    /// waited for again once it keeps up.
    Behind,
    /// The receiver is never waited for.
    Passive,
}

/// One receiver, as its statuses have described it.
#[derive(Debug)]
pub(super) struct RemoteReceiver {
    address: SocketAddr,
    flow: FlowState,
    /// The serial of its latest status, or `None` before the first.
    serial: Option<u64>,
    /// The receiver needs no packet before this one.
    acked: PacketNumber,
    /// The receiver has heard of every packet before this one, so none of those is still on its way.
    heard: PacketNumber,
    /// The first packet that the receiver has no room for.
    limit: PacketNumber,
    /// The stream's share of the receiver's socket buffer, in packets.
    socket_window: u64,
    /// How long the receiver has found repairs to take.
    round_trip: Duration,
    /// The receiver's consumers have room for the records that start before this limit.
    credit: Limit,
    /// Since when the receiver has owed an answer without making progress, or [`Time::NEVER`] if it owes
    /// none. The stall timeout counts from here.
    owing_since: Time,
    congestion: Congestion,
    budget: RepairBudget,
    /// Used only on a stream without a multicast group.
    copies: CopyState,
}

impl RemoteReceiver {
    /// A receiver that is waited for, and needs the packets from `start` on. Those before `sent` have been
    /// sent.
    pub fn new(
        address: SocketAddr,
        start: PacketNumber,
        sent: PacketNumber,
        config: &Config,
        now: Time,
    ) -> Self {
        Self {
            address,
            flow: FlowState::Waited,
            serial: None,
            acked: start,
            heard: start,
            limit: PacketNumber::MAX,
            socket_window: INITIAL_SOCKET_WINDOW,
            round_trip: Duration::ZERO,
            credit: Limit::NONE,
            owing_since: now,
            congestion: Congestion::new(start),
            budget: RepairBudget::new(config, sent, now),
            copies: CopyState::new(sent, now),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    // What the receiver has reported.

    /// Whether any status has come, which shows that the receiver has joined the multicast group.
    pub fn has_reported(&self) -> bool {
        self.serial.is_some()
    }

    pub fn acked(&self) -> PacketNumber {
        self.acked
    }

    pub fn heard(&self) -> PacketNumber {
        self.heard
    }

    pub fn credit(&self) -> Limit {
        self.credit
    }

    /// Lowers the credit to `limit` until the next status, for consumers that the receiver has not reported
    /// yet.
    pub fn restrict_credit(&mut self, limit: Limit) {
        self.credit = self.credit.min(limit);
    }

    /// How many packets may be on their way to the receiver.
    pub fn window(&self) -> u64 {
        self.socket_window.min(self.congestion.window())
    }

    /// The first packet that may not be sent yet.
    pub fn send_limit(&self) -> PacketNumber {
        self.limit.min(self.heard + self.window())
    }

    /// Takes in a status, unless a later one has overtaken it. The packets before `sent` have been sent.
    ///
    /// The status comes from the network, so what it claims is capped at `sent`.
    pub fn handle_status(&mut self, status: &Status, sent: PacketNumber, log: &Log, now: Time) {
        if self.serial.is_some_and(|serial| status.serial <= serial) {
            return;
        }
        let acked = status.acked.min(sent);
        let has_all_that_fits = acked >= sent.min(status.limit);
        if has_all_that_fits {
            self.owing_since = Time::NEVER;
        } else if acked > self.acked || self.owing_since == Time::NEVER {
            self.owing_since = now;
        }
        let has_progressed = acked > self.acked || acked == sent;

        self.serial = Some(status.serial);
        self.acked = self.acked.max(acked);
        self.heard = self.heard.max(status.heard.min(sent)).max(self.acked);
        self.limit = status.limit;
        self.socket_window = u64::from(status.window).max(1);
        self.round_trip = status.round_trip;
        let position = log.position_of(self.acked) + status.credit.bytes;
        self.credit = Limit { sequence: status.credit.sequence, position };
        debug_assert!(self.acked <= self.heard && self.heard <= sent);

        self.copies.note_status(now);
        self.congestion.observe(self.heard, status.missed, sent, self.socket_window);
        let lag = sent.since(self.acked);
        if lag <= self.socket_window {
            self.budget.end_rationing_if_due(now);
        } else {
            self.budget.prolong_rationing(now);
        }
        if self.is_behind() && has_progressed && lag <= self.window() && !self.budget.is_rationed() {
            self.budget.clear_overdraft();
            self.flow = FlowState::Waited;
        }
    }

    // Whether the sender waits for the receiver.

    pub fn is_waited(&self) -> bool {
        self.flow == FlowState::Waited
    }

    pub fn is_behind(&self) -> bool {
        self.flow == FlowState::Behind
    }

    pub fn make_passive(&mut self) {
        self.flow = FlowState::Passive;
    }

    /// Starts to wait for a passive receiver, and holds nothing against it from its time as a passive one.
    /// A receiver that was left behind must catch up first.
    pub fn make_waited(&mut self) {
        if self.flow == FlowState::Passive {
            self.flow = FlowState::Waited;
            self.owing_since = Time::NEVER;
            self.budget.clear_overdraft();
        }
    }

    pub fn leave_behind(&mut self) {
        debug_assert!(self.is_waited());
        self.flow = FlowState::Behind;
    }

    // The stall clock.

    pub fn owing_since(&self) -> Time {
        self.owing_since
    }

    /// Starts the stall clock, unless it is running.
    pub fn start_stall_clock(&mut self, now: Time) {
        self.owing_since = self.owing_since.min(now);
    }

    pub fn stop_stall_clock(&mut self) {
        self.owing_since = Time::NEVER;
    }

    /// Sets the stall clock back to zero, if it is running.
    pub fn reset_stall_clock(&mut self, now: Time) {
        self.owing_since = self.owing_since.max(now);
    }

    /// Takes the time from `start` to `now` off the stall clock, because that wait was the sender's doing.
    pub fn discount_wait(&mut self, start: Time, now: Time) {
        self.owing_since = self.owing_since + now.since(start.max(self.owing_since));
    }

    // Repairs.

    /// Whether the receiver holds the stream back with a gap that repairs have not closed.
    pub fn is_stuck(&self, now: Time) -> bool {
        let has_gap = self.acked < self.heard.min(self.limit);
        has_gap && self.is_waited() && now >= self.owing_since + STUCK_TIMEOUT.max(self.round_trip * 2)
    }

    /// Whether the receiver, having acknowledged `acked`, is not waited for and is over a window behind
    /// `sent`.
    pub fn is_catching_up(&self, acked: PacketNumber, sent: PacketNumber) -> bool {
        !self.is_waited() && sent.since(acked) > self.socket_window
    }

    /// How long a repair is taken to be on its way to the receiver.
    pub fn repair_delay(&self) -> Duration {
        self.round_trip.clamp(MIN_REPAIR_DELAY, MAX_REPAIR_DELAY)
    }

    /// Notes that the receiver drew `count` repairs, when the packets before `sent` had been sent.
    pub fn note_repairs(&mut self, count: u64, sent: PacketNumber) {
        self.congestion.note_repairs(count, sent);
    }

    /// Whether the receiver has lately lost less than half as much as `other`.
    pub fn loses_much_less_than(&self, other: &Self) -> bool {
        self.congestion.loss_rate() * 2.0 < other.congestion.loss_rate()
    }

    pub fn budget(&self) -> &RepairBudget {
        &self.budget
    }

    pub fn budget_mut(&mut self) -> &mut RepairBudget {
        &mut self.budget
    }

    // Copies, on a stream without a multicast group.

    /// Whether the receiver is not waited for and has stopped answering. It is then sent only requests for a
    /// status. Copies for a dead host would wait for its link address, and fill the socket's shared send
    /// buffer.
    pub fn is_silent(&self, now: Time) -> bool {
        !self.is_waited() && self.copies.is_silent(now)
    }

    pub fn copies(&self) -> CopyState {
        self.copies
    }

    pub fn copies_mut(&mut self) -> &mut CopyState {
        &mut self.copies
    }
}

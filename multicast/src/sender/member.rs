//! What a sender knows of one receiving node.

use std::net::SocketAddr;
use std::time::Duration;

use super::budget::Budget;
use super::congestion::Congestion;
use super::copies::Copies;
use crate::wire::Status;
use crate::{PacketNumber, Position, Sequence, Time};

/// A gap that lasts this long, and two round trips, has outlived the member's prompt requests.
const STUCK_AFTER: Duration = Duration::from_millis(2);

/// Whether a member holds the sender back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Waited,
    /// It made no progress for the stall timeout, or overdrew its repair budget for as long. It is
    /// waited for again once it keeps up.
    Behind,
    /// It is never waited for.
    Passive,
}

#[derive(Debug)]
pub(super) struct Member {
    pub address: SocketAddr,
    pub standing: Standing,
    /// The serial of its latest status, or `None` before the first.
    pub serial: Option<u64>,
    pub acked: PacketNumber,
    pub heard: PacketNumber,
    pub limit: PacketNumber,
    pub socket_window: u64,
    pub congestion: Congestion,
    pub budget: Budget,
    pub round_trip: Duration,
    /// Its consumers have room for records that start before both of these.
    pub credit: (Sequence, Position),
    /// Since when it has owed an answer without making progress.
    pub owing_since: Time,
    /// Used only on a stream without a group.
    pub copies: Copies,
}

impl Member {
    /// How many packets may be on their way to it.
    pub fn window(&self) -> u64 {
        self.socket_window.min(self.congestion.window())
    }

    /// The first packet that may not be sent yet.
    pub fn send_limit(&self) -> PacketNumber {
        self.limit.min(self.heard + self.window())
    }

    pub fn is_waited(&self) -> bool {
        self.standing == Standing::Waited
    }

    /// Whether it holds the stream back with a gap that repairs have not closed.
    pub fn is_stuck(&self, now: Time) -> bool {
        self.acked < self.heard.min(self.limit)
            && self.is_waited()
            && now >= self.owing_since + STUCK_AFTER.max(self.round_trip * 2)
    }

    /// Takes in a status, when packets before `sent` have been sent.
    pub fn update(&mut self, status: &Status, sent: PacketNumber, now: Time) {
        let acked = status.acked.min(sent);
        if acked >= sent.min(status.limit) {
            self.owing_since = Time::NEVER;
        } else if acked > self.acked || self.owing_since == Time::NEVER {
            self.owing_since = now;
        }
        let progressed = acked > self.acked || acked == sent;
        self.serial = Some(status.serial);
        self.copies.answered(now);
        self.acked = self.acked.max(acked);
        self.heard = self.heard.max(status.heard.min(sent)).max(self.acked);
        self.limit = status.limit;
        self.socket_window = u64::from(status.window).max(1);
        self.round_trip = status.round_trip;
        self.congestion.observe(self.heard, status.missed, sent, self.socket_window);
        self.budget.review(sent.since(self.acked) <= self.socket_window, now);
        if self.standing == Standing::Behind
            && progressed
            && sent.since(self.acked) <= self.window()
            && !self.budget.is_rationed()
        {
            self.budget.pardon();
            self.standing = Standing::Waited;
        }
    }
}

//! What a sender knows of one receiving node.

use std::net::SocketAddr;
use std::time::Duration;

use super::congestion::Congestion;
use crate::wire::Status;
use crate::{PacketNumber, Position, Sequence, Time};

/// Whether a member holds the sender back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Waited,
    /// It made no progress for the stall timeout, and is waited for again once it keeps up.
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
    pub round_trip: Duration,
    /// Its consumers have room for records that start before both of these.
    pub credit: (Sequence, Position),
    /// Since when it has owed an answer without making progress.
    pub owing_since: Time,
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
        self.acked = self.acked.max(acked);
        self.heard = self.heard.max(status.heard.min(sent)).max(self.acked);
        self.limit = status.limit;
        self.socket_window = u64::from(status.window).max(1);
        self.round_trip = status.round_trip;
        self.congestion.observe(self.heard, status.missed, self.socket_window);
        if self.standing == Standing::Behind && progressed && sent.since(self.acked) <= self.window() {
            self.standing = Standing::Waited;
        }
    }
}

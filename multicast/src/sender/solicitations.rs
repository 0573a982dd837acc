//! Tracks the packets that ask for a status, and how long the receivers take to answer them.
//!
//! Under load an answer takes longer than the heartbeat timers. Knowing the usual time lets the sender hold
//! its heartbeats back, which would only add to the load.

use std::time::Duration;

use crate::ids::PacketNumber;
use crate::time::Time;

/// However slow answers have been, the sender looks for a lost tail after this long.
const MAX_ANSWER_TIMEOUT: Duration = Duration::from_millis(25);

/// One packet that asked for a status.
#[derive(Debug, Clone, Copy)]
struct Solicitation {
    /// The packet after the one that asked. A status that has heard of everything before it is an answer.
    next_packet: PacketNumber,
    sent_at: Time,
}

#[derive(Debug)]
pub(super) struct Solicitations {
    latest: Solicitation,
    /// The solicitation whose answer is being timed. Only one is timed at once.
    timed: Option<Solicitation>,
    /// The smoothed time until the slowest receiver has answered.
    answer_time: Duration,
}

impl Solicitations {
    pub fn new() -> Self {
        let latest = Solicitation { next_packet: PacketNumber::FIRST, sent_at: Time::ZERO };
        Self { latest, timed: None, answer_time: Duration::ZERO }
    }

    /// How many of the packets before `next` follow the last one that asked for a status.
    pub fn packets_since_latest(&self, next: PacketNumber) -> u64 {
        next.since(self.latest.next_packet)
    }

    /// Notes that the packet before `next_packet` asked for a status.
    pub fn note_sent(&mut self, next_packet: PacketNumber, now: Time) {
        self.latest = Solicitation { next_packet, sent_at: now };
        self.timed.get_or_insert(self.latest);
    }

    pub fn is_timing(&self) -> bool {
        self.timed.is_some()
    }

    /// Notes that every receiver has heard of the packets before `heard`, which may answer the timed
    /// solicitation.
    ///
    /// An answer that reports loss may have needed a heartbeat, so it says nothing about the usual time.
    pub fn note_heard(&mut self, heard: PacketNumber, reports_loss: bool, now: Time) {
        let Some(answered) = self.timed.take_if(|timed| heard >= timed.next_packet) else { return };
        if reports_loss {
            return;
        }
        let sample = now.since(answered.sent_at).min(MAX_ANSWER_TIMEOUT);
        // The estimate falls quickly and rises slowly, so that one late answer does not delay repairs for
        // long.
        self.answer_time = if sample < self.answer_time {
            (self.answer_time + sample) / 2
        } else {
            (self.answer_time * 7 + sample) / 8
        };
    }

    /// How long to wait for an answer before asking again.
    pub fn answer_timeout(&self) -> Duration {
        (self.answer_time * 2).min(MAX_ANSWER_TIMEOUT)
    }

    /// When the answer is overdue, if the last packet that was sent, the one before `sent`, asked for one.
    pub fn answer_due_at(&self, sent: PacketNumber) -> Option<Time> {
        if self.latest.next_packet != sent {
            return None;
        }
        Some(self.latest.sent_at + self.answer_timeout())
    }
}

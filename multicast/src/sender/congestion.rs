//! The congestion window of one receiver, which follows the loss that the receiver reports.
//!
//! A LAN may lose a few datagrams whatever the load, and slowing down would not mend that. So the window
//! shrinks only when a *round*, one window of packets, loses more than that background, as a full switch port
//! does.

use crate::ids::PacketNumber;

const INITIAL_WINDOW: u64 = 128;
/// Smaller than the buffer of any switch port, and enough to make headway under heavy random loss.
const MIN_WINDOW: u64 = 32;
/// A round is congested if it loses more than `TOLERATED_PACKETS`, plus one packet in `TOLERATED_ONE_IN`.
const TOLERATED_PACKETS: u64 = 2;
const TOLERATED_ONE_IN: u64 = 32;
/// The window grows only after a round that loses at most one packet in this many.
const GROWING_ONE_IN: u64 = 64;
/// The loss rate is a moving average over about this many packets.
const LOSS_RATE_PACKETS: f32 = 512.0;

/// The packets whose loss decides the next change of the window.
#[derive(Debug)]
struct Round {
    start: PacketNumber,
    lost: u64,
}

impl Round {
    fn starting_at(start: PacketNumber) -> Self {
        Self { start, lost: 0 }
    }
}

#[derive(Debug)]
pub(super) struct Congestion {
    /// In packets.
    window: u64,
    /// Until the first congested round, the window doubles with each round.
    is_slow_start: bool,
    round: Round,
    /// The receiver's `heard` and `missed` in its previous status.
    last_heard: PacketNumber,
    last_missed: u32,
    loss_rate: f32,
    /// How many of the repairs that the receiver drew are taken to be on their way.
    repairs_in_flight: u64,
    /// The first new packet after those repairs. Once the receiver has heard of it, they have arrived or are
    /// lost.
    packet_after_repairs: PacketNumber,
}

impl Congestion {
    pub fn new(start: PacketNumber) -> Self {
        Self {
            window: INITIAL_WINDOW,
            is_slow_start: true,
            round: Round::starting_at(start),
            last_heard: start,
            last_missed: 0,
            loss_rate: 0.0,
            repairs_in_flight: 0,
            packet_after_repairs: start,
        }
    }

    /// How many new packets may be on their way. Repairs fill the same buffers, so they count against it.
    pub fn window(&self) -> u64 {
        self.window.saturating_sub(self.repairs_in_flight).max(MIN_WINDOW)
    }

    /// The share of recent packets that the receiver missed.
    pub fn loss_rate(&self) -> f32 {
        self.loss_rate
    }

    /// Notes that the receiver drew `count` repairs, when the packets before `sent` had been sent.
    pub fn note_repairs(&mut self, count: u64, sent: PacketNumber) {
        if count > 0 {
            self.repairs_in_flight += count;
            self.packet_after_repairs = sent;
        }
    }

    /// Takes in a status: the receiver has heard of the packets before `heard`, and missed `missed` in all.
    ///
    /// The window stays within `ceiling`, the receiver's own window, because a larger one would never be
    /// tested.
    pub fn observe(&mut self, heard: PacketNumber, missed: u32, sent: PacketNumber, ceiling: u64) {
        let packets = heard.since(self.last_heard);
        let lost = u64::from(missed.wrapping_sub(self.last_missed)).min(packets);
        self.loss_rate +=
            (lost as f32 - self.loss_rate * packets as f32) / LOSS_RATE_PACKETS.max(packets as f32);
        if heard > self.packet_after_repairs {
            self.repairs_in_flight = 0;
        }
        // A status that also covers packets from before the round cannot tell which of its losses are the
        // round's.
        if self.last_heard >= self.round.start {
            self.round.lost += lost;
        }
        self.last_heard = heard;
        self.last_missed = missed;

        let round_size = self.window.min(ceiling);
        let round_packets = heard.since(self.round.start);
        let tolerated = TOLERATED_PACKETS + round_size.max(round_packets) / TOLERATED_ONE_IN;
        let window = if self.round.lost > tolerated {
            self.end_congested_round(round_size, sent)
        } else if round_packets >= round_size {
            self.end_full_round(round_packets, heard)
        } else {
            return;
        };
        self.window = window.min(ceiling).max(MIN_WINDOW);
    }

    /// Starts the next round, and returns the smaller window for it.
    fn end_congested_round(&mut self, round_size: u64, sent: PacketNumber) -> u64 {
        // The packets on their way were sent under the old window, and say nothing about the new one.
        self.round = Round::starting_at(sent);
        let window = if self.is_slow_start { round_size / 2 } else { round_size * 3 / 4 };
        self.is_slow_start = false;
        window
    }

    /// Starts the next round, and returns its window, which is larger if this round lost next to nothing.
    fn end_full_round(&mut self, round_packets: u64, heard: PacketNumber) -> u64 {
        let lost = self.round.lost;
        self.round = Round::starting_at(heard);
        if lost > round_packets / GROWING_ONE_IN {
            self.window
        } else if self.is_slow_start {
            self.window * 2
        } else {
            self.window + self.window / 16
        }
    }
}

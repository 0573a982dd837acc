//! The window of one member, which follows the loss that it reports.
//!
//! A LAN may lose a few datagrams whatever the load, and slowing down would not mend that. So the
//! window shrinks only when a round loses more than that background, as a full switch port does.

use crate::PacketNumber;

const INITIAL: u64 = 128;
/// Smaller than the buffer of any switch port, and enough to make headway under heavy random loss.
const FLOOR: u64 = 32;
/// A round is congested if it loses more than two packets plus one in this many.
const TOLERATED_ONE_IN: u64 = 32;
/// The window grows only after a round that loses at most one packet in this many.
const GROWING_ONE_IN: u64 = 64;
/// About this many packets make up the measure of loss.
const LOSS_PACKETS: f32 = 512.0;

#[derive(Debug)]
pub(super) struct Congestion {
    window: u64,
    /// Until the first congested round, the window doubles.
    probing: bool,
    /// Where the current round begins, and how many of its packets were missed.
    round: (PacketNumber, u64),
    /// The member's `heard` and `missed` when it last reported.
    seen: (PacketNumber, u32),
    loss: f32,
    /// Repairs that are on their way, and the next new packet when the last of them left.
    repairs: (u64, PacketNumber),
}

impl Congestion {
    pub fn new(start: PacketNumber) -> Self {
        Self {
            window: INITIAL,
            probing: true,
            round: (start, 0),
            seen: (start, 0),
            loss: 0.0,
            repairs: (0, start),
        }
    }

    /// How many new packets may be on their way. Repairs fill the same buffers, so they count.
    pub fn window(&self) -> u64 {
        self.window.saturating_sub(self.repairs.0).max(FLOOR)
    }

    /// The share of recent packets that the member missed.
    pub fn loss(&self) -> f32 {
        self.loss
    }

    /// The member drew `count` repairs, when the packets before `sent` had been sent.
    pub fn repaired(&mut self, count: u64, sent: PacketNumber) {
        if count > 0 {
            self.repairs = (self.repairs.0 + count, sent);
        }
    }

    /// The member has heard of the packets before `heard`, and missed `missed` of them in all.
    pub fn observe(&mut self, heard: PacketNumber, missed: u32, sent: PacketNumber, ceiling: u64) {
        let (before, missed_before) = std::mem::replace(&mut self.seen, (heard, missed));
        let packets = heard.since(before);
        let lost = u64::from(missed.wrapping_sub(missed_before)).min(packets);
        self.loss += (lost as f32 - self.loss * packets as f32) / LOSS_PACKETS.max(packets as f32);
        if heard > self.repairs.1 {
            self.repairs.0 = 0;
        }
        if before >= self.round.0 {
            self.round.1 += lost;
        }
        let (size, packets) = (self.window.min(ceiling), heard.since(self.round.0));
        let next = if self.round.1 > 2 + size.max(packets) / TOLERATED_ONE_IN {
            // What is on its way was sent under the old window, and says nothing of the new one.
            self.round = (sent, 0);
            if std::mem::take(&mut self.probing) { size / 2 } else { size * 3 / 4 }
        } else if packets >= size {
            match std::mem::replace(&mut self.round, (heard, 0)).1 {
                lost if lost > packets / GROWING_ONE_IN => self.window,
                _ if self.probing => self.window * 2,
                _ => self.window + self.window / 16,
            }
        } else {
            return;
        };
        self.window = next.min(ceiling).max(FLOOR);
    }
}

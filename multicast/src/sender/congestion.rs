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

#[derive(Debug)]
pub(super) struct Congestion {
    window: u64,
    /// Until the first congested round, the window doubles.
    probing: bool,
    /// Where the current round began, and the member's count of missed packets then.
    round: (PacketNumber, u32),
}

impl Congestion {
    pub fn new(start: PacketNumber) -> Self {
        Self { window: INITIAL, probing: true, round: (start, 0) }
    }

    pub fn window(&self) -> u64 {
        self.window
    }

    /// The member has heard of the packets before `heard`, and missed `missed` of them in all.
    pub fn observe(&mut self, heard: PacketNumber, missed: u32, ceiling: u64) {
        let packets = heard.since(self.round.0);
        if packets < self.window.min(ceiling) {
            return;
        }
        let lost = u64::from(missed.wrapping_sub(self.round.1));
        self.round = (heard, missed);
        let next = if lost > 2 + packets / TOLERATED_ONE_IN {
            self.probing = false;
            self.window * 3 / 4
        } else if self.probing {
            self.window * 2
        } else {
            self.window + self.window / 16
        };
        self.window = next.min(ceiling).max(FLOOR);
    }
}

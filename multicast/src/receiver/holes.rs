//! The packets that are missing, and when to ask for each.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::wire::Naks;
use crate::{PacketNumber, Time};

/// The round trip that is assumed until a repair has been timed.
const FIRST_ROUND_TRIP: Duration = Duration::from_micros(300);
const MIN_RETRY: Duration = Duration::from_micros(200);
const MAX_RETRY: Duration = Duration::from_millis(200);
/// Random loss takes a few tries. Only after these is the silence taken as a reason to slow down.
const PROMPT_TRIES: u32 = 3;

#[derive(Debug, Clone)]
struct Hole {
    packets: Range<PacketNumber>,
    tries: u32,
    asked: Time,
}

#[derive(Debug, Default)]
pub(super) struct Holes {
    /// In order, and disjoint.
    holes: VecDeque<Hole>,
    round_trip: Option<Duration>,
}

impl Holes {
    pub fn round_trip(&self) -> Duration {
        self.round_trip.unwrap_or(FIRST_ROUND_TRIP)
    }

    pub fn is_empty(&self) -> bool {
        self.holes.is_empty()
    }

    /// Adds packets that follow all the others.
    pub fn add(&mut self, packets: Range<PacketNumber>) {
        self.holes.push_back(Hole { packets, tries: 0, asked: Time::ZERO });
    }

    /// Removes `packet`, and says whether it was missing.
    pub fn fill(&mut self, packet: PacketNumber, now: Time) -> bool {
        let at = self.holes.partition_point(|hole| hole.packets.end <= packet);
        let Some(hole) = self.holes.get_mut(at).filter(|hole| hole.packets.contains(&packet)) else {
            return false;
        };
        // After a second request it is unknown which one was answered, but the time is a lower bound.
        let sample = now.since(hole.asked);
        if hole.tries == 1 || (hole.tries > 1 && self.round_trip.is_none_or(|known| sample > known)) {
            self.round_trip = Some(self.round_trip.map_or(sample, |known| (known * 7 + sample) / 8));
        }
        let before = Hole { packets: hole.packets.start..packet, ..hole.clone() };
        hole.packets.start = packet + 1;
        if hole.packets.is_empty() {
            self.holes.remove(at);
        }
        if !before.packets.is_empty() {
            self.holes.insert(at, before);
        }
        true
    }

    /// Gives up on the packets before `packet`.
    pub fn forget(&mut self, packet: PacketNumber) {
        self.holes.drain(..self.holes.partition_point(|hole| hole.packets.end <= packet));
        if let Some(first) = self.holes.front_mut() {
            first.packets.start = first.packets.start.max(packet);
        }
    }

    /// Adds to `ranges` what should be asked for now, so that at most `budget` packets are asked for
    /// and not yet here. Returns when to call again.
    pub fn request(&mut self, now: Time, budget: u64, ranges: &mut Vec<Range<PacketNumber>>) -> Time {
        let retry = (self.round_trip() * 2).max(MIN_RETRY);
        let due = |hole: &Hole| {
            hole.asked + (retry * (1 << hole.tries.saturating_sub(PROMPT_TRIES).min(16))).min(MAX_RETRY)
        };
        let (mut left, mut deadline, mut at) = (budget, Time::NEVER, 0);
        while left > 0
            && ranges.len() < Naks::MAX
            && let Some(hole) = self.holes.get_mut(at)
        {
            let len = hole.packets.end.since(hole.packets.start);
            // A long hole is asked for in large bites, not one packet for each that arrives.
            if hole.tries == 0 && len > left && left < budget / 2 {
                break;
            }
            let mut rest = None;
            if hole.tries == 0 || now >= due(hole) {
                if len > left {
                    rest =
                        Some(Hole { packets: hole.packets.start + left..hole.packets.end, ..hole.clone() });
                    hole.packets.end = hole.packets.start + left;
                }
                (hole.tries, hole.asked) = (hole.tries.saturating_add(1), now);
                ranges.push(hole.packets.clone());
            }
            deadline = deadline.min(due(hole));
            left = left.saturating_sub(len);
            at += 1;
            if let Some(rest) = rest {
                self.holes.insert(at, rest);
            }
        }
        deadline
    }
}

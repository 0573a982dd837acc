//! The packets that are missing, and when to ask for each.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::ids::PacketNumber;
use crate::time::Time;
use crate::wire::Naks;

/// The round trip that is assumed until a repair has been timed.
const INITIAL_ROUND_TRIP: Duration = Duration::from_micros(300);
/// The bounds on how long a request waits for its repair before it is repeated.
const MIN_RETRY_TIMEOUT: Duration = Duration::from_micros(200);
const MAX_RETRY_TIMEOUT: Duration = Duration::from_millis(200);
/// How many requests for a hole go unanswered before its timeout starts to double. Random loss alone takes a
/// few tries, and is no reason to slow down.
const TRIES_BEFORE_BACKOFF: u32 = 3;
/// More doublings could overflow, and would be far beyond [`MAX_RETRY_TIMEOUT`] anyway.
const MAX_DOUBLINGS: u32 = 16;

/// The longest that a missing packet is given to turn up by itself.
const MAX_REORDER_DELAY: Duration = Duration::from_millis(50);
/// Each packet that did need its repair shortens that time by one part in this many.
const REORDER_DELAY_DECAY: u32 = 64;

/// Consecutive missing packets, which are asked for together.
#[derive(Debug, Clone)]
struct Hole {
    packets: Range<PacketNumber>,
    /// How often the packets were asked for.
    tries: u32,
    /// When they were found missing.
    found_at: Time,
    /// When they were last asked for, if `tries` is not zero.
    asked_at: Time,
}

impl Hole {
    /// When to ask again, given the timeout that applies before any backoff.
    fn retry_at(&self, base_timeout: Duration) -> Time {
        let doublings = self.tries.saturating_sub(TRIES_BEFORE_BACKOFF).min(MAX_DOUBLINGS);
        self.asked_at + (base_timeout * (1 << doublings)).min(MAX_RETRY_TIMEOUT)
    }

    /// Keeps the packets before `packet`, and returns the others as a hole with the same history.
    fn split_off(&mut self, packet: PacketNumber) -> Self {
        let rest = Self { packets: packet..self.packets.end, ..*self };
        self.packets.end = packet;
        rest
    }
}

/// All missing packets of a stream.
#[derive(Debug, Default)]
pub(super) struct Holes {
    /// In order and disjoint. None is empty.
    holes: VecDeque<Hole>,
    /// The smoothed time from a request to its repair, once one was timed.
    round_trip: Option<Duration>,
    /// How long a packet may be missing before it is asked for. It is zero until packets have overtaken others.
    reorder_delay: Duration,
    /// How many packets were asked for, modulo 2^32.
    missed: u32,
}

impl Holes {
    /// How long it takes from finding a packet missing to having its repair.
    pub fn repair_time(&self) -> Duration {
        self.reorder_delay + self.round_trip()
    }

    fn round_trip(&self) -> Duration {
        // A path that reorders by so much takes at least as long for a round trip.
        self.round_trip.unwrap_or(INITIAL_ROUND_TRIP).max(self.reorder_delay)
    }

    pub fn missed(&self) -> u32 {
        self.missed
    }

    pub fn is_empty(&self) -> bool {
        self.holes.is_empty()
    }

    /// Adds missing packets, which must follow all the others.
    pub fn add(&mut self, packets: Range<PacketNumber>, now: Time) {
        debug_assert!(!packets.is_empty());
        debug_assert!(self.holes.back().is_none_or(|last| last.packets.end <= packets.start));
        self.holes.push_back(Hole { packets, tries: 0, found_at: now, asked_at: Time::ZERO });
    }

    /// Removes `packet`, which has arrived as a repair or not, and returns whether it was missing.
    pub fn fill(&mut self, packet: PacketNumber, is_repair: bool, now: Time) -> bool {
        let index = self.count_before(packet);
        let Some(hole) = self.holes.get_mut(index).filter(|hole| hole.packets.contains(&packet)) else {
            return false;
        };
        let before = Hole { packets: hole.packets.start..packet, ..*hole };
        hole.packets.start = packet + 1;
        if hole.packets.is_empty() {
            self.holes.remove(index);
        }
        if is_repair {
            self.sample_round_trip(now.since(before.asked_at), before.tries);
            self.reorder_delay -= self.reorder_delay / REORDER_DELAY_DECAY;
        } else {
            let lateness = now.since(before.found_at);
            self.reorder_delay = self.reorder_delay.max(lateness + lateness / 2).min(MAX_REORDER_DELAY);
        }
        if !before.packets.is_empty() {
            self.holes.insert(index, before);
        }
        true
    }

    /// Takes in the time from the last of `tries` requests to the arrival of the packet.
    fn sample_round_trip(&mut self, sample: Duration, tries: u32) {
        // After several requests it is unknown which one was answered. The sample is then only a lower bound,
        // so it may raise the estimate but not lower it.
        self.round_trip = match self.round_trip {
            _ if tries == 0 => return,
            None => Some(sample),
            Some(known) if tries == 1 || sample > known => Some((known * 7 + sample) / 8),
            Some(_) => return,
        };
    }

    /// Gives up on the packets before `packet`.
    pub fn forget(&mut self, packet: PacketNumber) {
        self.holes.drain(..self.count_before(packet));
        if let Some(first) = self.holes.front_mut() {
            first.packets.start = first.packets.start.max(packet);
        }
    }

    /// How many holes lie wholly before `packet`.
    fn count_before(&self, packet: PacketNumber) -> usize {
        self.holes.partition_point(|hole| hole.packets.end <= packet)
    }

    /// Adds to `ranges` what should be asked for now, oldest first, and returns when to call again.
    ///
    /// Only the first `budget` missing packets are considered, so no more repairs than that are on their way.
    pub fn request(&mut self, now: Time, budget: u64, ranges: &mut Vec<Range<PacketNumber>>) -> Time {
        let base_timeout = (self.round_trip() * 2).max(MIN_RETRY_TIMEOUT);
        let mut budget_left = budget;
        let mut deadline = Time::NEVER;
        let mut index = 0;
        while budget_left > 0
            && ranges.len() < Naks::MAX
            && let Some(hole) = self.holes.get_mut(index)
        {
            let len = hole.packets.end.since(hole.packets.start);
            let is_new = hole.tries == 0;
            if is_new && now < hole.found_at + self.reorder_delay {
                // All later holes were found later still.
                return deadline.min(hole.found_at + self.reorder_delay);
            }
            // A long hole waits until half of the budget is free. Otherwise each repair that arrives would
            // draw a status that asks for one more packet.
            if is_new && len > budget_left && budget_left < budget / 2 {
                break;
            }
            let mut postponed = None;
            if is_new || now >= hole.retry_at(base_timeout) {
                if len > budget_left {
                    postponed = Some(hole.split_off(hole.packets.start + budget_left));
                }
                if is_new {
                    self.missed = self.missed.wrapping_add(len.min(budget_left) as u32);
                }
                hole.tries = hole.tries.saturating_add(1);
                hole.asked_at = now;
                ranges.push(hole.packets.clone());
            }
            deadline = deadline.min(hole.retry_at(base_timeout));
            budget_left = budget_left.saturating_sub(len);
            index += 1;
            if let Some(postponed) = postponed {
                self.holes.insert(index, postponed);
            }
        }
        deadline
    }
}

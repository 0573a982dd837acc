//! How many repairs one member may draw over time.
//!
//! Overdrawing is harmless for a while, and necessary if the whole network is lossy. So the budget
//! only measures, until the sender decides to ration the member.

use std::time::Duration;

use super::Config;
use crate::{PacketNumber, Time};

/// New packets that earn one repair. Losing a fifth of everything takes half of that, and losing
/// half takes twice as much.
const PACKETS_PER_REPAIR: f64 = 2.0;
/// Repairs that time alone earns, so that a light stream is repaired whatever its loss.
const REPAIRS_PER_SECOND: f64 = 1000.0;
/// Of a paced stream, time earns at most this share of the rate.
const SHARE_OF_RATE: f64 = 0.125;
/// The most repairs that are saved up.
const SAVED: f64 = 1024.0;
/// An overdraft is over once this many are saved again.
const RECOVERED: f64 = 256.0;
/// Rationing ends when the member has kept up within its budget for this long.
const PROBATION: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Budget {
    per_second: f64,
    balance: f64,
    /// The time and the next new packet up to which the balance has been earned.
    earned: (Time, PacketNumber),
    overdrawn_since: Time,
    /// Set while the member gets no more than it earns.
    rationed_until: Option<Time>,
}

impl Budget {
    pub fn new(config: &Config, sent: PacketNumber, now: Time) -> Self {
        let share = |rate| rate as f64 * SHARE_OF_RATE / config.datagram as f64;
        Self {
            per_second: config.rate.map_or(f64::MAX, share).min(REPAIRS_PER_SECOND),
            balance: SAVED,
            earned: (now, sent),
            overdrawn_since: Time::NEVER,
            rationed_until: None,
        }
    }

    /// Adds what was earned by `now`, when the packets before `sent` have been sent.
    pub fn earn(&mut self, sent: PacketNumber, now: Time) {
        let by_time = now.since(self.earned.0).as_secs_f64() * self.per_second;
        let by_packets = sent.since(self.earned.1) as f64 / PACKETS_PER_REPAIR;
        self.balance = (self.balance + by_time + by_packets).min(SAVED);
        self.earned = (now.max(self.earned.0), sent);
        if self.balance >= RECOVERED {
            self.overdrawn_since = Time::NEVER;
        }
    }

    /// Pays for one repair, and says whether it may be sent.
    pub fn spend(&mut self, now: Time) -> bool {
        if self.balance >= 1.0 {
            self.balance -= 1.0;
            return true;
        }
        self.overdrawn_since = self.overdrawn_since.min(now);
        self.review(false, now);
        !self.is_rationed()
    }

    /// Whether it is spent, and has not recovered for `grace`.
    pub fn is_exhausted(&self, grace: Duration, now: Time) -> bool {
        self.balance < 1.0 && now >= self.overdrawn_since + grace
    }

    pub fn ration(&mut self, now: Time) {
        self.rationed_until = Some(now + PROBATION);
    }

    pub fn is_rationed(&self) -> bool {
        self.rationed_until.is_some()
    }

    /// Ends or prolongs rationing.
    pub fn review(&mut self, keeps_up: bool, now: Time) {
        match self.rationed_until {
            Some(_) if !keeps_up => self.ration(now),
            Some(until) if now >= until => self.pardon(),
            _ => {}
        }
    }

    /// Forgets an overdraft, and ends rationing.
    pub fn pardon(&mut self) {
        (self.overdrawn_since, self.rationed_until) = (Time::NEVER, None);
    }
}

//! How many repairs one receiver may draw over time.
//!
//! The budget is a token bucket, which new packets and time fill. Overdrawing it is harmless for a while, and
//! necessary if the whole network is lossy. So the budget only measures, until the sender decides to *ration*
//! the receiver. A rationed receiver gets no more repairs than it earns.

use std::time::Duration;

use super::config::Config;
use crate::ids::PacketNumber;
use crate::time::Time;

/// How many new packets earn one repair. A receiver that loses a fifth of everything needs half of what it
/// earns, and one that loses half needs twice as much as it earns.
const PACKETS_PER_REPAIR: f64 = 2.0;
/// The repairs that time alone earns, so that a light stream is repaired whatever its loss.
const REPAIRS_PER_SECOND: f64 = 1000.0;
/// On a paced stream, time earns at most this share of the rate.
const MAX_SHARE_OF_RATE: f64 = 0.125;
/// The most repairs that are saved up.
const MAX_BALANCE: f64 = 1024.0;
/// An overdraft is over once this many repairs are saved again.
const RECOVERED_BALANCE: f64 = 256.0;
/// Rationing ends when the receiver has kept up within its budget for this long.
const RATIONING_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct RepairBudget {
    /// The repairs that each second earns.
    per_second: f64,
    /// The repairs that are saved up. An overdraft does not make it negative.
    balance: f64,
    /// The time, and the new packets, that `balance` has been credited for.
    earned_until: Time,
    earned_before: PacketNumber,
    /// When the current overdraft began, or [`Time::NEVER`] if there is none.
    overdrawn_since: Time,
    /// When rationing may end, while the receiver is rationed.
    rationed_until: Option<Time>,
}

impl RepairBudget {
    /// A full budget, for a receiver that joins when the packets before `sent` have been sent.
    pub fn new(config: &Config, sent: PacketNumber, now: Time) -> Self {
        let per_second = match config.rate {
            Some(rate) => (rate as f64 * MAX_SHARE_OF_RATE / config.datagram as f64).min(REPAIRS_PER_SECOND),
            None => REPAIRS_PER_SECOND,
        };
        Self {
            per_second,
            balance: MAX_BALANCE,
            earned_until: now,
            earned_before: sent,
            overdrawn_since: Time::NEVER,
            rationed_until: None,
        }
    }

    /// Adds what was earned by `now`, when the packets before `sent` have been sent.
    pub fn earn(&mut self, sent: PacketNumber, now: Time) {
        let by_time = now.since(self.earned_until).as_secs_f64() * self.per_second;
        let by_packets = sent.since(self.earned_before) as f64 / PACKETS_PER_REPAIR;
        self.balance = (self.balance + by_time + by_packets).min(MAX_BALANCE);
        self.earned_until = self.earned_until.max(now);
        self.earned_before = sent;
        if self.balance >= RECOVERED_BALANCE {
            self.overdrawn_since = Time::NEVER;
        }
    }

    /// Pays for one repair, and returns whether the repair may be sent.
    pub fn spend(&mut self, now: Time) -> bool {
        if self.balance >= 1.0 {
            self.balance -= 1.0;
            return true;
        }
        self.overdrawn_since = self.overdrawn_since.min(now);
        self.prolong_rationing(now);
        !self.is_rationed()
    }

    /// Whether the balance is spent, and the overdraft has lasted for `grace`.
    pub fn is_exhausted(&self, grace: Duration, now: Time) -> bool {
        self.balance < 1.0 && now >= self.overdrawn_since + grace
    }

    pub fn is_rationed(&self) -> bool {
        self.rationed_until.is_some()
    }

    pub fn ration(&mut self, now: Time) {
        self.rationed_until = Some(now + RATIONING_TIMEOUT);
    }

    /// Starts the wait for the end of rationing anew, if the receiver is rationed.
    pub fn prolong_rationing(&mut self, now: Time) {
        if self.is_rationed() {
            self.ration(now);
        }
    }

    /// Ends rationing, if nothing has prolonged it for [`RATIONING_TIMEOUT`].
    pub fn end_rationing_if_due(&mut self, now: Time) {
        if self.rationed_until.is_some_and(|until| now >= until) {
            self.clear_overdraft();
        }
    }

    /// Forgets an overdraft, and ends rationing.
    pub fn clear_overdraft(&mut self) {
        self.overdrawn_since = Time::NEVER;
        self.rationed_until = None;
    }
}

//! Holds a stream's data datagrams to a rate, and keeps the repairs that must wait for their turn.

use std::collections::BTreeMap;
use std::time::Duration;

use super::copies::Recipients;
use crate::wire::DATA_HEADER;
use crate::{Datagram, PacketNumber, Time};

/// Unused time is saved up to this, so that a late timer costs no throughput.
const SAVED: Duration = Duration::from_millis(5);
/// A stream that is held back sleeps this much longer than it must, or as long as a full burst
/// takes, so that it wakes for a burst and not for each datagram.
const STEP: Duration = Duration::from_millis(1);
/// The appender may run this far ahead of the wire, which bounds what the rate adds to latency.
const BACKLOG: Duration = Duration::from_millis(50);
const NANOS_PER_SECOND: u128 = 1_000_000_000;

#[derive(Debug)]
pub(super) struct Pacer {
    /// In bytes a second.
    rate: u64,
    datagram: u64,
    /// When everything that was sent has had its time.
    paid_at: Time,
    /// When to go on, if something is held back.
    pub resume_at: Time,
    /// Repairs that go before new packets, and since when each has waited. The repair buffer bounds both queues.
    pub urgent: BTreeMap<PacketNumber, Time>,
    /// Repairs for members that are not waited for, and where each goes. They take turns with new packets.
    pub spare: BTreeMap<PacketNumber, Recipients>,
    /// How many new packets go before the next of those.
    pub new_turns: u64,
}

impl Pacer {
    pub fn new(rate: u64, datagram: usize) -> Self {
        Self {
            rate: rate.max(1),
            datagram: datagram as u64,
            paid_at: Time::ZERO,
            resume_at: Time::NEVER,
            urgent: BTreeMap::new(),
            spare: BTreeMap::new(),
            new_turns: 0,
        }
    }

    fn bytes_in(&self, time: Duration) -> u64 {
        (time.as_nanos() * u128::from(self.rate) / NANOS_PER_SECOND) as u64
    }

    fn time_of(&self, bytes: u64) -> Duration {
        Duration::from_nanos((u128::from(bytes) * NANOS_PER_SECOND).div_ceil(self.rate.into()) as u64)
    }

    /// How many bytes may wait to be sent.
    pub fn backlog(&self) -> u64 {
        self.bytes_in(BACKLOG).max(self.datagram)
    }

    /// Something is waiting to be sent.
    pub fn hold(&mut self, now: Time) {
        self.resume_at = self.paid_at.max(now) + STEP.min(self.time_of(Datagram::BURST_BYTES as u64));
    }

    /// How many datagrams may leave now. If none, they are held.
    pub fn admit(&mut self, now: Time) -> u64 {
        if now < self.paid_at {
            self.hold(now);
            return 0;
        }
        1 + self.bytes_in(now.since(self.paid_at).min(SAVED)) / self.datagram
    }

    /// Pays for a burst that has left with records of these sizes, and for its padding.
    pub fn charge(&mut self, sizes: impl Iterator<Item = usize>, now: Time) {
        let (count, longest, last) =
            sizes.fold((0, 0, 0), |(count, longest, _), size| (count + 1, size.max(longest), size));
        if count == 0 {
            return;
        }
        let bytes = DATA_HEADER * count + longest * (count - 1) + last;
        let forfeited = now.since(self.paid_at).saturating_sub(SAVED);
        self.paid_at = self.paid_at + forfeited + self.time_of(bytes as u64);
    }
}

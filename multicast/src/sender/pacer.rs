//! Holds a stream's data frames to a rate.
//!
//! Each burst is paid for after it has left, with the time that it takes at the rate. Nothing more may leave
//! until that time has passed.

use std::time::Duration;

use super::repair_queue::RepairQueue;
use crate::network::Datagram;
use crate::time::Time;
use crate::wire::PACKET_OVERHEAD;

/// Unused time is saved up to this much, so that a late timer costs no throughput.
const MAX_SAVED_TIME: Duration = Duration::from_millis(5);
/// A stream that is held back sleeps longer than it must, so that it wakes for a burst and not for each
/// datagram. It adds the time that a full burst takes, but at most this.
const MAX_WAKE_DELAY: Duration = Duration::from_millis(1);
/// The appender may run this far ahead of the wire, which bounds what the rate adds to latency.
const MAX_BACKLOG_TIME: Duration = Duration::from_millis(50);
const NANOS_PER_SECOND: u128 = 1_000_000_000;

#[derive(Debug)]
pub(super) struct Pacer {
    /// In bytes a second. It is not zero.
    rate: u64,
    /// The size of the largest data frame.
    datagram: u64,
    /// When everything that was sent has had its time.
    paid_until: Time,
    /// When to go on sending, or [`Time::NEVER`] if the rate holds nothing back.
    resume_at: Time,
    repairs: RepairQueue,
}

impl Pacer {
    pub fn new(rate: u64, datagram: usize) -> Self {
        Self {
            rate: rate.max(1),
            datagram: datagram as u64,
            paid_until: Time::ZERO,
            resume_at: Time::NEVER,
            repairs: RepairQueue::default(),
        }
    }

    /// The repairs that wait for the rate to allow them.
    pub fn repairs(&self) -> &RepairQueue {
        &self.repairs
    }

    pub fn repairs_mut(&mut self) -> &mut RepairQueue {
        &mut self.repairs
    }

    /// How many bytes may wait to be sent.
    pub fn max_backlog(&self) -> u64 {
        self.bytes_in(MAX_BACKLOG_TIME).max(self.datagram)
    }

    pub fn resume_at(&self) -> Time {
        self.resume_at
    }

    /// Sets the timer, because something is waiting to be sent.
    pub fn schedule_resume(&mut self, now: Time) {
        let wake_delay = self.time_of(Datagram::MAX_BURST_BYTES as u64).min(MAX_WAKE_DELAY);
        self.resume_at = self.paid_until.max(now) + wake_delay;
    }

    pub fn cancel_resume(&mut self) {
        self.resume_at = Time::NEVER;
    }

    /// How many datagrams may leave now. If none may, this sets the timer.
    pub fn admit(&mut self, now: Time) -> u64 {
        if now < self.paid_until {
            self.schedule_resume(now);
            return 0;
        }
        let saved = now.since(self.paid_until).min(MAX_SAVED_TIME);
        1 + self.bytes_in(saved) / self.datagram
    }

    /// Pays for a burst that has left, given the bytes of records in each of its packets.
    pub fn charge(&mut self, sizes: impl Iterator<Item = usize>, now: Time) {
        let mut count = 0;
        let mut longest = 0;
        let mut last = 0;
        for size in sizes {
            count += 1;
            longest = longest.max(size);
            last = size;
        }
        if count == 0 {
            return;
        }
        // Every packet but the last is padded to the size of the longest.
        let bytes = PACKET_OVERHEAD * count + longest * (count - 1) + last;
        let forfeited = now.since(self.paid_until).saturating_sub(MAX_SAVED_TIME);
        self.paid_until = self.paid_until + forfeited + self.time_of(bytes as u64);
    }

    fn bytes_in(&self, time: Duration) -> u64 {
        (time.as_nanos() * u128::from(self.rate) / NANOS_PER_SECOND) as u64
    }

    fn time_of(&self, bytes: u64) -> Duration {
        Duration::from_nanos((u128::from(bytes) * NANOS_PER_SECOND).div_ceil(self.rate.into()) as u64)
    }
}

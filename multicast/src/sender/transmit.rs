//! Sends new packets: decides how many may leave, cuts them from the log, and marks those that ask for a
//! status.

use std::time::Duration;

use super::Sender;
use crate::ids::{PacketNumber, Position};
use crate::network::{Datagram, Network};
use crate::time::{Now, Time};

/// How long to wait when the host's send buffer is full.
const HOST_BUSY_DELAY: Duration = Duration::from_micros(100);
/// A status is asked for this many times in each window, so that one lost status costs nothing.
const SOLICITS_PER_WINDOW: u64 = 4;
/// For that purpose a window counts as at most this many packets. Even with nobody to wait for, statuses are
/// needed to free the repair buffer.
const MAX_SOLICIT_WINDOW: u64 = 4096;
/// A status is also asked for once a receiver has owed one for one part in this many of the stall timeout. A
/// trickle of packets can take longer than the whole timeout to fill its share of a large window.
const SOLICITS_PER_STALL_TIMEOUT: u32 = 4;
/// A burst of at least this many packets that leaves nothing to send asks for a status too. The answer makes
/// the heartbeats that would follow unnecessary.
const MIN_SOLICITING_TAIL: u64 = 8;

/// The tightest bounds among the receivers that are waited for.
struct SendBounds {
    /// The first packet that may not be sent yet.
    limit: PacketNumber,
    /// The smallest window.
    window: u64,
    /// Since when any of the receivers has owed an answer.
    owing_since: Time,
}

impl Sender {
    /// Sends full bursts and whatever was flushed, as far as the receivers have room. Then releases the
    /// packets that are no longer needed, and tells the appender its new limits.
    pub(super) fn transmit(&mut self, now: Now, network: &impl Network) {
        if let Some(pacer) = &mut self.pacer {
            pacer.cancel_resume();
        }
        if now.time >= self.paused_until {
            self.paused_until = Time::ZERO;
            let sent_before = self.sent;
            if self.pacer.is_some() {
                self.send_paced(now, network);
            } else {
                self.send_new_packets(now, network);
            }
            if self.sent > sent_before && !self.receivers.is_empty() {
                self.start_stall_clocks(now.time);
                self.restart_heartbeats_after_packets(now.time);
            }
        }
        self.release_packets();
        self.update_append_limits();
    }

    /// Shares the rate between queued repairs and new packets.
    ///
    /// Urgent repairs go first. Each background repair that then goes before new packets earns the new
    /// packets one turn, and no more go first until those turns are used.
    fn send_paced(&mut self, now: Now, network: &impl Network) {
        self.send_urgent_repairs(now.time, network);

        let mut new_packets_owed = self.pacer.as_ref().map_or(0, |pacer| pacer.repairs().new_packets_owed());
        if new_packets_owed == 0 {
            new_packets_owed = self.send_background_repairs(now.time, network);
        }
        let sent_before = self.sent;
        self.send_new_packets(now, network);
        let new_packets = self.sent.since(sent_before);

        // Background repairs may have whatever the new packets left of the rate.
        self.send_background_repairs(now.time, network);

        let Some(pacer) = &mut self.pacer else { return };
        pacer.repairs_mut().set_new_packets_owed(new_packets_owed.saturating_sub(new_packets));
        if pacer.repairs().has_urgent() || pacer.repairs().has_background() {
            pacer.schedule_resume(now.time);
        }
    }

    #[inline]
    fn send_bounds(&self) -> SendBounds {
        let mut bounds = SendBounds { limit: PacketNumber::MAX, window: u64::MAX, owing_since: Time::NEVER };
        for receiver in self.waited_receivers() {
            bounds.limit = bounds.limit.min(receiver.send_limit());
            bounds.window = bounds.window.min(receiver.window());
            bounds.owing_since = bounds.owing_since.min(receiver.owing_since());
        }
        bounds
    }

    /// Sends burst after burst, until nothing is due or the receivers, the rate or the host allow no more.
    fn send_new_packets(&mut self, now: Now, network: &impl Network) {
        let SendBounds { limit, window, owing_since } = self.send_bounds();
        let solicit_every = (window.min(MAX_SOLICIT_WINDOW) / SOLICITS_PER_WINDOW).max(1);
        let is_status_overdue = now.time.since(owing_since) > self.config.stall / SOLICITS_PER_STALL_TIMEOUT;
        // If nobody is owed the packets, they are cut and counted as sent, but never leave.
        let is_discarding = self.is_settled && self.receivers.is_empty();
        // The end is read once, so that this call is bounded. What is appended meanwhile is the appender's to
        // send.
        let end = self.log.end();

        while self.sent < limit {
            // Packets are left over from an earlier round only if the host or the rate did not take them all.
            let must_cut = self.sent == self.log.next_packet();
            if must_cut && !self.is_cut_due(end) {
                break;
            }
            let admitted = match &mut self.pacer {
                Some(pacer) if !is_discarding => pacer.admit(now.time),
                _ => u64::MAX,
            };
            if admitted == 0 {
                break;
            }
            if must_cut {
                self.cut_burst(limit.since(self.sent).min(admitted), end, now);
            }

            let burst_end = self.log.next_packet().min(self.sent + admitted.min(Datagram::MAX_BURST as u64));
            let burst_len = burst_end.since(self.sent);
            let is_long_tail = burst_len >= MIN_SOLICITING_TAIL && self.log.uncut() >= end;
            let solicit = is_status_overdue
                || is_long_tail
                || self.solicitations.packets_since_latest(burst_end) >= solicit_every
                || burst_end >= limit;

            if is_discarding {
                self.advance_sent(burst_len);
            } else {
                let taken = self.send_to_all(burst_end, solicit, now.time, network);
                self.counters.packets += taken;
                self.advance_sent(taken);
            }
            if self.sent < burst_end {
                self.paused_until = now.time + HOST_BUSY_DELAY;
                break;
            }
            if solicit {
                self.solicitations.note_sent(burst_end, now.time);
            }
        }
    }

    /// Whether the uncut bytes before `end` should leave: some were flushed, or they fill a burst.
    #[inline]
    fn is_cut_due(&self, end: Position) -> bool {
        let uncut = self.log.uncut();
        uncut < self.flush_to || end.since(uncut) >= self.config.burst_bytes()
    }

    /// Cuts one burst of at most `max_packets`. It ends early at `end`, or with a packet that is not nearly
    /// full.
    #[inline]
    fn cut_burst(&mut self, max_packets: u64, end: Position, now: Now) {
        for _ in 0..max_packets.min(self.config.burst_packets() as u64) {
            let size = self.log.cut(self.config.packet_room(), self.revision, now);
            if !self.config.is_nearly_full(size) || self.log.uncut() >= end {
                break;
            }
        }
    }

    /// Counts `count` more packets as sent.
    #[inline]
    fn advance_sent(&mut self, count: u64) {
        if count == 0 {
            return;
        }
        let last = self.sent + (count - 1);
        self.sent_sequence = self.log.packet(last).next_incomplete();
        self.sent += count;
        debug_assert!(self.sent <= self.log.next_packet());
    }
}

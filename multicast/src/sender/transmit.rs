//! Puts packets and heartbeats on the wire.

use std::net::SocketAddr;
use std::time::Duration;

use super::Sender;
use crate::wire::{DATA_HEADER, Data, Heartbeat};
use crate::{Datagram, Network, Now, PacketNumber, Time};

/// How long to wait when the host's send buffer is full.
const BUSY_PAUSE: Duration = Duration::from_micros(100);
/// A status is asked for this many times in each window, so that one lost status costs nothing.
const SOLICITS_PER_WINDOW: u64 = 4;
/// It is also asked for once a member has been silent for one part in this many of the stall timeout.
const SOLICITS_PER_STALL: u32 = 4;
/// And by the last of this many packets that leave nothing to send. The answer spares the heartbeats.
const LONG_TAIL: u64 = 8;

impl Sender {
    fn room(&self) -> usize {
        self.config.datagram - DATA_HEADER
    }

    pub(super) fn burst_packets(&self) -> usize {
        (Datagram::BURST_BYTES / (self.config.datagram + self.config.overhead)).min(Datagram::BURST)
    }

    pub(super) fn burst_bytes(&self) -> u64 {
        (self.burst_packets() * self.room()) as u64
    }

    pub(super) fn has_full_burst(&self) -> bool {
        self.log.end().since(self.log.uncut()) >= self.burst_bytes()
    }

    /// Whether a packet of `size` bytes is worth padding so that a burst can go on after it.
    pub(super) fn is_nearly_full(&self, size: usize) -> bool {
        size >= self.room() - self.room() / 8
    }

    /// Sends full bursts and whatever was flushed, as far as the members have room.
    pub(super) fn transmit(&mut self, now: Now, network: &impl Network) {
        if let Some(pacer) = &mut self.pacer {
            pacer.resume_at = Time::NEVER;
        }
        if now.time >= self.paused_until {
            self.paused_until = Time::ZERO;
            let before = self.sent;
            if self.pacer.is_some() {
                self.send_paced(now, network);
            } else {
                self.send_new(now, network);
            }
            if self.sent > before && !self.members.is_empty() {
                self.expect_answers(now.time);
                self.follow_packets(now.time);
            }
        }
        self.release();
        self.update_gate();
    }

    /// Shares the rate between queued repairs and new packets.
    fn send_paced(&mut self, now: Now, network: &impl Network) {
        self.send_urgent(now.time, network);
        let (before, turns) = (self.sent, self.pacer.as_ref().map_or(0, |pacer| pacer.new_turns));
        let turns = if turns == 0 { self.send_spare(now.time, network) } else { turns };
        self.send_new(now, network);
        self.send_spare(now.time, network);
        let Some(pacer) = &mut self.pacer else { return };
        pacer.new_turns = turns.saturating_sub(self.sent.since(before));
        if !pacer.urgent.is_empty() || !pacer.spare.is_empty() {
            pacer.hold(now.time);
        }
    }

    fn send_new(&mut self, now: Now, network: &impl Network) {
        let (mut limit, mut window, mut owing_since) = (PacketNumber::MAX, u64::MAX, Time::NEVER);
        for member in self.waited() {
            limit = limit.min(member.send_limit());
            window = window.min(member.window());
            owing_since = owing_since.min(member.owing_since);
        }
        // With nobody to wait for, statuses still let the repair buffer be freed.
        let solicit_every = (window.min(4096) / SOLICITS_PER_WINDOW).max(1);
        // A trickle can take longer than the stall timeout to fill that share of a large window.
        let overdue = now.time.since(owing_since) > self.config.stall / SOLICITS_PER_STALL;
        // What is appended meanwhile is the appender's to send, so this call is bounded.
        let end = self.log.end();
        while self.sent < limit {
            let (uncut, must_cut) = (self.log.uncut(), self.sent == self.log.next());
            if must_cut && uncut >= self.flush_to && end.since(uncut) < self.burst_bytes() {
                break;
            }
            let unheard = self.settled && self.members.is_empty();
            let admitted = match &mut self.pacer {
                Some(pacer) if !unheard => pacer.admit(now.time),
                _ => u64::MAX,
            };
            if admitted == 0 {
                break;
            }
            if must_cut {
                for _ in 0..limit.since(self.sent).min(self.burst_packets() as u64).min(admitted) {
                    let size = self.log.cut(self.room(), self.revision, now);
                    if !self.is_nearly_full(size) || self.log.uncut() >= end {
                        break;
                    }
                }
            }
            let next = self.log.next().min(self.sent + admitted.min(Datagram::BURST as u64));
            let ends_burst = next.since(self.sent) >= LONG_TAIL && self.log.uncut() >= end;
            let solicit =
                overdue || ends_burst || self.answers.unasked(next) >= solicit_every || next >= limit;
            let taken = if unheard {
                next.since(self.sent)
            } else {
                let taken = self.send_to_all(next, solicit, now.time, network);
                self.counters.packets += taken;
                taken
            };
            if taken > 0 {
                self.sent += taken;
                self.sent_sequence = self.log.packet(PacketNumber(self.sent.0 - 1)).next_incomplete();
            }
            if self.sent < next {
                self.paused_until = now.time + BUSY_PAUSE;
                break;
            }
            if solicit {
                self.answers.ask(next, now.time);
            }
        }
    }

    /// Sends one burst, and returns how many of its packets the host took.
    pub(super) fn send_packets(
        &mut self,
        to: SocketAddr,
        mut numbers: impl DoubleEndedIterator<Item = PacketNumber>,
        solicit: bool,
        now: Time,
        network: &impl Network,
    ) -> u64 {
        let datagram = |number, solicit| {
            let packet = self.log.packet(number);
            let data = Data {
                stream: self.config.stream,
                packet: number,
                sequence: packet.sequence,
                sent: packet.cut_at.wall,
                cut: packet.cut_at.time,
                age: now.since(packet.cut_at.time),
                revision: packet.revision,
                layout: packet.layout,
                solicit,
            };
            let body = &self.log.bytes_from(packet.position)[..packet.layout.size()];
            Datagram { head: data.encode(self.config.domain), body }
        };
        let send = |burst: &[Datagram<'_>]| {
            let taken = &burst[..network.send_burst(self.config.destination(to), burst)];
            (taken.len(), taken.iter().map(|datagram| DATA_HEADER + datagram.body.len()).sum::<usize>())
        };
        let Some(last) = numbers.next_back().map(|number| datagram(number, solicit)) else { return 0 };
        let mut others = numbers.peekable();
        let (taken, bytes) = if others.peek().is_none() {
            send(&[last])
        } else {
            let mut burst = [last; Datagram::BURST];
            let count =
                burst.iter_mut().zip(others).map(|(slot, number)| *slot = datagram(number, false)).count();
            send(&burst[..=count])
        };
        self.counters.bytes += bytes as u64;
        taken as u64
    }

    pub(super) fn heartbeat(&self, solicit: bool) -> Heartbeat {
        let (stream, oldest) = (self.config.stream, self.log.oldest());
        Heartbeat { stream, oldest, next: self.sent, sequence: self.sent_sequence, solicit }
    }
}

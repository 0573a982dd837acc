//! Reaches every member: through the stream's group, or without one by a copy for each.

use std::net::SocketAddr;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::Sender;
use super::member::Member;
use crate::{Network, NodeId, PacketNumber, Time};

/// A member that is sent copies is asked for a status this often.
const ASK_EVERY: Duration = Duration::from_millis(100);
/// One that is not waited for, and leaves that unanswered for this long, is only asked again until it answers.
/// Copies for a dead host would wait for its link address, and fill the send buffer that all members share.
const SILENT_AFTER: Duration = Duration::from_millis(250);

/// One member's copies.
#[derive(Debug, Clone, Copy)]
pub(super) struct Copies {
    /// The first new packet that it has not been sent.
    next: PacketNumber,
    ask_at: Time,
    unanswered_since: Time,
}

impl Copies {
    pub fn new(next: PacketNumber, now: Time) -> Self {
        Self { next, ask_at: now + ASK_EVERY, unanswered_since: Time::NEVER }
    }

    #[inline]
    pub fn answered(&mut self, now: Time) {
        *self = Self::new(self.next, now);
    }

    /// Whether to ask for a status now.
    fn asks(&mut self, now: Time) -> bool {
        let is_due = now >= self.ask_at;
        if is_due {
            (self.ask_at, self.unanswered_since) = (now + ASK_EVERY / 4, self.unanswered_since.min(now));
        }
        is_due
    }
}

impl Member {
    fn is_silent(&self, now: Time) -> bool {
        !self.is_waited() && now.since(self.copies.unanswered_since) > SILENT_AFTER
    }
}

/// Who a repair is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Recipients {
    All,
    One(SocketAddr),
}

impl Sender {
    /// The member that follows `node`, or the first. It lets a loop over them send.
    fn member_after(&self, node: Option<NodeId>) -> Option<(NodeId, &Member)> {
        let next = self.members.range((node.map_or(Unbounded, Excluded), Unbounded)).next();
        next.map(|(node, member)| (*node, &**member))
    }

    /// Sends the new packets before `end`, and returns how many are on their way to every member.
    #[inline]
    pub(super) fn send_to_all(
        &mut self,
        end: PacketNumber,
        solicit: bool,
        now: Time,
        network: &impl Network,
    ) -> u64 {
        let numbers = (self.sent.0..end.0).map(PacketNumber);
        let taken = match self.config.group {
            Some(group) => self.send_packets(group, numbers.clone(), solicit, now, network),
            None => self.copy_to_each(end, solicit, now, network),
        };
        self.charge(numbers.take(taken as usize), now);
        taken
    }

    /// The host's buffer may not hold a copy for everyone. So each member's progress is kept, and the next
    /// try goes on where this one stopped.
    fn copy_to_each(&mut self, end: PacketNumber, solicit: bool, now: Time, network: &impl Network) -> u64 {
        let (mut last, mut reached) = (None, end);
        while let Some((node, member)) = self.member_after(last) {
            let (address, mut copies) = (member.address, member.copies);
            copies.next = copies.next.max(self.sent);
            if member.is_silent(now) {
                copies.next = end;
                if copies.asks(now) {
                    network.send(
                        self.config.destination(address),
                        &self.heartbeat(true).encode(self.config.domain),
                    );
                }
            } else if reached == end && copies.next < end {
                let (numbers, solicit) =
                    ((copies.next.0..end.0).map(PacketNumber), copies.asks(now) || solicit);
                copies.next += self.send_packets(address, numbers, solicit, now, network);
            }
            self.members.entry(node).and_modify(|member| member.copies = copies);
            (last, reached) = (Some(node), reached.min(copies.next));
        }
        reached.since(self.sent)
    }

    /// Sends packets again, and returns how many the host took.
    pub(super) fn resend(
        &mut self,
        to: Recipients,
        numbers: &[PacketNumber],
        now: Time,
        network: &impl Network,
    ) -> u64 {
        let numbers = numbers.iter().copied();
        let (mut taken, mut last) = (0, None);
        match (to, self.config.group) {
            (Recipients::One(address), _) | (Recipients::All, Some(address)) => {
                taken = self.send_packets(address, numbers.clone(), false, now, network);
            }
            (Recipients::All, None) => {
                while let Some((node, &Member { address, .. })) = self.member_after(last) {
                    taken = taken.max(self.send_packets(address, numbers.clone(), false, now, network));
                    last = Some(node);
                }
            }
        }
        self.charge(numbers.take(taken as usize), now);
        taken
    }

    pub(super) fn send_heartbeat(&mut self, solicit: bool, now: Time, network: &impl Network) {
        self.counters.heartbeats += 1;
        let frame = self.heartbeat(solicit).encode(self.config.domain);
        if let Some(group) = self.config.group {
            return network.send(self.config.destination(group), &frame);
        }
        let asking = self.heartbeat(true).encode(self.config.domain);
        for member in self.members.values_mut() {
            match (member.is_silent(now), member.copies.asks(now)) {
                (_, true) => network.send(self.config.destination(member.address), &asking),
                (false, false) => network.send(self.config.destination(member.address), &frame),
                (true, false) => {}
            }
        }
    }

    /// The rate is what one member may be sent, so copies count once.
    #[inline]
    fn charge(&mut self, numbers: impl Iterator<Item = PacketNumber>, now: Time) {
        if let Some(pacer) = &mut self.pacer {
            pacer.charge(numbers.map(|number| self.log.packet(number).layout.size()), now);
        }
    }
}

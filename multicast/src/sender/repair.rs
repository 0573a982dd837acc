//! Answers requests for repair, within each member's budget and the stream's rate.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::Sender;
use super::copies::Recipients;
use super::member::{Member, Standing};
use crate::wire::{Heartbeat, Status};
use crate::{Datagram, Network, NodeId, PacketNumber, Time};

/// The most packets that one status can draw.
const REPAIRS_PER_STATUS: usize = 256;
/// Bounds on how long a repair is taken to be on its way.
const MIN_HOLDOFF: Duration = Duration::from_micros(100);
const MAX_HOLDOFF: Duration = Duration::from_millis(50);
/// How long a member that is not waited for may overdraw its budget, as it does to catch up.
const CATCH_UP: Duration = Duration::from_secs(2);

/// Repairs that are gathered into one burst.
struct Burst {
    to: Recipients,
    numbers: [PacketNumber; Datagram::BURST],
    count: usize,
}

impl Burst {
    fn new(to: Recipients) -> Self {
        Self { to, numbers: [PacketNumber::FIRST; Datagram::BURST], count: 0 }
    }
}

/// Removes the first entry whose packet is still held.
fn pop_held<T>(queue: &mut BTreeMap<PacketNumber, T>, oldest: PacketNumber) -> Option<(PacketNumber, T)> {
    std::iter::from_fn(|| queue.pop_first()).find(|(number, _)| *number >= oldest)
}

impl Sender {
    /// Sends or queues what a member asks for, unless that is already on its way.
    pub(super) fn repair(
        &mut self,
        status: &Status,
        ranges: impl Iterator<Item = Range<PacketNumber>>,
        now: Time,
        network: &impl Network,
    ) {
        let Some(member) = self.members.get_mut(&status.node) else { return };
        member.budget.earn(self.sent, now);
        let (oldest, sent) = (self.log.oldest(), self.sent);
        let member = &self.members[&status.node];
        if status.acked < oldest {
            // By unicast this may overtake packets, so it claims none that the member could ask for.
            let sequence = self.log.oldest_sequence();
            let gone = Heartbeat { oldest, next: oldest, sequence, ..self.heartbeat(false) };
            network.send(self.config.destination(member.address), &gone.encode(self.config.domain));
        }
        let (waited, holdoff) = (member.is_waited(), member.round_trip.clamp(MIN_HOLDOFF, MAX_HOLDOFF));
        // What one member has just missed, others may have. One that is catching up is alone in it, and
        // copies are lost independently.
        let alone = member.budget.is_rationed()
            || (!waited && sent.since(status.acked) > member.socket_window)
            || (self.config.group.is_none() && self.members.len() > 1);
        let mut burst = Burst::new(if alone { Recipients::One(member.address) } else { Recipients::All });
        let mut drawn = 0;
        let wanted = ranges.flat_map(|range| range.start.max(oldest).0..range.end.min(sent).0);
        for number in wanted.take(REPAIRS_PER_STATUS).map(PacketNumber) {
            // A member that has heard of a packet sent after the repair has lost the repair too.
            let on_its_way = |(at, next)| status.heard <= next && now.since(at) < holdoff;
            if self.log.packet(number).repaired.is_some_and(on_its_way) {
                continue;
            }
            if let Some(pacer) = &mut self.pacer {
                if pacer.urgent.contains_key(&number) {
                    continue;
                }
                if let Some(to) = pacer.spare.get_mut(&number).filter(|_| !waited) {
                    *to = if *to == burst.to { *to } else { Recipients::All };
                    continue;
                }
            }
            if !self.members.get_mut(&status.node).is_some_and(|member| member.budget.spend(now)) {
                break;
            }
            drawn += 1;
            match &mut self.pacer {
                None => self.add_repair(&mut burst, number, now, network),
                Some(pacer) if waited => {
                    pacer.spare.remove(&number);
                    pacer.urgent.insert(number, now);
                }
                Some(pacer) => _ = pacer.spare.insert(number, burst.to),
            }
        }
        self.send_repairs(&mut burst, now, network);
        if let Some(member) = self.members.get_mut(&status.node) {
            member.congestion.repaired(drawn, sent);
        }
        self.ration_if_outlier(status.node, now);
    }

    /// Rations a member that keeps overdrawing its budget at the cost of others, and stops waiting for it.
    fn ration_if_outlier(&mut self, node: NodeId, now: Time) {
        let member = &self.members[&node];
        let grace = if member.is_waited() { self.config.stall } else { CATCH_UP };
        if member.budget.is_rationed() || !member.budget.is_exhausted(grace, now) {
            return;
        }
        let is_sound = |other: &&Member| other.congestion.loss() * 2.0 < member.congestion.loss();
        let is_outlier = if member.is_waited() {
            self.waited().filter(is_sound).count() * 2 > self.waited().count()
        } else {
            self.members.values().any(|other| is_sound(&other.as_ref()))
        };
        let Some(member) = self.members.get_mut(&node).filter(|_| is_outlier) else { return };
        member.budget.ration(now);
        if member.is_waited() {
            member.standing = Standing::Behind;
            self.left_behind.push(node);
        }
    }

    /// Sends the queued repairs of members that are waited for, as far as the rate allows.
    pub(super) fn send_urgent(&mut self, now: Time, network: &impl Network) {
        let Some(pacer) = self.pacer.as_mut().filter(|pacer| !pacer.urgent.is_empty()) else { return };
        let mut burst = Burst::new(Recipients::All);
        for _ in 0..pacer.admit(now) {
            let next = self.pacer.as_mut().and_then(|pacer| pop_held(&mut pacer.urgent, self.log.oldest()));
            let Some((number, queued)) = next else { break };
            // The wait was the sender's doing, so it does not count towards a stall.
            for member in self.members.values_mut().filter(|member| member.acked == number) {
                member.owing_since = member.owing_since + now.since(queued.max(member.owing_since));
            }
            self.add_repair(&mut burst, number, now, network);
        }
        self.send_repairs(&mut burst, now, network);
    }

    /// The same for the other members. Returns how many it sent.
    pub(super) fn send_spare(&mut self, now: Time, network: &impl Network) -> u64 {
        let Some(pacer) = self.pacer.as_mut().filter(|pacer| !pacer.spare.is_empty()) else { return 0 };
        let (mut burst, before) = (Burst::new(Recipients::All), self.counters.repairs);
        for _ in 0..pacer.admit(now) {
            let next = self.pacer.as_mut().and_then(|pacer| pop_held(&mut pacer.spare, self.log.oldest()));
            let Some((number, to)) = next else { break };
            if to != burst.to {
                self.send_repairs(&mut burst, now, network);
                burst.to = to;
            }
            self.add_repair(&mut burst, number, now, network);
        }
        self.send_repairs(&mut burst, now, network);
        self.counters.repairs - before
    }

    fn add_repair(&mut self, burst: &mut Burst, number: PacketNumber, now: Time, network: &impl Network) {
        let packet = self.log.packet_mut(number);
        if burst.to == Recipients::All {
            packet.repaired = Some((now, self.sent));
        }
        let size = packet.layout.size();
        burst.numbers[burst.count] = number;
        burst.count += 1;
        if burst.count == self.burst_packets() || !self.is_nearly_full(size) {
            self.send_repairs(burst, now, network);
        }
    }

    fn send_repairs(&mut self, burst: &mut Burst, now: Time, network: &impl Network) {
        let numbers = &burst.numbers[..std::mem::take(&mut burst.count)];
        self.counters.repairs += self.resend(burst.to, numbers, now, network);
    }
}

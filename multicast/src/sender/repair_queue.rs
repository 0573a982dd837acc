//! The repairs of a paced stream that wait for the rate to allow them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::ids::PacketNumber;
use crate::time::Time;

/// Whom a repair is sent to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Recipients {
    All,
    One(SocketAddr),
}

/// A repair for a receiver that is waited for. It goes to all receivers.
pub(super) struct UrgentRepair {
    pub packet: PacketNumber,
    pub queued_at: Time,
}

/// A repair for receivers that are not waited for.
pub(super) struct BackgroundRepair {
    pub packet: PacketNumber,
    pub to: Recipients,
}

/// Two queues of repairs, each in the order of the packets. A packet is in at most one of them, once.
#[derive(Debug, Default)]
pub(super) struct RepairQueue {
    /// The repairs that go before any new packet, each with the time at which it was queued.
    urgent: BTreeMap<PacketNumber, Time>,
    /// The repairs that take turns with new packets, so that they use at most half of the rate.
    background: BTreeMap<PacketNumber, Recipients>,
    /// How many new packets go before the next background repair.
    new_packets_owed: u64,
}

impl RepairQueue {
    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    pub fn has_background(&self) -> bool {
        !self.background.is_empty()
    }

    /// When `packet` was queued as an urgent repair, if it is waiting as one.
    pub fn urgent_since(&self, packet: PacketNumber) -> Option<Time> {
        self.urgent.get(&packet).copied()
    }

    pub fn push_urgent(&mut self, packet: PacketNumber, now: Time) {
        self.background.remove(&packet);
        self.urgent.insert(packet, now);
    }

    pub fn push_background(&mut self, packet: PacketNumber, to: Recipients) {
        debug_assert!(!self.urgent.contains_key(&packet));
        self.background.insert(packet, to);
    }

    /// Makes a waiting background repair of `packet` reach `to` as well. Returns whether there is one.
    pub fn merge_background(&mut self, packet: PacketNumber, to: Recipients) -> bool {
        let Some(queued_to) = self.background.get_mut(&packet) else { return false };
        if *queued_to != to {
            *queued_to = Recipients::All;
        }
        true
    }

    /// Takes the first urgent repair. Those of packets before `oldest`, which the log has released, are
    /// dropped.
    pub fn pop_urgent(&mut self, oldest: PacketNumber) -> Option<UrgentRepair> {
        let (packet, queued_at) = pop_from(&mut self.urgent, oldest)?;
        Some(UrgentRepair { packet, queued_at })
    }

    /// Takes the first background repair, as [`pop_urgent`](Self::pop_urgent) does.
    pub fn pop_background(&mut self, oldest: PacketNumber) -> Option<BackgroundRepair> {
        let (packet, to) = pop_from(&mut self.background, oldest)?;
        Some(BackgroundRepair { packet, to })
    }

    pub fn new_packets_owed(&self) -> u64 {
        self.new_packets_owed
    }

    pub fn set_new_packets_owed(&mut self, count: u64) {
        self.new_packets_owed = count;
    }
}

/// Removes entries from the front of `queue`, and returns the first whose packet is `oldest` or later.
fn pop_from<T>(queue: &mut BTreeMap<PacketNumber, T>, oldest: PacketNumber) -> Option<(PacketNumber, T)> {
    loop {
        let (packet, value) = queue.pop_first()?;
        if packet >= oldest {
            return Some((packet, value));
        }
    }
}

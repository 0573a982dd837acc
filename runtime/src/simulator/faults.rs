//! Draws the faults of a random run, and injects them.
//!
//! Under a mild fault every promise holds. A severe fault may make nodes give each other up, so a consumer of
//! the affected node is not owed a supplier's events until the run has healed. Even then, no loss may be
//! silent.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::network::{Bottleneck, Impairments, Port};
use super::node::Machine;
use super::world::World;
use super::{RngExt, micros, millis, seconds};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// New mild impairments for the whole network.
    Impairments,
    /// A node's wall clock jumps forwards or back.
    WallClockJump,
    /// The host refuses a few bursts.
    FullSendBuffer,
    /// A node shuts down cleanly.
    Shutdown,
    /// Ends the faults of one node's port.
    Repair,
    /// Severe impairments for one node.
    SevereImpairments,
    /// One node stops hearing another, or all others, or they stop hearing it.
    Partition,
    /// A node's port becomes a bottleneck with a small buffer.
    SlowLink,
    /// A node's process stops for a while.
    Pause,
    /// A node's process ends without telling its peers.
    Crash,
    /// A crash, and a new process on the same address.
    Restart,
}

impl Fault {
    const MILD: [Self; 4] = [Self::Impairments, Self::WallClockJump, Self::FullSendBuffer, Self::Shutdown];
    const SEVERE: [Self; 6] =
        [Self::SevereImpairments, Self::Partition, Self::SlowLink, Self::Pause, Self::Crash, Self::Restart];

    /// Draws the kinds of fault that one run has.
    pub fn draw(random: &mut Rng) -> Vec<Self> {
        let severity = random.pick(&[0.0, 0.3, 0.5, 0.8]);
        let mut faults = vec![Self::Repair];
        for fault in Self::MILD {
            if random.bool() {
                faults.push(fault);
            }
        }
        for fault in Self::SEVERE {
            if random.chance(severity) {
                faults.push(fault);
            }
        }
        faults
    }

    /// Injects this fault at `node`. If the node restarts, it does so on `machine`.
    pub fn inject(self, world: &mut World, node: usize, machine: Machine, random: &mut Rng) {
        trace!(world.now, "node {node}: {self:?}");
        if Self::SEVERE.contains(&self) {
            world.disturb(node);
        }
        let nodes = world.nodes.len();
        let ports = &mut world.network.ports;
        match self {
            Self::Impairments => world.network.impairments = mild_impairments(random),
            Self::WallClockJump => {
                let jump = random.pick(&[seconds(1), seconds(86_400)]);
                let epoch = &mut world.nodes[node].wall_epoch;
                *epoch = if random.bool() { *epoch + jump } else { *epoch - jump };
            }
            Self::FullSendBuffer => world.nodes[node].outbox.refusals.store(random.u32(1..20), Relaxed),
            Self::Shutdown => world.shut_down(node),
            Self::Repair => {
                ports[node] = Port::default();
                for port in ports {
                    port.blocked_senders.remove(&node);
                }
            }
            Self::SevereImpairments => ports[node].impairments = Some(severe_impairments(random)),
            Self::Partition => {
                let others = if random.bool() { 0..nodes } else { random.usize(..nodes)..nodes };
                let (blocks_incoming, blocks_outgoing) =
                    random.pick(&[(true, false), (false, true), (true, true)]);
                for other in others.filter(|other| *other != node) {
                    if blocks_incoming {
                        ports[node].blocked_senders.insert(other);
                    }
                    if blocks_outgoing {
                        ports[other].blocked_senders.insert(node);
                    }
                }
            }
            Self::SlowLink => {
                let bytes_per_second = random.pick(&[125_000, 1_250_000, 12_500_000]);
                ports[node].bottleneck =
                    Some(Bottleneck { bytes_per_second, buffer: random.u64(10_000..100_000) });
            }
            Self::Pause => {
                let most = random.pick(&[millis(100), seconds(3), seconds(8)]);
                world.pause(node, random.up_to(most));
            }
            Self::Crash => world.crash(node),
            Self::Restart => {
                world.crash(node);
                world.start_node_at(machine, world.nodes[node].host.address);
            }
        }
    }
}

/// Impairments that never make nodes give each other up.
pub fn mild_impairments(random: &mut Rng) -> Impairments {
    Impairments {
        loss: random.pick(&[0.0, 0.01, 0.05, 0.1]),
        outage: random.pick(&[0.0, 0.0, 0.005]),
        max_outage: millis(2),
        duplication: random.pick(&[0.0, 0.0, 0.1]),
        reordering: random.pick(&[0.0, 0.05, 0.5]),
        max_reorder_delay: random.pick(&[micros(100), millis(5)]),
        delay: random.pick(&[micros(0), micros(0), micros(200), millis(3)]),
    }
}

fn severe_impairments(random: &mut Rng) -> Impairments {
    Impairments {
        loss: random.pick(&[0.0, 0.2, 0.5, 0.9]),
        outage: random.pick(&[0.0, 0.02]),
        max_outage: millis(500),
        duplication: random.pick(&[0.0, 0.5]),
        reordering: random.pick(&[0.0, 0.1, 0.5]),
        max_reorder_delay: random.pick(&[millis(5), millis(100), seconds(1)]),
        delay: random.pick(&[micros(0), millis(20), millis(300)]),
    }
}

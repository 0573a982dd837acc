//! Draws what goes wrong.
//!
//! A mild fault is one under which every promise holds. A severe one may make nodes give each other up,
//! so that promise 3 does not cover its node until the run has healed. Promise 2 holds under all.

use fastrand::Rng;

use super::network::{Bottleneck, Port, Weather};
use super::node::Machine;
use super::world::World;
use super::{Dice, micros, millis, seconds};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// New mild weather for the whole network.
    Weather,
    WallClockJump,
    /// The host refuses a few bursts.
    FullSendBuffer,
    Shutdown,
    /// Ends the faults of one node's port.
    Repair,
    /// Severe weather for one node.
    Storm,
    /// One node stops hearing another, or all others, or they stop hearing it.
    Partition,
    SlowLink,
    Pause,
    Crash,
    /// A crash, and a new process on the same address.
    Restart,
}

impl Fault {
    const MILD: [Self; 4] = [Self::Weather, Self::WallClockJump, Self::FullSendBuffer, Self::Shutdown];
    const SEVERE: [Self; 6] =
        [Self::Storm, Self::Partition, Self::SlowLink, Self::Pause, Self::Crash, Self::Restart];

    /// The kinds that one run has.
    pub fn draw(random: &mut Rng) -> Vec<Self> {
        let severity = random.pick(&[0.0, 0.3, 0.5, 0.8]);
        let mut faults = vec![Self::Repair];
        faults.extend(Self::MILD.into_iter().filter(|_| random.bool()));
        faults.extend(Self::SEVERE.into_iter().filter(|_| random.chance(severity)));
        faults
    }

    pub fn strike(self, world: &mut World, node: usize, machine: Machine, random: &mut Rng) {
        trace!(world.now, "node {node}: {self:?}");
        if Self::SEVERE.contains(&self) {
            world.disturb(node);
        }
        let (nodes, ports) = (world.nodes.len(), &mut world.network.ports);
        match self {
            Self::Weather => world.network.weather = mild_weather(random),
            Self::WallClockJump => {
                let (epoch, jump) =
                    (&mut world.nodes[node].wall_epoch, random.pick(&[seconds(1), seconds(86_400)]));
                *epoch = if random.bool() { *epoch + jump } else { *epoch - jump };
            }
            Self::FullSendBuffer => world.nodes[node]
                .outbox
                .refusals
                .store(random.u32(1..20), std::sync::atomic::Ordering::Relaxed),
            Self::Shutdown => world.shut_down(node),
            Self::Repair => {
                ports[node] = Port::default();
                ports.iter_mut().for_each(|port| _ = port.deaf_to.remove(&node));
            }
            Self::Storm => ports[node].weather = Some(severe_weather(random)),
            Self::Partition => {
                let others = if random.bool() { 0..nodes } else { random.usize(..nodes)..nodes };
                let (deaf, mute) = random.pick(&[(true, false), (false, true), (true, true)]);
                for other in others.filter(|other| *other != node) {
                    ports[node].deaf_to.extend(deaf.then_some(other));
                    ports[other].deaf_to.extend(mute.then_some(node));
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

pub fn mild_weather(random: &mut Rng) -> Weather {
    Weather {
        loss: random.pick(&[0.0, 0.01, 0.05, 0.1]),
        bursts: (random.pick(&[0.0, 0.0, 0.005]), millis(2)),
        duplication: random.pick(&[0.0, 0.0, 0.1]),
        reordering: (random.pick(&[0.0, 0.05, 0.5]), random.pick(&[micros(100), millis(5)])),
        delay: random.pick(&[micros(0), micros(0), micros(200), millis(3)]),
    }
}

fn severe_weather(random: &mut Rng) -> Weather {
    Weather {
        loss: random.pick(&[0.0, 0.2, 0.5, 0.9]),
        bursts: (random.pick(&[0.0, 0.02]), millis(500)),
        duplication: random.pick(&[0.0, 0.5]),
        reordering: (random.pick(&[0.0, 0.1, 0.5]), random.pick(&[millis(5), millis(100), seconds(1)])),
        delay: random.pick(&[micros(0), millis(20), millis(300)]),
    }
}

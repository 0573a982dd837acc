//! Draws what the applications do: which suppliers and consumers they open, and what they send.

use std::time::Duration;

use fanfare_multicast::record;
use fanfare_multicast::sender::Batch;
use fanfare_multicast::wire::PACKET_OVERHEAD;
use fastrand::Rng;

use super::consumer::{Command, ConsumerPlan};
use super::features::Features;
use super::journal::{CLASSES, Classes, Event};
use super::node::Machine;
use super::spread::Spread;
use super::supplier::{Step, SupplierPlan};
use super::world::World;
use super::{RngExt, micros, millis, seconds};
use crate::config::Pacing;
use crate::queue::sorter::Load;
use crate::{Discard, Flow, Order, Suspend, limits};

const SUBJECTS: [&str; 3] = ["a.x", "a.y", "b.x"];
const PATTERNS: [&str; 6] = ["#", "#", "#", "a.*", "*.x", "a.x"];
const DISCARDS: [Discard; 4] =
    [Discard::Oldest, Discard::Newest, Discard::LowestPriority, Discard::EarliestDeadline];

/// The chance that a run uses each feature, wherever it could. Each is off in many runs, so that no feature
/// always hides the bugs of another.
#[derive(Debug)]
pub struct Workload {
    filters: f64,
    policies: f64,
    small_queues: f64,
    slow_consumers: f64,
    priorities: f64,
    /// Events with a lifetime or a start time.
    timed: f64,
    /// Atomic sequences.
    sequences: f64,
    /// Events of many datagrams.
    large: f64,
    /// Suppliers that wait for no consumer, and consumers that no supplier waits for.
    unpaced: f64,
    /// The bytes that may still be sent, which keeps a run cheap.
    budget: usize,
    features: Features,
    spread: Spread,
}

impl Workload {
    pub fn draw(random: &mut Rng, features: Features, spread: Spread) -> Self {
        let budget = random.pick(&[200_000, 200_000, 1_000_000, 4_000_000]);
        let mut share = |most: f64| random.pick(&[0.0, 0.0, most / 4.0, most]);
        Self {
            filters: share(0.8),
            policies: share(0.8),
            small_queues: share(1.0),
            slow_consumers: share(0.7),
            priorities: share(0.6),
            timed: share(0.4),
            sequences: share(0.5),
            large: share(0.05),
            unpaced: share(0.7),
            budget,
            features,
            spread,
        }
    }

    /// Cuts the traffic down for a run with many receivers.
    pub fn share_among(&mut self, nodes: usize) {
        self.budget /= nodes.div_ceil(6);
    }

    /// Draws the host of one node, in a run of `nodes` nodes.
    pub fn machine(random: &mut Rng, nodes: usize) -> Machine {
        // Many peers at once overflow a small buffer, which is a severe fault.
        let buffers: &[usize] = if nodes > 12 { &[4 << 20] } else { &[64 << 10, 208 << 10, 4 << 20] };
        let mtu = random.pick(&[576, 1500, 1500, 9000]);
        let groups = random.pick(&[1, 64]);
        Machine { mtu, socket_buffer: random.pick(buffers), offload: random.bool(), groups }
    }

    /// Does one random thing: opens a supplier or consumer on `node`, or uses one that is open on any node.
    pub fn act(&mut self, world: &mut World, node: usize, random: &mut Rng) {
        self.features.act(world, node);
        self.spread.act(world, node);
        let supplier = random.choice(0..world.suppliers.len());
        let consumer = random.choice(0..world.consumers.len());
        match (random.u8(..20), supplier, consumer) {
            (0..3, ..) | (_, _, None) => _ = world.open_consumer(node, self.consumer(random)),
            (3..6, ..) | (_, None, _) => {
                let supplier = world.open_supplier(node, &self.supplier(random));
                self.send(world, supplier, random);
                let last_step = random.maybe(0.3, |_| Step::Close);
                world.supply(supplier, last_step);
            }
            (6, Some(supplier), _) => world.supply(supplier, [Step::Close]),
            (7, _, Some(consumer)) => {
                world.command(consumer, self.features.ending(world.consumers[consumer].plan))
            }
            (8..11, _, Some(consumer))
                if self.filters > 0.0 && world.consumers[consumer].plan.group.is_none() =>
            {
                world.command(consumer, Command::SetFilter(self.classes(random)));
            }
            (11..13, _, Some(consumer)) if self.slow_consumers > 0.0 => {
                let hang = Command::Hang(random.up_to(seconds(4)));
                let modes = [None, None, Some(Suspend::Keep), Some(Suspend::Drop)];
                world.command(
                    consumer,
                    if random.bool() { hang } else { Command::Suspend(random.pick(&modes)) },
                );
            }
            (_, Some(supplier), _) => self.send(world, supplier, random),
        }
    }

    pub fn supplier(&mut self, random: &mut Rng) -> SupplierPlan {
        let pacing = Pacing {
            flow: if random.chance(self.unpaced) { Flow::Unpaced } else { Flow::Slowest },
            rate: random.maybe(0.1, |random| random.usize(2_000_000..50_000_000)),
            repair_buffer: random.pick(&[64 << 10, 64 << 10, 256 << 10, limits::REPAIR_BYTES]),
            stall_timeout: random.pick(&[millis(50), seconds(2), seconds(2), Duration::MAX]),
            close_timeout: random.pick(&[seconds(2), seconds(5)]),
        };
        let batch = random
            .maybe(0.15, |random| Batch { records: random.u64(1..50), delay: random.up_to(millis(50)) });
        let subject = random.pick(&SUBJECTS);
        let extended = random.chance(0.1);
        let plan = SupplierPlan { subject, pacing, batch, extended, ..SupplierPlan::default() };
        self.features.supplier(self.spread.supplier(plan))
    }

    pub fn consumer(&mut self, random: &mut Rng) -> ConsumerPlan {
        let mut plan = ConsumerPlan {
            pattern: random.pick(&PATTERNS),
            classes: self.classes(random),
            passive: random.chance(self.unpaced / 2.0),
            no_local: random.chance(0.1),
            ..ConsumerPlan::default()
        };
        if random.chance(self.small_queues) {
            let bytes = random.pick(&[1, 20_000, 300_000, plan.capacity.bytes, plan.capacity.bytes]);
            plan.capacity = Load { events: random.pick(&[1, 3, 16, 100, 1000]), bytes };
        }
        if random.chance(self.policies) {
            plan.discard = random.pick(&DISCARDS);
        }
        if random.chance(self.policies) {
            plan.order = random.pick(&[Order::Priority, Order::Deadline]);
        }
        plan.conflate = random.chance(self.policies / 3.0);
        if random.chance(self.slow_consumers) {
            plan.pace = random.pick(&[micros(10), micros(500), millis(10)]);
        }
        self.features.consumer(self.spread.consumer(plan))
    }

    fn classes(&self, random: &mut Rng) -> Classes {
        if random.chance(self.filters) { Classes(random.u8(1..Classes::ALL.0)) } else { Classes::ALL }
    }

    /// Gives a supplier a burst or a trickle to send.
    pub fn send(&mut self, world: &mut World, supplier: usize, random: &mut Rng) {
        let room =
            world.nodes[world.suppliers[supplier].node].host.datagram - PACKET_OVERHEAD - record::HEADER;
        let count = random.pick(&[1, 1, 3, 20, 20, 100, 400]);
        let bulky = random.pick(&[0.0, 0.2, 1.0]);
        let rest = random.pick(&[None, None, Some(micros(100)), Some(millis(20))]);
        let mut steps = Vec::new();
        for _ in 0..count {
            let events = if random.chance(self.sequences) { random.usize(2..12) } else { 1 };
            let lifetime =
                random.maybe(self.timed, |random| random.pick(&[micros(200), millis(30), seconds(60)]));
            let delay = random.maybe(self.timed / 4.0, |random| random.up_to(millis(200)));
            let timed = Event {
                lifetime,
                delay: delay.filter(|delay| lifetime.is_none_or(|end| *delay < end)),
                ..Event::default()
            };
            let mut events: Vec<_> = (0..events).map(|_| self.event(timed, room, bulky, random)).collect();
            self.features.events(&world.suppliers[supplier], &mut events);
            self.spread.events(&world.suppliers[supplier], &mut events);
            steps.extend(self.spread.thread_change());
            steps.push(Step::Send(events));
            if let Some(rest) = rest {
                steps.push(Step::Rest(random.up_to(rest)));
            }
            if self.budget == 0 {
                break;
            }
        }
        if random.chance(0.2) {
            steps.push(Step::Flush);
        }
        world.supply(supplier, steps);
    }

    /// Draws one event, with the times of `timed`. `room` is the largest payload that fits one datagram, and
    /// `bulky` is the chance of a size near a multiple or a fraction of `room`.
    fn event(&mut self, timed: Event, room: usize, bulky: f64, random: &mut Rng) -> Event {
        let size = if random.chance(self.large) {
            random.usize(10_000..300_000)
        } else if random.chance(bulky) {
            let boundary = random.pick(&[room / 8, room / 2, room, room, 2 * room + record::HEADER]);
            // Up to nine bytes to either side.
            boundary + random.usize(..=18) - 9
        } else {
            random.usize(..100)
        };
        let size = size.min(self.budget);
        self.budget = self.budget.saturating_sub(size + 200);
        let priority = random.maybe(self.priorities, |random| random.i16(-2..3));
        Event { size, class: random.u8(..CLASSES), key: random.u8(..5), priority, ..timed }
    }
}

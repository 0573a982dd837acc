//! Draws what spreads a run over many subjects, streams and multicast groups, on top of a
//! [`Workload`](super::workload::Workload).
//!
//! These draws have their own generator, so they do not change a run that uses none of them.

use fastrand::Rng;

use super::RngExt;
use super::consumer::{Command, ConsumerPlan};
use super::journal::{CLASSES, Event};
use super::subjects::Subjects;
use super::supplier::{Step, Supplier, SupplierPlan};
use super::world::World;

const SUPPLIER_PATTERNS: [&str; 4] = ["a.*", "a.#", "*.x", "#"];
const CONSUMER_PATTERNS: [&str; 7] = ["#", "a.*", "*.x", "a.x", "a.y", "a.#", "b.x"];
/// In a run of more nodes, many streams and heavy ones would cost too much.
const MAX_NODES_UNDER_LOAD: usize = 8;

/// The chance that a run does each of these things, wherever it could.
#[derive(Debug)]
pub struct Spread {
    pattern_suppliers: f64,
    pattern_changes: f64,
    thread_changes: f64,
    later_builds: f64,
    /// How many more times the run may open tens of streams, and may make a stream heavy.
    crowds: u8,
    floods: u8,
    random: Rng,
}

impl Spread {
    pub fn draw(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed.rotate_left(32) ^ 0x5bd1_e995);
        let mut share = |most: f64| random.pick(&[0.0, most / 3.0, most]);
        Self {
            pattern_suppliers: share(0.9),
            pattern_changes: share(0.3),
            thread_changes: share(0.2),
            later_builds: share(0.03),
            crowds: u8::from(random.chance(0.1)),
            floods: if random.chance(0.15) { 3 } else { 0 },
            random,
        }
    }

    /// May put a supplier on a pattern.
    pub fn supplier(&mut self, plan: SupplierPlan) -> SupplierPlan {
        let pattern = self.random.maybe(self.pattern_suppliers, |random| random.pick(&SUPPLIER_PATTERNS));
        SupplierPlan { subject: pattern.unwrap_or(plan.subject), ..plan }
    }

    /// May give a consumer a pattern that takes another part of such a supplier's.
    pub fn consumer(&mut self, plan: ConsumerPlan) -> ConsumerPlan {
        let chance = self.pattern_suppliers / 2.0;
        let pattern = self.random.maybe(chance, |random| random.pick(&CONSUMER_PATTERNS));
        ConsumerPlan { pattern: pattern.unwrap_or(plan.pattern), ..plan }
    }

    /// Gives each event one or several of its supplier's subjects.
    pub fn events(&mut self, supplier: &Supplier, events: &mut [Event]) {
        let choices: Vec<_> = supplier.subjects.each().collect();
        for event in events {
            let count = self.random.pick(&[1, 1, 1, 3]);
            event.subjects =
                (0..count).map(|_| self.random.pick(&choices)).fold(Subjects::NONE, Subjects::or);
        }
    }

    /// May draw a step by which a supplier goes on from the node's other thread.
    pub fn thread_change(&mut self) -> Option<Step> {
        self.random.maybe(self.thread_changes, |_| Step::ChangeThread)
    }

    /// May change a consumer's patterns, make `node` one of a later build, or load the network.
    pub fn act(&mut self, world: &mut World, node: usize) {
        if self.random.chance(self.pattern_changes)
            && let Some(consumer) = self.random.choice(0..world.consumers.len())
        {
            let first = world.consumers[consumer].plan.pattern;
            let pattern = if self.random.chance(0.3) { first } else { self.random.pick(&CONSUMER_PATTERNS) };
            world.command(consumer, Command::TogglePattern(pattern));
        }
        if self.random.chance(self.later_builds) {
            world.nodes[node].is_later_build = true;
        }
        if world.nodes.len() > MAX_NODES_UNDER_LOAD {
            return;
        }
        if self.crowds > 0 && self.random.chance(0.1) {
            self.crowds -= 1;
            self.burst_over_many_streams(world, node);
        }
        if self.floods > 0
            && self.random.chance(0.1)
            && let Some(supplier) = self.random.choice(0..world.suppliers.len())
        {
            self.floods -= 1;
            let steps: Vec<_> = (0..70).map(|_| self.send(&world.suppliers[supplier], 4000)).collect();
            world.supply(supplier, steps);
        }
    }

    /// Opens tens of suppliers on `node`, whose one thread then sends on them at random. Most close again.
    fn burst_over_many_streams(&mut self, world: &mut World, node: usize) {
        let mut suppliers = Vec::new();
        for _ in 0..self.random.usize(10..40) {
            let plan = self.supplier(SupplierPlan::default());
            suppliers.push(world.open_supplier(node, &plan));
        }
        world.run_for(self.random.up_to(super::millis(2)));
        for _ in 0..self.random.usize(50..200) {
            let supplier = self.random.pick(&suppliers);
            let size = self.random.pick(&[0, 0, 100, 1500]);
            let step = self.send(&world.suppliers[supplier], size);
            world.supply(supplier, self.thread_change().into_iter().chain([step]));
        }
        for supplier in suppliers {
            world.supply(supplier, self.random.maybe(0.8, |_| Step::Close));
        }
    }

    fn send(&mut self, supplier: &Supplier, size: usize) -> Step {
        let mut events = vec![Event { class: self.random.u8(..CLASSES), ..Event::sized(size) }];
        self.events(supplier, &mut events);
        Step::Send(events)
    }
}

//! Draws history, groups, requests and directories on top of a [`Workload`](super::workload::Workload).
//!
//! It has dice of its own, so a run that uses none of these is not changed by them.

use fastrand::Rng;

use super::consumer::{Command, ConsumerPlan};
use super::journal::{Classes, Event};
use super::supplier::{Supplier, SupplierPlan};
use super::world::World;
use super::{Dice, millis, seconds};
use crate::engine::Keep;

#[derive(Debug)]
pub struct Patterns {
    history: f64,
    members: f64,
    requests: f64,
    directories: f64,
    /// Each with the filter that its members share.
    groups: [(&'static str, Classes); 3],
    keys: u8,
    random: Rng,
}

impl Patterns {
    pub fn draw(seed: u64) -> Self {
        let mut random = Rng::with_seed(!seed);
        let any = f64::from(random.chance(0.7));
        let mut share = |most: f64| any * random.pick(&[0.0, most / 3.0, most]);
        let (history, members, requests, directories) = (share(0.8), share(0.9), share(0.6), share(0.15));
        let groups =
            [("g", Classes::ALL), ("g", Classes::ALL), ("h", Classes(random.u8(1..=Classes::ALL.0)))];
        Self { history, members, requests, directories, groups, keys: random.pick(&[1, 8, 50]), random }
    }

    pub fn supplier(&mut self, plan: SupplierPlan) -> SupplierPlan {
        let Self { history, members, random, .. } = self;
        let kinds = [Keep::Last(random.pick(&[1, 10, 1000])), Keep::LastOfEachKey];
        let keep = random.chance(*history).then(|| random.pick(&kinds));
        SupplierPlan { keep, keyed: keep.is_some() || (*members > 0.0 && random.chance(0.8)), ..plan }
    }

    pub fn consumer(&mut self, plan: ConsumerPlan) -> ConsumerPlan {
        let plan = ConsumerPlan { replies: self.random.chance(self.requests), ..plan };
        if self.random.chance(self.members) {
            let (group, classes) = self.random.pick(&self.groups);
            // Conflation leaves no trace of which member had an event.
            ConsumerPlan { group: Some(group), classes, conflate: false, ..plan }
        } else {
            ConsumerPlan { history: self.random.chance(self.history), ..plan }
        }
    }

    /// Adds to the events of one send.
    pub fn events(&mut self, supplier: &Supplier, events: &mut [Event]) {
        let is_alone = events.len() == 1;
        for event in events {
            if supplier.keyed {
                event.key += 5 * self.random.u8(..self.keys);
            }
            if supplier.keep.is_some() {
                // History that has not started yet is delivered as if it were live.
                (event.removal, event.delay) = (self.random.chance(0.15), None);
            }
            if is_alone && self.random.chance(self.requests / 3.0) {
                event.request = Some(self.random.pick(&[millis(20), seconds(3)]));
            }
        }
    }

    /// How a consumer ends.
    pub fn ending(&mut self, plan: ConsumerPlan) -> Command {
        if plan.group.is_some() && self.random.chance(0.7) { Command::Leave } else { Command::Close }
    }

    /// May open or close directories on `node`, and replace a member of a group.
    pub fn act(&mut self, world: &mut World, node: usize) {
        let random = &mut self.random;
        if random.chance(self.directories) {
            let pattern = random.pick(&[Some("#"), Some("a.*"), None]);
            world.with_node(node, |node| match pattern {
                Some(pattern) => node.open_directory(pattern),
                None => node.close_directories(),
            });
        }
        if random.chance(self.members / 8.0)
            && let Some(old) = random.choice(0..world.consumers.len())
            && let plan @ ConsumerPlan { group: Some(_), .. } = world.consumers[old].plan
        {
            world.open_consumer(node, plan);
            world.command(old, Command::Leave);
        }
    }
}

//! Draws history, groups, requests and directories on top of a [`Workload`](super::workload::Workload).
//!
//! These draws have their own generator, so they do not change a run that uses none of the features.

use fastrand::Rng;

use super::consumer::{Command, ConsumerPlan};
use super::journal::{Classes, Event};
use super::supplier::{Supplier, SupplierPlan};
use super::world::World;
use super::{RngExt, millis, seconds};
use crate::engine::Keep;

/// The chance that a run uses each of these features, wherever it could.
#[derive(Debug)]
pub struct Features {
    history: f64,
    members: f64,
    requests: f64,
    directories: f64,
    /// The groups that a member can join, each with the filter that its members share.
    groups: [(&'static str, Classes); 3],
    /// Spreads the keys of a keyed supplier: it uses five times this many.
    keys: u8,
    random: Rng,
}

impl Features {
    pub fn draw(seed: u64) -> Self {
        let mut random = Rng::with_seed(!seed);
        let uses_features = random.chance(0.7);
        let mut share = |most: f64| {
            let share = random.pick(&[0.0, most / 3.0, most]);
            if uses_features { share } else { 0.0 }
        };
        let history = share(0.8);
        let members = share(0.9);
        let requests = share(0.6);
        let directories = share(0.15);
        let groups =
            [("g", Classes::ALL), ("g", Classes::ALL), ("h", Classes(random.u8(1..=Classes::ALL.0)))];
        Self { history, members, requests, directories, groups, keys: random.pick(&[1, 8, 50]), random }
    }

    /// May give a supplier history and keys.
    pub fn supplier(&mut self, plan: SupplierPlan) -> SupplierPlan {
        let Self { history, members, random, .. } = self;
        let kinds = [Keep::Last(random.pick(&[1, 10, 1000])), Keep::LastOfEachKey];
        let keep = if random.chance(*history) { Some(random.pick(&kinds)) } else { None };
        SupplierPlan { keep, keyed: keep.is_some() || (*members > 0.0 && random.chance(0.8)), ..plan }
    }

    /// May make a consumer a responder, and either a member of a group or one that asks for history.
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

    /// May give the events of one send more keys, and make them removals or a request.
    pub fn events(&mut self, supplier: &Supplier, events: &mut [Event]) {
        let is_alone = events.len() == 1;
        for event in events {
            if supplier.keyed {
                event.key += 5 * self.random.u8(..self.keys);
            }
            if supplier.keep.is_some() {
                event.removal = self.random.chance(0.15);
                // History whose start time has not come is delivered as if it were live, which the audit
                // would refuse.
                event.delay = None;
            }
            if is_alone && self.random.chance(self.requests / 3.0) {
                event.request = Some(self.random.pick(&[millis(20), seconds(3)]));
            }
        }
    }

    /// Draws the command with which a consumer ends.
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

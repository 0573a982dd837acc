//! A thread that follows a directory's changes, and the check that it ends up with the truth.

use std::collections::BTreeSet;

use super::NEVER;
use super::node::{Life, Node};
use super::sleeper::Sleeper;
use super::world::World;
use crate::base::subject::Pattern;
use crate::directory::{Change, Topic};
use crate::engine::{ListingId, Side};

pub struct Directory {
    pattern: Pattern,
    listing: ListingId,
    /// The sum of the changes that it has read.
    seen: BTreeSet<(Side, Topic)>,
    sleeper: Sleeper,
}

impl Node {
    pub fn open_directory(&mut self, pattern: &str) {
        let pattern = Pattern::parse(pattern).expect("the pattern is valid");
        let listing = self.run(|engine, _| engine.open_listing(pattern.clone()));
        self.directories.push(Directory {
            pattern,
            listing,
            seen: BTreeSet::new(),
            sleeper: Sleeper::awake(),
        });
    }

    pub fn close_directories(&mut self) {
        while let Some(Directory { listing, .. }) = self.directories.pop() {
            self.run(|engine, now| engine.close_listing(listing, now));
        }
    }

    pub fn read_directories(&mut self) {
        for Directory { listing, seen, sleeper, .. } in &mut self.directories {
            let is_awake = sleeper.rises(self.now);
            while is_awake && let Some(change) = self.engine.listing(*listing).next_change(&sleeper.waker) {
                let is_news = match change.clone() {
                    Change::Offered(topic) => seen.insert((Side::Offer, topic)),
                    Change::Withdrawn(topic) => seen.remove(&(Side::Offer, topic)),
                    Change::Demanded(topic) => seen.insert((Side::Demand, topic)),
                    Change::Abandoned(topic) => seen.remove(&(Side::Demand, topic)),
                };
                assert!(is_news, "{change:?} changes nothing");
            }
        }
    }
}

/// Call it once the run has healed, and nothing is on its way.
pub fn check_directories(world: &World) {
    let runs = |node: usize| world.nodes[node].life == Life::Running;
    let nodes = || world.nodes.iter().filter(|node| node.life == Life::Running);
    for (Node { engine, .. }, Directory { pattern, seen, .. }) in
        nodes().flat_map(|node| node.directories.iter().map(move |directory| (node, directory)))
    {
        let suppliers =
            world.suppliers.iter().filter(|supplier| runs(supplier.node)).map(|open| &open.send_stream);
        let suppliers = suppliers
            .filter(|send_stream| send_stream.lock().is_open() && pattern.matches(send_stream.subject()));
        let consumers =
            world.consumers.iter().filter(|open| open.left == NEVER && pattern.overlaps(open.plan.pattern));
        let offers = suppliers.clone().map(|send_stream| (Side::Offer, &**send_stream.subject()));
        let topics = offers.chain(consumers.clone().map(|consumer| (Side::Demand, consumer.plan.pattern)));
        let id = engine.id();
        assert!(engine.has_full_catalog(), "the catalog of {id} is not complete");
        same(seen.iter().map(|(side, topic)| (*side, topic.subject())), topics, "topics");
        same(
            engine.list_suppliers(pattern).iter().map(|info| info.id.0),
            suppliers.map(|send_stream| send_stream.id()),
            "suppliers",
        );
        same(
            engine.list_consumers(pattern).iter().map(|info| info.id),
            consumers.map(|open| open.queue.id),
            "consumers",
        );
        same(engine.list_nodes().iter().map(|info| info.id.0), nodes().map(|node| node.engine.id()), "nodes");
    }
}

fn same<T: Ord + std::fmt::Debug>(
    listed: impl Iterator<Item = T>,
    truth: impl Iterator<Item = T>,
    what: &str,
) {
    assert_eq!(listed.collect::<BTreeSet<_>>(), truth.collect(), "the {what} of a directory");
}

//! A thread that follows a directory's changes, and the check that it ends up with what really exists.

use std::collections::BTreeSet;

use super::NEVER;
use super::node::{Node, NodeState};
use super::thread::SimThread;
use super::world::World;
use crate::base::subject::Pattern;
use crate::directory::{Change, Topic};
use crate::engine::{Engine, ListingId, Side};

/// An open directory, and the thread that reads its changes.
pub struct Directory {
    pattern: Pattern,
    listing: ListingId,
    /// The topics that exist according to the changes read so far.
    seen: BTreeSet<(Side, Topic)>,
    thread: SimThread,
}

impl Node {
    pub fn open_directory(&mut self, pattern: &str) {
        let pattern = Pattern::parse(pattern).expect("the pattern is valid");
        let listing = self.run(|engine, _| engine.open_listing(pattern.clone()));
        self.directories.push(Directory {
            pattern,
            listing,
            seen: BTreeSet::new(),
            thread: SimThread::awake(),
        });
    }

    pub fn close_directories(&mut self) {
        while let Some(Directory { listing, .. }) = self.directories.pop() {
            self.run(|engine, now| engine.close_listing(listing, now));
        }
    }

    /// Reads the new changes of each directory, and checks that none is redundant.
    pub fn read_directories(&mut self) {
        for Directory { listing, seen, thread, .. } in &mut self.directories {
            if !thread.should_run(self.now) {
                continue;
            }
            while let Some(change) = self.engine.listing(*listing).next_change(&thread.waker) {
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

/// Checks every directory of every running node. Call it once the run has healed, and no datagram is in
/// flight.
pub fn check_directories(world: &World) {
    for node in world.running_nodes() {
        for directory in &node.directories {
            check_directory(world, &node.engine, directory);
        }
    }
}

fn check_directory(world: &World, engine: &Engine, Directory { pattern, seen, .. }: &Directory) {
    let streams = world
        .suppliers
        .iter()
        .filter(|supplier| world.nodes[supplier.node].state == NodeState::Running)
        .map(|supplier| &supplier.send_stream)
        .filter(|stream| stream.lock().is_open() && pattern.overlaps(stream.subject()));
    let consumers =
        world.consumers.iter().filter(|open| open.left == NEVER && open.latest().overlaps(pattern.as_str()));
    assert!(engine.has_full_catalog(), "the catalog of {} is not complete", engine.id());

    let offers = streams.clone().map(|stream| (Side::Offer, &**stream.subject()));
    let demands = consumers
        .clone()
        .flat_map(|consumer| &consumer.latest().patterns)
        .filter(|own| own.overlaps(pattern.as_str()))
        .map(|own| (Side::Demand, own.as_str()));
    assert_same(seen.iter().map(|(side, topic)| (*side, topic.subject())), offers.chain(demands), "topics");

    let stream_ids = streams.map(|stream| stream.id());
    assert_same(engine.list_suppliers(pattern).iter().map(|info| info.id.0), stream_ids, "suppliers");

    let consumer_ids = consumers.map(|consumer| consumer.queue.id);
    assert_same(engine.list_consumers(pattern).iter().map(|info| info.id), consumer_ids, "consumers");

    let node_ids = world.running_nodes().map(|node| node.engine.id());
    assert_same(engine.list_nodes().iter().map(|info| info.id.0), node_ids, "nodes");
}

/// Checks that a directory lists exactly the expected items, in any order.
fn assert_same<T: Ord + std::fmt::Debug>(
    listed: impl Iterator<Item = T>,
    expected: impl Iterator<Item = T>,
    what: &str,
) {
    assert_eq!(listed.collect::<BTreeSet<_>>(), expected.collect(), "the {what} of a directory");
}

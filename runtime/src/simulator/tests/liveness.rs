//! Nodes that pause, answer late or die.

use fanfare_multicast::seal::Key;
use fastrand::Rng;

use super::*;
use crate::simulator::RngExt;
use crate::simulator::review::review;
use crate::{Discard, Notice};

impl World {
    fn has_notice(&self, node: usize, matches: impl Fn(&Notice) -> bool) -> bool {
        self.nodes[node].notices.iter().any(matches)
    }
}

/// A consumer is open on node 0. Then node 1 starts, sends 100 events, and perhaps shuts down. One of the two is
/// paused for up to 7 s, at some moment around that.
fn pause_around_a_new_supplier(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut world = World::new(seed);
    world.key = random.chance(0.3).then(Key::generate);
    world.start_node(Machine::default());
    let consumer = world.listen(0, ConsumerPlan::default());

    let paused = random.usize(..2);
    let longest = random.pick(&[millis(500), seconds(7)]);
    let pause = random.up_to(longest);
    let is_before_start = paused == 0 && random.bool();
    if is_before_start {
        world.disturb(0);
        world.pause(0, pause);
        world.run_for(random.up_to(millis(50)));
    }
    let node = world.start_node(Machine::default());
    let supplier = world.open_supplier(node, &SupplierPlan::default());
    let rest = random.pick(&[millis(0), millis(3)]);
    world.supply(supplier, (0..100).flat_map(|_| [Step::Send(vec![Event::default()]), Step::Rest(rest)]));
    let shuts_down = random.bool();
    if shuts_down {
        world.supply(supplier, [Step::Close]);
    }
    if !is_before_start {
        world.run_for(random.up_to(millis(150)));
        world.disturb(paused);
        world.pause(paused, pause);
    }
    if shuts_down {
        world.run_until("the close", seconds(20), |world| {
            world.suppliers[supplier].close_result.is_some() && world.nodes[node].is_awake(world.now)
        });
        world.shut_down(node);
    }
    world.run_for(seconds(20));

    let stats = world.consumers[consumer].stats();
    assert_eq!(stats.delivered + stats.lost, 100, "seed {seed}: {stats:?}");
    assert!(paused == 0 || stats.lost == 0, "seed {seed}: a paused supplier has lost events: {stats:?}");
    review(&world);
}

#[test]
fn every_event_of_a_new_supplier_is_delivered_or_reported_whichever_side_pauses() {
    (0..1000).for_each(pause_around_a_new_supplier);
}

#[test]
fn a_supplier_that_was_paused_blames_nobody_and_loses_nothing() {
    let mut world = World::fanning_out(2, &SupplierPlan::default());
    world.supply(0, (0..1000).flat_map(|_| [Step::Send(vec![Event::default()]), Step::Rest(millis(2))]));
    world.run_for(millis(500));
    world.disturb(0);
    world.pause(0, seconds(7));
    for consumer in 0..2 {
        world.await_delivery(consumer, 1000, seconds(10));
    }
    assert!(world.has_notice(0, |notice| matches!(notice, Notice::Paused { .. })));
    assert!(!world.has_notice(0, |notice| matches!(notice, Notice::PeerVanished { .. })));
    review(&world);
}

#[test]
fn a_node_whose_data_arrives_is_alive_though_its_control_does_not() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    world.network.script(|sent| match sent.frame {
        Frame::Hello(..) | Frame::Link(..) if sent.from == 0 && sent.to == 1 => DROP,
        _ => None,
    });
    world.supply(0, (0..800).flat_map(|_| [Step::Send(vec![Event::default()]), Step::Rest(millis(10))]));
    world.await_delivery(0, 800, seconds(9));
    assert!(!world.has_notice(1, |notice| matches!(notice, Notice::PeerVanished { .. })));
}

#[test]
fn a_process_that_has_died_holds_its_supplier_up_for_milliseconds() {
    let mut world = World::fanning_out(2, &SupplierPlan::default());
    world.hosts_refuse = true;
    world.crash(2);
    world.send(0, 5000, Event::sized(1000));
    world.await_delivery(0, 5000, millis(100));
    assert!(world.has_notice(0, |notice| matches!(notice, Notice::PeerVanished { .. })));
}

#[test]
fn a_silent_consumer_that_discards_anyway_is_not_waited_for_long() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    let viewer = world.start_node(Machine::default());
    world.listen(viewer, ConsumerPlan { discard: Discard::Oldest, ..ConsumerPlan::default() });
    world.crash(viewer);
    world.send(0, 5000, Event::sized(1000));
    world.await_delivery(0, 5000, millis(300));
}

#[test]
fn a_new_node_waits_while_the_answers_of_a_crowd_keep_coming() {
    let mut world = World::with_nodes(5);
    let consumers = Vec::from_iter((0..5).map(|node| world.listen(node, ConsumerPlan::default())));
    for (node, pause) in [70, 120, 200, 350, 600].into_iter().enumerate() {
        world.pause(node, millis(pause));
    }
    let node = world.start_node(Machine::default());
    let supplier = world.open_supplier(node, &SupplierPlan::default());
    world.send(supplier, 100, Event::default());
    world.supply(supplier, [Step::Close]);
    for consumer in consumers {
        world.await_delivery(consumer, 100, seconds(1));
    }
}

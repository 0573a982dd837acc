//! Networks without multicast, whose seed comes and goes.

use fanfare_multicast::seal::Key;

use super::*;
use crate::Notice;

/// Consumers on nodes 0 and 1, whose peer is the host of node 2. Nothing runs there yet.
fn awaiting_the_seed(seed: u64) -> World {
    let mut world = World::new(seed);
    world.peer = Some(World::host(2));
    if seed.is_multiple_of(2) {
        world.key = Some(Key::generate());
    }
    for _ in 0..2 {
        let node = world.start_node(Machine::default());
        world.listen(node, ConsumerPlan::default());
    }
    world
}

fn send_at_once_and_close(world: &mut World, node: usize) {
    let supplier = world.open_supplier(node, &SupplierPlan::default());
    world.send(supplier, 1, Event::sized(32));
    world.supply(supplier, [Step::Close]);
}

#[test]
fn the_first_event_of_a_seed_reaches_consumers_that_opened_before_it_under_loss() {
    for seed in 0..100 {
        let mut world = awaiting_the_seed(seed);
        world.network.impairments.loss = 0.02;
        world.run_for(millis(seed * 13));
        let node = world.start_node(Machine::default());
        send_at_once_and_close(&mut world, node);
        for consumer in 0..2 {
            world.await_delivery(consumer, 1, seconds(2));
        }
    }
}

#[test]
fn a_seed_that_restarts_after_a_crash_reaches_everyone_with_its_first_event() {
    for seed in 0..40 {
        let mut world = awaiting_the_seed(seed);
        let node = world.start_node(Machine::default());
        world.run_for(millis(1500 + seed * 29));
        world.crash(node);
        let node = world.start_node_at(Machine::default(), (World::host(2), 40_001).into());
        send_at_once_and_close(&mut world, node);
        for consumer in 0..2 {
            world.await_delivery(consumer, 1, seconds(2));
        }
    }
}

#[test]
fn a_node_that_a_seed_guides_settles_as_soon_as_with_multicast() {
    let mut world = awaiting_the_seed(1);
    world.start_node(Machine::default());
    world.run_for(seconds(1));
    let node = world.start_node(Machine::default());
    world.run_until("settling", millis(120), |world| world.nodes[node].engine.is_settled());
    assert_eq!(world.nodes[node].engine.stats().peers, 3);
}

#[test]
fn a_silent_seed_is_named_once_and_nodes_that_have_met_go_on_without_it() {
    let mut world = awaiting_the_seed(1);
    let complaints = |world: &World| {
        world.nodes[0].notices.iter().filter(|notice| matches!(notice, Notice::NoPeerAnswers { .. })).count()
    };
    world.run_for(seconds(10));
    assert_eq!(complaints(&world), 1);
    let seed = world.start_node(Machine::default());
    world.run_for(seconds(3));
    world.shut_down(seed);
    world.run_for(seconds(20));
    assert_eq!(complaints(&world), 2);
    send_at_once_and_close(&mut world, 0);
    world.await_delivery(1, 1, seconds(1));
}

#[test]
fn two_nodes_that_gave_each_other_up_are_introduced_again() {
    let mut world = awaiting_the_seed(1);
    world.start_node(Machine::default());
    world.run_for(seconds(2));
    for (node, other) in [(0, 1), (1, 0)] {
        world.disturb(node);
        world.network.ports[node].blocked_senders.insert(other);
    }
    world.run_for(seconds(30));
    assert!(world.nodes[0].notices.iter().any(|notice| matches!(notice, Notice::PeerVanished { .. })));
    world.network.heal();
    world.run_for(seconds(8));
    send_at_once_and_close(&mut world, 0);
    world.await_delivery(1, 1, seconds(1));
}

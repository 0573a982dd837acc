//! Wall clocks that disagree, and that jump.

use fanfare_multicast::sender::Batch;

use self::Direction::{Back, Forwards};
use super::*;
use crate::Notice;
use crate::simulator::review::review;

const HOUR: Duration = seconds(3600);
const DAY: Duration = seconds(86_400);

#[derive(Clone, Copy)]
enum Direction {
    Forwards,
    Back,
}

/// Makes the wall clock of `node` jump.
fn shift(world: &mut World, node: usize, by: Duration, direction: Direction) {
    let epoch = &mut world.nodes[node].wall_epoch;
    *epoch = match direction {
        Forwards => *epoch + by,
        Back => *epoch - by,
    };
}

#[test]
fn lifetimes_and_start_times_ignore_wall_clocks_that_disagree_and_jump() {
    for (node, direction) in [(0, Forwards), (0, Back), (1, Forwards), (1, Back)] {
        // The events wait at their supplier for 100 ms, and the jump comes meanwhile.
        let batch = Some(Batch { records: 10, delay: millis(100) });
        let mut world = World::fanning_out(1, &SupplierPlan { batch, ..SupplierPlan::default() });
        shift(&mut world, 1, HOUR, direction);
        world.send(0, 1, Event { lifetime: Some(millis(90)), ..Event::default() });
        world.send(0, 1, Event { lifetime: Some(millis(110)), ..Event::default() });
        world.send(0, 1, Event { delay: Some(millis(200)), ..Event::default() });
        world.run_for(millis(50));
        shift(&mut world, node, DAY, direction);
        world.run_for(millis(149));
        assert_eq!((world.delivered(0, 0), world.consumers[0].stats().expired), (vec![2], 1));
        world.await_delivery(0, 2, millis(2));
        review(&world);
    }
}

#[test]
fn a_lifetime_counts_the_time_that_a_large_event_takes_to_leave() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    // Each window of packets takes 20 ms more, and the event needs many.
    world.network.script(|datagram| (datagram.to == 0).then(|| vec![millis(20)]));
    world.send(0, 1, Event { lifetime: Some(millis(30)), ..Event::sized(4 << 20) });
    world.run_until("its expiry", seconds(2), |world| world.consumers[0].stats().expired == 1);
}

#[test]
fn liveness_ignores_wall_clocks_that_jump() {
    for direction in [Forwards, Back] {
        let mut world = World::fanning_out(2, &SupplierPlan::default());
        let has_vanished = |notice: &Notice| matches!(notice, Notice::PeerVanished { .. });
        for (node, sent) in [(0, 1), (1, 2)] {
            shift(&mut world, node, DAY, direction);
            world.run_for(seconds(10));
            world.send(0, 1, Event::default());
            world.await_delivery(0, sent, millis(1));
        }
        assert!(!world.nodes.iter().flat_map(|node| &node.notices).any(Notice::is_warning));
        world.crash(2);
        shift(&mut world, 0, DAY, direction);
        let took = world
            .run_until("the expiry", seconds(6), |world| world.nodes[0].notices.iter().any(has_vanished));
        assert!(took > seconds(3), "{took:?}");
    }
}

#[test]
fn an_atomic_sequence_that_starts_just_before_it_expires_survives_datagrams_that_travel_unequally() {
    let mut world = World::fanning_out(1, &SupplierPlan { extended: true, ..SupplierPlan::default() });
    delay_later_packets(&mut world, millis(5));
    let event = Event { lifetime: Some(millis(30)), delay: Some(millis(28)), ..Event::sized(500) };
    world.supply(0, [Step::Send(vec![event; 6])]);
    world.await_delivery(0, 6, millis(30));
}

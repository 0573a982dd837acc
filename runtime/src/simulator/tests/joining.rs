//! Consumers and suppliers that come, go and come back.

use std::collections::BTreeSet;

use fanfare_multicast::wire::Frame;

use super::*;
use crate::simulator::consumer::Command;
use crate::simulator::review::review;
use crate::{Notice, config::Pacing};

#[test]
fn an_event_sent_straight_after_a_consumer_opens_arrives_though_its_first_copy_is_dropped() {
    for round in 0..10 {
        let mut world = World::with_nodes(2);
        let mut seen = BTreeSet::new();
        world.network.script(move |datagram| match datagram.frame {
            Frame::Data(data, _) if seen.insert((data.stream, data.packet)) => DROP,
            _ => None,
        });
        // With a neighbour, the node has joined the multicast group already and data can overtake the offer.
        let neighbours = round % 2;
        for _ in 0..neighbours {
            world.listen(1, ConsumerPlan::default());
        }
        let lasting = world.open_supplier(0, &SupplierPlan::default());
        for turn in 0..100 {
            let (consumer, supplier) = match turn % 3 {
                0 => (world.listen(1, ConsumerPlan::default()), lasting),
                1 => (
                    world.listen(1, ConsumerPlan::default()),
                    world.open_supplier(0, &SupplierPlan::default()),
                ),
                _ => {
                    let consumer = world.open_consumer(1, ConsumerPlan::default());
                    let is_present = |world: &World| world.suppliers[lasting].stats().consumers > neighbours;
                    world.run_until("the report of its presence", millis(10), is_present);
                    (consumer, lasting)
                }
            };
            world.send(supplier, 1, Event::default());
            world.await_delivery(consumer, 1, millis(20));
            world.supply(supplier, (supplier != lasting).then_some(Step::Close));
            world.command(consumer, Command::Close);
            world.run_for(millis(5));
        }
        assert!(world.network.dropped >= 100);
        review(&world);
    }
}

#[test]
fn a_consumer_that_pauses_until_the_repair_buffer_wraps_gets_one_exact_report_and_then_live_events() {
    let pacing = Pacing { repair_buffer: 64 * 1024, ..SupplierPlan::default().pacing };
    let mut world = World::fanning_out(2, &SupplierPlan { pacing, ..SupplierPlan::default() });
    world.send(0, 10, Event::sized(1000));
    world.await_delivery(0, 10, millis(10));
    world.disturb(1);
    world.pause(1, seconds(3));
    world.send(0, 5000, Event::sized(1000));
    world.await_delivery(1, 5010, millis(2500));
    world.run_for(seconds(1));
    world.send(0, 10, Event::sized(1000));
    world.run_for(millis(10));

    let [(first, end)] = world.losses(0)[..] else { panic!("not one report: {:?}", world.losses(0)) };
    assert!(first > 10 && (4900..=5011).contains(&end), "{first}..{end}");
    assert_eq!(world.delivered(0, 0), (1..first).chain(end..=5020).collect::<Vec<_>>());
    let slow = world.consumers[0].queue.id;
    let is_named =
        |notice: &Notice| matches!(notice, Notice::SlowConsumer { consumer, .. } if *consumer == slow);
    assert!(world.nodes[0].notices.iter().any(is_named));
    review(&world);
}

#[test]
fn a_supplier_that_restarts_while_its_packets_are_in_flight_is_a_new_stream() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    // The old packets arrive among the new ones, which have the same numbers, multicast group and source
    // address.
    let mut delay = Duration::ZERO;
    world.network.script(move |datagram| {
        delay += Duration::from_micros(100);
        (datagram.from == 0).then(|| vec![millis(2) + delay])
    });
    world.send(0, 50, Event::sized(2000));
    world.run_for(millis(1));
    world.crash(0);
    let node = world.start_node_at(Machine::default(), world.nodes[0].host.address);
    let restarted = world.open_supplier(node, &SupplierPlan::default());
    world.supply(
        restarted,
        (0..50).flat_map(|_| [Step::Send(vec![Event::sized(2000)]), Step::Rest(millis(1))]),
    );
    world.run_for(millis(5));
    assert!((1..50).contains(&world.delivered(0, 0).len()) && !world.delivered(0, restarted).is_empty());
    world.run_for(seconds(6));

    let all: Vec<_> = (1..=50).collect();
    assert_eq!([world.delivered(0, 0), world.delivered(0, restarted)], [all.clone(), all]);
    let [loss] = &world.consumers[0].audit.losses[..] else { panic!("not one report") };
    assert_eq!((loss.source().0, loss.unknown_after()), (world.suppliers[0].send_stream.id(), Some(50)));
    review(&world);
}

#[test]
fn a_consumer_that_joins_in_the_middle_of_an_event_starts_with_the_next() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    let node = world.start_node(Machine::default());
    world.run_for(millis(150));
    world.send(0, 1, Event::sized(4 << 20));
    let neighbour = world.listen(1, ConsumerPlan::default());
    let stranger = world.listen(node, ConsumerPlan::default());
    assert!(world.suppliers[0].stats().datagrams > 0 && world.consumers[0].stats().delivered == 0);
    world.send(0, 1, Event::sized(5000));
    world.run_for(millis(100));
    assert_eq!(world.delivered(0, 0), [1, 2]);
    for consumer in [neighbour, stranger] {
        assert_eq!((world.delivered(consumer, 0), world.losses(consumer)), (vec![2], vec![]));
    }
    review(&world);
}

#[test]
fn a_consumer_that_joins_on_a_node_that_is_left_behind_is_named_too() {
    let pacing =
        Pacing { stall_timeout: millis(50), repair_buffer: 64 * 1024, ..SupplierPlan::default().pacing };
    let mut world = World::fanning_out(1, &SupplierPlan { pacing, ..SupplierPlan::default() });
    world.network.script(|datagram| if matches!(datagram.frame, Frame::Data(..)) { DROP } else { None });
    world.send(0, 200, Event::sized(1000));
    world.run_until("the stall", seconds(1), |world| world.suppliers[0].stats().left_behind == 1);
    let newcomer = world.listen(1, ConsumerPlan::default());
    let id = world.consumers[newcomer].queue.id;
    let is_named =
        |notice: &Notice| matches!(notice, Notice::SlowConsumer { consumer, .. } if *consumer == id);
    assert!(world.nodes[0].notices.iter().any(is_named));
}

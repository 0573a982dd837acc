//! A node of a later build, which sends what this build does not know.

use super::*;
use crate::Notice;
use crate::engine::message_samples::type_of;
use crate::engine::raw_message::{field, item, message, tag};
use crate::simulator::consumer::Command;
use crate::simulator::journal::Classes;

/// The node of the later build, and the node of this one.
const LATER: usize = 0;
const EARLIER: usize = 1;

const INTEREST: u64 = 1;
const OFFER: u64 = 5;
const DESCRIBE: u64 = 6;
const ATTACHED: u64 = 13;
/// A number that no message and no field has.
const UNKNOWN: u64 = 1000;

/// Two nodes, of which the later one passes its messages through `rewrite`.
fn two_builds(rewrite: fn(Vec<u8>) -> Vec<Vec<u8>>) -> World {
    let mut world = World::with_nodes(2);
    let earlier = world.nodes[EARLIER].engine.id();
    world.nodes[LATER].engine.rewrite_messages_to(earlier, rewrite);
    world
}

/// Adds a field that must be understood to the messages of the type `TYPE`.
fn extend<const TYPE: u64>(mut sent: Vec<u8>) -> Vec<Vec<u8>> {
    if type_of(&sent) == TYPE {
        sent.extend(field(UNKNOWN, b"later"));
    }
    vec![sent]
}

/// Checks that each of the two nodes has posted `count` notices that name the other, and that say that the
/// earlier one needs a later build.
#[track_caller]
fn expect_notices(world: &World, count: usize) {
    for (here, there) in [(EARLIER, LATER), (LATER, EARLIER)] {
        let mut posted = 0;
        for notice in &world.nodes[here].notices {
            assert!(
                !matches!(notice, Notice::PeerUnresponsive { .. } | Notice::PeerVanished { .. }),
                "{notice}"
            );
            if let Notice::NeedsLaterBuild { node, address, is_this_node, .. } = notice {
                assert_eq!(node.0, world.nodes[there].engine.id());
                assert_eq!(*address, world.nodes[there].host.address);
                assert_eq!(*is_this_node, here == EARLIER);
                posted += 1;
            }
        }
        assert_eq!(posted, count, "node {here} has posted {:?}", world.nodes[here].notices);
    }
}

/// Opens a consumer, and fails if its `open` waits for anything but a round trip.
#[track_caller]
fn listen_at_once(world: &mut World, node: usize) -> usize {
    let consumer = world.open_consumer(node, ConsumerPlan::default());
    world.run_until("the opening", millis(20), |world| world.consumers[consumer].opened() != NEVER);
    consumer
}

/// Has a new supplier on `node` send one event and close. Nobody may hold the close up.
#[track_caller]
fn send_one_and_close(world: &mut World, node: usize) {
    let supplier = world.open_supplier(node, &SupplierPlan::default());
    world.send(supplier, 1, Event::sized(32));
    world.supply(supplier, [Step::Close]);
    world.run_for(millis(100));
    assert!(world.nodes[node].engine.has_no_send_streams());
}

#[test]
fn events_flow_both_ways_among_unknown_fields_and_messages_that_may_be_skipped() {
    let mut world = two_builds(|sent| {
        let unknown = [tag(UNKNOWN, false), item(b"later")].concat();
        vec![[tag(UNKNOWN, false), field(3, b"later")].concat(), [sent, unknown].concat()]
    });
    let consumers = [LATER, EARLIER].map(|node| listen_at_once(&mut world, node));
    send_one_and_close(&mut world, LATER);
    send_one_and_close(&mut world, EARLIER);
    assert_eq!(consumers.map(|consumer| world.consumers[consumer].stats().delivered), [2, 2]);
    assert!(world.nodes[EARLIER].engine.stats().unknown > 0);
    expect_notices(&world, 0);
}

#[test]
fn a_stream_whose_offer_is_not_understood_is_refused_and_both_nodes_say_so_at_a_limited_rate() {
    let mut world = two_builds(extend::<OFFER>);
    let consumer = listen_at_once(&mut world, EARLIER);
    for _ in 0..3 {
        send_one_and_close(&mut world, LATER);
    }
    assert_eq!(world.consumers[consumer].stats().sequenced, 0);
    expect_notices(&world, 1);

    world.run_for(seconds(10));
    send_one_and_close(&mut world, LATER);
    expect_notices(&world, 2);
}

#[test]
fn a_consumer_whose_interest_is_not_understood_is_not_served_and_does_not_wait() {
    let mut world = two_builds(extend::<INTEREST>);
    let unserved = listen_at_once(&mut world, LATER);
    let served = listen_at_once(&mut world, EARLIER);
    world.command(unserved, Command::SetFilter(Classes::ALL));
    send_one_and_close(&mut world, EARLIER);
    // A change of filter that waited would end in a notice by then.
    world.run_for(seconds(2));
    assert_eq!([unserved, served].map(|consumer| world.consumers[consumer].stats().delivered), [0, 1]);
    expect_notices(&world, 1);
}

#[test]
fn a_running_stream_ends_on_both_nodes_if_a_message_of_its_supplier_is_not_understood() {
    let mut world = two_builds(extend::<DESCRIBE>);
    let consumer = listen_at_once(&mut world, EARLIER);
    let supplier = world.open_supplier(LATER, &SupplierPlan::default());
    world.send(supplier, 1, Event::sized(32));
    world.await_delivery(consumer, 1, millis(100));
    // The first event with an option adds a layout to the stream.
    world.send(supplier, 1, Event { priority: Some(1), ..Event::sized(32) });
    world.run_for(millis(100));
    assert_eq!(world.consumers[consumer].stats().delivered, 1);
    assert_eq!(world.losses(consumer).len(), 1);
    world.supply(supplier, [Step::Close]);
    world.run_until("the close", millis(100), |world| world.nodes[LATER].engine.has_no_send_streams());
    expect_notices(&world, 1);
}

#[test]
fn a_stream_ends_on_both_nodes_if_a_message_of_its_receiver_is_not_understood() {
    let mut world = two_builds(extend::<ATTACHED>);
    let consumer = listen_at_once(&mut world, LATER);
    let supplier = world.open_supplier(EARLIER, &SupplierPlan::default());
    world.run_for(millis(100));
    assert_eq!(world.nodes[LATER].engine.stats().streams_in, 0);
    assert_eq!(world.losses(consumer).len(), 1);
    world.supply(supplier, [Step::Close]);
    world.run_until("the close", millis(100), |world| world.nodes[EARLIER].engine.has_no_send_streams());
    expect_notices(&world, 1);
}

#[test]
fn an_unknown_message_that_must_be_understood_is_reported_and_breaks_nothing_that_it_does_not_name() {
    let mut world = two_builds(|sent| vec![message(UNKNOWN, &[field(3, b"later")]), sent]);
    let consumer = listen_at_once(&mut world, EARLIER);
    send_one_and_close(&mut world, LATER);
    assert_eq!(world.consumers[consumer].stats().delivered, 1);
    expect_notices(&world, 1);
}

/// Two nodes that are about to meet, of which the later one supports one feature and has `required` ones.
fn with_features(seed: u64, has_multicast: bool, required: u64) -> World {
    let mut world = World::new(seed);
    if !has_multicast {
        world.peer = Some(World::host(LATER));
    }
    world.start_node(Machine::default());
    world.nodes[LATER].engine.claim_features(1, required);
    world.start_node(Machine::default());
    world
}

#[test]
fn a_peer_that_supports_more_features_than_it_requires_is_served() {
    let mut world = with_features(1, true, 0);
    let consumer = world.listen(EARLIER, ConsumerPlan::default());
    send_one_and_close(&mut world, LATER);
    assert_eq!(world.consumers[consumer].stats().delivered, 1);
    expect_notices(&world, 0);
}

#[test]
fn nodes_that_differ_in_a_required_feature_say_so_once_and_never_wait_for_each_other() {
    for seed in 0..10 {
        let has_multicast = seed % 2 == 0;
        let mut world = with_features(seed, has_multicast, 1);
        world.network.impairments.loss = 0.1;
        let consumers = [LATER, EARLIER].map(|node| world.listen(node, ConsumerPlan::default()));
        world.run_for(seconds(30));
        world.network.impairments.loss = 0.0;
        listen_at_once(&mut world, EARLIER);
        send_one_and_close(&mut world, LATER);
        assert_eq!(consumers.map(|consumer| world.consumers[consumer].stats().delivered), [1, 0]);
        expect_notices(&world, 1);
    }
}

#[test]
fn nodes_that_differ_in_a_required_feature_forget_each_other_in_silence_and_greet_again_after_it() {
    let mut world = with_features(1, true, 1);
    world.run_for(seconds(1));
    world.pause(LATER, seconds(8));
    world.run_for(seconds(30));
    expect_notices(&world, 2);
}

#[test]
fn an_unknown_extension_makes_only_its_own_event_invalid_and_only_if_it_must_be_understood() {
    for subject in ["a.x", "a.#"] {
        let mut world = World::with_nodes(2);
        let plan = ConsumerPlan { pattern: "a.x", classes: Classes(1), ..ConsumerPlan::default() };
        let consumer = world.listen(EARLIER, plan);
        world.open_supplier(LATER, &SupplierPlan { subject, ..SupplierPlan::default() });
        for unknown_extension in [Some(0x7f), Some(0x80), None, Some(0xff), Some(0x40)] {
            world.send(0, 1, Event { unknown_extension, priority: Some(1), ..Event::default() });
        }
        world.await_delivery(consumer, 5, millis(100));
        assert_eq!(world.consumers[consumer].audit.by_supplier[&0].invalid, [2, 4]);
    }
}

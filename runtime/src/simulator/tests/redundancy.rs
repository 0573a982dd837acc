//! Redundant suppliers, whose events a consumer must get once and in order.

use fastrand::Rng;

use super::*;
use crate::Flow;
use crate::queue::sorter::Load;
use crate::simulator::network::Impairments;

const COPY_NODES: [usize; 2] = [0, 1];
const CONSUMER_NODE: usize = 2;

/// Two copies, and a consumer of their feed.
fn with_feed(seed: u64, copy: SupplierPlan, consumer: ConsumerPlan) -> World {
    let mut world = World::new(seed);
    (0..3).for_each(|_| _ = world.start_node(Machine::default()));
    world.run_for(millis(150));
    world.listen(CONSUMER_NODE, ConsumerPlan { reads_feed: true, ..consumer });
    for node in COPY_NODES {
        world.open_supplier(node, &SupplierPlan { feed: Some("feed"), extended: true, ..copy.clone() });
    }
    world.run_for(millis(20));
    world
}

/// Sends of so many events each, with random rests between them.
fn paced(sends: &[usize], rng: &mut Rng) -> Vec<Step> {
    let longest_rest = rng.u64(1..600);
    let step = |events: &usize| {
        [
            Step::Send(vec![Event::default(); *events]),
            Step::Rest(Duration::from_micros(rng.u64(..longest_rest))),
        ]
    };
    sends.iter().flat_map(step).collect()
}

#[test]
fn a_feed_is_whole_although_datagrams_are_lost_and_one_copy_crashes_pauses_or_starts_late() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let capacity = Load { events: [16, 10_000][rng.usize(..2)], bytes: 1 << 24 };
        let consumer =
            ConsumerPlan { capacity, pace: Duration::from_micros(rng.u64(..200)), ..ConsumerPlan::default() };
        let mut world = with_feed(seed, SupplierPlan::default(), consumer);
        world.hosts_refuse = rng.bool();
        world.network.impairments = Impairments {
            loss: rng.f64() * 0.1,
            duplication: 0.01,
            reordering: 0.02,
            max_reorder_delay: millis(3),
            ..Impairments::default()
        };
        let sends: Vec<_> = (0..200).map(|_| [1, 1, 1, 3][rng.usize(..4)]).collect();
        let events = sends.iter().sum::<usize>() as u64;
        for copy in COPY_NODES {
            world.supply(copy, [Step::Rest(millis(rng.u64(..40)))]);
            world.supply(copy, paced(&sends, rng));
        }

        world.run_for(millis(rng.u64(..80)));
        let victim = rng.usize(..2);
        world.disturb(victim);
        if rng.bool() {
            world.crash(victim)
        } else {
            world.pause(victim, seconds(rng.u64(..8)))
        }
        world.await_delivery(0, events, seconds(20));
        world.run_for(seconds(10));

        let consumer = &world.consumers[0];
        assert_eq!(consumer.feed.delivered, Vec::from_iter(1..=events), "seed {seed}");
        assert_eq!(consumer.feed.lost, [], "seed {seed}");
    }
}

#[test]
fn what_one_copy_can_no_longer_repair_comes_from_the_other() {
    const EVENTS: u64 = 2000;
    let mut copy = SupplierPlan::default();
    copy.pacing.flow = Flow::Unpaced;
    copy.pacing.repair_buffer = 64 * 1024;
    let mut world = with_feed(1, copy, ConsumerPlan::default());
    let hasty = world.suppliers[0].send_stream.id();
    let mut packets = 0;
    world.network.script(move |datagram| {
        let Frame::Data(data, ..) = datagram.frame else { return None };
        packets += u64::from(data.stream == hasty);
        if data.stream == hasty && packets > 10 && data.sequence.0 < 1000 { DROP } else { None }
    });
    let send = |rest| {
        [Step::Send(vec![Event { size: 1000, ..Event::default() }]), Step::Rest(Duration::from_micros(rest))]
    };
    world.supply(0, (0..EVENTS).flat_map(|_| send(50)));
    world.supply(1, (0..EVENTS).flat_map(|_| send(500)));

    world.await_delivery(0, EVENTS, seconds(5));
    let consumer = &world.consumers[0];
    assert_eq!((&consumer.feed.delivered, &consumer.feed.lost[..]), (&Vec::from_iter(1..=EVENTS), &[][..]));
    assert!(world.suppliers[1].stats().sequenced < EVENTS, "the end should come from the first copy");
}

#[test]
fn no_event_is_lost_when_a_member_dies_together_with_the_copy_that_it_took_its_events_from() {
    const EVENTS: u64 = 100;
    let mut world = World::new(1);
    (0..3).for_each(|_| _ = world.start_node(Machine::default()));
    world.run_for(millis(1200));
    let member = ConsumerPlan { reads_feed: true, group: Some("workers"), ..ConsumerPlan::default() };
    world.listen(0, ConsumerPlan { pace: seconds(60), ..member });
    world.listen(CONSUMER_NODE, member);
    for node in COPY_NODES {
        world.open_supplier(
            node,
            &SupplierPlan { feed: Some("feed"), extended: true, ..SupplierPlan::default() },
        );
    }
    world.run_for(millis(50));
    for copy in COPY_NODES {
        world.supply(copy, (0..EVENTS).map(|_| Step::Send(vec![Event::default()])));
        world.run_for(millis(200));
    }
    assert!((world.consumers[1].feed.delivered.len() as u64) < EVENTS - 10);

    world.disturb(0);
    world.crash(0);
    world.run_for(seconds(15));
    // The member that died had not finished with any event.
    let mut handled = world.consumers[1].feed.delivered.clone();
    handled.sort_unstable();
    assert_eq!(handled, Vec::from_iter(1..=EVENTS));
}

#[test]
fn copies_that_open_together_begin_one_run_although_datagrams_are_lost() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new(seed);
        (0..3).for_each(|_| _ = world.start_node(Machine::default()));
        world.run_for(millis(1200));
        world.network.impairments = Impairments { loss: 0.1, ..Impairments::default() };

        // Each node's copy is announced at a step of its own, and opens as soon as it can.
        let starts = [(); 3].map(|()| rng.u32(..20));
        let mut announced = [None; 3];
        let mut runs = Vec::new();
        for step in 0..100_000 {
            for (index, copy) in announced.iter_mut().enumerate() {
                world.with_node(index, |node| {
                    node.run(|engine, now| {
                        if step == starts[index] {
                            *copy = Some(engine.announce_copy("feed".into(), "a".into(), now));
                        } else if let Some(stream) = copy.take_if(|stream| engine.can_choose_run(*stream)) {
                            runs.push(engine.choose_run(stream, now).id);
                        }
                    })
                });
            }
            if runs.len() == 3 {
                break;
            }
            world.run_for(Duration::from_micros(50));
        }
        assert_eq!(runs, [runs[0]; 3], "seed {seed}");
    }
}

#[test]
fn copies_that_began_apart_are_one_feed_once_they_have_met() {
    let mut world = World::new(1);
    world.network.script(|datagram| if datagram.from + datagram.to == 1 { DROP } else { None });
    (0..3).for_each(|_| _ = world.start_node(Machine::default()));
    world.run_for(millis(1200));
    world.listen(CONSUMER_NODE, ConsumerPlan { reads_feed: true, ..ConsumerPlan::default() });
    for node in COPY_NODES {
        world.open_supplier(
            node,
            &SupplierPlan { feed: Some("feed"), extended: true, ..SupplierPlan::default() },
        );
    }
    let send_two_on_each = |world: &mut World| {
        for copy in COPY_NODES {
            world.supply(copy, [(); 2].map(|()| Step::Send(vec![Event::default()])));
            world.run_for(millis(50));
        }
    };
    send_two_on_each(&mut world);
    world.network.heal();
    world.run_for(seconds(10));
    send_two_on_each(&mut world);

    let consumer = &world.consumers[0];
    assert_eq!((&consumer.feed.delivered[..], &consumer.feed.lost[..]), (&[1, 2, 1, 2, 3, 4][..], &[][..]));
}

/// The first copy sends the positions 1 to 3, and the second 4 and 5. Both then close.
fn send_the_tail_only_on_the_second_copy(world: &mut World) {
    for (node, skipped_positions) in COPY_NODES.into_iter().zip([0, 3]) {
        let plan =
            SupplierPlan { feed: Some("feed"), extended: true, skipped_positions, ..SupplierPlan::default() };
        world.open_supplier(node, &plan);
        world.run_for(millis(50));
    }
    for (copy, events) in COPY_NODES.into_iter().zip([3, 2]) {
        world.supply(copy, (0..events).map(|_| Step::Send(vec![Event::default()])).chain([Step::Close]));
    }
    world.run_for(seconds(10));
}

#[test]
fn the_tail_is_reported_as_lost_if_only_a_late_copy_had_it_from_which_nothing_came() {
    for is_offered in [true, false] {
        let mut world = World::new(1);
        world.network.script(move |datagram| {
            let is_between = datagram.from + datagram.to == COPY_NODES[1] + CONSUMER_NODE;
            let is_data = matches!(datagram.frame, Frame::Data(..));
            if is_between && (is_data || !is_offered) { DROP } else { None }
        });
        (0..3).for_each(|_| _ = world.start_node(Machine::default()));
        world.run_for(millis(1200));
        world.listen(CONSUMER_NODE, ConsumerPlan { reads_feed: true, ..ConsumerPlan::default() });
        send_the_tail_only_on_the_second_copy(&mut world);
        world.network.heal();
        world.run_for(seconds(10));

        let feed = &world.consumers[0].feed;
        let lost: Vec<u64> = feed.lost.iter().cloned().flatten().collect();
        assert_eq!((&feed.delivered[..], &lost[..]), (&[1, 2, 3][..], &[4, 5][..]), "offered: {is_offered}");
    }
}

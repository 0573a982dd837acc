//! Where a receiver's part of a stream begins.

use fanfare_multicast::Sequence;

use crate::world::{FULL, JoinOptions, WAITED, World, config, ms};

const FROM_START: JoinOptions = JoinOptions { from_start: true, ..WAITED };

#[test]
fn a_receiver_that_joins_in_mid_record_starts_with_the_next_one() {
    let mut world = World::joined(0, config(), &[JoinOptions { window: 16, ..WAITED }]);
    world.send(100 * FULL);
    world.join(WAITED);
    let start = world.receivers[1].start;
    assert!((1..100).contains(&start.packet.0) && start.sequence == Sequence(2), "{start:?}");
    world.send_many(5, 100);
    world.close_without_loss();
    assert_eq!((world.receivers[0].delivered(), world.receivers[1].delivered()), (6, 5));
}

#[test]
fn receivers_that_join_a_lossy_burst_get_everything_from_their_start() {
    for seed in 0..10 {
        let mut world = World::new(seed, config(), true);
        world.lan.state().faults.loss = 0.1;
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..4 {
            for _ in 0..50 {
                world.send(rng.usize(..4000));
            }
            world.join(WAITED);
        }
        world.close_without_loss();
        let delivered: Vec<_> = world.receivers.iter().map(|node| node.delivered()).collect();
        assert_eq!(delivered, [150, 100, 50, 0]);
    }
}

#[test]
fn an_unsettled_stream_keeps_everything_for_receivers_that_are_owed_its_start() {
    let mut world = World::new(0, config(), false);
    world.send_many(1000, 992);
    world.run_for(ms(20));
    world.join(FROM_START);
    world.run_for(ms(20));
    assert_eq!((world.receivers[0].delivered(), world.sender.retained_bytes()), (1000, 1_000_000));

    world.lan.state().faults.loss = 0.05;
    world.join(FROM_START);
    world.settle();
    world.join(FROM_START);
    world.send(8);
    world.close_without_loss();
    let delivered: Vec<_> = world.receivers.iter().map(|node| node.delivered()).collect();
    assert_eq!((delivered, world.sender.retained_bytes()), (vec![1001, 1001, 1], 0));
}

#[test]
fn an_unsettled_stream_accepts_a_bounded_amount() {
    for (len, records) in [(0, 65_536), (4088, 1024)] {
        let mut world = World::new(0, config(), false);
        assert_eq!((0..100_000).take_while(|_| world.try_send(len)).count(), records);
        world.settle();
        assert!(world.try_send(len));
    }
}

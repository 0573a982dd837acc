//! Slow links set the pace, and one lossy receiver does not.

use std::time::Duration;

use fanfare_multicast::sender::Config;
use fanfare_multicast::{NodeId, Time};

use crate::network::{DATAGRAM, Port, address};
use crate::world::{FULL, JoinOptions, WAITED, World, config, ms};

/// Short, so that the tests need few packets to outlast it.
const STALL_TIMEOUT: Duration = ms(500);

/// A world with `receivers` receivers, of which the first `lossy` lose half of everything.
fn world_with_lossy_receivers(config: Config, receivers: usize, lossy: u16) -> World {
    let world = World::joined(0, config, &vec![WAITED; receivers]);
    let mut rng = fastrand::Rng::with_seed(0);
    world.lan.drop_if(move |to, _| to.port() < lossy && rng.bool());
    world
}

/// Sends packets of one small record, which keeps a test light, at up to 20,000 a second.
fn supply(world: &mut World, duration: Duration) {
    let end = world.time() + duration;
    while world.time() < end {
        world.send(8);
        world.run_for(Duration::from_micros(50));
    }
}

#[test]
fn a_sender_converges_on_the_rate_of_a_slow_link_with_few_repairs() {
    const RATE: u64 = 12_500_000;
    const COUNT: usize = 6000;
    for buffer in [64 << 10, 256 << 10, 1 << 20] {
        let mut world = World::joined(0, config(), &[JoinOptions { window: 2048, ..WAITED }; 2]);
        let ports = [(0, RATE), (1, RATE * 10)];
        world.lan.state().ports = ports.map(|(index, rate)| (address(index), Port::new(rate, buffer))).into();
        // Finding the link's rate overflows its buffer once.
        world.send_many(COUNT, FULL);
        let started = world.time();
        let before = world.sender.counters();
        world.send_many(COUNT, FULL);
        let took = world.time().since(started);
        let after = world.sender.counters();
        world.close_without_loss();
        let packets = after.packets - before.packets;
        let repairs = after.repairs - before.repairs;
        let share = (packets * DATAGRAM as u64) as f64 / took.as_secs_f64() / RATE as f64;
        assert!((0.9..1.1).contains(&share), "{share} of the link with a buffer of {buffer}");
        assert!(repairs < packets / 12, "{repairs} repairs for {packets} with a buffer of {buffer}");
        assert!((1..=2 * world.lan.state().lost).contains(&after.repairs), "{after:?} with {buffer}");
    }
}

#[test]
fn one_of_twenty_that_loses_half_is_named_and_rationed_while_the_others_carry_on() {
    let mut world = world_with_lossy_receivers(
        Config { stall: STALL_TIMEOUT, repair_bytes: 256 << 10, ..config() },
        20,
        1,
    );
    while !world.sender.is_behind(NodeId(0)) {
        assert!(world.time() < Time::ZERO + ms(3000), "{:?}", world.sender.counters());
        supply(&mut world, ms(10));
    }
    let before = world.sender.counters();
    supply(&mut world, ms(500));
    let after = world.sender.counters();
    let packets = after.packets - before.packets;
    let repairs = after.repairs - before.repairs;
    assert!(packets > 9000 && repairs > 0 && repairs <= packets / 2 + 600, "{packets} and {repairs} repairs");
    assert_eq!([world.sender.take_left_behind(), world.sender.take_left_behind()], [Some(NodeId(0)), None]);

    world.lan.heal();
    while world.sender.is_behind(NodeId(0)) {
        assert!(world.time() < Time::ZERO + ms(15_000), "it is never waited for again");
        world.send(8);
        world.run_for(ms(100));
    }
    world.close();
    let lost: u64 = world.gaps(0).iter().map(|(first, last)| last + 1 - first).sum();
    assert_eq!(lost + world.receivers[0].delivered(), world.lengths.len() as u64);
    assert!((1..20).all(|index| world.gaps(index).is_empty()));
}

#[test]
fn receivers_that_lose_half_get_everything_unless_most_others_do_better() {
    for (receivers, lossy) in [(1, 1), (2, 1), (4, 4)] {
        let mut world =
            world_with_lossy_receivers(Config { stall: STALL_TIMEOUT * 2, ..config() }, receivers, lossy);
        supply(&mut world, ms(2000));
        world.close_without_loss();
        let counters = world.sender.counters();
        assert!(counters.repairs > counters.packets / 2 + 3024, "it was within its budget: {counters:?}");
    }
}

#[test]
fn a_lossy_receiver_is_never_left_behind_without_a_stall_timeout() {
    let mut world = world_with_lossy_receivers(Config { stall: Duration::MAX, ..config() }, 3, 1);
    supply(&mut world, ms(1500));
    world.close_without_loss();
    assert!(world.lan.state().lost > 5000);
}

#[test]
fn twenty_receivers_that_each_lose_a_fifth_get_everything() {
    let mut world = World::joined(0, Config { stall: STALL_TIMEOUT, ..config() }, &[WAITED; 20]);
    world.lan.state().faults.loss = 0.2;
    supply(&mut world, ms(700));
    world.close_without_loss();
    assert!(world.sender.counters().repairs > world.sender.counters().packets);
}

//! A rate bounds all data datagrams, holds the appender back, and stalls nobody.

use std::time::Duration;

use fanfare_multicast::sender::{Batch, Config};
use fanfare_multicast::wire::Frame;
use fanfare_multicast::{NodeId, Time};

use crate::network::{DATAGRAM, Departure, address};
use crate::world::{FULL, PASSIVE, STALL_TIMEOUT, WAITED, World, config, ms};

fn paced(rate: u64) -> Config {
    Config { rate: Some(rate), ..config() }
}

/// Checks that no stretch of time carried more than its share, 5 ms more and one datagram. Returns
/// the part of the rate that was used from the first datagram to the last.
fn share_used(world: &World, rate: u64) -> f64 {
    let departures = &world.lan.state().departures;
    let mut excess = 0.0;
    let mut previous = Time::ZERO;
    for Departure { at, bytes } in departures {
        excess = (excess - at.since(previous).as_secs_f64() * rate as f64).max(0.0) + *bytes as f64;
        assert!(excess <= rate as f64 * 0.005 + DATAGRAM as f64 + 1.0, "{excess} bytes ahead at {at:?}");
        previous = *at;
    }
    let total: u64 = departures.iter().map(|departure| departure.bytes).sum();
    total as f64 / previous.since(departures[0].at).as_secs_f64() / rate as f64
}

#[test]
fn a_flood_leaves_at_the_rate_whether_or_not_its_receiver_is_waited_for() {
    for options in [WAITED, PASSIVE] {
        for (rate, count, len) in [(10_000, 2000, 32), (1_000_000, 1000, 1024), (100_000_000, 60, 200_000)] {
            let mut world = World::joined(0, paced(rate), &[options]);
            world.send_many(count, len);
            world.close_without_loss();
            assert!(share_used(&world, rate) > 0.97, "{rate}: {}", share_used(&world, rate));
        }
    }
}

#[test]
fn repairs_count_towards_the_rate() {
    for (seed, options) in [(0, WAITED), (1, PASSIVE)] {
        let mut world = World::joined(seed, paced(1_000_000), &[options; 3]);
        world.lan.state().faults.loss = 0.2;
        world.lan.state().faults.refusal = 0.05;
        world.send_many(1000, FULL);
        world.close_without_loss();
        assert!((400..1000).contains(&world.sender.counters().repairs), "{:?}", world.sender.counters());
        assert!(share_used(&world, 1_000_000) > 0.9);
    }
}

#[test]
fn the_appender_runs_only_a_moment_ahead_of_the_rate() {
    let mut world = World::joined(0, paced(100_000), &[PASSIVE]);
    let accepted = (0..10_000).take_while(|_| world.try_send(92)).count();
    assert!((40..70).contains(&accepted), "{accepted}");
    assert!(world.run_until(World::is_complete) < ms(70));
}

#[test]
fn a_lone_record_within_the_rate_leaves_at_once_and_the_stream_falls_idle() {
    let mut world = World::joined(0, paced(10_000), &[WAITED]);
    for count in 1..=3 {
        world.send(32);
        assert_eq!(world.sender.counters().packets, count);
        world.run_for(ms(50));
        assert_eq!(world.sender.deadline(), Time::NEVER);
    }
}

#[test]
fn a_batch_larger_than_the_backlog_does_not_wait_for_its_delay() {
    let batch = Some(Batch { records: 1000, delay: Duration::from_secs(1) });
    let mut world = World::joined(0, Config { batch, ..paced(100_000) }, &[WAITED]);
    world.send_many(1000, 92);
    world.close_without_loss();
    assert!(share_used(&world, 100_000) > 0.97);
}

#[test]
fn waiting_for_the_rate_is_no_stall_even_for_a_repair() {
    // One datagram takes longer than the stall timeout.
    let mut world = World::joined(0, Config { stall: ms(140), ..paced(10_000) }, &[WAITED; 2]);
    let mut copies = 0;
    world.lan.drop_if(move |to, frame| {
        let is_chosen = to == address(0) && matches!(frame, Frame::Data(data, _) if data.packet.0 % 5 == 1);
        if is_chosen {
            copies += 1;
        }
        is_chosen && copies % 3 != 0
    });
    world.send_many(20, FULL);
    world.close_without_loss();
    assert!(world.sender.counters().repairs >= 8);
}

#[test]
fn a_receiver_that_gets_no_data_is_left_behind_and_then_takes_at_most_half_of_the_rate() {
    let mut world = World::joined(0, paced(100_000), &[WAITED; 2]);
    world.lan.drop_if(|to, frame| to == address(0) && matches!(frame, Frame::Data(..)));
    while !world.sender.is_behind(NodeId(0)) {
        assert!(world.time() < Time::ZERO + STALL_TIMEOUT * 5);
        world.try_send(FULL);
        world.run_for(ms(1));
    }
    let before = world.sender.counters();
    world.send_many(500, FULL);
    let after = world.sender.counters();
    assert!(after.repairs - before.repairs < 600, "{before:?} {after:?}");
    world.lan.heal();
    world.close();
    assert_eq!((world.gaps(0), world.gaps(1)), (vec![], vec![]));
}

#[test]
fn a_stream_without_receivers_is_not_held_to_its_rate() {
    let mut world = World::joined(0, paced(10_000), &[]);
    world.send_many(1000, FULL);
    assert!(world.time() < Time::ZERO + ms(100), "{:?}", world.time());
}

//! Records arrive once, whole and in order.

use std::time::Duration;

use crate::network::Faults;
use crate::world::{FULL, JoinOptions, WAITED, World, config, ms};

/// Sends bursts and lone records of mixed sizes to three receivers.
fn mixed_traffic(seed: u64, faults: Faults) -> World {
    let mut world = World::new(seed, config(), true);
    world.lan.state().faults = faults;
    for _ in 0..3 {
        world.join(WAITED);
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    for _ in 0..3000 {
        let most = if rng.u8(..20) == 0 { 10_000 } else { 200 };
        world.send(rng.usize(..most));
        if rng.u8(..100) == 0 {
            world.run_for(Duration::from_micros(rng.u64(..3000)));
        }
    }
    world.close_without_loss();
    world
}

#[test]
fn a_sound_network_needs_no_repairs() {
    let world = mixed_traffic(0, Faults::default());
    assert_eq!((world.sender.counters().repairs, world.sender.counters().naks), (0, 0));
}

#[test]
fn records_arrive_once_whole_and_in_order_under_loss_duplication_and_reordering() {
    for loss in [0.0, 0.01, 0.05, 0.2] {
        for seed in 0..6 {
            let world = mixed_traffic(
                seed,
                Faults { loss, duplication: 0.02, reordering: 0.01, ..Faults::default() },
            );
            let state = world.lan.state();
            let repairs = world.sender.counters().repairs;
            let lost = state.lost;
            let late = state.reordered;
            assert_eq!(lost > 0, loss > 0.0);
            assert!(late > 0 && world.receivers.iter().all(|node| node.counters.duplicates > 0));
            assert!(repairs <= 2 * (lost + late), "seed {seed}: {repairs} repairs, {lost} lost, {late} late");
        }
    }
}

#[test]
fn what_the_host_refuses_is_sent_later_and_needs_no_repair() {
    let world = mixed_traffic(1, Faults { refusal: 0.3, ..Faults::default() });
    assert!(world.lan.state().refused > 0);
    assert_eq!(world.sender.counters().repairs, 0);
}

#[test]
fn refused_repairs_are_asked_for_again() {
    let world = mixed_traffic(2, Faults { refusal: 0.3, loss: 0.05, ..Faults::default() });
    assert!(world.lan.state().refused > 0 && world.sender.counters().repairs > 0);
}

#[test]
fn a_record_is_split_only_if_it_exceeds_a_datagram() {
    for (len, packets) in [(0, 1), (FULL - 8, 1), (FULL - 1, 1), (FULL, 1), (FULL + 1, 2), (FULL + 8, 2)] {
        let mut world = World::joined(0, config(), &[WAITED]);
        world.send(len);
        world.close_without_loss();
        assert_eq!(world.sender.counters().packets, packets, "{len} bytes");
    }
}

#[test]
fn bursts_of_empty_and_datagram_sized_records_survive_loss() {
    for (count, len) in [(20_000, 0), (300, FULL - 8), (300, FULL), (300, FULL + 8)] {
        let mut world = World::joined(3, config(), &[WAITED; 2]);
        world.lan.state().faults = Faults { loss: 0.1, reordering: 0.1, ..Faults::default() };
        world.send_many(count, len);
        world.close_without_loss();
        assert!(world.lan.state().lost > 0);
    }
}

#[test]
fn ten_megabytes_pass_a_small_socket_buffer_promptly_under_loss() {
    let mut world = World::joined(4, config(), &[JoinOptions { window: 64, ..WAITED }]);
    world.lan.state().faults.loss = 0.01;
    world.send(10_000_001);
    let took = world.run_until(World::is_complete);
    assert!(took < ms(100), "{took:?}");
    world.send(5);
    world.close_without_loss();
    let lost = world.lan.state().lost;
    assert!(lost > 0 && world.sender.counters().repairs <= 2 * lost);
}

#[test]
fn a_record_over_the_receivers_limit_is_an_exact_gap_even_at_the_end() {
    // With a window of one, each packet is acknowledged before a heartbeat is due.
    let mut world = World::joined(0, config(), &[JoinOptions { max_record: 4096, window: 1, ..WAITED }]);
    for len in [10, 5000, 10, 5000] {
        world.send(len);
    }
    world.close();
    assert_eq!(world.gaps(0), [(2, 2), (4, 4)]);
}

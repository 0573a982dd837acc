//! Whom a sender waits for, and for how long.

use fanfare_multicast::sender::Config;
use fanfare_multicast::wire::Frame;
use fanfare_multicast::{NodeId, PacketNumber, Sequence};

use crate::network::{SOURCE, address};
use crate::world::{FULL, JoinOptions, PASSIVE, STALL_TIMEOUT, WAITED, World, config, ms};

fn small_buffer() -> Config {
    Config { repair_bytes: 512 * 1024, ..config() }
}

/// Appends until the stream is full, and returns how many records it took.
fn fill(world: &mut World, len: usize) -> usize {
    (0..10_000).take_while(|_| world.try_send(len)).count()
}

#[test]
fn no_record_is_accepted_beyond_the_smallest_credit() {
    let mut world = World::joined(0, config(), &[JoinOptions { records: 100, ..WAITED }, WAITED]);
    assert_eq!(fill(&mut world, 8), 100);
    world.run_for(ms(500));
    assert_eq!((world.receivers[0].delivered(), fill(&mut world, 8)), (100, 0));

    world.lan.drop_if(|_, _| true);
    world.grant(0, Sequence(151));
    world.lan.heal();
    assert!(world.run_until(|world| world.sender.is_open()) < ms(101), "a lost grant is asked for again");
    assert_eq!(fill(&mut world, 8), 50);
    world.close_without_loss();
}

#[test]
fn byte_credit_admits_the_record_that_starts_within_it() {
    for (len, records) in [(992, 10), (100_000, 1)] {
        let mut world = World::joined(0, config(), &[JoinOptions { bytes: 10_000, ..WAITED }]);
        world.lan.drop_if(|to, _| to == SOURCE);
        assert_eq!(fill(&mut world, len), records);
        world.lan.heal();
        world.send_many(20, len);
        world.close_without_loss();
    }
}

#[test]
fn no_more_is_on_its_way_than_the_smallest_socket_buffer_holds() {
    let mut world = World::joined(0, config(), &[JoinOptions { window: 10, ..WAITED }, WAITED]);
    for round in 1..=3 {
        world.lan.drop_if(|to, _| to == address(0));
        world.send(500 * FULL);
        world.run_for(ms(50));
        let heard = world.receivers[0].chunks.last().map_or(0, |chunk| chunk.packet.0 + 1);
        assert_eq!(world.sender.counters().packets, heard + 10, "round {round}");
        world.lan.heal();
        world.run_until(World::is_complete);
    }
    world.close_without_loss();
}

#[test]
fn a_backed_up_receiver_gets_no_more_than_its_span() {
    let mut world = World::joined(0, config(), &[JoinOptions { span: 50, ..WAITED }]);
    world.receivers[0].room.backed_up = Some(PacketNumber::FIRST);
    world.send_many(100, FULL);
    world.run_for(ms(500));
    assert_eq!(world.sender.counters().packets, 50);
    world.receivers[0].room.backed_up = None;
    world.close_without_loss();
    assert_eq!(world.receivers[0].counters.overruns, 0);
}

#[test]
fn a_stalled_receiver_is_left_behind_gets_an_exact_gap_and_counts_again() {
    let mut world = World::joined(0, small_buffer(), &[WAITED; 2]);
    world.send_many(10, FULL);
    world.run_for(ms(20));
    world.lan.drop_if(|to, _| to == address(0));
    let started = world.time();
    world.send_many(2000, FULL);
    assert!((STALL_TIMEOUT..STALL_TIMEOUT + ms(200)).contains(&world.time().since(started)));
    assert_eq!([world.sender.take_left_behind(), world.sender.take_left_behind()], [Some(NodeId(0)), None]);
    world.run_for(ms(20));
    assert!(world.sender.is_behind(NodeId(0)) && world.sender.retained_bytes() <= 512 * 1024);

    world.lan.heal();
    world.run_for(ms(500));
    assert!(world.is_complete() && !world.sender.is_behind(NodeId(0)));
    let gaps = world.gaps(0);
    assert!(matches!(gaps[..], [(11, last)] if (1600..1700).contains(&last)), "{gaps:?}");

    world.lan.drop_if(|to, _| to == address(0));
    assert!(fill(&mut world, FULL) < 500, "it is not waited for again");
    world.lan.heal();
    world.close();
    assert_eq!((world.gaps(0), world.gaps(1)), (gaps, vec![]));
}

#[test]
fn a_passive_receiver_is_never_waited_for() {
    let mut world = World::joined(0, small_buffer(), &[WAITED]);
    world.lan.drop_if(|to, _| to == address(1));
    world.join(JoinOptions { records: 0, window: 1, ..PASSIVE });
    assert!(world.sender.is_open());
    world.send_many(2000, FULL);
    assert!(world.time().since(Default::default()) < ms(20));
    world.run_for(STALL_TIMEOUT * 2);
    assert_eq!(world.sender.take_left_behind(), None);
    world.lan.heal();
    world.close();
    assert_eq!(world.gaps(0), []);
    assert!(matches!(world.gaps(1)[..], [(1, _)]));
}

#[test]
fn a_receiver_that_is_overtaken_again_and_again_accounts_for_every_record() {
    for seed in 0..30 {
        let config = Config { repair_bytes: 64 * 1024, ..config() };
        let mut world = World::joined(seed, config, &[JoinOptions { span: 8, window: 4, ..PASSIVE }]);
        world.lan.state().faults.loss = 0.2;
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..200 {
            world.send(rng.usize(..5000));
        }
        world.close();
        let lost: u64 = world.gaps(0).iter().map(|(first, last)| last + 1 - first).sum();
        assert!(lost > 0, "seed {seed}");
        assert_eq!(lost + world.receivers[0].delivered(), 200, "seed {seed}");
    }
}

#[test]
fn a_steady_trickle_is_no_stall() {
    let mut world = World::joined(0, config(), &[JoinOptions { window: 4096, ..WAITED }]);
    // The window grows until a quarter of it outlasts the stall timeout at the rate that follows.
    world.send_many(10_000, FULL);
    for _ in 0..3000 {
        world.send(8);
        world.run_for(ms(3));
    }
    world.close_without_loss();
}

#[test]
fn idle_time_after_a_lost_first_status_is_no_stall() {
    let mut world = World::new(0, config(), true);
    world.lan.drop_if(|_, frame| matches!(frame, Frame::Status(..)));
    world.join(WAITED);
    world.run_for(STALL_TIMEOUT * 2);
    world.lan.heal();
    world.send(8);
    world.run_for(ms(10));
    world.close_without_loss();
}

#[test]
fn time_as_a_passive_receiver_is_no_stall() {
    let mut world = World::joined(0, config(), &[PASSIVE]);
    world.lan.drop_if(|_, _| true);
    world.send(8);
    world.run_for(STALL_TIMEOUT * 2);
    world.lan.heal();
    world.sender.set_waited(NodeId(0), true);
    world.close_without_loss();
}

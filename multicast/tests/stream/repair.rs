//! Lost packets are noticed soon and repaired sparingly.

use fanfare_multicast::wire::Frame;

use crate::network::address;
use crate::world::{FULL, JoinOptions, WAITED, World, config, ms};

/// Drops the first `copies` copies of a packet.
fn lose(world: &World, packet: u64, mut copies: u32) {
    world.lan.drop_if(move |_, frame| {
        let drops = copies > 0 && matches!(frame, Frame::Data(data, _) if data.packet.0 == packet);
        if drops {
            copies -= 1;
        }
        drops
    });
}

#[test]
fn a_lost_tail_and_a_lost_heartbeat_are_repaired_soon_also_after_a_long_idle_time() {
    let mut world = World::joined(0, config(), &[WAITED]);
    for round in 1..=3 {
        let mut seen = 0;
        world.lan.drop_if(move |_, _| {
            seen += 1;
            seen <= 2
        });
        world.send(32);
        assert!(world.run_until(World::is_complete) < ms(2));
        assert_eq!((world.lan.state().lost, world.sender.counters().repairs), (round, round));
        world.run_for(ms(3_600_000));
    }
    world.close_without_loss();
}

#[test]
fn twenty_receivers_that_miss_one_packet_draw_about_one_repair() {
    let mut world = World::joined(0, config(), &[WAITED; 20]);
    lose(&world, 5, 20);
    world.send_many(30, FULL);
    world.close_without_loss();
    assert_eq!(world.lan.state().lost, 20);
    assert!((1..=2).contains(&world.sender.counters().repairs), "{:?}", world.sender.counters());
}

#[test]
fn a_close_repairs_until_the_last_packet_arrives() {
    let mut world = World::joined(0, config(), &[WAITED]);
    lose(&world, 0, 6);
    world.send(32);
    world.close_without_loss();
    assert_eq!(world.sender.counters().repairs, 6);
    assert!(!world.try_send(32), "a finished stream took a record");
}

#[test]
fn a_receiver_with_no_share_of_the_socket_buffer_still_gets_repairs() {
    let mut world = World::joined(0, config(), &[JoinOptions { window: 0, ..WAITED }]);
    lose(&world, 1, 1);
    world.send_many(5, FULL);
    world.close_without_loss();
    assert_eq!(world.sender.counters().repairs, 1);
}

#[test]
fn requests_back_off_while_data_never_arrives() {
    let mut world = World::joined(0, config(), &[WAITED]);
    world.lan.drop_if(|_, frame| matches!(frame, Frame::Data(..)));
    world.send_many(20, FULL);
    world.run_for(ms(10_000));
    assert!((10..150).contains(&world.receivers[0].counters.naks), "{:?}", world.receivers[0].counters);
    world.lan.heal();
    assert!(world.run_until(World::is_complete) < ms(250));
    assert_eq!(world.gaps(0), []);
}

#[test]
fn a_receiver_that_loses_half_of_everything_draws_repairs_in_proportion() {
    let mut world = World::joined(0, config(), &[WAITED; 4]);
    let mut rng = fastrand::Rng::with_seed(0);
    world.lan.drop_if(move |to, _| to == address(0) && rng.bool());
    world.send_many(1000, FULL);
    world.close_without_loss();
    let lost = world.lan.state().lost;
    assert!(lost > 400 && world.sender.counters().repairs <= 2 * lost);
}

#[test]
fn giving_up_hands_on_what_arrived_and_counts_all_else_that_was_heard_of() {
    let mut world = World::joined(0, config(), &[WAITED]);
    world.lan.drop_if(|_, frame| matches!(frame, Frame::Data(data, _) if [1, 3, 4].contains(&data.packet.0)));
    for _ in 0..5 {
        world.send(32);
        world.run_for(ms(1));
    }
    world.receivers[0].give_up();
    assert_eq!(world.gaps(0), [(2, 2), (4, 5)]);
    assert_eq!(world.receivers[0].receiver.buffered(), 0);
}

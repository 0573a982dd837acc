//! Particular datagrams that are lost, repeated or late.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use fanfare_multicast::record;
use fanfare_multicast::wire::{Frame, PACKET_OVERHEAD};

use super::*;
use crate::Flow;
use crate::config::Pacing;
use crate::simulator::review::review;
use crate::simulator::{RngExt, micros};
use crate::supplier::Unfinished;

/// Drops the first `copies` of the packet that ends with event `last`, and the heartbeat after the first.
fn drop_tail(world: &mut World, last: u64, mut copies: u32) {
    let mut heartbeat = None;
    world.network.script(move |datagram| match datagram.frame {
        Frame::Data(data, _) if data.sequence.0 + u64::from(data.layout.count) > last && copies > 0 => {
            copies -= 1;
            heartbeat.get_or_insert(true);
            DROP
        }
        Frame::Heartbeat(_) if heartbeat == Some(true) => {
            heartbeat = Some(false);
            DROP
        }
        _ => None,
    });
}

#[test]
fn a_lost_tail_and_a_lost_heartbeat_cost_milliseconds_also_after_a_long_idle_time() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    let mut sent = 0;
    for (idle, burst) in [(millis(0), 300), (millis(50), 1), (seconds(600), 300), (seconds(600), 1)] {
        world.run_for(idle);
        sent += burst;
        let dropped = world.network.dropped;
        drop_tail(&mut world, sent, 1);
        world.send(0, burst as usize, Event::sized(100));
        world.await_delivery(0, sent, millis(10));
        assert_eq!(world.network.dropped, dropped + 2);
    }
    review(&world);
}

#[test]
fn a_close_repairs_a_lost_last_datagram_until_it_is_acknowledged() {
    // Dropping a supplier and then its node closes it too.
    for shuts_down in [false, true] {
        let mut world = World::fanning_out(1, &SupplierPlan::default());
        drop_tail(&mut world, 3, 8);
        world.send(0, 3, Event::sized(1000));
        if shuts_down {
            world.shut_down(0)
        } else {
            world.supply(0, [Step::Close])
        }
        world.run_until("the close", millis(500), |world| world.suppliers[0].close_result.is_some());
        let report = world.suppliers[0].close_result.clone().unwrap().unwrap();
        assert_eq!((report.consumers, world.delivered(0, 0)), (1, vec![1, 2, 3]));
        assert!(report.stats.repairs >= 8);
        review(&world);
    }
}

#[test]
fn a_close_whose_last_datagram_never_arrives_names_the_consumer_at_its_deadline() {
    let pacing = Pacing { close_timeout: seconds(1), ..SupplierPlan::default().pacing };
    let mut world = World::fanning_out(1, &SupplierPlan { pacing, ..SupplierPlan::default() });
    drop_tail(&mut world, 2, u32::MAX);
    world.send(0, 2, Event::sized(1000));
    world.supply(0, [Step::Close]);
    let took = world.run_until("the close", millis(1001), |world| world.suppliers[0].close_result.is_some());
    assert!(took >= seconds(1), "{took:?}");
    let error = world.suppliers[0].close_result.clone().unwrap().unwrap_err();
    assert_eq!(error.unfinished(), [(world.consumers[0].queue.id, Unfinished::Unacknowledged)]);
    world.run_for(millis(1));
    assert_eq!((world.delivered(0, 0), world.losses(0)), (vec![1], vec![(2, 3)]));
    review(&world);
}

#[test]
fn twenty_consumers_that_miss_the_same_datagram_draw_about_one_repair() {
    let mut world = World::fanning_out(20, &SupplierPlan::default());
    let mut seen = BTreeSet::new();
    world.network.script(move |datagram| match datagram.frame {
        Frame::Data(data, _) if data.packet.0 % 10 == 5 && seen.insert((datagram.to, data.packet)) => DROP,
        _ => None,
    });
    for round in 1..=10 {
        world.send(0, 10, Event::sized(1300));
        for consumer in 0..20 {
            world.await_delivery(consumer, round * 10, millis(10));
        }
    }
    let stats = world.suppliers[0].stats();
    assert_eq!(world.network.dropped, 200);
    assert!(stats.naks >= 100 && (10..=15).contains(&stats.repairs), "{stats:?}");
    review(&world);
}

#[test]
fn events_around_the_size_of_a_datagram_arrive_whole_from_reordered_and_repeated_fragments() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    let room = world.nodes[0].host.datagram - PACKET_OVERHEAD - record::HEADER;
    let mut random = fastrand::Rng::with_seed(1);
    world.network.script(move |datagram| {
        let copies = (0..random.usize(1..4)).map(|_| random.up_to(micros(500)));
        matches!(datagram.frame, Frame::Data(..)).then(|| copies.collect())
    });
    for (sent, (size, datagrams)) in (1..).zip([(room - 1, 1), (room, 1), (room + 1, 2)]) {
        let before = world.suppliers[0].stats().datagrams;
        world.send(0, 1, Event::sized(size));
        world.await_delivery(0, sent, millis(10));
        assert_eq!(world.suppliers[0].journal.get(sent).payload.len(), size);
        assert_eq!(world.suppliers[0].stats().datagrams - before, datagrams);
        world.run_for(millis(10));
    }
    let sizes = [room - 1, room, room + 1, 10 * room].into_iter().cycle().take(200);
    world.supply(0, sizes.map(|size| Step::Send(vec![Event::sized(size)])));
    world.await_delivery(0, 203, seconds(1));
    let stats = world.nodes[1].engine.stats();
    assert!(stats.duplicates > 0 && stats.repaired > 0, "{stats:?}");
    review(&world);
}

/// A stream with a small repair buffer, and whose packet `lost_packet` never arrives.
fn losing_for_good(lost_packet: u64) -> World {
    let pacing = Pacing { flow: Flow::Unpaced, repair_buffer: 64 * 1024, ..SupplierPlan::default().pacing };
    let mut world =
        World::fanning_out(1, &SupplierPlan { pacing, extended: true, ..SupplierPlan::default() });
    world.network.script(move |datagram| match datagram.frame {
        Frame::Data(data, _) if data.packet.0 == lost_packet => DROP,
        _ => None,
    });
    world
}

fn wrap_the_repair_buffer(world: &mut World) {
    world.supply(0, (0..100).flat_map(|_| [Step::Rest(millis(1)), Step::Send(vec![Event::sized(1000)])]));
    world.run_for(millis(500));
}

#[test]
fn an_event_with_any_fragment_lost_for_good_is_reported_and_never_delivered() {
    for lost_packet in 0..3 {
        let mut world = losing_for_good(lost_packet);
        world.send(0, 1, Event::sized(3500));
        wrap_the_repair_buffer(&mut world);
        assert_eq!((world.losses(0), world.delivered(0, 0)), (vec![(1, 2)], (2..=101).collect()));
        review(&world);
    }
}

#[test]
fn the_rest_of_an_atomic_sequence_is_lost_too_when_it_comes_after_the_report_of_its_start() {
    let mut world = losing_for_good(0);
    // The second half of the sequence is late, so the first half is reported by itself.
    let late = Rc::new(Cell::new(true));
    let is_late = Rc::clone(&late);
    world.network.script(move |datagram| match datagram.frame {
        Frame::Data(data, _) if data.packet.0 == 0 || (data.packet.0 >= 30 && is_late.get()) => DROP,
        _ => None,
    });
    world.supply(0, [Step::Send(vec![Event::sized(1300); 60])]);
    world.run_for(millis(50));
    let reported = world.consumers[0].stats().lost;
    assert!((1..60).contains(&reported), "{reported}");
    late.set(false);
    wrap_the_repair_buffer(&mut world);
    let stats = world.consumers[0].stats();
    assert_eq!((stats.lost, stats.filtered, stats.delivered), (60, 0, 100));
    review(&world);
}

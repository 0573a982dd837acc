//! Many streams of one node: their datagrams, their window and their multicast groups.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fanfare_multicast::wire::{Encoded, Source};

use super::*;
use crate::engine::raw_message::{field, message};
use crate::queue::sorter::Load;
use crate::simulator::consumer::Command;
use crate::simulator::heap::retained_heap;
use crate::simulator::later_build::unknown_frame;
use crate::simulator::micros;
use crate::simulator::network::{Impairments, InFlight};
use crate::simulator::review::review;
use crate::{Notice, Suspend};

const MOVE: u64 = 39;
const JOINED: u64 = 40;
const MOVED: u64 = 41;

impl World {
    /// Opens `count` suppliers on node 0, and waits until they are under way.
    fn open_suppliers(&mut self, count: usize) {
        for _ in 0..count {
            self.open_supplier(0, &SupplierPlan::default());
        }
        self.run_for(millis(100));
    }

    /// Counts from now on the frames for which `is_counted` holds, and delays their datagrams by `delay`.
    fn count_frames(
        &mut self,
        delay: Option<Duration>,
        is_counted: impl Fn(&InFlight<'_>) -> bool + 'static,
    ) -> Rc<Cell<u64>> {
        let count = Rc::new(Cell::new(0));
        let counter = Rc::clone(&count);
        self.network.script(move |in_flight| {
            if !is_counted(in_flight) {
                return None;
            }
            counter.set(counter.get() + 1);
            delay.map(|delay| vec![delay])
        });
        count
    }

    /// Has supplier 0 send 800 events over two seconds, which makes its stream heavy.
    fn send_heavily(&mut self) {
        for _ in 0..200 {
            self.send(0, 4, Event::sized(1300));
            self.run_for(millis(10));
        }
    }
}

#[test]
fn the_frames_of_many_streams_share_datagrams() {
    let mut world = World::with_nodes(2);
    let consumer = world.listen(1, ConsumerPlan::default());
    world.open_suppliers(100);
    let frames = world.count_frames(None, |sent| sent.to == 1 && matches!(sent.frame, Frame::Data(..)));
    let before = [0, 1].map(|node| world.nodes[node].sent);
    for supplier in (0..100).cycle().take(300) {
        world.send(supplier, 1, Event::sized(32));
    }
    world.await_delivery(consumer, 300, millis(10));
    assert!(frames.get() >= 100);
    for node in [0, 1] {
        let datagrams = world.nodes[node].sent - before[node];
        assert!(datagrams < 40, "node {node} sends {datagrams} datagrams for 100 streams");
    }
    review(&world);
}

#[test]
fn many_streams_to_one_node_keep_within_one_window_and_each_gets_its_turn() {
    const STREAMS: usize = 30;
    const EVENTS: usize = 150;
    let mut world = World::with_nodes(1);
    let node = world.start_node(Machine { socket_buffer: 208 << 10, ..Machine::default() });
    let consumer = world.listen(node, ConsumerPlan::default());
    world.open_suppliers(STREAMS);
    // While the node does not read, all that is sent to it must fit its socket.
    world.pause(node, millis(5));
    for supplier in 0..STREAMS {
        world.send(supplier, EVENTS, Event::sized(1300));
    }
    let half = (STREAMS * EVENTS / 2) as u64;
    world.run_until("half", seconds(1), |world| world.consumers[consumer].stats().delivered >= half);
    for supplier in 0..STREAMS {
        let delivered = world.delivered(consumer, supplier).len();
        assert!(delivered >= EVENTS / 15, "stream {supplier} has had only {delivered} events through");
    }
    world.await_delivery(consumer, 2 * half, seconds(1));
    assert_eq!(world.network.dropped, 0);
    review(&world);
}

#[test]
fn a_node_is_not_left_behind_while_it_works_through_the_offers_of_other_streams() {
    const STREAMS: usize = 3000;
    let mut world = World::with_nodes(2);
    let consumer = world.listen(1, ConsumerPlan::default());
    // The link carries a few hundred offers in each round trip.
    world.network.ports[1].impairments = Some(Impairments { delay: millis(40), ..Impairments::default() });
    let mut plan = SupplierPlan::default();
    plan.pacing.stall_timeout = millis(400);
    for _ in 0..STREAMS {
        let supplier = world.open_supplier(0, &plan);
        world.send(supplier, 1, Event::sized(32));
    }
    let took = world.run_until("the delivery", seconds(20), |world| {
        world.consumers[consumer].stats().delivered == STREAMS as u64
    });
    assert!(took > plan.pacing.stall_timeout, "the offers took only {took:?}");
    assert_eq!(world.suppliers.iter().map(|supplier| supplier.stats().left_behind).sum::<u64>(), 0);
}

#[test]
fn the_mtu_is_blamed_for_a_stuck_stream_only_while_no_full_datagram_comes_from_its_node() {
    let mut world = World::with_nodes(2);
    world.listen(1, ConsumerPlan::default());
    world.open_suppliers(2);
    let stuck = world.suppliers[0].send_stream.id();
    world.network.script(move |sent| match sent.frame {
        Frame::Data(data, ..) if data.stream == stuck => DROP,
        _ => None,
    });
    let is_blamed = |world: &World| {
        world.nodes[1].notices.iter().any(|notice| matches!(notice, Notice::LargeDatagramsBlocked { .. }))
    };
    world.send(0, 1, Event::sized(1300));
    for _ in 0..20 {
        world.run_for(millis(100));
        world.send(1, 1, Event::sized(5000));
    }
    assert!(!is_blamed(&world));
    world.run_until("the notice", seconds(2), is_blamed);
}

#[test]
fn a_stream_to_two_nodes_is_not_starved_by_streams_that_fill_the_path_to_each() {
    let mut world = World::with_nodes(1);
    for (subject, delay) in [("a.x", 700), ("a.y", 1100)] {
        let node = world.start_node(Machine { socket_buffer: 208 << 10, ..Machine::default() });
        // With equal delays both statuses would come together, and make room on both paths at once.
        world.network.ports[node].impairments =
            Some(Impairments { delay: micros(delay), ..Impairments::default() });
        for pattern in [subject, "b.x"] {
            world.listen(node, ConsumerPlan { pattern, ..ConsumerPlan::default() });
        }
        world.open_supplier(0, &SupplierPlan { subject, ..SupplierPlan::default() });
    }
    let shared = world.open_supplier(0, &SupplierPlan { subject: "b.x", ..SupplierPlan::default() });
    world.run_for(millis(100));
    for supplier in [0, 1] {
        world.send(supplier, 5000, Event::sized(1300));
    }
    world.send(shared, 100, Event::sized(1300));
    world.await_delivery(1, 100, seconds(1));
    let flooded = world.consumers[0].stats().delivered;
    assert!(flooded < 2000, "{flooded} events of another stream have gone first");
}

#[test]
fn light_traffic_on_many_streams_draws_fewer_statuses_than_it_has_events() {
    const STREAMS: usize = 500;
    const EVENTS: u64 = 10_000;
    let mut world = World::with_nodes(2);
    let consumer = world.listen(1, ConsumerPlan::default());
    world.open_suppliers(STREAMS);
    let control =
        world.count_frames(None, |sent| matches!(sent.frame, Frame::Status(..) | Frame::Heartbeat(_)));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..EVENTS {
        world.send(random.usize(..STREAMS), 1, Event::sized(32));
        world.run_for(micros(10));
    }
    world.await_delivery(consumer, EVENTS, millis(1));
    assert!(control.get() < EVENTS * 2 / 3, "{} statuses and heartbeats", control.get());
}

#[test]
fn a_backlog_of_one_light_stream_does_not_keep_the_reads_of_all_others_alive() {
    const ROUNDS: u64 = 300;
    let mut world = World::with_nodes(2);
    let capacity = Load { events: 1000, bytes: 256 << 10 };
    let slow = world.listen(1, ConsumerPlan { pattern: "a.y", capacity, ..ConsumerPlan::default() });
    world.listen(1, ConsumerPlan { pattern: "a.x", ..ConsumerPlan::default() });
    world.open_suppliers(40);
    let light = world.open_supplier(0, &SupplierPlan { subject: "a.y", ..SupplierPlan::default() });
    world.command(slow, Command::Suspend(Some(Suspend::Keep)));
    world.run_for(millis(20));
    for _ in 0..ROUNDS {
        for supplier in (0..20).chain([light]).chain(20..40) {
            world.send(supplier, 1, Event::sized(32));
        }
        world.run_for(millis(1));
    }
    assert_eq!(world.consumers[slow].stats().queued, ROUNDS);
    let queue = Arc::clone(&world.consumers[slow].queue);
    drop(world);
    let held = retained_heap(queue) as u64;
    assert!(held < capacity.bytes, "the queue keeps {held} bytes alive");
}

#[test]
fn packets_that_the_host_has_refused_leave_soon_although_heartbeats_are_rare() {
    const STREAMS: usize = 500;
    let mut world = World::with_nodes(2);
    let consumer = world.listen(1, ConsumerPlan::default());
    world.open_suppliers(STREAMS);
    for supplier in (0..STREAMS).chain(0..STREAMS) {
        world.send(supplier, 1, Event::sized(32));
    }
    world.await_delivery(consumer, 2 * STREAMS as u64, millis(10));
    world.run_for(millis(2));
    for supplier in 0..10 {
        world.send(supplier, 1, Event::sized(32));
    }
    world.nodes[0].outbox.refusals.store(8, Relaxed);
    world.await_delivery(consumer, 2 * STREAMS as u64 + 10, millis(2));
}

#[test]
fn a_goodbye_survives_the_loss_of_one_datagram_without_multicast() {
    let mut world = World::new(1);
    world.peer = Some(World::host(0));
    for _ in 0..2 {
        world.start_node(Machine::default());
    }
    world.run_for(seconds(1));
    let mut has_dropped = false;
    world.network.script(move |sent| {
        let is_first_bye = matches!(sent.frame, Frame::Bye(_)) && !std::mem::replace(&mut has_dropped, true);
        if is_first_bye { DROP } else { None }
    });
    world.shut_down(1);
    world.run_until("the goodbye", millis(100), |world| world.nodes[0].engine.stats().peers == 0);
}

#[test]
fn a_move_loses_nothing_and_leaves_its_groups_whichever_of_its_messages_is_late() {
    // A move waits out the shorter delay, and goes ahead during the longer one.
    for (late, delay) in [MOVE, JOINED, MOVED].into_iter().flat_map(|late| [(late, 100), (late, 700)]) {
        let mut world = World::fanning_out(2, &SupplierPlan::default());
        let start = message(late, &[field(1, &world.suppliers[0].send_stream.id().0.to_le_bytes())]);
        let delayed = world.count_frames(Some(millis(delay)), move |sent| match sent.frame {
            Frame::Link(segment) if sent.from == 1 || sent.to == 1 => {
                segment.bytes.windows(start.len()).any(|bytes| bytes == start)
            }
            _ => false,
        });
        world.send_heavily();
        world.run_for(seconds(1));
        assert!(delayed.get() > 0 && world.nodes[0].has_moved_a_stream(), "message {late}");
        for consumer in [0, 1] {
            assert_eq!(world.consumers[consumer].stats().delivered, 800, "message {late}");
            assert_eq!(world.nodes[consumer + 1].stream_multicast_groups(), 1, "message {late}");
        }
        world.supply(0, [Step::Close]);
        world.run_for(seconds(1));
        assert!(world.nodes.iter().all(|node| node.stream_multicast_groups() == 0), "message {late}");
        review(&world);
    }
}

#[test]
fn a_heavy_stream_does_not_reach_a_node_that_takes_only_a_light_one_of_the_same_node() {
    let mut world = World::with_nodes(3);
    for (node, subject) in [(1, "a.x"), (2, "a.y")] {
        world.listen(node, ConsumerPlan { pattern: subject, ..ConsumerPlan::default() });
        world.open_supplier(0, &SupplierPlan { subject, ..SupplierPlan::default() });
    }
    world.send_heavily();
    let packets = world.count_frames(None, |sent| sent.to == 2 && matches!(sent.frame, Frame::Data(..)));
    world.send(1, 1, Event::default());
    world.send_heavily();
    assert_eq!([0, 1].map(|consumer| world.consumers[consumer].stats().delivered), [1600, 1]);
    assert_eq!(packets.get(), 1);
}

#[test]
fn an_unknown_frame_that_must_be_understood_drops_only_the_rest_of_its_datagram() {
    let may_skip = unknown_frame(0x7f);
    let must_understand = unknown_frame(0x80);
    let bye = Encoded::bye();
    // Each case has its datagrams, and then how many peers are left and how many datagrams count as unknown.
    type Frames<'a> = &'a [&'a [u8]];
    let cases: [(&[Frames<'_>], u64, u64); 4] = [
        (&[&[&may_skip, &bye]], 0, 0),
        (&[&[&must_understand, &bye]], 1, 1),
        (&[&[&bye, &must_understand]], 0, 1),
        (&[&[&must_understand, &bye], &[&may_skip, &bye]], 0, 1),
    ];
    for (datagrams, peers, unknown) in cases {
        let mut world = World::with_nodes(2);
        world.crash(0);
        let source = Source { domain: world.network.domain, node: world.nodes[0].engine.id() };
        for frames in datagrams {
            world.inject(1, world.nodes[0].host.address, &source.datagram(frames));
        }
        world.run_for(millis(50));
        let stats = world.nodes[1].engine.stats();
        assert_eq!((stats.peers, stats.unknown), (peers, unknown), "{datagrams:?}");
    }
}

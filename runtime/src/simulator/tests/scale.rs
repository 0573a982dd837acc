//! Many suppliers, and many nodes.

use super::*;

/// The bytes that the two nodes hold after `count` suppliers have each sent one event and gone.
fn heap_after(count: u64) -> Vec<usize> {
    let mut world = World::with_nodes(2);
    let consumer = world.listen(1, ConsumerPlan::default());
    // A second copy of everything arrives long after its stream has ended.
    world.network.script(|_| Some(vec![Duration::ZERO, seconds(6)]));
    for sent in 1..=count {
        let supplier = world.open_supplier(0, &SupplierPlan::default());
        world.supply(supplier, [Step::Send(vec![Event::default()]), Step::Close]);
        world.await_delivery(consumer, sent, millis(20));
    }
    // A supplier that stays keeps the node in the multicast group, so that the late packets reach it.
    world.open_supplier(0, &SupplierPlan::default());
    world.run_for(seconds(10));
    let stats = world.nodes[1].engine.stats();
    let supplying = world.nodes[0].engine.stats();
    assert!(stats.unwanted >= count && stats.streams_in == 1 && supplying.streams_out == 1, "{stats:?}");
    assert!(
        world.suppliers[..count as usize].iter().all(|supplier| matches!(supplier.close_result, Some(Ok(_))))
    );
    world.consumers.clear();
    world.suppliers.clear();
    world.nodes.drain(..).map(|node| node.retained_heap()).collect()
}

#[test]
fn ten_thousand_short_lived_suppliers_and_their_late_packets_leave_memory_flat() {
    // A node remembers the latest 4,096 streams that have ended.
    for (few, many) in heap_after(5000).into_iter().zip(heap_after(10_000)) {
        assert!(many <= few + 8 * 1024, "a node grew from {few} to {many} bytes");
    }
}

/// The most datagrams that one of the first `nodes` sends during `work`.
fn busiest(world: &mut World, nodes: usize, work: impl FnOnce(&mut World)) -> u64 {
    for node in &mut world.nodes {
        node.sent = 0;
    }
    work(world);
    world.nodes[..nodes].iter().map(|node| node.sent).max().unwrap()
}

#[test]
fn discovery_traffic_stays_bounded_when_two_hundred_nodes_start_together_and_one_more_joins() {
    let mut world = World::new(1);
    let start = |world: &mut World, count| {
        for _ in 0..count {
            let node = world.start_node(Machine::default());
            world.open_consumer(node, ConsumerPlan::default());
        }
        world.run_for(millis(200));
        let others = world.nodes.len() as u64 - 1;
        assert!(
            world.nodes.iter().all(|node| node.engine.is_settled() && node.engine.stats().peers == others)
        );
    };
    let together = busiest(&mut world, 200, |world| start(world, 200));
    assert!(together <= 6 * 200, "{together} datagrams to start");
    let for_one_more = busiest(&mut world, 200, |world| start(world, 1));
    assert!(for_one_more <= 6, "{for_one_more} datagrams for one more node");
    assert!(world.nodes[200].sent <= 6 * 200, "{} datagrams to join", world.nodes[200].sent);
    let idle = busiest(&mut world, 201, |world| world.run_for(seconds(3)));
    assert!(idle <= 4, "{idle} datagrams in three idle seconds");
    assert_eq!(world.network.dropped, 0);
}

//! Paths that are slow, reorder datagrams or carry only small ones.

use super::*;
use crate::Notice;
use crate::simulator::micros;
use crate::simulator::network::{Bottleneck, Impairments};
use crate::simulator::review::review;

#[test]
fn a_path_that_drops_full_datagrams_needs_no_setting_and_is_used_in_full_again_once_mended() {
    let mut world = World::fanning_out(2, &SupplierPlan::default());
    world.network.ports[2].max_datagram = Some(1372);
    world.send(0, 200, Event::sized(3000));
    for consumer in 0..2 {
        world.await_delivery(consumer, 200, seconds(1));
    }
    assert!(
        world.nodes[0].notices.iter().any(|notice| matches!(notice, Notice::SmallerMtu { mtu: 1400, .. }))
    );

    let datagrams_for_more = |world: &mut World| {
        let (before, delivered) = (world.nodes[0].sent, world.consumers[1].stats().delivered);
        world.send(0, 500, Event::sized(3000));
        world.await_delivery(1, delivered + 500, millis(100));
        world.nodes[0].sent - before
    };
    let while_small = datagrams_for_more(&mut world);
    world.network.heal();
    world.run_for(seconds(3));
    assert!(datagrams_for_more(&mut world) < while_small);
    review(&world);
}

#[test]
fn reordering_draws_few_repairs() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    world.network.impairments = Impairments {
        delay: millis(3),
        reordering: 1.0,
        max_reorder_delay: millis(4),
        ..Impairments::default()
    };
    world.supply(0, (0..5000).flat_map(|_| [Step::Send(vec![Event::sized(1300)]), Step::Rest(micros(100))]));
    world.await_delivery(0, 5000, seconds(5));
    let stats = world.suppliers[0].stats();
    assert!(stats.repairs < stats.datagrams / 10, "{stats:?}");
    review(&world);
}

#[test]
fn a_close_waits_for_as_long_as_data_flows() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    world.network.ports[1].bottleneck = Some(Bottleneck { bytes_per_second: 1_250_000, buffer: 256 << 10 });
    world.supply(0, [Step::Send(vec![Event::sized(10_000_000)]), Step::Close]);
    let took = world.run_until("the close", seconds(20), |world| world.suppliers[0].close_result.is_some());
    assert!(took > world.suppliers[0].send_stream.pacing().close_timeout);
    assert!(matches!(world.suppliers[0].close_result, Some(Ok(_))), "{:?}", world.suppliers[0].close_result);
    review(&world);
}

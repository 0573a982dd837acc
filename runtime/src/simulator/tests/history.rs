//! History, under one fault at a time.

use fanfare_multicast::wire::Frame;

use super::*;
use crate::Suspend;
use crate::engine::Keep;
use crate::simulator::consumer::Command;
use crate::simulator::review::review;

fn keeping(keep: Keep) -> SupplierPlan {
    SupplierPlan { keep: Some(keep), keyed: true, marked: true, ..SupplierPlan::default() }
}

fn late() -> ConsumerPlan {
    ConsumerPlan { history: true, ..ConsumerPlan::default() }
}

impl World {
    fn recalled(&self, consumer: usize) -> u64 {
        self.consumers[consumer].audit.tracks[&0].recap.events()
    }
}

#[test]
fn six_consumers_of_one_node_get_megabytes_of_history_under_loss_while_the_supplier_goes_on() {
    let mut world = World::fanning_out(1, &keeping(Keep::Last(10_000)));
    world.send(0, 3000, Event::sized(1000));
    world.await_delivery(0, 3000, seconds(1));
    world.network.weather.loss = 0.05;
    world.supply(0, (0..200).flat_map(|_| [Step::Send(vec![Event::default()]), Step::Rest(millis(1))]));
    (0..6).for_each(|_| _ = world.open_consumer(1, late()));
    world.run_for(seconds(3));
    assert!(
        (1..=6).all(|consumer| world.recalled(consumer) + world.delivered(consumer, 0).len() as u64 == 3200)
    );
    review(&world);
}

#[test]
fn a_consumer_that_starts_within_an_atomic_sequence_gets_all_of_it_as_history() {
    let mut world = World::fanning_out(1, &keeping(Keep::Last(100)));
    // The first datagram of the sequence overtakes the offer, and the others do not.
    let mut packets = 0;
    world.network.script(move |passage| match passage.frame {
        Frame::Link(_) if passage.from == 0 => Some(vec![millis(2)]),
        Frame::Data(..) if std::mem::replace(&mut packets, 1) > 0 => Some(vec![millis(5)]),
        _ => None,
    });
    let consumer = world.open_consumer(1, late());
    world.run_for(millis(1));
    world.supply(0, [Step::Send(vec![Event::sized(600); 10])]);
    world.run_for(millis(100));
    assert_eq!(world.recalled(consumer), 10);
    review(&world);
}

#[test]
fn the_history_of_a_supplier_that_returns_follows_its_older_values_in_the_queue() {
    let mut world = World::fanning_out(0, &keeping(Keep::LastOfEachKey));
    let node = world.start_node(Machine::default());
    let consumer = world.listen(node, late());
    world.run_for(millis(10));
    world.command(consumer, Command::Suspend(Some(Suspend::Keep)));
    world.send(0, 1, Event::default());
    world.run_for(millis(10));
    world.disturb(node);
    world.network.script(|passage| if passage.from == passage.to { None } else { DROP });
    world.run_for(seconds(7));
    world.send(0, 1, Event::default());
    world.network.heal();
    world.run_for(seconds(3));
    world.command(consumer, Command::Suspend(None));
    assert_eq!((world.delivered(consumer, 0), world.recalled(consumer)), (vec![1], 1));
    review(&world);
}

#[test]
fn history_that_a_close_cuts_short_is_counted_and_has_no_mark() {
    let mut world = World::fanning_out(1, &keeping(Keep::Last(100)));
    world.send(0, 20, Event::default());
    world.await_delivery(0, 20, millis(10));
    let live = world.suppliers[0].send_stream.id();
    world.network.script(move |passage| match passage.frame {
        Frame::Data(data, _) if data.stream != live => DROP,
        _ => None,
    });
    let consumer = world.listen(1, late());
    world.supply(0, [Step::Close]);
    world.run_for(seconds(6));
    let stats = world.consumers[consumer].stats();
    assert_eq!((stats.history_lost, stats.catching_up), (20, 0));
    assert!(world.nodes.iter().all(|node| node.engine.is_at_rest()));
    review(&world);
}

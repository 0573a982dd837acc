//! History, under one fault at a time.

use fanfare_multicast::wire::Frame;

use super::*;
use crate::Suspend;
use crate::engine::Keep;
use crate::simulator::consumer::Command;
use crate::simulator::review::review;

fn keeping(keep: Keep) -> SupplierPlan {
    SupplierPlan { keep: Some(keep), keyed: true, extended: true, ..SupplierPlan::default() }
}

/// A consumer that asks for history.
fn wanting_history() -> ConsumerPlan {
    ConsumerPlan { history: true, ..ConsumerPlan::default() }
}

impl World {
    /// How many events of the history of supplier 0 the consumer has had.
    fn history_events(&self, consumer: usize) -> u64 {
        self.consumers[consumer].audit.by_supplier[&0].history.events()
    }
}

#[test]
fn six_consumers_of_one_node_get_megabytes_of_history_under_loss_while_the_supplier_goes_on() {
    let mut world = World::fanning_out(1, &keeping(Keep::Last(10_000)));
    world.send(0, 3000, Event::sized(1000));
    world.await_delivery(0, 3000, seconds(1));
    world.network.impairments.loss = 0.05;
    world.supply(0, (0..200).flat_map(|_| [Step::Send(vec![Event::default()]), Step::Rest(millis(1))]));
    for _ in 0..6 {
        world.open_consumer(1, wanting_history());
    }
    world.run_for(seconds(3));
    assert!(
        (1..=6).all(
            |consumer| world.history_events(consumer) + world.delivered(consumer, 0).len() as u64 == 3200
        )
    );
    review(&world);
}

#[test]
fn a_consumer_that_starts_within_an_atomic_sequence_gets_all_of_it_as_history() {
    let mut world = World::fanning_out(1, &keeping(Keep::Last(100)));
    // The first datagram of the sequence overtakes the offer, and the others do not.
    let mut is_first = true;
    world.network.script(move |datagram| match datagram.frame {
        Frame::Link(_) if datagram.from == 0 => Some(vec![millis(2)]),
        Frame::Data(..) if !std::mem::take(&mut is_first) => Some(vec![millis(5)]),
        _ => None,
    });
    let consumer = world.open_consumer(1, wanting_history());
    world.run_for(millis(1));
    world.supply(0, [Step::Send(vec![Event::sized(600); 10])]);
    world.run_for(millis(100));
    assert_eq!(world.history_events(consumer), 10);
    review(&world);
}

#[test]
fn the_history_of_a_supplier_that_returns_follows_its_older_values_in_the_queue() {
    let mut world = World::fanning_out(0, &keeping(Keep::LastOfEachKey));
    let node = world.start_node(Machine::default());
    let consumer = world.listen(node, wanting_history());
    world.run_for(millis(10));
    world.command(consumer, Command::Suspend(Some(Suspend::Keep)));
    world.send(0, 1, Event::default());
    world.run_for(millis(10));
    world.disturb(node);
    world.network.script(|datagram| if datagram.from == datagram.to { None } else { DROP });
    world.run_for(seconds(7));
    world.send(0, 1, Event::default());
    world.network.heal();
    world.run_for(seconds(3));
    world.command(consumer, Command::Suspend(None));
    assert_eq!((world.delivered(consumer, 0), world.history_events(consumer)), (vec![1], 1));
    review(&world);
}

#[test]
fn history_that_a_close_cuts_short_is_counted_and_has_no_mark() {
    let mut world = World::fanning_out(1, &keeping(Keep::Last(100)));
    world.send(0, 20, Event::default());
    world.await_delivery(0, 20, millis(10));
    let live = world.suppliers[0].send_stream.id();
    world.network.script(move |datagram| match datagram.frame {
        Frame::Data(data, _) if data.stream != live => DROP,
        _ => None,
    });
    let consumer = world.listen(1, wanting_history());
    world.supply(0, [Step::Close]);
    world.run_for(seconds(6));
    let stats = world.consumers[consumer].stats();
    assert_eq!((stats.history_lost, stats.catching_up), (20, 0));
    assert!(world.nodes.iter().all(|node| node.engine.is_at_rest()));
    review(&world);
}

#[test]
fn a_live_event_that_replaces_a_queued_one_does_not_overtake_the_history_between_them() {
    let mut world = World::with_nodes(2);
    world.open_supplier(0, &SupplierPlan { subject: "a.*", ..keeping(Keep::LastOfEachKey) });
    let consumer = world.listen(1, ConsumerPlan { pattern: "a.x", conflate: true, ..wanting_history() });
    world.command(consumer, Command::TogglePattern("a.y"));
    world.run_for(millis(50));
    world.command(consumer, Command::Suspend(Some(Suspend::Keep)));
    // The first event is queued, the second comes as history, and the third replaces the first.
    for command in [Command::TogglePattern("a.x"), Command::TogglePattern("a.x"), Command::Suspend(None)] {
        world.send(0, 1, Event::default());
        world.run_for(millis(50));
        world.command(consumer, command);
        world.run_for(millis(50));
    }
    assert_eq!((world.consumers[consumer].stats().conflated, world.history_events(consumer)), (1, 1));
    assert_eq!(world.consumers[consumer].audit.by_supplier[&0].history.held(), [2]);
}

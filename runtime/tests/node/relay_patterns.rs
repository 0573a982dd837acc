//! Relays of suppliers on patterns.

use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use fanfare::relay::{Relay, Route};
use fanfare::{EventOptions, Key, Origin, StructuredSupplier};

use crate::relay::{Site, joining, one_way, route, sites, watching};
use crate::support::*;

fn relay_of(from: &Site, to: &Site, routes: impl IntoIterator<Item = Route>) -> Relay {
    routes.into_iter().fold(joining(&[from, to]), |builder, route| builder.route(route)).open().unwrap()
}

/// Sends the ticks from 0 through a new supplier on `m.#`, each on the subjects of one text, and closes it.
fn publish(site: &Site, events: &[&str]) {
    let mut ticks = supplier(&site.node, "m.#");
    for (n, subjects) in (0..).zip(events) {
        ticks.to_each(subjects.split(' ')).tick(n).unwrap();
    }
    ticks.close().unwrap();
}

/// The number and the subjects of each queued tick.
fn queued(consumer: &mut TicksConsumer) -> Vec<String> {
    let ticks = std::iter::from_fn(|| consumer.try_recv().ok());
    ticks
        .map(|tick| format!("{} {}", number(&tick), Vec::from_iter(tick.meta().subjects()).join(" ")))
        .collect()
}

#[test]
fn many_subjects_cross_two_relays_in_one_order_through_one_supplier() {
    const SUBJECTS: u64 = 5000;
    let [a, b, c] = sites();
    let relays = [one_way(&a, &b), one_way(&b, &c)];
    let mut far = consumer(&c.node, "m.#");
    let mut ticks = supplier(&a.node, "m.*");
    thread::scope(|scope| {
        scope
            .spawn(|| (0..SUBJECTS).for_each(|n| ticks.timeout(LONG).to(&format!("m.{n}")).tick(n).unwrap()));
        for n in 0..SUBJECTS {
            let tick = far.recv_timeout(LONG).unwrap();
            assert_eq!((number(&tick), tick.meta().subject()), (n, &*format!("m.{n}")));
            assert_eq!(tick.meta().supplier_subject(), "m.*");
        }
    });
    for relay in &relays {
        eventually(|| relay.stats().forwarded == SUBJECTS);
        assert_eq!([relay.stats().suppliers, relay.stats().evicted], [1, 0]);
    }
}

#[test]
fn a_route_takes_filters_and_renames_each_subject_of_an_event_and_shows_no_other() {
    let [a, b] = sites();
    let taken = route(&a, &b, "m.a.*").pattern("m.b").filter("$subject <> 'm.a.no'").rename("m", "far.m");
    let relay = relay_of(&a, &b, [taken]);
    let mut far = consumer(&b.node, "#");
    publish(&a, &["m.a.1", "m.private", "m.private m.b m.a.no m.a.2", "m.a.no", "m.b"]);
    assert_eq!(relay.stop().lost, 0);
    assert_eq!(queued(&mut far), ["0 far.m.a.1", "2 far.m.b far.m.a.2", "4 far.m.b"]);
}

#[test]
fn an_event_crosses_if_only_its_last_subject_is_wanted() {
    let [a, b] = sites();
    let relay = one_way(&a, &b);
    let mut far = consumer(&b.node, "m.b");
    publish(&a, &["m.a", "m.a m.b"]);
    assert_eq!(relay.stop().forwarded, 1);
    assert_eq!(queued(&mut far), ["1 m.a m.b"]);
}

#[test]
fn a_pattern_that_is_added_or_removed_changes_what_every_relay_on_the_way_wants() {
    let [a, b, c] = sites();
    let relays = [one_way(&a, &b), one_way(&b, &c)];
    let mut far = consumer(&c.node, "m.0");
    let mut ticks = supplier(&a.node, "m.*");
    for n in 1..10 {
        let subject = format!("m.{n}");
        far.add_pattern(&subject).unwrap();
        ticks.to(&subject).tick(n).unwrap();
        expect(&mut far, n..n + 1);
        far.remove_pattern(&subject).unwrap();
    }
    eventually(|| relays.iter().all(|relay| relay.stats().wants == 1));
    eventually(|| {
        ticks.to("m.9").tick(99).unwrap();
        ticks.stats().withheld > 0
    });
    ticks.to("m.0").tick(10).unwrap();
    expect(&mut far, 10..11);
}

#[test]
fn a_ring_and_parallel_relays_deliver_each_event_of_a_pattern_once() {
    let [a, b, c] = sites();
    let narrow = relay_of(&a, &b, [route(&a, &b, "m.a.*")]);
    let relays = [narrow, one_way(&a, &b), one_way(&b, &c), one_way(&c, &a)];
    let mut consumers = [&a, &b, &c].map(|site| consumer(&site.node, "m.#"));
    publish(&a, &["m.a.1", "m.b.1 m.a.2", "m.b.2"]);
    drop(relays);
    for consumer in &mut consumers {
        let mut ticks = drain(consumer);
        ticks.sort();
        assert_eq!(ticks, [0, 1, 2]);
    }
}

#[test]
fn an_event_that_two_routes_split_reaches_each_consumer_once_behind_a_further_relay() {
    let [a, b, c] = sites();
    let relays = [relay_of(&a, &b, ["m.a.*", "m.b.*"].map(|part| route(&a, &b, part))), one_way(&b, &c)];
    let mut consumers = ["m.#", "m.a.*", "m.b.*"].map(|pattern| consumer(&c.node, pattern));
    publish(&a, &["m.a.1 m.b.1"]);
    drop(relays);
    assert_eq!(consumers.each_mut().map(drain), [[0], [0], [0]]);
}

#[test]
fn a_renamed_copy_is_no_repeat_although_it_lies_inside_the_pattern_that_brought_the_original() {
    let [a, b] = sites();
    let mut far = consumer(&b.node, "#");
    let mut ticks = supplier(&a.node, "m.#");
    let plain = one_way(&a, &b);
    // The renamed copy waits in a third network until the original has arrived.
    let [c] = sites();
    let mut held = consumer(&c.node, "#");
    let renaming = relay_of(&a, &c, [route(&a, &c, "m.#").rename("m", "m.copy")]);
    ticks.to("m.x").tick(0).unwrap();
    expect(&mut far, 0..1);
    let copy = held.recv_timeout(LONG).unwrap();
    let options = EventOptions::new().with_origin(*copy.meta().origin().unwrap());
    let mut bridge = supplier(&b.node, "m.#");
    for _ in 0..2 {
        bridge.to(copy.meta().subject()).with(options).tick(0).unwrap();
    }
    bridge.close().unwrap();
    assert_eq!(queued(&mut far), ["0 m.copy.x"]);
    drop((plain, renaming));
}

#[test]
fn a_subject_with_its_own_key_in_the_far_network_crosses_under_that_key() {
    let [a, mut b] = sites();
    b.name = unique_name();
    let open = domain().domain(&b.name).keys([Key::from([1; 32])]);
    b.settings = open.clone().subject_keys("m.secret.*", [Key::from([2; 32])]);
    let [insider, outsider] = [b.settings.clone(), open].map(|settings| settings.open().unwrap());
    let [mut inside, mut outside] = [&insider, &outsider].map(|node| consumer(node, "m.#"));
    let relay = one_way(&a, &b);
    publish(&a, &["m.open", "m.secret.1", "m.secret.2 m.open"]);
    assert_eq!(relay.stop().lost, 0);
    assert_eq!(queued(&mut outside), ["0 m.open", "2 m.open"]);
    let mut ticks = drain(&mut inside);
    ticks.sort();
    assert_eq!(ticks, [0, 1, 2]);
}

#[test]
fn an_atomic_sequence_crosses_two_relays_as_one_without_the_events_outside_the_route() {
    let [a, b, c] = sites();
    let relays = [relay_of(&a, &b, [route(&a, &b, "m.a.*")]), one_way(&b, &c)];
    // A sequence expires with the first of its events that does, so only a whole one takes the others along.
    let mut far: TicksConsumer = c.node.consumer("m.#").open().unwrap();
    let mut ticks = supplier(&a.node, "m.#");
    let lifetime = Duration::from_secs(2);
    for (first, ttl) in [(0, lifetime), (10, Duration::MAX)] {
        let mut staged = ticks.sequence();
        staged.to("m.a.1").tick(first).unwrap();
        staged.to("m.private").tick(first + 1).unwrap();
        staged.to("m.a.2").with(EventOptions::new().with_ttl(ttl)).tick(first + 2).unwrap();
        staged.commit().unwrap();
    }
    ticks.close().unwrap();
    drop(relays);
    let arrived = Instant::now();
    eventually(|| arrived.elapsed() > lifetime);
    assert_eq!(queued(&mut far), ["10 m.a.1", "12 m.a.2"]);
}

#[test]
fn atomic_sequences_that_wait_in_a_relay_for_a_slow_consumer_all_arrive_in_order() {
    let [a, b] = sites();
    let relay = one_way(&a, &b);
    let mut far: TicksConsumer = b.node.consumer("m.#").capacity(10).open().unwrap();
    let mut ticks = supplier(&a.node, "m.#");
    let mut count = 0;
    eventually(|| {
        let mut staged = ticks.timeout(SHORT).sequence();
        (count..count + 5).for_each(|n| staged.to(&format!("m.{n}")).tick(n).unwrap());
        if staged.commit().is_ok() {
            count += 5;
        }
        relay.stats().waiting > 0
    });
    expect(&mut far, 0..count);
    let stats = relay.stop();
    assert_eq!([stats.forwarded, stats.waiting, stats.lost], [count, 0, 0]);
}

#[test]
fn a_loss_on_a_pattern_and_the_stop_of_its_relay_are_reported_under_the_far_pattern() {
    let [a, b] = sites();
    let relay = relay_of(&a, &b, [route(&a, &b, "m.#").rename("m", "far")]);
    let (mut far, losses) = watching(&b, "far.x");
    let mut bridge: StructuredSupplier = a.node.supplier("m.*").open().unwrap();
    bridge.to("m.y").report_loss(Origin::new(7.into(), 5, UNIX_EPOCH), 3).unwrap();
    bridge.close().unwrap();
    let mut ticks = supplier(&a.node, "m.*");
    ticks.to("m.x").tick(0).unwrap();
    expect(&mut far, 0..1);
    relay.stop();
    assert_eq!(drain(&mut far), [0; 0]);
    let reports = Vec::from_iter(losses.try_iter().map(|loss| (loss.subject().to_owned(), loss.range())));
    assert_eq!(reports, [("far.*".to_owned(), 5..8), ("far.*".to_owned(), 2..2)]);
}

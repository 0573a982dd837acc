//! Nodes that use no multicast.

use crate::support::*;

#[test]
fn a_host_stays_reachable_when_the_nodes_that_had_its_ports_have_gone() {
    let settings = domain().peer("127.0.0.1");
    let [first @ .., last] = nodes::<5>(settings.clone());
    let mut consumer = consumer(&last, "a");
    drop(first);
    eventually(|| last.stats().peers == 0);
    let mut ticks = supplier(&settings.open().unwrap(), "a");
    send(&mut ticks, 0..1);
    ticks.close().unwrap();
    expect(&mut consumer, 0..1);
}

#[test]
fn only_nodes_with_a_consumer_are_sent_a_copy() {
    let [source, one, other, bystander] = nodes(domain().peer("127.0.0.1"));
    let mut consumers = [&one, &other].map(|node| consumer(node, "a"));
    let mut ticks = supplier(&source, "a");
    (0..100).for_each(|_| ticks.timeout(LONG).blob(&[0; 10_000]).unwrap());
    for consumer in &mut consumers {
        (0..100).for_each(|_| drop(consumer.recv_timeout(LONG).unwrap()));
    }
    assert!(ticks.stats().bytes > 2 * 100 * 10_000);
    assert_eq!(bystander.stats().unwanted, 0);
}

#[test]
fn a_peer_that_the_interface_cannot_reach_is_refused() {
    let refusal = fanfare::Node::builder().peer("192.0.2.1").open().unwrap_err().to_string();
    assert!(refusal.contains("192.0.2.1 cannot be reached from the interface lo"), "{refusal}");
}
